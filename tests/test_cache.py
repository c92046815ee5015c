import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from boxwood import BoxwoodError
from boxwood.cache import Cache, open_cache
from boxwood.cli.main import app


def put(cache, key, size=992):
    place = cache.place("features", key.encode())
    cache.put(place, key.encode().ljust(size))
    return place


def used(cache):
    return sum(entry.size for entry in cache.entries("features"))


@given(st.integers(0, 999), st.integers(0, 7))
def test_an_entry_with_any_bit_flipped_or_cut_anywhere_is_not_used(tmp_path_factory, at, bit):
    cache = Cache(tmp_path_factory.getbasetemp() / "damaged", 1e9)
    place = put(cache, "a")
    assert cache.get(place) == b"a".ljust(992)
    content = bytearray(place.read_bytes())
    place.write_bytes(content[:at])
    assert cache.get(place) is None
    content[at] ^= 1 << bit
    place.write_bytes(content)
    assert cache.get(place) is None


def test_an_entry_under_anothers_name_is_not_used(tmp_path):
    cache = Cache(tmp_path, 1e9)
    assert cache.get(put(cache, "a").replace(put(cache, "b"))) is None


def test_what_was_unused_for_longest_goes_first_on_any_shelf(tmp_path):
    cache = Cache(tmp_path, 1e9)
    places = {key: put(cache, key) for key in "abc"}
    places["d"] = cache.place("proposals", b"d")
    cache.put(places["d"], bytes(992))
    for age, place in enumerate(places.values()):
        os.utime(place, (100 - age, 100 - age))
    assert cache.touch(places["c"])
    places["e"] = put(Cache(tmp_path, 3500), "e")
    assert [key for key, place in places.items() if cache.get(place)] == ["a", "c", "e"]


def test_what_a_round_holds_is_not_evicted_for_more_of_it(tmp_path):
    cache = Cache(tmp_path, 3500)
    cache.hold_from_now()
    places = [put(cache, key) for key in "abcde"]
    assert [place.exists() for place in places] == [True, True, True, False, False] and cache.full
    for place in places[:3]:
        os.utime(place, (1, 1))
    cache.hold_from_now()
    assert put(cache, "f").exists() and used(cache) <= 3500


def test_runs_that_share_it_read_only_whole_entries_and_stay_near_the_cap(tmp_path):
    def work(_):
        cache = Cache(tmp_path, 50_000)
        return [(str(key), cache.get(put(cache, str(key)))) for key in range(200)]

    with ThreadPoolExecutor(3) as pool:
        read = [pair for pairs in pool.map(work, range(3)) for pair in pairs if pair[1]]
    assert len(read) > 300 and all(content == key.encode().ljust(992) for key, content in read)
    assert used(Cache(tmp_path, 0)) <= 1.2 * 50_000


def test_it_takes_at_most_half_of_the_disk(tmp_path, monkeypatch):
    cache = Cache(tmp_path, 1e9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=20_000 - used(cache)))
    for key in range(30):
        put(cache, str(key))
    assert 8000 <= used(cache) <= 10_000


@pytest.mark.skipif(os.name == "nt", reason="has no such modes")
def test_only_its_user_can_read_it(tmp_path):
    place = put(Cache(tmp_path / "cache", 1e9), "a")
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in place.parents[:2]] == [0o700, 0o700]


def test_the_command_shows_it_and_clears_nothing_but_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWOOD_CACHE", str(tmp_path))
    put(open_cache(), "a")
    (tmp_path / f"everyday-{16 * '0'}.safetensors").write_bytes(bytes(10))
    theirs = [tmp_path / "features" / "notes.txt", tmp_path / (32 * "a")]
    for file in theirs:
        file.write_text("mine")
    shown = json.loads(CliRunner().invoke(app, ["cache", "--json"]).stdout)
    assert shown["holds"]["features"] == {"entries": 1, "bytes": 1000}
    assert json.loads(CliRunner().invoke(app, ["cache", "--clear", "--json"]).stdout)["freed"] == 1010
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == sorted(theirs)


@pytest.mark.parametrize("cap", ["lots", "-1", "nan"])
def test_a_cap_that_is_no_size_is_refused(monkeypatch, cap):
    monkeypatch.setenv("BOXWOOD_CACHE_GB", cap)
    with pytest.raises(BoxwoodError, match="BOXWOOD_CACHE_GB"):
        open_cache()
