"""Where Boxwood writes, and writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from boxwood.errors import BoxwoodError

SCRATCH_PATTERN = "." + 32 * "[0-9a-f]" + "*"  # what `written_whole` leaves if its process is killed
FLUSHED_FROM = 10**6  # bytes; smaller files come by the thousand, and waiting for each would tell


def cache_folder() -> Path:
    return Path(os.environ.get("BOXWOOD_CACHE") or user_cache_path("boxwood"))


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path to write, which takes the place of `path` only if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if path.is_file() and scratch.stat().st_size >= FLUSHED_FROM:
                flush(scratch)  # else a power cut could take the old file and the new
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise BoxwoodError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another folder."
        ) from error


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
