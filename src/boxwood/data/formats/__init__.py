"""One module for each label format. To add one, write its `read` and list it here."""

from collections.abc import Callable

from boxwood.data.folder import Folder
from boxwood.data.formats import coco, table, voc, yolo
from boxwood.data.labels import Labels

# Each reader picks out its own files. Where a folder holds the same labels twice, the earlier format is used.
READERS: dict[str, Callable[[Folder, Labels], None]] = {
    "coco": coco.read,
    "voc": voc.read,
    "csv": table.read,
    "yolo": yolo.read,
}
