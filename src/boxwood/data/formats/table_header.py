"""Finding a table's header, and what its columns mean."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from boxwood.data.folder import Folder
from boxwood.data.text import read_start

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
_VAGUE = ("name", "type", "tag", "frame", "x", "y")
_LAYOUTS = (
    ("x1", "y1", "x2", "y2"),
    ("x1", "y1", "box width", "box height"),
    ("x centre", "y centre", "box width", "box height"),
    ("box",),
)
_HEADERLESS = re.compile(r"[^,]+\.\w{3,4}(,[\d.]+){4},[^,\d][^,]*")  # as keras-retinanet has it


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


def _plain(title: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", title.lower())


def _columns(header: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    titles = [_plain(title) for title in header]
    # Where two columns fit, the one that says more wins: `filename` over `image_id`, `class` over `name`.
    for title in sorted(titles, key=lambda title: title in _VAGUE or title.endswith("id")):
        for name, pattern in _COLUMNS.items():
            if re.fullmatch(pattern, title):
                columns.setdefault(name, titles.index(title))
    if "class number" in columns:
        columns.setdefault("class", columns["class number"])
    if "name" in titles and columns["class"] != titles.index("name"):
        columns.setdefault("picture", titles.index("name"))
    for side in {"width", "height"} & columns.keys():  # the box's if nothing else gives that
        has_position = "x1" in columns or "x centre" in columns
        is_needed = has_position and "x2" not in columns and f"box {side}" not in columns
        columns.setdefault(f"box {side}" if is_needed else f"picture {side}", columns[side])
    return columns
