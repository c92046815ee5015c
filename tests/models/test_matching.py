import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection import _utils as torchvision_parts

from boxwood.models.matching import BACKGROUND, IGNORED, Matcher, matched_labels


@st.composite
def overlap_matrices(draw, lowest=0):
    """Tenths, so that ties and values exactly on a threshold are common."""
    rows, columns = draw(st.integers(1, 5)), draw(st.integers(1, 8))
    values = draw(st.lists(st.integers(lowest, 10), min_size=rows * columns, max_size=rows * columns))
    return torch.tensor(values, dtype=torch.float64).view(rows, columns) / 10


@given(overlap_matrices())
def test_claims_equal_the_grid_rule_written_out(overlaps):
    rows = overlaps.tolist()
    taken = [(max(column), column.index(max(column))) for column in overlaps.t().tolist()]
    for index, row in enumerate(rows):
        if max(row) > 0:
            taken[row.index(max(row))] = (1.99, index)
    expected = [index if overlap > 0.4 else BACKGROUND for overlap, index in taken]
    assert Matcher(positive=0.4, inclusive=False, rescue="claim")(overlaps).tolist() == expected


@given(overlap_matrices(lowest=1))
def test_promotion_equals_torchvision(overlaps):
    expected = torchvision_parts.Matcher(0.7, 0.3, allow_low_quality_matches=True)(overlaps)
    assert torch.equal(Matcher(positive=0.7, background=(0, 0.3), rescue="promote")(overlaps), expected)


@pytest.mark.parametrize("rescue", ["claim", "promote"])
def test_an_object_that_overlaps_nothing_gets_nothing(rescue):
    overlaps = torch.tensor([[0.1, 0.2, 0], [0, 0, 0]])
    assert Matcher(positive=0.5, rescue=rescue)(overlaps).tolist() == [BACKGROUND, 0, BACKGROUND]


def test_background_may_be_a_band():
    matches = Matcher(positive=0.5, background=(0.1, 0.5))(torch.tensor([[0.05, 0.1, 0.49, 0.5]]))
    assert matches.tolist() == [IGNORED, BACKGROUND, BACKGROUND, 0]
    assert matched_labels(matches, torch.tensor([7])).tolist() == [IGNORED, BACKGROUND, BACKGROUND, 7]


def test_no_objects_or_no_candidates():
    matcher = Matcher(positive=0.5, rescue="claim")
    assert matcher(torch.zeros(0, 2)).tolist() == [BACKGROUND, BACKGROUND]
    assert matcher(torch.zeros(2, 0)).tolist() == []
