"""What a run did: its metrics.json, and the lines that it ends with."""

from pathlib import Path
from typing import Any

import msgspec

from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.report.wording import command_line
from boxwood.training.request import DataChoice

METRICS_NAME = "metrics.json"


class ValidationRecord(msgspec.Struct, kw_only=True):
    pictures: int
    before_learning_them: bool  # they were held out of the training pictures, and learnt after this score
    leaks: list[str]
    scores: dict[str, Any]
    interval: dict[str, Any]
    at_threshold: dict[str, Any]
    errors: dict[str, Any]


class Record(msgspec.Struct, kw_only=True):
    run: str
    data: DataChoice
    recipe: str
    settings: dict[str, Any]
    seed: int
    device: str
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

    def closing_lines(self, report: Path, pictures: Path) -> list[str]:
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
                "No validation score: no picture that the model had not learnt, and that there was time for, "
                "held an object to find."
            )
        lines.append(f"The report: {report}")
        found = Path(self.run) / "found"
        return [*lines, "Next: " + command_line("predict", "--model", self.run, pictures, "--out", found)]


def read_record(folder: Path) -> Record:
    try:
        record = msgspec.json.decode((folder / METRICS_NAME).read_bytes(), type=Record)
    except (OSError, msgspec.DecodeError) as error:
        raise BoxwoodError(
            f"{folder} has finished, but its {METRICS_NAME} cannot be read ({error}). "
            "Give --overwrite to train again."
        ) from error
    return msgspec.structs.replace(record, run=str(folder))
