"""CSV: one row for each box, under any of the usual column names."""

import csv
import io
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from boxwood.data.dataset import Dataset
from boxwood.data.folder import Folder, Unreadable, key_of, name_of, without_suffix
from boxwood.data.formats.common import lost, lost_classes, rows_of, whole_file, write_text
from boxwood.data.formats.table_header import Table, find_tables, table_in
from boxwood.data.labels import Entry, Labels, Units, declared_size, tidy
from boxwood.data.problems import Kind
from boxwood.data.roles import is_split_name
from boxwood.data.text import is_true, number, read_text, short
from boxwood.images import IMAGE_SUFFIXES, suffix_of

_FORMULA = re.compile(r"'*\s*[=+\-@]")  # what a spreadsheet would run, and our own escapes of that
_THOUSANDS = re.compile(r"[1-9]\d?[.,]\d{3}")
_NOTHING = ("", "nan", "na", "n/a", "none", "null", "-", "[]")


def read(folder: Folder, labels: Labels) -> None:
    tables = list(find_tables(folder))
    for table in tables:
        if not table.is_open_images:
            read_table(table, folder, labels, {})
    for file in {*folder.label_files(".csv", ".tsv")} - {table.file for table in tables}:
        if "class" not in name_of(file).lower():  # a table of class names is no failed one of boxes
            cause = "no header names a picture and its box, as filename,class,xmin,ymin,xmax,ymax does"
            labels.note(Kind.IGNORED_FILE, file, cause)


def find_split_tables(folder: Folder) -> Iterator[tuple[str, list[tuple[int, str, str]]]]:
    """Tables with no boxes that put pictures in splits: each file, and its rows' line, picture and split."""
    files = set() if folder.only else set(folder.files(".csv", ".tsv"))
    for file in sorted(files and files - {table.file for table in find_tables(folder)}):
        rows = []
        with whole_file(file, "a list of pictures"):
            if table := table_in(file, [("split",)]):
                rows = [(line, cells["picture"], cells["split"]) for line, cells in _records(table)]
            elif is_split_name(split := without_suffix(name_of(file))):
                for line, row in enumerate(read_text(file).splitlines(), 1):
                    cells = (cell.strip('" ') for cell in re.split("[,;\t]", row))
                    rows += [(line, cell, split) for cell in cells if suffix_of(cell) in IMAGE_SUFFIXES][:1]
        rows = [(line, name.strip(), split.strip().lower()) for line, name, split in rows]
        yield file, [(line, name, split) for line, name, split in rows if name and is_split_name(split)]


def rows_in(file: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(read_text(file), newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise Unreadable(f"line {reader.line_num}: {error}") from error


def read_table(table: Table, folder: Folder, labels: Labels, renames: Mapping[str, str]) -> None:
    entries: dict[tuple[str, str], Entry] = {}
    units: Units = "unordered" if table.layout == ("box",) else "either"
    if "score" in table.columns and not table.is_open_images:
        labels.predicted.add(table.file)
    unused = [title for at, title in enumerate(table.header) if title and at not in table.columns.values()]
    if unused and "class" not in table.columns:
        labels.note(Kind.NO_CLASS, table.file, f"if one of {unused} gives the class, call it `class`")
    if table.may_be_centred:
        labels.may_be_centred.add(table.file)
    # A spreadsheet saves the name 000012 as 12.
    stems = (key_of(name_of(picture)) for picture in folder.pictures())
    padded = {stem.lstrip("0") or "0": stem for stem in stems if stem.startswith("0") and stem.isdecimal()}
    key = None
    with whole_file(table.file, "CSV"):
        for line, cells in _records(table):
            if key and not cells["picture"].strip():  # merged cells, or a row of totals
                labels.reject(entries[key], "the row names no picture; repeat the name on every row", line)
                continue
            name = posixpath.join(cells["folder"].strip(), _unescaped(cells["picture"].strip()))
            key = name, (split := _unescaped(cells["split"].strip()))
            if key not in entries:
                size = declared_size(cells["picture width"], cells["picture height"])
                splits = tuple(re.findall(r"[^|]+", tidy(split).lower())) or folder.splits_of(table.file)
                names = (name, padded[name]) if name in padded else (name,)
                entries[key] = labels.add_picture(
                    table.file, *names, size=size, units=units, splits=splits, line=line
                )
            label, box = _unescaped(cells["class"]), [cells[column].strip() for column in table.layout]
            if label.lower() in (*_NOTHING, "background") and all(cell.lower() in _NOTHING for cell in box):
                continue  # a picture with no objects
            label = renames.get(label, label) if "class" in table.columns else "object"
            try:
                if cells["surplus"]:
                    raise Unreadable("the row has more cells than the header")
                flags = is_true(cells["difficult"]), is_true(cells["crowd"])
                area = number(cells["area"].strip() or "nan")
                labels.add_box(entries[key], label, _corners(box, table.layout), line, *flags, area)
            except Unreadable as error:
                labels.reject(entries[key], error, line)


def _records(table: Table) -> Iterator[tuple[int, defaultdict[str, str]]]:
    """The line and the cells, by meaning, of each row below the header that is about a picture."""
    rows = rows_in(table.file, table.delimiter)
    if table.header:
        next((row for _, row in rows if row == table.header), None)
    # 1,200 and, in a European file, 1.200 are ambiguous unless another number shows the mark to be decimal.
    marks = "," if table.delimiter == "," else ",."
    doubts: dict[str, str] = {}  # by mark
    unsettled = set(marks if len(table.layout) > 1 else "")
    for line, row in rows:
        cells = defaultdict(str, {name: row[at] for name, at in table.columns.items() if at < len(row)})
        if row == table.header or not any(cells[column].strip() for column in ("picture", *table.layout)):
            continue
        cells["surplus"] = "".join(row[len(table.header or row) :]).strip()
        for cell in (cells[column].strip() for column in table.layout) if unsettled else ():
            if _THOUSANDS.fullmatch(cell):
                doubts.setdefault(cell[-4], f"{cell} on line {line}")
            else:
                unsettled.discard(cell.rstrip("0123456789")[-1:])
        yield line, cells
    if doubt := next((doubts[mark] for mark in doubts if mark in unsettled), None):
        raise Unreadable(f"{doubt} may be thousands or a decimal; save numbers plainly")


def _corners(cells: list[str], layout: tuple[str, ...]) -> tuple[float, ...]:
    if layout == ("box",):
        cells = re.findall(r"[^\s,;\[\]()]+", cells[0])
        if len(cells) != 4:
            raise Unreadable(f"a box has {len(cells)} numbers instead of 4")
    a, b, c, d = map(number, cells)
    if layout[0] == "x centre":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, a + c, b + d) if "box width" in layout else (a, b, c, d)


def escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _unescaped(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write(dataset: Dataset, out: Path) -> list[str]:
    splits = defaultdict(list)
    for name, split in dataset.splits.items():
        for sample in split:
            splits[sample].append(name)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [
            "filename",
            "width",
            "height",
            "class",
            "xmin",
            "ymin",
            "xmax",
            "ymax",
            "difficult",
            "iscrowd",
            "split",
        ]
    )
    for sample in dataset.samples:
        picture = [escaped(sample.path.name), sample.width, sample.height]
        boxes = [
            [escaped(r.name), *map(short, r.corners), int(r.difficult), int(r.crowd)] for r in rows_of(sample)
        ]
        for box in boxes or [[""] * 7]:
            writer.writerow([*picture, *box, escaped("|".join(splits[sample]))])
    write_text(out / "labels.csv", text.getvalue())
    return [*lost(dataset, "areas", "mask areas are left out"), *lost_classes(dataset)]
