"""YOLO: one text file for each picture, whose rows are a class number and a centre and size as fractions."""

import yaml

from boxwood.data.folder import Folder, read_text, without_suffix
from boxwood.data.labels import Labels, number


def read(folder: Folder, labels: Labels) -> None:
    names = {}
    for file in folder.files(".names"):
        names = dict(enumerate(read_text(file).splitlines()))
    for file in folder.files(".yaml", ".yml"):
        names = yaml.safe_load(read_text(file)).get("names", names)
        names = dict(enumerate(names)) if isinstance(names, list) else names
    for name in names.values():
        labels.declare(name)
    for file in folder.files(".txt"):
        if not folder.pictures_named(without_suffix(file), file):
            continue
        entry = labels.add_picture(file, without_suffix(file), fractions=True)
        for line, row in enumerate(read_text(file).splitlines(), 1):
            if row.strip():
                label, x, y, width, height = map(number, row.split())
                corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
                labels.add_box(entry, names.get(int(label), str(int(label))), corners, line)
