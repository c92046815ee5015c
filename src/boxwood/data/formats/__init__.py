"""One module for each label format. To add one, write its `read` and list it here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from boxwood.data.dataset import Dataset
from boxwood.data.folder import Folder
from boxwood.data.formats import coco, cvat, label_studio, labelme, open_images, table, voc, yolo
from boxwood.data.labels import Labels


class Writer(NamedTuple):
    # Writes the labels of a data set whose pictures lie under `out`, and says what it could not keep.
    write: Callable[[Dataset, Path], list[str]]
    pictures: str  # the folder for pictures; {split} gives each split its own


class Format(NamedTuple):
    read: Callable[[Folder, Labels], None]  # picks out its own files, and ignores the rest
    writer: Writer | None = None


# Where a folder holds the same labels twice, the earlier format is used.
FORMATS = {
    "coco": Format(coco.read, Writer(coco.write, "images")),
    "voc": Format(voc.read, Writer(voc.write, "JPEGImages")),
    "cvat": Format(cvat.read),
    "labelme": Format(labelme.read),
    "labelstudio": Format(label_studio.read),
    "openimages": Format(open_images.read),
    "csv": Format(table.read, Writer(table.write, "images")),
    "yolo": Format(yolo.read, Writer(yolo.write, "images/{split}")),
}
