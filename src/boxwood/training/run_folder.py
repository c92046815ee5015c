"""Choosing where a run is written."""

import os
import tempfile
from itertools import count
from pathlib import Path

from boxwood.data.dataset import Dataset
from boxwood.errors import BoxwoodError
from boxwood.inference.outputs import lies_in

RUN_FILES = ("model.safetensors", "metrics.json")


def run_folder(out: Path | None, data: Path, dataset: Dataset, *, overwrite: bool) -> Path:
    """A writable folder outside the data set, which holds no run unless that may be replaced."""
    owned = {sample.path.parent for sample in dataset.samples} | ({data} if data.is_dir() else set())

    def in_data_set(folder: Path) -> bool:
        return any(lies_in(folder, each) for each in owned)

    if out is None:
        name = data.resolve().name if data.is_dir() else data.stem
        homes = (folder / "runs" for folder in (Path(), *Path.cwd().parents))
        first = next((home for home in homes if not in_data_set(home)), Path("runs")) / (name or "run")
        numbered = (first.with_name(f"{first.name}-{number}") for number in count(2))
        out = (
            first if overwrite or not first.exists() else next(each for each in numbered if not each.exists())
        )
    if in_data_set(out):
        raise BoxwoodError(
            f"{out} is inside the data set {data}, where Boxwood never writes. Give --out another."
        )
    if not overwrite and any(os.path.lexists(out / name) for name in RUN_FILES):
        raise BoxwoodError(
            f"{out} already holds a run. Give --out another folder, or --overwrite to replace it."
        )
    try:  # now, and not after the training
        existing = next(folder for folder in (out, *out.absolute().parents) if os.path.lexists(folder))
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise BoxwoodError(f"Cannot write to {out}: {error.strerror}. Give --out another folder.") from error
    return out
