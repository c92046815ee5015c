"""YOLO: one text file for each picture, whose rows are a class number, a centre and a size in fractions."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from boxwood.data.dataset import Dataset
from boxwood.data.folder import Folder, Unreadable, parent_of, without_suffix
from boxwood.data.formats.common import lost, rows_of, write_text
from boxwood.data.formats.yolo_settings import SUFFIXES, Settings, is_name_list, listed_names, read_settings
from boxwood.data.labels import Entry, Labels, Units, around, tidy
from boxwood.data.problems import Kind
from boxwood.data.roles import role_of
from boxwood.data.text import number, read_text
from boxwood.errors import BoxwoodError
from boxwood.images import suffix_of

MAX_LABEL_MB = 64


def read(folder: Folder, labels: Labels) -> None:
    if folder.only and suffix_of(folder.only) not in (*SUFFIXES, ".txt"):
        return
    found = read_settings(folder, labels)

    @cache
    def settings_for(directory: str) -> Settings:
        """The nearest above; else any that all agree on."""
        if directory in found:
            return found[directory]
        if directory:
            return settings_for(parent_of(directory))
        first = next(iter(found.values()), Settings({}))
        return first if all(other == first for other in found.values()) else Settings({})

    unnamed: dict[int, Entry] = {}
    used: dict[str, Settings] = {}
    for file in folder.files(".txt"):
        directory = parent_of(file)
        try:
            rows = _rows(read_text(file, MAX_LABEL_MB))
        except Unreadable as error:
            labels.doubtful.append(("yolo", file, str(error)))
            continue
        if not rows:
            labels.doubtful.append(("yolo", file, ""))
        elif len(rows[0][1]) > 2 or not (
            is_name_list(file) or role_of(file[len(directory) :]) or "imagesets" in file.lower()
        ):
            used[directory] = settings_for(directory)
            _read_picture(file, rows, used[directory], unnamed, labels)
    for settings in (used or found).values():
        for name in settings.names.values():
            labels.declare(name)
        last = len(settings.names)
        if [*unnamed] == [last] and 0 in settings.names and tidy(settings.names[0]) not in labels.classes:
            raise BoxwoodError(
                f"{unnamed[last].file} has class {last}, one past the last name, and no box has class 0, so "
                "the classes may be numbered from 1. If so, put a spare name first; if not, add one last."
            )
    for label in sorted(unnamed):
        labels.declare(str(label))
        labels.note(
            Kind.NO_NAME, unnamed[label], f"class {label} is in no data.yaml, classes.txt or .names file"
        )


def _rows(text: str) -> list[tuple[int, list[float]]]:
    """Each row's line and numbers."""
    rows = []
    for line, row in enumerate(text.splitlines(), 1):
        try:
            values = [*map(float, row.split())]
        except ValueError:
            values = _loose_numbers(row, line)
        if values:
            rows.append((line, values))
    return rows


def _loose_numbers(row: str, line: int) -> list[float]:
    """With a comment, or with semicolons, commas or decimal commas."""
    cells = row.partition("#")[0].replace(";", " ").split()
    cells = cells[0].split(",") if len(cells) == 1 else [cell.strip(",") for cell in cells]
    try:
        return [number(cell) for cell in cells if cell]
    except Unreadable as error:
        raise Unreadable(f"line {line}: {error}") from error


def _read_picture(
    file: str,
    rows: list[tuple[int, list[float]]],
    settings: Settings,
    unnamed: dict[int, Entry],
    labels: Labels,
) -> None:
    if all(
        len(values) < 4 for _, values in rows
    ):  # some other list of numbers, unless a picture has its name
        labels.doubtful.append(("yolo", file, f"line {rows[0][0]}: a row needs a class and 4 numbers"))
        return
    entry = labels.add_picture(file, without_suffix(file), units="fractions")
    for line, (label, *values) in rows:
        try:
            if not (label.is_integer() and 0 <= label < 1e9):
                raise Unreadable(f"{label:g} is not a class number")
            corners, units = _corners(values, settings.keypoints)
            if units != entry.units and line != rows[0][0]:
                raise Unreadable("the file mixes fractions and pixels")
        except Unreadable as error:
            labels.reject(entry, error, line)
            continue
        entry.units = units
        if len(values) == 5:  # the fifth is a score
            labels.predicted.add(file)
        if (name := settings.names.get(int(label))) is None:
            name = str(int(label))
            unnamed.setdefault(int(label), entry)
        labels.add_box(entry, name, corners, line)
    if entry.units != "fractions":
        labels.note(Kind.IN_PIXELS, entry)


def _corners(values: list[float], keypoints: bool) -> tuple[Sequence[float], Units]:
    count = len(values)
    if count > 5 and not keypoints and not (count % 3 == 1 and {2} <= set(values[6::3]) <= {0, 1, 2}):
        return around(values), "pixels" if max(values) > 2 else "fractions"
    if count < 4:
        raise Unreadable("a row needs a class and 4 numbers")
    x, y, width, height = values[:4]
    if width >= 1 and height >= 1 and max(x, y, width, height) > 2:
        return values[:4], "unordered"
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), "fractions"


def write(dataset: Dataset, out: Path) -> list[str]:
    import yaml

    for sample in dataset.samples:
        width, height, rows = sample.width, sample.height, []
        for row in rows_of(sample):
            x1, y1, x2, y2 = row.corners
            box = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
            rows.append(f"{row.label} {' '.join(f'{value:.8f}' for value in box)}\n")
        write_text(
            out / "labels" / sample.path.relative_to(out / "images").with_suffix(".txt"), "".join(rows)
        )
    settings: dict[str, object] = {}
    for name, split in dataset.splits.items():
        role = role_of(name)
        only_one = sum(role_of(other) == role for other in dataset.splits) == 1
        key = role if role and only_one else f"{name}_" if name in ("names", "nc", "path") else name
        if all(sample.path.parent.name == name for sample in split):
            settings[key] = f"images/{name}"
        else:  # it shares pictures with a smaller split
            settings[key] = f"{name}.txt"
            write_text(
                out / f"{name}.txt", "".join(f"./{s.path.relative_to(out).as_posix()}\n" for s in split)
            )
    missing = [key for key in ("train", "val") if key not in settings]
    settings |= {"nc": len(dataset.classes), "names": list(dataset.classes)}
    write_text(out / "data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
    return [
        *_write_name_lists(dataset, out),
        *lost(dataset, "difficult", "difficult boxes become ordinary ones"),
        *lost(dataset, "crowd", "iscrowd boxes become ordinary ones"),
        *lost(dataset, "areas", "mask areas are left out"),
        *(
            [f"data.yaml has no {' or '.join(missing)}, as the source has none; some trainers need both"]
            if missing
            else []
        ),
    ]


def _write_name_lists(dataset: Dataset, out: Path) -> list[str]:
    """LabelImg looks for classes.txt beside each label file."""
    names = "".join(f"{name}\n" for name in dataset.classes)
    if any(sample.path.stem.lower() == "classes" for sample in dataset.samples):
        return ["there is no classes.txt, as a picture's label file has that name"]
    if listed_names(names) != dict(enumerate(dataset.classes)):
        return ["there is no classes.txt, as the class names would be read as a numbered list"]
    for folder in {sample.path.parent for sample in dataset.samples}:
        write_text(out / "labels" / folder.relative_to(out / "images") / "classes.txt", names)
    return []
