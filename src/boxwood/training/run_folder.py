"""Choosing where a run is written, and keeping other runs out of it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from boxwood.data.dataset import Dataset
from boxwood.errors import BoxwoodError
from boxwood.inference.outputs import lies_in

CHECKPOINT_NAME = "checkpoint.safetensors"
RUN_FILES = ("model.safetensors", "metrics.json", CHECKPOINT_NAME)


def in_data_set(path: Path, data: Path, dataset: Dataset) -> bool:
    """Whether a path lies in what the user gave as DATA, or in any folder that holds its pictures."""
    return any(lies_in(path, owned) for owned in {data, *(sample.path.parent for sample in dataset.samples)})


@contextmanager
def run_folder(out: Path | None, data: Path, dataset: Dataset, *, overwrite: bool) -> Iterator[Path]:
    """A folder outside the data set, which holds no run unless that may be replaced."""
    if out is None:
        name = data.resolve().name if data.is_dir() else data.stem
        homes = (folder / "runs" for folder in (Path(), *Path.cwd().parents))
        first = next((home for home in homes if not in_data_set(home, data, dataset)), Path("runs")) / (
            name or "run"
        )
        numbered = (first.with_name(f"{first.name}-{number}") for number in count(2))
        out = first if overwrite or not first.exists() else next(one for one in numbered if not one.exists())
    if in_data_set(out, data, dataset):
        raise BoxwoodError(
            f"{out} is inside the data set {data}, where Boxwood never writes. Give another --out."
        )

    with _reserved(out):
        if not overwrite and any(os.path.lexists(out / name) for name in RUN_FILES):
            raise BoxwoodError(
                f"{out} already holds a run. Give another --out, or --overwrite to replace it."
            )
        yield out


@contextmanager
def _reserved(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. What was made goes again if nothing is written."""
    made = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    lock = FileLock(folder / ".training.lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout as error:
        raise BoxwoodError(
            f"Another run is writing to {folder}. Wait for it, or give another --out."
        ) from error
    except OSError as error:
        raise BoxwoodError(f"Cannot write to {folder}: {error.strerror}. Give another --out.") from error
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink(missing_ok=True)
            for each in made:
                each.rmdir()
