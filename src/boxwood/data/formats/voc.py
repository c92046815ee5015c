"""PASCAL VOC: one XML file for each picture, with 1-based inclusive corners."""

from xml.etree.ElementTree import Element, ParseError, fromstring

from boxwood.data.folder import Folder, read_bytes, without_suffix
from boxwood.data.labels import Labels, declared_size, number

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["voc"] = rb"<object[\s>]"
    for file in folder.label_files(".xml"):
        text = read_bytes(file)
        try:
            root = fromstring(text)
        except (ParseError, ValueError, LookupError) as error:
            labels.reject(labels.add_picture(file, without_suffix(file)), error)
            continue
        if root.tag.lower() == "annotation":
            _read_picture(file, root, labels)


def _read_picture(file: str, root: Element, labels: Labels) -> None:
    size = root.find("size")
    entry = labels.add_picture(
        file,
        without_suffix(file),
        root.findtext("filename") or "",
        size=(0, 0) if size is None else declared_size(size.findtext("width"), size.findtext("height")),
    )
    for place, item in enumerate(root.findall("object"), 1):
        name, box = item.findtext("name"), item.find("bndbox")
        try:
            if not name or box is None:
                raise ValueError("an <object> lacks its <name> or <bndbox>")
            x1, y1, x2, y2 = [number(box.findtext(corner)) for corner in _CORNERS]
        except ValueError as error:
            labels.reject(entry, error, place)
            continue
        (x1, x2), (y1, y2) = _continuous(x1, x2), _continuous(y1, y2)
        labels.add_box(
            entry, name, (x1, y1, x2, y2), place, (item.findtext("difficult") or "").strip() == "1"
        )


def _continuous(first: float, last: float) -> tuple[float, float]:
    """Pixel 1 starts at 0. Many tools write 0 for it, which is no fault; swapped ends stay swapped."""
    if first > last:
        return _continuous(last, first)[::-1]
    return 0 if 0 <= first < 1 else first - 1, last
