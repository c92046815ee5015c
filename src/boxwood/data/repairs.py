"""Putting boxes into the upright picture's pixels and mending them, with a note for every change."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats, sides
from boxwood.data.labels import Boxes, Entry, Labels
from boxwood.data.problems import Kind
from boxwood.images import Header

ROUNDING = 0.05  # pixels that a box may overhang through rounded digits alone
OVERHANG = 1.05  # boxes within this multiple of a size could have been drawn at that size
BOXES_THAT_CONVINCE = 20


def place_boxes(labels: Labels, headers: Sequence[Header | None]) -> Boxes:
    """The boxes of every entry that has a header, in order of entry. Marks as broken what it cannot place."""
    boxes = labels.boxes()
    boxes = boxes[np.argsort(boxes["entry"], kind="stable")]
    for row in boxes[~(np.abs(boxes["xyxy"]) < 1e9).all(axis=1)]:
        labels.reject(labels.entries[int(row["entry"])], "a coordinate is not finite", int(row["place"]))
    boxes = _of_usable_entries(boxes, labels, headers)
    owners = boxes["entry"].astype(np.intp)
    sizes = np.array([(header or (1, 1))[:2] for header in headers], dtype=float).reshape(-1, 2)
    fractions = np.array([entry.fractions for entry in labels.entries], dtype=bool)
    boxes["xyxy"] *= np.tile(np.where(fractions[:, None], sizes, 1), 2)[owners]

    # Pictures with the same mismatch share a cause, so their boxes are judged together.
    mismatched: dict[tuple[tuple[float, float], Header], list[Entry]] = defaultdict(list)
    for entry, header in zip(labels.entries, headers, strict=True):
        if header and entry.size != header[:2] and min(entry.size) > 0 and not entry.fractions:
            mismatched[entry.size, header].append(entry)
    starts = np.searchsorted(owners, np.arange(len(headers) + 1))
    for (declared, header), entries in mismatched.items():
        rows = np.concatenate([np.arange(starts[e.index], starts[e.index + 1]) for e in entries])
        kind, boxes["xyxy"][rows] = _reframe(boxes["xyxy"][rows], declared, header)
        detail = f"declared {declared[0]:g} × {declared[1]:g}, but is {header.width} × {header.height}"
        for entry in entries:
            entry.broken |= kind is Kind.UNCERTAIN_SIZE
            labels.note(kind, entry, f"{entry.names[0].rpartition('/')[2]} is {detail}")
    boxes = _of_usable_entries(boxes, labels, headers)
    return _mend(boxes, np.tile(sizes, 2)[boxes["entry"].astype(np.intp)], labels)


def _of_usable_entries(boxes: Boxes, labels: Labels, headers: Sequence[Header | None]) -> Boxes:
    usable = [
        bool(header) and not entry.broken for entry, header in zip(labels.entries, headers, strict=True)
    ]
    return boxes if all(usable) else boxes[np.array(usable)[boxes["entry"].astype(np.intp)]]


def _reframe(corners: Floats, declared: tuple[float, float], header: Header) -> tuple[Kind, Floats]:
    """Decide whether boxes were drawn at the declared size or at the real one, and move them to the real."""
    stated, real = np.array(declared), np.array(header[:2])
    if header.orientation > 4 and (stated == real[::-1]).all():
        return Kind.TURNED, _upright(corners, header)
    if not len(corners) or (np.abs(stated - real) <= 2).all():
        return Kind.WRONG_SIZE, corners
    reach = corners.reshape(-1, 2).max(axis=0)
    fits_stated, fits_real = (reach <= stated * OVERHANG).all(), (reach <= real * OVERHANG).all()
    if fits_real and not fits_stated:
        return Kind.WRONG_SIZE, corners
    many = len(corners) >= BOXES_THAT_CONVINCE
    scale = real / stated
    same_shape = abs(scale[0] / scale[1] - 1) < 0.02
    if fits_stated and not fits_real and (same_shape or many) and not (stated == real[::-1]).all():
        return Kind.RESCALED, corners * np.tile(scale, 2)
    if fits_stated and fits_real and many and ((scale > 1).all() or (scale < 1).all()):
        # So many boxes would have spread beyond the smaller frame, had they been drawn in the larger.
        return (Kind.RESCALED, corners * np.tile(scale, 2)) if scale[0] > 1 else (Kind.WRONG_SIZE, corners)
    return Kind.UNCERTAIN_SIZE, corners


def _upright(corners: Floats, header: Header) -> Floats:
    """EXIF orientations 5 to 8 swap the axes, and then mirror neither, x, both or y."""
    corners = corners[:, [1, 0, 3, 2]]
    if header.orientation in (6, 7):
        corners[:, [0, 2]] = header.width - corners[:, [2, 0]]
    if header.orientation in (7, 8):
        corners[:, [1, 3]] = header.height - corners[:, [3, 1]]
    return corners


def _mend(boxes: Boxes, limits: Floats, labels: Labels) -> Boxes:
    names = list(labels.classes)
    stated = boxes["xyxy"].copy()

    def note(kind: Kind, rows: NDArray[np.bool_]) -> None:
        for row, corners in zip(boxes[rows], stated[rows], strict=True):
            detail = f"{names[int(row['label'])]} [{', '.join(f'{value:g}' for value in corners)}]"
            entry = labels.entries[int(row["entry"])]
            if not entry.names[0].startswith(entry.file.rpartition(".")[0]):
                detail += f" in {entry.names[0]}"
            labels.note(kind, entry, detail, int(row["place"]))

    first, second = stated[:, :2], stated[:, 2:]
    ordered = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    boxes["xyxy"] = clipped = ordered.clip(0, limits)
    flat, shortest = sides(ordered).min(axis=1) <= 0, sides(clipped).min(axis=1)
    kept = shortest > 0
    repeated = kept & _repeats(boxes)
    note(Kind.NO_AREA, flat)
    note(Kind.OUTSIDE, ~kept & ~flat)
    note(Kind.REPEATED, repeated)
    kept &= ~repeated
    note(Kind.SWAPPED, kept & (first > second).any(axis=1))
    note(Kind.CLIPPED, kept & (np.abs(clipped - ordered) > ROUNDING).any(axis=1))
    note(Kind.TINY, kept & (shortest <= 1))
    return boxes if kept.all() else boxes[kept]


def _repeats(boxes: Boxes) -> NDArray[np.bool_]:
    """Boxes that equal an earlier one of their entry."""
    keys = np.column_stack([boxes["entry"], boxes["label"], boxes["crowd"], boxes["xyxy"].round(2) + 0.0])
    _, first = np.unique(keys.view(f"V{keys.shape[1] * keys.itemsize}"), return_index=True)
    repeats = np.ones(len(boxes), dtype=bool)
    repeats[first] = False
    return repeats
