"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of the picture."""

import re
from typing import Any
from urllib.parse import unquote

import msgspec

from boxwood.data.folder import Folder, Unreadable
from boxwood.data.formats.common import whole_file
from boxwood.data.labels import Corners, Entry, Labels, around, around_turned
from boxwood.data.problems import Kind
from boxwood.data.text import read_json, read_start
from boxwood.images import IMAGE_SUFFIXES, suffix_of

_KEYS = re.compile(r'"(result|original_width|annotator|completed_by|completions)"|"data"\s*:\s*\{\s*"image"')
_MARKER = b'"original_width"'  # each region has one, which gives its line


class Value(msgspec.Struct):
    x: float | None = None
    y: float | None = None
    width: float | None = None
    height: float | None = None
    rotation: float = 0  # clockwise, about the top left corner
    points: list[tuple[float, float]] = []
    rectanglelabels: list[str] = []
    polygonlabels: list[str] = []
    labels: list[str] = []
    original_width: float = 0  # JSON-MIN keeps the size here
    original_height: float = 0


class Result(msgspec.Struct):
    id: str | int | None = None
    value: Value = msgspec.field(default_factory=Value)
    original_width: float | None = None
    original_height: float | None = None


class Annotation(msgspec.Struct):
    result: list[Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["labelstudio"] = _MARKER
    for file in folder.label_files(".json"):
        if (start := read_start(file)).startswith("[") and _KEYS.search(start):
            with whole_file(file, "a Label Studio export"):
                _read_file(file, folder.splits_of(file), labels)


def _read_file(file: str, splits: tuple[str, ...], labels: Labels) -> None:
    place = 0
    for task in read_json(file, list[dict[str, Any]]):
        annotations = _annotations(task)
        # Of several people's work, the one marked as the truth counts, or else the last.
        done = [annotation for annotation in annotations if not annotation.was_cancelled]
        chosen = max(reversed(done), key=lambda annotation: annotation.ground_truth, default=None)
        for annotation in annotations:
            if annotation is chosen:
                entry = labels.add_picture(file, _picture(task), units="fractions", splits=splits)
                _add_results(entry, annotation.result, place, labels)
            place += sum(result.original_width is not None for result in annotation.result)
        place += msgspec.json.encode(task.get("predictions")).count(_MARKER)


def _annotations(task: dict[str, Any]) -> list[Annotation]:
    try:
        if "data" in task:
            return msgspec.convert(
                task.get("annotations") or task.get("completions") or [], list[Annotation], strict=False
            )
        shapes = [item for field in task.values() if isinstance(field, list) for item in field]
        values = msgspec.convert([s for s in shapes if isinstance(s, dict)], list[Value], strict=False)
    except msgspec.ValidationError as error:
        raise Unreadable(f"task {task.get('id')}: {error}") from error
    results = [Result(None, value, value.original_width, value.original_height) for value in values]
    return [Annotation(results)] if results or task.get("annotation_id") else []


def _picture(task: dict[str, Any]) -> str:
    """The picture's address may be a path, a URL or a query for a local file."""
    fields = task["data"] if isinstance(task.get("data"), dict) else task
    paths = [unquote(v.split("?d=")[-1].split("?")[0]) for v in fields.values() if isinstance(v, str)]
    return next((path for path in paths if suffix_of(path) in IMAGE_SUFFIXES), "")


def _add_results(entry: Entry, results: list[Result], place: int, labels: Labels) -> None:
    # A region may come as two results with one id: its shape, and its label.
    names = {result.id: result.value.labels for result in results if result.id and result.value.labels}
    seen = set()
    for result in results:
        if result.original_width is None and result.value.x is None and not result.value.points:
            continue  # a choice or a text about the whole picture
        place += 1
        if result.id is not None and result.id in seen:
            continue
        seen.add(result.id)
        entry.size = result.original_width or 0, result.original_height or 0
        value = result.value
        try:
            corners = _corners(value, *entry.size)
        except Unreadable as error:
            labels.reject(entry, error, place)
            continue
        name = (
            value.rectanglelabels
            or value.polygonlabels
            or value.labels
            or names.get(result.id or "")
            or ["object"]
        )
        if corners:
            labels.add_box(entry, name[0], [percent / 100 for percent in corners], place)
        else:
            labels.note(Kind.NO_BOX, entry, f"a region of {entry.names[0]}", place)


def _corners(value: Value, width: float, height: float) -> Corners | None:
    if value.points:
        return around([coordinate for point in value.points for coordinate in point])
    if value.x is None or value.y is None or value.width is None or value.height is None:
        if value.rectanglelabels:
            raise Unreadable("a rectangle lacks a coordinate")
        return None
    x1, y1, x2, y2 = value.x, value.y, value.x + value.width, value.y + value.height
    if value.rotation:  # an angle holds only where both axes have one scale
        if not (width > 0 and height / width > 0):
            raise Unreadable("a turned box lacks its picture's size")
        shape = height / width
        x1, y1, x2, y2 = around_turned((x1, y1 * shape, x2, y2 * shape), value.rotation, (x1, y1 * shape))
        return x1, y1 / shape, x2, y2 / shape
    return x1, y1, x2, y2
