"""COCO: one JSON file for the data set or for each split."""

import math
import re
from pathlib import Path

import msgspec

from boxwood.data.dataset import Dataset, Sample
from boxwood.data.folder import Folder, Unreadable, name_of, parent_of
from boxwood.data.formats.common import rows_of, whole_file, write_text
from boxwood.data.labels import Corners, Entry, Labels, around, tidy
from boxwood.data.problems import Kind
from boxwood.data.text import read_json, read_start, short

_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[|"info"\s*:\s*\{\s*"description"')
_OTHER_TASKS = re.compile(r"^(person_keypoints|stuff|panoptic|captions)_")


class Picture(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    coco_url: str | None = None  # all that LVIS gives
    width: float | None = None
    height: float | None = None


class Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str | None = None
    bbox: tuple[float, ...] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"[]")  # parsed only where there is no box
    area: float | None = None
    iscrowd: bool | None = None
    ignore: bool | None = None  # read as `iscrowd`, which every protocol and training ignore
    difficult: bool | None = None  # not COCO's own: it carries VOC's flag through a conversion
    score: float | None = None


class Category(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: str | int | None = None


class File(msgspec.Struct):
    images: list[Picture] | None = None
    annotations: list[Annotation] | None = None
    categories: list[Category] = []


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["coco"] = rb'"image_id"'
    files = [file for file in folder.label_files(".json") if _looks_like_coco(read_start(file))]
    for file in files:
        instances = f"{parent_of(file)}/{_OTHER_TASKS.sub('instances_', name_of(file))}"
        if instances != file and instances in files:
            labels.note(Kind.IGNORED_FILE, file, f"{name_of(instances)} is read instead")
            continue
        with whole_file(file, "COCO"):
            content = read_json(file, File)
        named = re.fullmatch(r"instances_(.+)\.json", name_of(file)) if len(files) > 1 else None
        split = folder.split_of(file) or (named[1] if named and named[1] != "default" else None)
        _read_file(file, content, split, labels)


def _looks_like_coco(start: str) -> bool:
    return (
        start.startswith("{")
        and bool(_KEYS.search(start))
        and '"shapes"' not in start
        and '"result"' not in start
    )


def _read_file(file: str, content: File, split: str | None, labels: Labels) -> None:
    items = content.annotations
    if content.images is None or items is None or (items and all(i.category_id is None for i in items)):
        labels.note(Kind.IGNORED_FILE, file, 'it lacks COCO\'s "images", or "annotations" with categories')
        return
    if items and all(item.score is not None for item in items):
        labels.predicted.add(file)
    names = _class_names(file, content.categories, {str(item.category_id) for item in items}, split, labels)
    entries: dict[str, Entry] = {}  # ids are compared as text: tools mix 1 and "1"
    splits = (split,) if split else ()
    for picture in content.images:
        name, size = picture.file_name or picture.coco_url or "", (picture.width or 0, picture.height or 0)
        entry = labels.add_picture(file, name, size=size, id=picture.id, splits=splits)
        if (first := entries.setdefault(str(picture.id), entry)).names != entry.names:
            for each in (first, entry):
                labels.reject(each, f"{first.names[0]} and {name} share the id {picture.id}")
    for place, item in enumerate(items, 1):
        if (owner := entries.get(str(item.image_id))) is None:
            labels.note(Kind.MISSING_PICTURE, file, f"no picture has the id {item.image_id}")
            continue
        try:
            area = math.nan if item.area is None else item.area
            flags = bool(item.difficult), bool(item.iscrowd or item.ignore)
            labels.add_box(owner, names[str(item.category_id)], _corners(item), place, *flags, area)
        except Unreadable as error:
            labels.reject(owner, error, place)


def _class_names(
    file: str, categories: list[Category], used: set[str], split: str | None, labels: Labels
) -> dict[str, str]:
    """Names by id. Parents that only group other categories, and the background, are no classes."""
    parents = {category.supercategory for category in categories if category.supercategory != category.name}
    names: dict[str, str] = {}
    for category in categories:
        key, name = str(category.id), str(category.name)
        if names.setdefault(key, name) != name:
            with whole_file(file, "COCO"):
                raise Unreadable(f"{names[key]!r} and {name!r} share the category id {key}")
        is_parent = category.name in parents and category.supercategory in (None, "", "none")
        if key in used or not (is_parent or name.strip("_").lower() == "background"):
            labels.declare(name)
            ids = labels.category_ids.setdefault(split, {})
            if file not in labels.predicted and (key in used or tidy(name) not in ids):
                ids[tidy(name)] = category.id
    for key in sorted(used - names.keys()):
        labels.note(Kind.NO_NAME, file, f"category {key}")
        names[key] = "" if key == "None" else key
    return names


def _corners(item: Annotation) -> Corners:
    if item.bbox and len(item.bbox) == 4:
        x, y, width, height = item.bbox
        return x, y, x + width, y + height
    if item.bbox:
        raise Unreadable(f"a bbox has {len(item.bbox)} numbers instead of 4")
    try:
        polygons = msgspec.json.decode(item.segmentation, type=list[list[float]])
    except msgspec.DecodeError:
        polygons = []
    if not polygons:
        raise Unreadable("an annotation has neither a bbox nor a polygon")
    return around([value for polygon in polygons for value in polygon])


def write(dataset: Dataset, out: Path) -> list[str]:
    """The source's own ids are kept wherever they are numbers that tell things apart."""
    category_ids = _ids([dataset.category_ids.get(name) for name in dataset.classes])
    image_ids = dict(zip(dataset.samples, _ids([sample.id for sample in dataset.samples]), strict=True))
    listed = {sample for split in dataset.splits.values() for sample in split}
    files: dict[str, tuple[Sample, ...]] = {
        f"instances_{n}.json": split for n, split in dataset.splits.items()
    }
    if unlisted := tuple(sample for sample in dataset.samples if sample not in listed):
        files["instances.json"] = unlisted
    for file, samples in files.items():
        annotations: list[dict[str, object]] = []
        for sample in samples:
            for row in rows_of(sample):
                x1, y1, x2, y2 = row.corners
                annotations.append(
                    {
                        "id": len(annotations) + 1,  # pycocotools takes id 0 for "unmatched"
                        "image_id": image_ids[sample],
                        "category_id": category_ids[row.label],
                        "bbox": [short(value) for value in (x1, y1, x2 - x1, y2 - y1)],
                        "area": short((x2 - x1) * (y2 - y1)) if row.area is None else row.area,
                        "iscrowd": int(row.crowd),
                        "segmentation": [],  # CVAT's importer warns of every box without it
                        **({"difficult": 1} if row.difficult else {}),
                    }
                )
        content = {
            "info": {},
            "categories": [
                {"id": id, "name": n} for id, n in zip(category_ids, dataset.classes, strict=True)
            ],
            "images": [
                {"id": image_ids[s], "file_name": s.path.name, "width": s.width, "height": s.height}
                for s in samples
            ],
            "annotations": annotations,
        }
        write_text(out / "annotations" / file, msgspec.json.encode(content).decode() + "\n")
    return []


def _ids(own: list[int | str | None]) -> list[int]:
    numbers = [id for id in own if isinstance(id, int)]
    return numbers if len(set(numbers)) == len(own) else list(range(1, len(own) + 1))
