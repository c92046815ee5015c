"""A run's folder: choosing it, keeping other runs out, and marking how far its run has come."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from boxwood.data.bounds import in_data_set, refuse_inside
from boxwood.data.dataset import Dataset
from boxwood.errors import BoxwoodError
from boxwood.files import SCRATCH_PATTERN, flush, written_whole
from boxwood.inference.model_file import MODEL_NAME
from boxwood.report.page import REPORT_NAME
from boxwood.training.record import METRICS_NAME
from boxwood.training.terms import Earlier, Terms

CHECKPOINT_NAME = "checkpoint.safetensors"
# A run's terms go by the first name until all else is written. Renaming them is what finishes it.
UNFINISHED_NAME, FINISHED_NAME = "unfinished.json", "finished.json"
RUN_FILES = (MODEL_NAME, METRICS_NAME, REPORT_NAME, CHECKPOINT_NAME, UNFINISHED_NAME, FINISHED_NAME)


def find_earlier(out: Path | None, data: Path) -> Earlier | None:
    """The run in `out`, or else the latest on this data among the default folders."""
    if out is not None:
        return _read_earlier(out)
    homes = [home for home in _homes() if not in_data_set(home, data)][:2]
    files = [
        file
        for home in homes
        for name in (UNFINISHED_NAME, FINISHED_NAME)
        for file in home.glob(f"{glob.escape(_default_name(data))}*/{name}")
    ]
    runs = (_read_earlier(file.parent) for file in sorted(files, key=os.path.getmtime, reverse=True))
    return next((run for run in runs if run and Path(run.terms.data.path).resolve() == data.resolve()), None)


@contextmanager
def run_folder(
    out: Path | None, data: Path, dataset: Dataset, *, overwrite: bool, resuming: bool = False
) -> Iterator[Path]:
    """A folder outside the data set, which holds no run unless that is resumed or may be replaced."""
    if out is None:
        home = next((home for home in _homes() if not in_data_set(home, data, dataset)), Path("runs"))
        first = home / _default_name(data)
        numbered = (first.with_name(f"{first.name}-{number}") for number in count(2))
        out = first if overwrite or not first.exists() else next(one for one in numbered if not one.exists())
    refuse_inside(out, data, dataset)

    with _reserved(out):
        if not (overwrite or resuming) and any(os.path.lexists(out / name) for name in RUN_FILES):
            cure = "--resume to continue it, " if _terms_file(out) else ""
            raise BoxwoodError(
                f"{out} already holds a run. Give {cure}--overwrite to replace it, or another --out."
            )
        for scratch in out.glob(SCRATCH_PATTERN):
            scratch.unlink()
        yield out


@contextmanager
def unfinished(folder: Path, terms: Terms) -> Iterator[None]:
    """Mark a new run as begun. If it is refused before it has saved anything, the mark goes again."""
    (folder / CHECKPOINT_NAME).unlink(missing_ok=True)
    with written_whole(folder / UNFINISHED_NAME) as scratch:
        scratch.write_bytes(msgspec.json.encode(terms))
    try:
        yield
    except BoxwoodError:
        if not (folder / CHECKPOINT_NAME).exists():
            (folder / UNFINISHED_NAME).unlink(missing_ok=True)
        raise


def mark_finished(folder: Path) -> None:
    if (folder / CHECKPOINT_NAME).exists():
        flush(folder / MODEL_NAME)
    (folder / UNFINISHED_NAME).replace(folder / FINISHED_NAME)
    (folder / CHECKPOINT_NAME).unlink(missing_ok=True)


def _terms_file(folder: Path) -> Path | None:
    return next(filter(os.path.exists, (folder / UNFINISHED_NAME, folder / FINISHED_NAME)), None)


def _read_earlier(folder: Path) -> Earlier | None:
    if (file := _terms_file(folder)) is None:
        return None
    try:
        terms = msgspec.json.decode(file.read_bytes(), type=Terms)
    except (OSError, msgspec.DecodeError) as error:
        raise BoxwoodError(
            f"Cannot resume from {file} ({error}). Start a new run, with --from this one's model."
        ) from error
    finished = file.name == FINISHED_NAME
    return Earlier(str(folder), terms, finished, not finished and (folder / CHECKPOINT_NAME).exists())


def _homes() -> list[Path]:
    return [folder / "runs" for folder in (Path(), *Path.cwd().parents)]


def _default_name(data: Path) -> str:
    return (data.resolve().name if data.is_dir() else data.stem) or "run"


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
