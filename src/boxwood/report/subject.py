"""What a report is about, beside the detections themselves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from boxwood.data.dataset import Sample


@dataclass(frozen=True, kw_only=True)
class Training:
    split: str  # how the pictures were divided, in words
    pictures: int  # that were learnt
    offered: int  # that more time would have learnt
    epochs: float
    losses: Sequence[float]  # means over equal stretches of the run
    seconds: Mapping[str, float]  # by stage
    learnt_afterwards: bool  # the scored pictures were held out of training until they had been scored
    validation_pictures: int  # of which a short run scores only some
    options: Sequence[str] = ()  # what `train` was given, but for its length and `Subject.reading`


@dataclass(frozen=True, kw_only=True)
class Subject:
    data: Path  # as the user gave it
    reading: Sequence[str] = ()  # the options that it was read with
    model: str | None  # the path of a run or a model; None for a file of detections
    threshold: float
    recipe: str | None = None
    training: Training | None = None  # only in a run's own report
    split: str = "validation"
    leaking: Collection[str] = ()  # POSIX paths of pictures that have a near-copy in training
    learnt: int = 0  # how many of the scored pictures the model had already learnt
    seconds: float | None = None  # that scoring took, outside a run

    def leaks_among(self, samples: Sequence[Sample]) -> int:
        return sum(sample.path.as_posix() in self.leaking for sample in samples)
