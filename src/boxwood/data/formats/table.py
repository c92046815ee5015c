"""CSV: one row for each box."""

import csv

from boxwood.data.folder import Folder, read_text
from boxwood.data.labels import Labels, declared_size, number


def read(folder: Folder, labels: Labels) -> None:
    for file in folder.label_files(".csv"):
        entries = {}
        for line, row in enumerate(csv.DictReader(read_text(file).splitlines()), 2):
            if not {"filename", "class", "xmin", "ymin", "xmax", "ymax"} <= row.keys():
                break
            name = row["filename"]
            if name not in entries:
                size = declared_size(row.get("width"), row.get("height"))
                entries[name] = labels.add_picture(
                    file, name, size=size, split=folder.split_of(file), line=line
                )
            corners = [number(row[column]) for column in ("xmin", "ymin", "xmax", "ymax")]
            labels.add_box(entries[name], row["class"], corners, line)
