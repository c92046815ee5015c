"""What is kept between runs because it is dear to work out. Any entry may vanish at any time."""

import math
import os
import re
import shutil
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import xxhash

from boxwood.errors import BoxwoodError
from boxwood.files import cache_folder, written_whole

DEFAULT_GIGABYTES = "10"
SHELVES = ("features", "proposals", "plans")
SLACK = 0.1  # the share of the limit that is cleared at a time, and written before the next look at the disk

# Only files with these names are ever removed, in case BOXWOOD_CACHE names a folder that holds others.
_OWN_NAME = re.compile(r"\.?[0-9a-f]{32}(\.\w+)?|everyday-[0-9a-f]{16}\.safetensors")
_CHECKSUM_BYTES = 8


class Entry(NamedTuple):
    used_at: float
    size: int
    path: str


class Cache:
    """Many threads and many processes may share one. The entries unused for longest make way for new ones."""

    def __init__(self, folder: Path, cap: float) -> None:
        self.folder, self.cap = folder, cap
        self.full = False  # whether the latest entry could not be kept
        self._held_since = math.inf
        self._room = self._until_survey = 0.0
        self._counting = Lock()

    def place(self, shelf: str, key: bytes) -> Path:
        return self.folder / shelf / xxhash.xxh3_128_hexdigest(key)

    def get(self, place: Path) -> bytes | None:
        """None for an entry that is missing, cut short, altered, or under another's name."""
        try:
            with place.open("rb", buffering=0) as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        return content if checksum == _checksum(place, content) else None

    def touch(self, place: Path) -> bool:
        """Whether the entry is there. If so, it is now the last to be evicted."""
        try:
            os.utime(place)
        except OSError:
            return False
        return True

    def put(self, place: Path, content: bytes) -> None:
        """Keeps nothing if the cap or the disk leaves no room."""
        if not self._take_room(_CHECKSUM_BYTES + len(content)):
            return
        try:
            self.make_shelf(place.parent.name)
            with written_whole(place) as scratch, scratch.open("wb") as file:
                file.writelines([_checksum(place, content), content])
        except (OSError, BoxwoodError):
            self.full = True

    def make_shelf(self, shelf: str) -> None:
        for folder in self.folder, self.folder / shelf:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # features show much of their pictures

    def hold_from_now(self) -> None:
        """Until the next call, this process evicts nothing that it puts or touches from here on."""
        self._held_since = time.time() - 0.02  # files' clocks lag
        if self.full:
            self._until_survey, self.full = 0, False

    def entries(self, shelf: str) -> list[Entry]:
        """The shelf "" holds whole models."""
        found = []
        with suppress(OSError), os.scandir(self.folder / shelf) as files:
            for file in files:
                if _OWN_NAME.fullmatch(file.name) and (shelf or file.name.startswith((".", "everyday"))):
                    with suppress(OSError):  # another run has just evicted it
                        found.append(Entry(file.stat().st_mtime, file.stat().st_size, file.path))
        return found

    def limit(self) -> float:
        """The bytes that it may grow to: the cap, or half of the disk that nothing else uses."""
        return self._limit(sum(entry.size for entry in self._everything()))

    def clear(self) -> int:
        """Returns the bytes freed."""
        entries = self._everything()
        for entry in entries:
            Path(entry.path).unlink(missing_ok=True)
        return sum(entry.size for entry in entries)

    def _everything(self) -> list[Entry]:
        return [entry for shelf in ("", *SHELVES) for entry in self.entries(shelf)]

    def _limit(self, used: int) -> float:
        nearest = next(each for each in (self.folder, *self.folder.absolute().parents) if each.exists())
        return min(self.cap, (used + shutil.disk_usage(nearest).free) / 2)

    def _take_room(self, size: int) -> bool:
        with self._counting:
            self._until_survey -= size
            if self._until_survey < 0:
                self._survey(size)
            self.full = size > self._room
            self._room -= 0 if self.full else size
            return not self.full

    def _survey(self, wanted: int) -> None:
        """See what all runs have written by now, and evict."""
        entries = sorted(self._everything())
        used = sum(entry.size for entry in entries)
        limit = self._limit(used)
        for entry in entries:
            if used + wanted <= (1 - SLACK) * limit or entry.used_at >= self._held_since:
                break
            with suppress(OSError):
                Path(entry.path).unlink()
            used -= entry.size
        self._room, self._until_survey = limit - used, SLACK * limit


def open_cache() -> Cache:
    """The one that BOXWOOD_CACHE and BOXWOOD_CACHE_GB describe."""
    return _opened(cache_folder(), os.environ.get("BOXWOOD_CACHE_GB") or DEFAULT_GIGABYTES)


@cache
def _opened(folder: Path, gigabytes: str) -> Cache:
    with suppress(ValueError):
        if 0 <= float(gigabytes) < math.inf:
            return Cache(folder, float(gigabytes) * 1e9)
    raise BoxwoodError(f"BOXWOOD_CACHE_GB is {gigabytes!r}. Set it to a number of gigabytes, such as 10.")


def _checksum(place: Path, content: bytes) -> bytes:
    return xxhash.xxh3_64_digest(content, seed=int(place.name[:16], 16))
