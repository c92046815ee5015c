"""Putting boxes into the upright picture's pixels and mending them, with a note for every change."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from boxwood.boxes import Floats, sides
from boxwood.data.folder import name_of
from boxwood.data.labels import LARGEST_FRACTION, Boxes, Entry, Labels
from boxwood.data.problems import Kind
from boxwood.images import Header

ROUNDING = 0.05  # pixels that a box may overhang through rounded digits alone
OVERHANG = 1.05  # boxes within this multiple of a size could have been drawn at that size
BOXES_THAT_CONVINCE = 20


def place_boxes(labels: Labels) -> Boxes:
    """The boxes of every usable entry, in order of entry. Marks as broken those that it cannot place."""
    boxes, entries = labels.boxes(), labels.entries
    for row in boxes[~(np.abs(boxes["xyxy"]) < 1e9).all(axis=1)]:
        labels.reject(entries[int(row["entry"])], "a coordinate is infinite or no number", int(row["place"]))
    boxes = _of_usable_entries(boxes[np.argsort(boxes["entry"], kind="stable")], entries)
    owners = boxes["entry"].astype(np.intp)
    # (N, 4) each box's picture as width, height, width, height; endless where its size is unknown.
    sizes = np.array([entry.header or (0, 0, 0) for entry in entries], dtype=float).reshape(-1, 3)[
        :, [0, 1, 0, 1]
    ]
    limits = np.where(sizes > 0, sizes, np.inf)[owners]
    _to_pixels(boxes["xyxy"], owners, labels)
    _to_corners(boxes["xyxy"], owners, limits, labels)
    _doubt_corners(boxes["xyxy"], owners, limits, labels)
    _to_real_size(boxes, owners, labels)
    usable = np.array([entry.usable for entry in entries], dtype=bool)[owners]
    return _mend(boxes, limits, labels) if usable.all() else _mend(boxes[usable], limits[usable], labels)


def _of_usable_entries(boxes: Boxes, entries: list[Entry]) -> Boxes:
    usable = np.array([entry.usable for entry in entries], dtype=bool)
    return boxes if usable.all() else boxes[usable[boxes["entry"].astype(np.intp)]]


def _to_pixels(corners: Floats, owners: NDArray[np.intp], labels: Labels) -> None:
    def entries_with(numbers: NDArray[np.bool_]) -> list[Entry]:
        return [labels.entries[index] for index in np.unique(owners[numbers.any(axis=1)]).tolist()]

    def source(entry: Entry) -> str:
        """A picture's own file may hold just 0, 0, 1, 1, which the other files of its format explain."""
        return entry.format if entry.format in ("voc", "labelme") else entry.file

    in_pixels = {entry.file for entry in entries_with(corners > LARGEST_FRACTION)}
    with_fractions = {source(entry) for entry in entries_with(corners % 1 > 0) if entry.file not in in_pixels}
    scales = np.ones((len(labels.entries), 2))
    for entry in labels.entries:
        if (
            entry.units in ("either", "unordered")
            and entry.file not in in_pixels
            and source(entry) in with_fractions
        ):
            entry.units = "fractions" if entry.units == "either" else "unordered fractions"
        if entry.header and entry.units.endswith("fractions"):
            size: tuple[float, float] = entry.header[:2]
            if not size[0]:
                entry.broken = True
                labels.note(Kind.MISSING_PICTURE, entry, "boxes in fractions need their picture's size")
            # Fractions hold at any size, so all that a declared one can add is which way up they were drawn.
            sideways = entry.header.orientation > 4 and entry.size == size[::-1]
            scales[entry.index] = entry.size = size[::-1] if sideways else size
    corners *= scales[:, [0, 1, 0, 1]][owners]


def _to_corners(numbers: Floats, owners: NDArray[np.intp], limits: Floats, labels: Labels) -> None:
    """Four numbers in no stated order are read in the one order that keeps them inside their pictures."""
    for format in {entry.format for entry in labels.entries if entry.units.startswith("unordered")}:
        entries = [e for e in labels.entries if e.format == format and e.units.startswith("unordered")]
        rows = np.isin(owners, [entry.index for entry in entries])
        first, second = np.hsplit(numbers[rows], 2)
        readings = [numbers[rows], np.hstack([first, first + second])]
        if format == "yolo":
            readings.append(np.hstack([first - second / 2, first + second / 2]))
        # Corners all in order, many times over, are no accident, even if sizes would fit as well.
        if len(first) >= BOXES_THAT_CONVINCE and (second > first).all():
            readings = readings[:1] if _inside(readings[0], limits[rows]) else readings
        fitting = [reading for reading in readings if rows.any() and _inside(reading, limits[rows])]
        if len(fitting) == 1:
            numbers[rows] = fitting[0]
            continue
        for index in np.unique(owners[rows]).tolist():
            cure = "write fractions of the picture" if format == "yolo" else "give each number a named column"
            detail = f"its boxes are in pixels, and may be corners or a position and a size; {cure}"
            labels.entries[index].broken = True
            labels.note(Kind.UNCERTAIN_SIZE, labels.entries[index], detail)


def _doubt_corners(corners: Floats, owners: NDArray[np.intp], limits: Floats, labels: Labels) -> None:
    """A bare x and y may be the centre if they are YOLO's fractions, or if only that keeps boxes inside."""
    for file in labels.may_be_centred:
        entries = [entry for entry in labels.entries if entry.file == file]
        rows = np.isin(owners, [entry.index for entry in entries])
        own = corners[rows]
        if not len(own) or not _inside(own - np.tile(sides(own) / 2, 2), limits[rows]):
            continue
        overhanging = len(own) >= BOXES_THAT_CONVINCE and not _inside(own, limits[rows])
        for entry in entries if overhanging or entries[0].units == "fractions" else ():
            entry.broken = True
            detail = "x and y may be a corner or the centre; call them xmin,ymin or x_center,y_center"
            labels.note(Kind.UNCERTAIN_SIZE, entry, detail)


def _inside(corners: Floats, limits: Floats) -> bool:
    inside = ((corners >= -2) & (corners <= limits + 2)).all(axis=1) & (sides(corners) > 0).all(axis=1)
    return bool(inside.mean() >= 0.99)


def _to_real_size(boxes: Boxes, owners: NDArray[np.intp], labels: Labels) -> None:
    # Pictures with the same mismatch share a cause, so their boxes are judged together.
    mismatched: dict[tuple[str, tuple[float, float], Header], list[Entry]] = defaultdict(list)
    starts = np.searchsorted(owners, np.arange(len(labels.entries) + 1))
    for entry in labels.entries:
        if entry.header and entry.size != entry.header[:2] and entry.header.width and not entry.broken:
            if all(1 <= side < 1e9 for side in entry.size):
                mismatched[entry.format, entry.size, entry.header].append(entry)
            elif entry.format in ("voc", "coco") and starts[entry.index] < starts[entry.index + 1]:
                labels.note(Kind.WRONG_SIZE, entry, f"{name_of(entry.picture)} is declared with no size")
    for (_, declared, header), entries in mismatched.items():
        rows = np.concatenate([np.arange(starts[entry.index], starts[entry.index + 1]) for entry in entries])
        kind, boxes["xyxy"][rows] = _reframe(boxes["xyxy"][rows], declared, header)
        if kind is Kind.RESCALED:
            boxes["area"][rows] *= header.width * header.height / (declared[0] * declared[1])
        detail = f"is declared {declared[0]:g} × {declared[1]:g}, but is {header.width} × {header.height}"
        cure = "; restore the picture or correct the declared size" if kind is Kind.UNCERTAIN_SIZE else ""
        for entry in entries:
            entry.broken = kind is Kind.UNCERTAIN_SIZE
            labels.note(kind, entry, f"{name_of(entry.picture)} {detail}{cure}")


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
            if not entry.has_own_file:
                detail += f" on {name_of(entry.picture)}"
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
    note(Kind.TINY, kept & (shortest <= 1 + ROUNDING))
    return boxes if kept.all() else boxes[kept]


def _repeats(boxes: Boxes) -> NDArray[np.bool_]:
    """Boxes that equal an earlier one of their entry."""
    keys = np.column_stack([boxes["entry"], boxes["label"], boxes["crowd"], boxes["xyxy"].round(2) + 0.0])
    _, first = np.unique(keys.view(f"V{keys.shape[1] * keys.itemsize}"), return_index=True)
    repeats = np.ones(len(boxes), dtype=bool)
    repeats[first] = False
    return repeats
