import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from boxwood.boxes import iou
from boxwood.errors import BoxwoodError
from boxwood.parallel import ordered_map
from boxwood.proposals import Proposer
from boxwood.proposals.listed import MOST_BOXES, portable_name

OBJECTS = np.array([[30, 40, 150, 130], [220, 60, 300, 190]], dtype=float)
SEARCH = Proposer(search_size=96)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "cache"))


def scene(seed=0):
    noise = np.random.default_rng(seed).integers(90, 140, (10, 16, 3), dtype=np.uint8)
    image = Image.fromarray(noise).resize((320, 200), Image.Resampling.NEAREST)
    for box, colour in zip(OBJECTS, ["red", "blue"], strict=True):
        ImageDraw.Draw(image).rectangle(box.tolist(), fill=colour)
    return image


def test_search_finds_plain_objects_in_the_pictures_own_pixels():
    boxes = SEARCH.propose(scene())
    assert (iou(OBJECTS, boxes).max(axis=1) > 0.85).all()
    assert boxes.min(axis=0)[:2].tolist() == [0, 0]
    assert boxes.max(axis=0)[2:].tolist() == [320, 200]


def test_searches_repeat_exactly_even_in_threads(tmp_path, monkeypatch):
    alone = [SEARCH.propose(scene(seed)) for seed in range(4)]
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path / "another"))
    together = ordered_map(SEARCH.propose, [scene(seed) for seed in range(4)], workers=4)
    for first, second in zip(alone, together, strict=True):
        np.testing.assert_array_equal(first, second)


def test_the_cache_goes_by_content_and_search_size(tmp_path, monkeypatch):
    scene().save(tmp_path / "a.png")
    searched = SEARCH.propose(tmp_path / "a.png")
    monkeypatch.setitem(sys.modules, "cv2", None)
    np.testing.assert_array_equal(SEARCH.propose(np.array(scene())), searched)
    with pytest.raises(BoxwoodError):
        Proposer(search_size=64).propose(tmp_path / "a.png")
    scene(seed=1).save(tmp_path / "a.png")
    with pytest.raises(BoxwoodError):
        SEARCH.propose(tmp_path / "a.png")


@pytest.mark.parametrize("kept", [0, 20, 140])
def test_a_damaged_cache_entry_is_searched_again(tmp_path, kept):
    searched = SEARCH.propose(scene())
    [entry] = (tmp_path / "cache" / "proposals").iterdir()
    entry.write_bytes(entry.read_bytes()[:kept])
    np.testing.assert_array_equal(SEARCH.propose(scene()), searched)


@pytest.mark.parametrize("size", [(1, 1), (900, 1), (2, 700), (60, 50)])
def test_a_blank_picture_of_any_shape_proposes_itself(size):
    assert SEARCH.propose(Image.new("RGB", size)).tolist() == [[0, 0, *size]]


@pytest.mark.parametrize("opencv", [None, SimpleNamespace()], ids=["missing", "without contrib"])
def test_without_the_extra_the_message_gives_the_command(monkeypatch, opencv):
    monkeypatch.setitem(sys.modules, "cv2", opencv)
    with pytest.raises(BoxwoodError, match=r"pip install '\.\[proposals\]'"):
        SEARCH.propose(scene())


def test_own_files_are_found_above_the_picture_and_the_longest_name_wins(tmp_path):
    listed = {"1.jpg": [[1, 1, 2, 2]], "test\\1.jpg": [[3, 3, 4, 4]], "2": [[5, 5, 6, 6]], "./3.jpg": []}
    (tmp_path / "own.json").write_text(json.dumps(listed), encoding="utf-8-sig")
    own = Proposer(file="own.json")
    assert own.propose(tmp_path / "train" / "1.jpg").tolist() == [[1, 1, 2, 2]]
    assert own.propose(tmp_path / "test" / "1.jpg").tolist() == [[3, 3, 4, 4]]
    assert own.propose(tmp_path / "2.png").tolist() == [[5, 5, 6, 6]]
    assert own.propose(tmp_path / "3.jpg").shape == (0, 4)
    with pytest.raises(BoxwoodError, match=r"no proposals for 4\.jpg"):
        own.propose(tmp_path / "4.jpg")
    with pytest.raises(BoxwoodError, match="has no file"):
        own.propose(scene())


def test_own_files_may_be_npz_and_in_the_current_folder(tmp_path, monkeypatch):
    np.savez(tmp_path / "own.npz", **{"cat.jpg": OBJECTS})
    with pytest.raises(BoxwoodError, match=r"called own\.npz"):
        Proposer(file="own.npz").propose("/elsewhere/cat.jpg")
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(Proposer(file="own.npz").propose("/elsewhere/cat.jpg"), OBJECTS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Cannot read"),
        ("[[1, 2, 3, 4]]", "Cannot read"),
        ('{"a.jpg": [1, 2, 3, 4]}', "rows of four"),
        ('{"a.jpg": [[1, 2, 3, 4], [1]]}', "rows of four"),
        ('{"a.jpg": [[1, 2, 3, NaN]]}', "rows of four"),
        ('{"a.jpg": [[50, 50, 10, 10]]}', "not widths"),
        pytest.param(json.dumps({"a.jpg": [[0, 0, 1, 1]] * (MOST_BOXES + 1)}), "Keep the best", id="many"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    (tmp_path / "own.json").write_text(text)
    with pytest.raises(BoxwoodError, match=cause) as error:
        Proposer(file="own.json").propose(tmp_path / "a.jpg")
    assert "own.json" in str(error.value)


def test_a_path_is_cut_to_its_name_only_if_that_finds_the_same_file(tmp_path):
    for folder in "data", "other":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "own.json").write_text("{}")
    picture = tmp_path / "data" / "images" / "a.jpg"
    assert portable_name(str(tmp_path / "data" / "own.json"), picture) == "own.json"
    assert portable_name("own.json", picture) == "own.json"
    with pytest.raises(BoxwoodError, match="keeps only the name"):
        portable_name(str(tmp_path / "other" / "own.json"), picture)
    with pytest.raises(BoxwoodError, match="no file of proposals"):
        portable_name(str(tmp_path / "typo" / "own.json"), picture)
