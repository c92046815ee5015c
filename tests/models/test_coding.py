import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torchvision.models.detection import _utils as torchvision_parts

from boxwood.models.coding import BoxCoder, corners, decode_within_cell


@given(st.integers(0, 1000))
def test_offsets_equal_torchvision_and_decode_back(seed):
    random = torch.Generator().manual_seed(seed)
    boxes, references = corners(*(5 + 200 * torch.rand(2, 2, 9, 2, generator=random)))
    ours, theirs = BoxCoder((10, 10, 5, 5)), torchvision_parts.BoxCoder((10, 10, 5, 5))
    offsets = ours.encode(boxes, references)
    assert_close(offsets, theirs.encode_single(boxes, references))
    assert_close(ours.decode(offsets, references), boxes, atol=1e-3, rtol=0)


def test_huge_offsets_in_bfloat16_give_finite_float32_boxes():
    boxes = BoxCoder().decode(torch.full((1, 4), 500, dtype=torch.bfloat16), torch.tensor([[0.0, 0, 16, 16]]))
    assert_close(boxes, torch.tensor([[7508.0, 7508, 8508, 8508]]))


def test_a_grid_box_moves_half_a_cell_and_grows_by_half_at_most():
    outputs = torch.tensor([[0.0, 0, 0, 0], [99, -99, 99, -99]])
    boxes = decode_within_cell(outputs, torch.tensor([[0.25, 0.25, 0.5, 0.5]]), torch.tensor([0.25, 0.25]))
    assert boxes.tolist() == [[0.25, 0.25, 0.5, 0.5], [0.3125, 0.1875, 0.6875, 0.3125]]
