"""The crops on the page of suspects."""

import base64
import io
import re

import numpy as np
import pytest
from data.folders import read, voc
from PIL import Image

from boxwood.data.checks import check_dataset
from boxwood.suspects.findings import SuspectFindings
from boxwood.suspects.page import write_suspects
from boxwood.suspects.ranking import Suspect


def page_of(folder, size, box, in_time=lambda: True):
    """For one suspect: a white object on a black picture."""
    picture = Image.new("RGB", size)
    picture.paste("white", box)
    dataset = read(folder / "data", {"a.jpg": picture, "a.xml": voc(("cat", *box), size=size)})
    suspect = Suspect(dataset.samples[0].path, "wrong_class", box, "cat", "dog", 0.9)
    page = folder / "page.html"
    findings = SuspectFindings(**vars(check_dataset(dataset)), suspects=(suspect,), judged=1, page=page)
    write_suspects(findings, dataset, in_time)
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("size", "box"),
    [
        ((200, 100), (180, 0, 200, 30)),
        ((400, 50), (10, 5, 390, 45)),
        ((30, 20), (8, 8, 16, 16)),
        ((3000, 2000), (1500, 300, 2400, 1900)),
    ],
)
def test_the_drawn_box_lies_on_the_object(tmp_path, size, box):
    page = page_of(tmp_path, size, box)
    crop = Image.open(io.BytesIO(base64.b64decode(re.search(r'image/jpeg;base64,([^"]+)', page)[1])))
    rows, columns = np.nonzero(np.asarray(crop.convert("L")) > 180)
    drawn = re.search(r'class="wrong_class" x="(\d+)" y="(\d+)" width="(\d+)" height="(\d+)"', page)
    seen = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    assert list(map(int, drawn.groups())) == pytest.approx(seen, abs=3)


def test_without_time_for_crops_the_page_says_where_the_list_is(tmp_path):
    page = page_of(tmp_path, (200, 100), (20, 10, 60, 50), in_time=lambda: False)
    assert "<img" not in page and "</code> lists all" in page
