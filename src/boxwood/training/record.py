"""What a run did: its metrics.json, and the lines that it ends with."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

import msgspec

from boxwood.files import written_whole
from boxwood.training.request import DataChoice

METRICS_NAME = "metrics.json"


class ValidationRecord(msgspec.Struct, kw_only=True):
    pictures: int
    before_learning_them: bool  # they were held out of the training pictures, and learnt after this score
    leaks: list[str]
    scores: dict[str, Any]


class Record(msgspec.Struct, kw_only=True):
    run: str
    data: DataChoice | None = None
    recipe: str
    settings: dict[str, Any]
    seed: int
    classes: tuple[str, ...]
    split: str
    pictures: int
    views: int | None  # cached, of all pictures together; None if every view was new
    steps: int
    epochs: float
    losses: list[float]  # means over up to 100 equal stretches of the run
    validation: ValidationRecord | None
    threshold: float
    seconds: dict[str, float]

    def to_json(self) -> bytes:
        return msgspec.json.encode(self)

    def write(self) -> None:
        with written_whole(Path(self.run) / METRICS_NAME) as scratch:
            scratch.write_bytes(msgspec.json.format(self.to_json()) + b"\n")

    def closing_lines(self, pictures: Path) -> list[str]:
        lines = [f"Learnt {self.pictures:,} pictures for {self.epochs:g} epochs. The model is in {self.run}."]
        if validation := self.validation:
            ap, ap50 = (100 * validation.scores[key] for key in ("ap", "ap50"))
            note = ", scored before the model learnt them too" if validation.before_learning_them else ""
            lines.append(
                f"Validation: AP {ap:.1f}, AP50 {ap50:.1f} on {validation.pictures:,} pictures{note}."
            )
            if validation.leaks:
                lines.append(
                    f"Scores may flatter: {len(validation.leaks):,} validation or test pictures have a "
                    "near-copy among the training pictures. `boxwood check` lists them."
                )
        else:
            lines.append(
                "No validation score: no picture that the model had not learnt held an object to find."
            )
        command = [
            "boxwood",
            "predict",
            "--model",
            self.run,
            str(pictures),
            "--out",
            str(Path(self.run) / "found"),
        ]
        return [*lines, "Next: " + (subprocess.list2cmdline if os.name == "nt" else shlex.join)(command)]
