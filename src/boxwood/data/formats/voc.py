"""PASCAL VOC: one XML file for each picture, with 1-based inclusive corners."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from boxwood.data.dataset import Dataset
from boxwood.data.folder import Folder, Unreadable, without_suffix
from boxwood.data.formats.common import lost, lost_classes, rows_of, write_text
from boxwood.data.labels import LARGEST_FRACTION, Labels, declared_size
from boxwood.data.text import is_true, number, read_start, read_xml

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["voc"] = rb"<object[\s>]"
    for file in folder.label_files(".xml"):
        try:
            root = read_xml(file, "annotation")
        except Unreadable as error:
            start = read_start(file)
            if "<annotation" in start and "<annotations" not in start:
                labels.reject(labels.add_picture(file, without_suffix(file)), error)
            else:
                labels.doubtful.append(
                    ("voc", file, str(error) if start or Path(file).stat().st_size else "")
                )
        else:
            if root is not None:
                _read_picture(file, root, labels)


def _read_picture(file: str, root: Element, labels: Labels) -> None:
    size = root.find("size")
    entry = labels.add_picture(
        file,
        without_suffix(file),
        root.findtext("filename") or "",
        size=(0, 0) if size is None else declared_size(size.findtext("width"), size.findtext("height")),
    )
    items = root.findall("object")
    if not items and any(child.tag.lower() in ("object", "objects") and len(child) for child in root):
        labels.reject(entry, "its objects are not VOC's <object> elements")
    stated = []
    for place, item in enumerate(items, 1):
        box = item.find("bndbox")
        try:
            if box is None:
                raise Unreadable("an <object> has no <bndbox>")
            stated.append((place, item, [*map(number, map(box.findtext, _CORNERS))]))
        except Unreadable as error:
            labels.reject(entry, error, place)
    values = [value for _, _, corners in stated for value in corners]
    in_fractions = max(values, default=0) <= LARGEST_FRACTION and any(value % 1 for value in values)
    for place, item, (x1, y1, x2, y2) in stated:
        if not in_fractions:
            (x1, x2), (y1, y2) = _continuous(x1, x2), _continuous(y1, y2)
        difficult = is_true(item.findtext("difficult"))
        labels.add_box(entry, item.findtext("name") or "", (x1, y1, x2, y2), place, difficult)


def _continuous(first: float, last: float) -> tuple[float, float]:
    """Pixel 1 starts at 0. Many tools write 0 for it, which is no fault; swapped ends stay swapped."""
    if first > last:
        return _continuous(last, first)[::-1]
    return 0 if 0 <= first < 1 else first - 1, last


def write(dataset: Dataset, out: Path) -> list[str]:
    rounded = 0
    for sample in dataset.samples:
        root = Element("annotation")
        _add(root, folder=sample.path.parent.name, filename=sample.path.name)
        _add(SubElement(root, "size"), width=sample.width, height=sample.height, depth=3)
        for row in rows_of(sample):
            x1, y1, x2, y2 = whole = [round(value) for value in row.corners]
            rounded += any(abs(a - b) > 0.01 for a, b in zip(whole, row.corners, strict=True))
            x2, y2 = max(x2, 1), max(y2, 1)  # a sliver becomes one pixel wide
            item = SubElement(root, "object")
            _add(
                item,
                name=row.name,
                pose="Unspecified",
                truncated=0,
                difficult=int(row.difficult or row.crowd),
            )
            _add(SubElement(item, "bndbox"), xmin=min(x1 + 1, x2), ymin=min(y1 + 1, y2), xmax=x2, ymax=y2)
        indent(root)
        write_text(out / "Annotations" / f"{sample.path.stem}.xml", tostring(root, encoding="unicode") + "\n")
    for name, split in dataset.splits.items():
        write_text(
            out / "ImageSets/Main" / f"{name}.txt", "".join(f"{sample.path.stem}\n" for sample in split)
        )
    # Datumaro, which CVAT imports with, otherwise knows only VOC's own 20 classes. The format has no escapes.
    listable = not any(":" in name or name.startswith("#") for name in dataset.classes)
    if listable:
        write_text(out / "labelmap.txt", "".join(f"{name}:::\n" for name in dataset.classes))
    return [
        *([] if listable else ["there is no labelmap.txt, as a class name has a colon or starts with #"]),
        *([f"boxes are rounded to whole pixels ({rounded:,})"] if rounded else []),
        *lost(dataset, "crowd", "iscrowd boxes become difficult ones"),
        *lost(dataset, "areas", "mask areas are left out"),
        *lost_classes(dataset),
    ]


def _add(parent: Element, **children: object) -> None:
    for tag, text in children.items():
        SubElement(parent, tag).text = str(text)
