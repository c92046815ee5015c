"""Feature maps on disk, by key. The system's page cache keeps the busy ones in memory."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from threading import Lock

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from boxwood.errors import BoxwoodError
from boxwood.files import cache_folder, written_whole

DEFAULT_GIGABYTES = "10"


class FeatureCache:
    def __init__(self) -> None:
        self._counting = Lock()
        self.folder = cache_folder() / "features"
        try:
            self.cap = float(os.environ.get("BOXWOOD_CACHE_GB") or DEFAULT_GIGABYTES) * 1e9
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # features show much of their pictures
        except (OSError, ValueError) as error:
            raise BoxwoodError(
                f"Cannot keep features in {self.folder} ({error}). "
                "Set BOXWOOD_CACHE to a writable folder, and BOXWOOD_CACHE_GB, if at all, to a number."
            ) from error
        self.room = min(
            self.cap, shutil.disk_usage(self.folder).free / 2
        )  # bytes that this run may still use

    def claim(self, key: str) -> bool:
        """Whether the key is there. If so, it now counts as this run's, and is the last to be evicted."""
        try:
            os.utime(self._path(key))
            self._use(self._path(key).stat().st_size)
        except OSError:
            return False
        return True

    def get(self, key: str) -> list[Tensor] | None:
        try:
            maps = load_file(self._path(key))
        except (OSError, SafetensorError):  # evicted by another run, or damaged
            return None
        return [maps[str(level)] for level in range(len(maps))]

    def put(self, key: str, maps: list[Tensor]) -> None:
        if self.room > 0:
            with written_whole(self._path(key)) as scratch:
                self._use(scratch.write_bytes(save({str(level): each for level, each in enumerate(maps)})))

    def evict(self) -> None:
        """Remove the entries unused for longest, down to the cap."""
        with suppress(OSError):  # another run is evicting too
            entries = [(entry.stat(), entry.path) for entry in os.scandir(self.folder)]
            kept = 0
            for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
                if kept > self.cap:
                    Path(path).unlink()
                kept += status.st_size

    def _use(self, size: int) -> None:
        with self._counting:
            self.room -= size

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.safetensors"
