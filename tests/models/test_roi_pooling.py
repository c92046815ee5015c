import io
import math
import warnings

import onnxruntime
import torch
from hypothesis import given
from hypothesis import strategies as st

from boxwood.models.roi_pooling import RoiPooling

MAP = torch.randn(2, 3, 9, 13, generator=torch.Generator().manual_seed(0))
STRIDE = 16

# Multiples of 4 often land on half a cell, where rounding rules differ; the largest lie off the map.
spans = st.tuples(*[st.integers(0, 60).map(lambda step: 4.0 * step)] * 2).map(sorted)
boxes = st.tuples(spans, spans).map(lambda xy: [xy[0][0], xy[1][0], xy[0][1], xy[1][1]])


def slow_pool(feature_map, box, side):
    x1, y1, x2, y2 = (math.floor(corner / STRIDE + 0.5) for corner in box)
    width, height = x2 - x1 + 1, y2 - y1 + 1
    pooled = torch.zeros(len(feature_map), side, side)
    for row in range(side):
        for column in range(side):
            rows = slice(y1 + row * height // side, y1 + math.ceil((row + 1) * height / side))
            columns = slice(x1 + column * width // side, x1 + math.ceil((column + 1) * width / side))
            if (cells := feature_map[:, rows, columns]).numel():
                pooled[:, row, column] = cells.amax(dim=(1, 2))
    return pooled


@given(boxes, boxes, st.sampled_from([1, 2, 7]))
def test_pooling_and_its_gradient_equal_a_slow_version(first, second, side):
    feature_map = MAP.clone(memory_format=torch.channels_last).requires_grad_()
    fast = RoiPooling(side, STRIDE)(feature_map, [torch.tensor([first]), torch.tensor([second])])
    slow = torch.stack([slow_pool(feature_map[0], first, side), slow_pool(feature_map[1], second, side)])
    assert torch.equal(fast, slow)
    gradients = [
        torch.autograd.grad(each.sum() + 0 * feature_map.sum(), feature_map) for each in (fast, slow)
    ]
    assert torch.equal(gradients[0][0], gradients[1][0])


@given(boxes)
def test_the_bins_that_are_drawn_are_the_bins_that_are_pooled(box):
    pooling = RoiPooling(7, STRIDE)
    pooled = pooling(MAP[:1], [torch.tensor([box])])[0, 0].flatten()
    bins = (pooling.bins(MAP, torch.tensor(box)) / STRIDE).int().tolist()
    for value, (x1, y1, x2, y2) in zip(pooled, bins, strict=True):
        cells = MAP[0, 0, y1:y2, x1:x2]
        assert value == (cells.max() if cells.numel() else 0)


def test_onnxruntime_pools_as_torch_does():
    class Pool(torch.nn.Module):
        def forward(self, feature_map, regions):
            return RoiPooling(7, STRIDE)(feature_map, [regions])

    corners = torch.randint(0, 60, (500, 2, 2), generator=torch.Generator().manual_seed(0))
    regions = corners.sort(dim=1).values.flatten(1) * 4.0
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Pool(), (MAP[:1], regions), file, dynamo=False, input_names=["map", "regions"])
    session = onnxruntime.InferenceSession(file.getvalue())
    [pooled] = session.run(None, {"map": MAP[:1].numpy(), "regions": regions.numpy()})
    assert torch.equal(torch.from_numpy(pooled), Pool()(MAP[:1], regions))
