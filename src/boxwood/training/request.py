"""What the user asked of a run, checked before anything slow begins."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from boxwood.errors import BoxwoodError

SHORTEST_SECONDS = 5


class DataChoice(msgspec.Struct, frozen=True):
    """What `read_dataset` needs to read the same pictures again."""

    path: str  # absolute
    format: str | None
    classes: str | list[str] | dict[str, str] | None


@dataclass(frozen=True, kw_only=True)
class Request:
    recipe: str | None
    settings: Mapping[str, object]
    start_from: str | None  # a model's path, or "scratch"
    seconds: float | None
    epochs: int | None
    train_split: str | None
    device: str
    seed: int

    def __post_init__(self) -> None:
        if self.seconds is not None and self.epochs is not None:
            raise BoxwoodError("--time and --epochs each set the run's length. Give only one.")
        if self.seconds is not None and self.seconds < SHORTEST_SECONDS:
            raise BoxwoodError(f"{self.seconds:g} seconds is too short to train anything. Try --time 60s.")
        if self.epochs is not None and self.epochs < 1:
            raise BoxwoodError(f"{self.epochs} epochs would train nothing. Give 1 or more.")
        if not 0 <= self.seed < 2**63:
            raise BoxwoodError(f"The seed {self.seed} is out of range. Give a small whole number, 0 or more.")


def merged_settings(settings: Mapping[str, object] | None, **named: object) -> dict[str, object]:
    """The settings, with those that have an argument of their own on top, where that was given."""
    return {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
