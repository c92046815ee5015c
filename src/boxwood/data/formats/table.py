"""CSV: one row for each box, under any of the usual column names."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from boxwood.data.dataset import Dataset
from boxwood.data.folder import Folder, Unreadable, name_of
from boxwood.data.formats.common import lost, lost_classes, rows_of, whole_file, write_text
from boxwood.data.labels import Entry, Labels, Units, declared_size
from boxwood.data.problems import Kind
from boxwood.data.text import is_true, number, read_start, read_text, short

# Patterns for a column's name in lower case, without spaces or punctuation.
_BOX = "(?:b?box|bb|rect|roi)?"
_COLUMNS = {
    "picture": "(image|img|file|frame|photo|picture)(file)?(name|path|id|url)?|path|fname",
    "class": "(class|label|category|object)(es|s)?(name)?|name|tag|type|species",
    "class number": "(class|label|category)(id|idx|index)|cls",
    "x1": f"{_BOX}(xmin|minx|x1|xtl|left|xleft|x)",
    "y1": f"{_BOX}(ymin|miny|y1|ytl|top|ytop|y)",
    "x2": f"{_BOX}(xmax|maxx|x2|xbr|right|xright)",
    "y2": f"{_BOX}(ymax|maxy|y2|ybr|bottom|ybottom)",
    "x centre": f"{_BOX}(xcent(er|re)|cent(er|re)x|cx|xc)",
    "y centre": f"{_BOX}(ycent(er|re)|cent(er|re)y|cy|yc)",
    "box width": "(b?box|bb|rect|roi)(w|width)|w",
    "box height": "(b?box|bb|rect|roi)(h|height)|h",
    "box": "b?box|boundingbox",
    "picture width": "(image|img)(w|width)",
    "picture height": "(image|img)(h|height)",
    "width": "width",
    "height": "height",
    "split": "split|subset|set",
    "difficult": "(is)?difficult",
    "crowd": "(is)?crowd|isgroupof",
    "area": "area",
    "score": "score|conf|confidence",
}
_LAYOUTS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "box width", "box height"),
    ("x centre", "y centre", "box width", "box height"),
    ("box",),
)
_HEADERLESS = re.compile(r"[^,]+\.\w{3,4}(,[\d.]+){4},[^,\d][^,]*")  # as keras-retinanet has it
_FORMULA = re.compile(r"'*[=+\-@]")  # what a spreadsheet would run, and our own escapes of that
_THOUSANDS = re.compile(r"[1-9]\d?,\d{3}")
_NOTHING = ("", "nan", "na", "n/a", "none", "null", "-", "[]")


@dataclass(frozen=True)
class Table:
    file: str
    delimiter: str
    header: list[str]  # empty where there is none
    columns: dict[str, int]
    layout: tuple[str, ...]

    @property
    def is_open_images(self) -> bool:
        return {"imageid", "labelname", "isgroupof"} <= set(map(_plain, self.header))


def read(folder: Folder, labels: Labels) -> None:
    tables = {table.file: table for table in find_tables(folder)}
    for file in folder.label_files(".csv", ".tsv"):
        if file not in tables:
            cause = "no header names a picture and its box, as filename,class,xmin,ymin,xmax,ymax does"
            if "class" not in name_of(file).lower():  # a table of class names is no failed one of boxes
                labels.note(Kind.IGNORED_FILE, file, cause)
        elif not tables[file].is_open_images:
            read_table(tables[file], folder, labels, {})


def find_tables(folder: Folder) -> Iterator[Table]:
    """The files with a header, perhaps below a title, that names a picture and a box."""
    for file in folder.label_files(".csv", ".tsv"):
        lines = [line for line in read_start(file).splitlines()[:30] if line.strip()]
        if lines and _HEADERLESS.fullmatch(lines[0]):
            names = ("picture", *_LAYOUTS[0], "class")
            yield Table(file, ",", [], {name: at for at, name in enumerate(names)}, _LAYOUTS[0])
            continue
        for line, delimiter in product(lines, ",;\t|"):
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            columns = _columns(header)
            layout = next((layout for layout in _LAYOUTS if columns.keys() >= set(layout)), None)
            if layout and "picture" in columns:
                yield Table(file, delimiter, header, columns, layout)
                break


def rows_in(file: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(read_text(file), newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise Unreadable(f"line {reader.line_num}: {error}") from error


def read_table(table: Table, folder: Folder, labels: Labels, renames: Mapping[str, str]) -> None:
    entries: dict[str, Entry] = {}
    units: Units = "unordered" if table.layout == ("box",) else "either"
    file_split = folder.split_of(table.file)
    commas: list[tuple[int, str]] = []
    if "score" in table.columns and not table.is_open_images:
        labels.predicted.add(table.file)
    with whole_file(table.file, "CSV"):
        rows = rows_in(table.file, table.delimiter)
        if table.header:
            next((row for _, row in rows if row == table.header), None)
        for line, row in rows:
            cells = defaultdict(str, {name: row[at] for name, at in table.columns.items() if at < len(row)})
            name, box = (
                _unescaped(cells["picture"].strip()),
                [cells[column].strip() for column in table.layout],
            )
            if row == table.header or not (name or any(box)):
                continue
            if name not in entries:
                size = declared_size(cells["picture width"], cells["picture height"])
                entries[name] = labels.add_picture(table.file, name, size=size, units=units, line=line)
            entry = entries[name]
            splits = _unescaped(cells["split"]).lower().split("|") if cells["split"] else [file_split or ""]
            entry.splits = tuple(filter(None, dict.fromkeys([*entry.splits, *map(str.strip, splits)])))
            if all(cell.lower() in _NOTHING for cell in box) and cells["class"].lower() in (
                *_NOTHING,
                "background",
            ):
                continue  # a picture with no objects
            commas += [(line, cell) for cell in box if "," in cell and len(box) == 4]
            try:
                if table.header and any(row[len(table.header) :]):
                    raise Unreadable("the row has more cells than the header")
                label = _unescaped(cells["class"]) if "class" in table.columns else "object"
                flags = is_true(cells["difficult"]), is_true(cells["crowd"])
                area = number(cells["area"].strip() or "nan")
                labels.add_box(
                    entry, renames.get(label, label), _corners(box, table.layout), line, *flags, area
                )
            except Unreadable as error:
                labels.reject(entry, error, line)
        if commas and all(_THOUSANDS.fullmatch(cell) for _, cell in commas):
            line, cell = commas[0]
            raise Unreadable(f"in {cell} on line {line}, the comma may mark thousands or decimals")


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", title.lower())


def _columns(header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    # Where two columns fit, the one that says more wins: `filename` over `image_id`, `class` over `name`.
    vague = ("name", "type", "tag", "frame", "x", "y")
    titles = sorted(
        enumerate(map(_plain, header)), key=lambda item: item[1] in vague or item[1].endswith("id")
    )
    for (at, title), (name, pattern) in product(titles, _COLUMNS.items()):
        if re.fullmatch(pattern, title):
            columns.setdefault(name, at)
    if "class number" in columns:
        columns.setdefault("class", columns["class number"])
    for side in ("width", "height"):  # the box's if nothing else gives that, or else the picture's
        if side in columns:
            box_is_given = columns.keys() & {"x2", f"box {side}"} or columns.keys().isdisjoint(
                {"x1", "x centre"}
            )
            columns.setdefault(f"picture {side}" if box_is_given else f"box {side}", columns[side])
    return columns


def _corners(cells: list[str], layout: tuple[str, ...]) -> tuple[float, ...]:
    if layout == ("box",):
        cells = re.findall(r"[^\s,;\[\]()]+", cells[0])
        if len(cells) != 4:
            raise Unreadable(f"a box has {len(cells)} numbers instead of 4")
    a, b, c, d = map(number, cells)
    if layout[0] == "x centre":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    return (a, b, a + c, b + d) if "box width" in layout else (a, b, c, d)


def _escaped(text: str) -> str:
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
        picture = [_escaped(sample.path.name), sample.width, sample.height]
        boxes = [
            [_escaped(r.name), *map(short, r.corners), int(r.difficult), int(r.crowd)]
            for r in rows_of(sample)
        ]
        for box in boxes or [[""] * 7]:
            writer.writerow([*picture, *box, _escaped("|".join(splits[sample]))])
    write_text(out / "labels.csv", text.getvalue())
    return [*lost(dataset, "areas", "mask areas are left out"), *lost_classes(dataset)]
