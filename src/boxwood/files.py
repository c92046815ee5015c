"""Where Boxwood writes, and writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from boxwood.errors import BoxwoodError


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
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise BoxwoodError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another folder."
        ) from error
