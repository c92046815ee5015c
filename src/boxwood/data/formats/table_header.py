"""Finding a table's header, and what its columns mean."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from boxwood.data.folder import Folder
from boxwood.data.roles import is_split_name
from boxwood.data.text import read_start

# Patterns for a column's name in lower case, without spaces or punctuation.
_BOX = "(?:b?box|bb|rect|roi)?"
_COLUMNS = {
    "picture": "(image|img|file|frame|photo|picture)(file)?(name|path|id|url)?|path|fname",
    "class": "(class|label|category|object)(es|s)?(name)?|name|tag|type|species",
    # Such as cell_type, which serves where no column is plainly the class.
    "kind": "(?!file|image|img|shape|data|split|set).+(class|label|category|type|species)(name)?",
    "folder": "(image|img)?(folder|dir|directory)",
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
_VAGUE = ("name", "type", "tag", "frame", "x", "y")
_LAYOUTS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "box width", "box height"),
    ("x centre", "y centre", "box width", "box height"),
    ("box",),
)
# As keras-retinanet has it: a box or a background picture. The first group is the separator.
_HEADERLESS = re.compile(r"[^,;\t]+\.\w{3,4}([,;\t])(([\d.]+\1){4}[^,;\t\d][^,;\t]*|\1{4})")


@dataclass(frozen=True)
class Table:
    file: str
    delimiter: str
    header: list[str]  # empty where there is none
    columns: dict[str, int]
    layout: tuple[str, ...]

    @property
    def may_be_centred(self) -> bool:
        """A bare x and y beside a size are a corner to most tools, and the centre to YOLO's users."""
        return self.layout == _LAYOUTS[1] and _plain(self.header[self.columns["x1"]]) == "x"

    @property
    def is_open_images(self) -> bool:
        return {"imageid", "labelname", "isgroupof"} <= set(map(_plain, self.header))


def find_tables(folder: Folder) -> Iterator[Table]:
    """The files with a header, perhaps below a title, that names a picture and a box."""
    texts = folder.label_files(".txt")  # Excel's name for tab-separated files; many are YOLO's
    for file in folder.label_files(".csv", ".tsv") + (texts if len(texts) < 10 else []):
        if table := table_in(file, _LAYOUTS):
            yield table


def table_in(file: str, layouts: Sequence[tuple[str, ...]]) -> Table | None:
    """The table whose header names a picture and the columns of one of `layouts`."""
    lines = [line for line in read_start(file).splitlines()[:30] if line.strip()]
    if lines and (row := _HEADERLESS.fullmatch(lines[0])):
        names = ("picture", *_LAYOUTS[0], "class")
        return Table(file, row[1], [], {name: at for at, name in enumerate(names)}, _LAYOUTS[0])
    for at, delimiter in product(range(len(lines)), ",;\t|"):
        rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines[at:])
        header = next(rows)
        if len(header) > 1:
            columns = _columns(_with_split_named(header, [*islice(rows, 10)]))
            layout = next((layout for layout in layouts if columns.keys() >= set(layout)), None)
            if layout and "picture" in columns:
                return Table(file, delimiter, header, columns, layout)
    return None


def _with_split_named(header: list[str], rows: list[list[str]]) -> list[str]:
    """A column of nothing but `train`, `test` and the like gives the split, unless it is the class."""
    for at, title in enumerate(map(_plain, header)):
        cells = [row[at] for row in rows if at < len(row) and row[at].strip()]
        is_class = title != "type" and re.fullmatch(_COLUMNS["class"], title)
        if cells and all(map(is_split_name, cells)) and not is_class and "split" not in _columns(header):
            return [*header[:at], "split", *header[at + 1 :]]
    return header


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", title.lower())


def _columns(header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    titles = [_plain(title) for title in header]
    if {"x0", "y0", "x1", "y1"} <= set(titles):
        titles = [{"x0": "x1", "y0": "y1", "x1": "x2", "y1": "y2"}.get(title, title) for title in titles]
    # Where two columns fit, the one that says more wins: `filename` over `image_id`, `class` over `name`.
    for title in sorted(titles, key=lambda title: title in _VAGUE or title.endswith("id")):
        for name, pattern in _COLUMNS.items():
            if re.fullmatch(pattern, title):
                columns.setdefault(name, titles.index(title))
    if "name" in titles and "picture" not in columns:
        columns["picture"] = titles.index("name")
        if columns["class"] == columns["picture"]:
            del columns["class"]
    for substitute in ("class number", "kind"):
        if substitute in columns:
            columns.setdefault("class", columns[substitute])
    for side in {"width", "height"} & columns.keys():  # the box's if nothing else gives that
        has_position = "x1" in columns or "x centre" in columns
        is_needed = has_position and "x2" not in columns and f"box {side}" not in columns
        columns.setdefault(f"box {side}" if is_needed else f"picture {side}", columns[side])
    return columns
