"""CVAT's own XML: one file, with shapes under each picture or in tracks across a video's frames."""

import math
import re
from xml.etree.ElementTree import Element

from boxwood.data.folder import Folder, Unreadable
from boxwood.data.formats.common import whole_file
from boxwood.data.labels import Corners, Entry, Labels, around, around_turned, declared_size
from boxwood.data.problems import Kind
from boxwood.data.text import is_true, number, read_start, read_xml

_SHAPES = ("box", "polygon", "ellipse", "mask", "polyline", "points", "cuboid", "skeleton")


def read(folder: Folder, labels: Labels) -> None:
    labels.markers["cvat"] = rf"<({'|'.join(_SHAPES)})\s".encode()
    # A file that an earlier format took need not be opened again.
    taken = {entry.file for entry in labels.entries}
    for file in folder.label_files(".xml"):
        if file not in taken and "<annotations" in read_start(file):
            with whole_file(file, "CVAT XML"):
                if (root := read_xml(file, "annotations")) is not None:
                    _read_file(file, root, folder.split_of(file), labels)


def _read_file(file: str, root: Element, split: str | None, labels: Labels) -> None:
    for name in root.iterfind("meta/*/labels/label/name"):
        labels.declare(name.text or "")
    places = {shape: at for at, shape in enumerate((e for e in root.iter() if e.tag in _SHAPES), 1)}
    frames: dict[str, Entry] = {}

    def add_picture(parent: Element, name: str, size: tuple[float, float]) -> Entry:
        subset = parent.get("subset", "default").lower()
        own = split if subset in ("", "default") else subset
        return labels.add_picture(file, name, size=size, splits=(own,) if own else ())

    def add_shape(entry: Entry, name: str, shape: Element) -> None:
        try:
            if corners := _corners(shape):
                flags = {attribute.get("name"): is_true(attribute.text) for attribute in shape}
                difficult, crowd = flags.get("difficult", False), flags.get("is_crowd", False)
                labels.add_box(entry, name, corners, places[shape], difficult, crowd)
            else:
                labels.note(Kind.NO_BOX, entry, f"{shape.tag} {name}", places[shape])
        except Unreadable as error:
            labels.reject(entry, error, places[shape])

    for image in root.iterfind("image"):
        entry = add_picture(
            image, image.get("name", ""), declared_size(image.get("width"), image.get("height"))
        )
        for shape in filter(places.__contains__, image):
            add_shape(entry, shape.get("label", ""), shape)
    size = declared_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    for track in root.iterfind("track"):
        for shape in filter(places.__contains__, track):
            if not is_true(shape.get("outside")):
                frame = f"frame_{shape.get('frame', ''):0>6}"
                frames[frame] = frames.get(frame) or add_picture(track, frame, size)
                add_shape(frames[frame], track.get("label", ""), shape)


def _corners(shape: Element) -> Corners | None:
    def numbers(*names: str) -> list[float]:
        return [number(shape.get(name)) for name in names]

    degrees = number(shape.get("rotation", "0"))  # clockwise, about the centre
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return (
            around_turned((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
            if degrees
            else (x1, y1, x2, y2)
        )
    if shape.tag == "polygon":
        return around([number(value) for value in re.split("[,;]", shape.get("points", ""))])
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return x, y, x + width, y + height
    if shape.tag == "ellipse" and math.isfinite(degrees):
        x, y, a, b = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
        return x - across, y - down, x + across, y + down
    return None
