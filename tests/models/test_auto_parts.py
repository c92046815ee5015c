from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision.ops import box_iou, generalized_box_iou

from boxwood.data.dataset import Sample
from boxwood.detections import Detections
from boxwood.models import aligned_matching
from boxwood.models.aligned_matching import Level, match_aligned, paired_overlap
from boxwood.models.heads.crops import Crops
from boxwood.models.heads.head import Target
from boxwood.models.heads.second_look import sample_grids
from boxwood.models.muon import Muon
from boxwood.models.recipes.auto import Auto
from boxwood.models.recipes.catalog import RECIPES, make_recipe
from boxwood.models.suppression import best_candidates, suppress

LEVELS = [Level(8, 8, 12), Level(16, 4, 6), Level(32, 2, 3)]
CELLS = [
    (stride, row, column)
    for stride, rows, columns in LEVELS
    for row in range(rows)
    for column in range(columns)
]
seeds = st.integers(0, 10_000)


def random_boxes(count):
    corners = torch.rand(count, 2, 2) * torch.tensor([96.0, 64.0])
    return torch.cat([corners.amin(1), corners.amax(1) + 0.5], dim=1).minimum(torch.tensor([96.0, 64] * 2))


@given(seeds)
def test_paired_overlap_equals_torchvision(seed):
    torch.manual_seed(seed)
    first, second = random_boxes(9), random_boxes(9)
    plain, generalised = paired_overlap(first, second)
    torch.testing.assert_close(plain, box_iou(first, second).diag())
    torch.testing.assert_close(generalised, generalized_box_iou(first, second).diag())


def slow_matches(logits, boxes, target):
    """{cell: object} on one canvas."""
    claims = {}
    for index, box in enumerate(target.boxes):
        x1, y1, x2, y2 = box.tolist()
        options = []
        for cell, (stride, row, column) in enumerate(CELLS):
            if all(
                abs(position - (low + high) / 2 // stride) <= aligned_matching.REACH
                and abs((position + 0.5) * stride - (low + high) / 2) < max((high - low) / 2, 8)
                for position, low, high in ((column, x1, x2), (row, y1, y2))
            ):
                overlap = max(box_iou(boxes[cell][None], box[None]).item(), 1e-3)
                fitness = logits[cell].sigmoid() ** aligned_matching.SCORE_POWER
                options.append((fitness * overlap**aligned_matching.OVERLAP_POWER, overlap, cell))
        for _, overlap, cell in sorted(options, reverse=True)[: aligned_matching.CELLS_PER_OBJECT]:
            claims.setdefault(cell, []).append((overlap, -index))
    return {cell: -max(claimants)[1] for cell, claimants in claims.items()}


@given(seeds, st.integers(0, 3), st.integers(0, 3))
def test_aligned_matching_equals_a_slow_version(seed, first_count, second_count):
    torch.manual_seed(seed)
    targets = [
        Target(random_boxes(count), torch.randint(2, (count,))) for count in (first_count, second_count)
    ]
    logits, boxes = torch.randn(2, len(CELLS)), random_boxes(2 * len(CELLS)).view(2, -1, 4)
    positives = match_aligned(logits, boxes, LEVELS, targets)
    expected = {
        canvas * len(CELLS) + cell: canvas * first_count + index
        for canvas in (0, 1)
        for cell, index in slow_matches(logits[canvas], boxes[canvas], targets[canvas]).items()
    }
    assert dict(zip(positives.cells.tolist(), positives.objects.tolist(), strict=True)) == expected
    assert len(positives.cells) == len(expected)


@given(seeds)
def test_suppression_equals_a_slow_version_with_boxes_off_the_canvas(seed):
    torch.manual_seed(seed)
    boxes, scores = random_boxes(30) * 1.3 - 10, torch.rand(30, 3)
    found = suppress(best_candidates(boxes, scores, floor=0.2, limit=50), (64, 96), iou=0.4, limit=20)
    clipped, kept = boxes.clamp(min=0).minimum(torch.tensor([96.0, 64] * 2)), []
    ranked = sorted(
        ((scores[row, label].item(), row, label) for row, label in np.ndindex(30, 3)), reverse=True
    )
    for score, row, label in ranked[:50]:
        rivals = clipped[[other for _, other, its_label in kept if its_label == label]]
        if score > 0.2 and not (box_iou(clipped[row][None], rivals) > 0.4).any():
            kept.append((score, row, label))
    assert found.scores.tolist() == [score for score, _, _ in kept[:20]]
    assert found.labels.tolist() == [label for _, _, label in kept[:20]]


def test_a_muon_step_points_the_way_of_the_gradients_polar_factor():
    torch.manual_seed(0)
    weight, bias = torch.zeros(8, 6, 3, 3, requires_grad=True), torch.zeros(1, requires_grad=True)
    weight.grad = torch.randn_like(weight) * torch.linspace(1, 6, 8).view(8, 1, 1, 1)
    Muon([weight], [bias], rate=1, decay=0).step()
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), dim=0) > 0.97


@given(seeds, st.sampled_from([32, 64, 128]))
def test_a_crop_shows_its_objects_where_its_targets_say(seed, side):
    torch.manual_seed(seed)
    targets = [Target(random_boxes(count), torch.arange(count)) for count in (0, 1, 5)]
    crops = Crops.drawn(targets, (64, 96), side)
    for stride in (4, 16):
        # Each cell holds its own corner on the canvas.
        y, x = torch.meshgrid(torch.arange(0, 64, stride), torch.arange(0, 96, stride), indexing="ij")
        maps = crops.of_maps(torch.stack([x, y]).expand(3, -1, -1, -1), stride)
        assert maps.shape[2:] == (min(side, 64) // stride, min(side, 96) // stride)
        for one, whole, part in zip(maps, targets, crops.of_targets(targets), strict=True):
            low, high = one[:, 0, 0], one[:, -1, -1] + stride
            centres = (whole.boxes[:, :2] + whole.boxes[:, 2:]) / 2
            inside = ((centres >= low) & (centres < high)).all(dim=1)
            assert part.labels.tolist() == whole.labels[inside].tolist()
            expected = whole.boxes[inside].maximum(low.repeat(2)).minimum(high.repeat(2))
            torch.testing.assert_close(part.boxes + low.repeat(2), expected)


@given(seeds, st.integers(0, 4))
def test_sampled_grids_equal_torchs(seed, count):
    torch.manual_seed(seed)
    maps, points, canvases = (
        torch.randn(2, 3, 5, 7),
        torch.rand(count, 2, 4) * 9 - 1,
        torch.randint(2, (count,)),
    )
    x, y = (points / torch.tensor([7, 5])[:, None] * 2 - 1).unbind(1)
    grids = torch.stack(torch.broadcast_tensors(x[:, None, :], y[:, :, None]), dim=-1)
    expected = functional.grid_sample(maps[canvases], grids, align_corners=False)
    torch.testing.assert_close(sample_grids(maps, points, canvases), expected.movedim(1, -1).flatten(1))


def samples_with(side, count=200, per_picture=1, picture=(800, 600)):
    truth = Detections(
        np.array([[0.0, 0, side, side]] * per_picture), np.zeros(per_picture, np.int64), ("a",)
    )
    return [Sample(Path("a.jpg"), *picture, truth)] * count


def test_the_plan_follows_the_objects_and_the_time():
    large, small = (Auto().planned(samples_with(side), None) for side in (500, 30))
    hurried = Auto().planned(samples_with(30), 6e12)
    assert large.size < small.size
    assert hurried.meaning_size < hurried.size < small.size
    assert (large.crop, large.tile, small.tile) == (0, 0, 0) and 0 < small.crop < small.size
    assert large.resizing().width / large.resizing().height == pytest.approx(4 / 3, abs=0.1)
    assert Auto(size=352).planned(samples_with(30), 3e12).size == 352


def test_only_small_objects_on_large_pictures_are_tiled():
    tiny, large = (Auto().planned(samples_with(side, picture=(6000, 4000)), 1e15) for side in (25, 900))
    assert large.tile_size() is None
    assert 25 * tiny.resizing().width / tiny.tile_size()[0] > 15
    assert Auto(tile=0).planned(samples_with(25, picture=(6000, 4000)), 1e15).tile_size() is None


def test_most_tiles_hold_an_object_and_some_views_are_whole():
    sample = samples_with(25, picture=(6000, 4000))[0]
    recipe, random = Auto().planned([sample], 1e13), np.random.default_rng(0)
    views = [recipe.training_view(sample, index, random) for index in range(200)]
    tiles = [view for view in views if view.window[2] - view.window[0] < 3000]
    assert 150 < len(tiles) < 195
    assert 0.7 < np.mean([max(view.window[:2]) < 12 for view in tiles]) < 0.95


def test_preferring_speed_gives_a_smaller_network_however_long_the_time():
    quick, best = (Auto(prefer=prefer).planned(samples_with(30), 1e15) for prefer in ("speed", "accuracy"))
    assert quick.size < best.size and 2 * quick.meaning_size <= best.meaning_size


def test_a_shorter_run_takes_the_sizes_whose_features_are_cached():
    first = Auto().planned(samples_with(30), 4e13)
    again = Auto().planned(samples_with(30, count=210, picture=(800, 610)), 1e13, [first])
    assert again.resizing() == first.resizing() and again.meaning_size == first.meaning_size
    assert Auto().planned(samples_with(30), 1e13).meaning_size < first.meaning_size


def test_the_backbone_learns_only_where_there_is_time_for_it():
    plans = [Auto().planned(samples_with(300), flops) for flops in (1e14, None, 1e17)]
    assert [(plan.tune_backbone, plan.adapter_rank > 0) for plan in plans] == [(False, False)] * 2 + [
        (True, True)
    ]


def test_a_few_pictures_do_not_make_a_short_run_tune_the_backbone():
    assert not Auto().planned(samples_with(300, count=2), 5e13).tune_backbone


@pytest.mark.parametrize("picture", [(100, 9000), (100, 800), (9000, 100), (1, 1)])
@pytest.mark.parametrize("flops", [1, 1e13, None])
def test_a_plan_can_be_given_back_as_settings(picture, flops):
    plan = Auto().planned(samples_with(1, picture=picture), flops)
    assert make_recipe("auto", msgspec.to_builtins(plan)) == plan


def test_the_plan_leaves_room_for_crowded_pictures():
    assert Auto().planned(samples_with(30, count=2, per_picture=2000), None).detections > 2000


@pytest.mark.parametrize("kind", RECIPES, ids=lambda kind: kind.name)
def test_every_recipes_optimizer_moves_every_weight_and_forgets_its_gradient(kind):
    recipe = kind(backbone="resnet18.a1_in1k", size=64).planned(samples_with(30), None)
    network = recipe.network(["a"])
    optimizer, before = recipe.optimizer(network), [each.detach().clone() for each in network.trainable()]
    for weight in network.trainable():
        weight.grad = torch.randn_like(weight)
    optimizer.step()
    optimizer.zero_grad()
    for weight, old in zip(network.trainable(), before, strict=True):
        assert weight.grad is None
        assert not torch.equal(weight, old)
