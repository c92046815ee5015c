"""The one rule for where no command writes."""

import pytest
from data.folders import CAT, coco, make

from boxwood.data.bounds import in_data_set
from boxwood.data.reading import read_dataset


@pytest.mark.parametrize(
    ("folder", "data", "path", "inside"),
    [
        ("images/", "set", "set/new/deep", True),
        ("images/", "set", "link/new", True),
        ("images/", "set", "set/../set-copy", False),
        ("images/", "set/l.json", "set/l.json", True),
        ("images/", "set/l.json", "set", True),
        ("images/", "set/l.json", "set/images/x/new", True),
        ("images/", "set/l.json", "link/images/new", True),
        ("images/", "set/l.json", "set/runs", False),
        ("", "set/l.json", "set/x/new", True),
        ("", "set/l.json", "set/runs", False),
    ],
)
def test_what_belongs_to_a_data_set(tmp_path, folder, data, path, inside):
    labels = coco({"a.jpg": [CAT], "b.jpg": []})
    make(tmp_path / "set", {f"{folder}x/a.jpg": None, f"{folder}y/b.jpg": None, "l.json": labels})
    (tmp_path / "link").symlink_to(tmp_path / "set")
    assert in_data_set(tmp_path / path, tmp_path / data, read_dataset(tmp_path / data)) == inside
