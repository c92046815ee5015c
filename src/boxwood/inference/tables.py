"""The two files beside the drawings: every detection as JSON lines, and counts for a spreadsheet."""

import csv
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from boxwood.data.formats.table import escaped
from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.inference.outputs import RECEIPT_NAME, Job
from boxwood.inference.predictions import Prediction

LINES_NAME, COUNTS_NAME = "detections.jsonl", "counts.csv"


def _check_replaceable(out: Path) -> None:
    receipt = out / RECEIPT_NAME
    ours = receipt.read_bytes().split() if os.path.isfile(receipt) else []  # noqa: PTH113
    for table in (out / LINES_NAME, out / COUNTS_NAME):
        if os.path.lexists(table) and not (table.is_file() and _digest(table) in ours):
            raise BoxwoodError(
                f"The results would replace {table}, which is not as Boxwood wrote it. "
                "Move it, or give --out another folder."
            )


@contextmanager
def table_writer(
    out: Path, classes: Sequence[str], jobs: Sequence[Job]
) -> Iterator[Callable[[Prediction], None]]:
    """Yield a function that adds a prediction to both tables."""
    _check_replaceable(out)
    sources = [job.source for job in jobs]
    places = ["image", "frame", "seconds"] if any(job.is_video for job in jobs) else ["image"]
    # Excel needs the byte-order mark to read UTF-8. Other readers are better off without it.
    encoding = "utf-8" if all(str(name).isascii() for name in (*classes, *sources)) else "utf-8-sig"
    with (
        written_whole(out / LINES_NAME) as lines_path,
        written_whole(out / COUNTS_NAME) as counts_path,
        lines_path.open("w", encoding="ascii") as lines,
        counts_path.open("w", encoding=encoding, errors="backslashreplace", newline="") as counts,
    ):
        (out / RECEIPT_NAME).touch()  # now, since a run that is stopped leaves drawings too
        rows = csv.writer(counts)
        rows.writerow(
            [*places, *(f"{name} (class)" if name in places else escaped(name) for name in classes)]
        )

        def add(prediction: Prediction) -> None:
            print(prediction.to_json(), file=lines)
            place = [escaped(str(prediction.source)), prediction.frame, prediction.seconds][: len(places)]
            rows.writerow([*place, *np.bincount(prediction.found.labels, minlength=len(classes)).tolist()])

        yield add
    with written_whole(out / RECEIPT_NAME) as receipt:
        receipt.write_bytes(b"\n".join(_digest(out / name) for name in (LINES_NAME, COUNTS_NAME)))


def _digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest().encode()
