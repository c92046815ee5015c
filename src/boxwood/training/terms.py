"""What a run was asked and what it was shown, kept so that resuming it mixes in nothing else."""

import os
from collections.abc import Iterable
from typing import Any

import msgspec
import xxhash
from msgspec.structs import replace

from boxwood.data.dataset import Dataset
from boxwood.data.splits import TrainingSplit
from boxwood.errors import BoxwoodError
from boxwood.training.request import DataChoice, Request

_OPTIONS = {"recipe": "--model", "start_from": "--from", "train_split": "--train-split", "seed": "--seed"}
_LENGTHS = {"seconds": "--time", "epochs": "--epochs"}
_ADVICE = "To change that, start a new run, with --from this one's model if you wish to keep what it learnt."


class Contents(msgspec.Struct, frozen=True):
    classes: tuple[str, ...]
    pictures: dict[str, tuple[int, int]]  # by name: checksums of the file, and of its labels and role

    @classmethod
    def of(cls, dataset: Dataset, split: TrainingSplit) -> "Contents":
        pictures = {}
        for role, samples in (b"train", split.train), (b"validation", split.validation):
            for sample in samples:
                truth, labels = sample.truth, xxhash.xxh3_64(role)
                for column in truth.boxes, truth.labels, truth.crowd:
                    labels.update(b"" if column is None else column.tobytes())
                name = os.fsencode(os.path.relpath(sample.path, dataset.root)).decode(
                    errors="backslashreplace"
                )
                pictures[name] = (xxhash.xxh3_64_intdigest(sample.path.read_bytes()), labels.intdigest())
        return cls(dataset.classes, pictures)

    def changes_to(self, later: "Contents") -> list[str]:
        before, after = self.pictures, later.pictures
        both = [name for name in before if name in after]
        kinds = {
            "new": [name for name in after if name not in before],
            "gone": [name for name in before if name not in after],
            "with other pixels": [name for name in both if before[name][0] != after[name][0]],
            "with other labels or in another split": [
                name for name in both if before[name][1] != after[name][1]
            ],
        }
        changes = [f"{len(names):,} {kind} ({_some(names)})" for kind, names in kinds.items() if names]
        if self.classes != later.classes:
            changes.append(f"the classes were {_some(self.classes)} and are {_some(later.classes)}")
        return changes or ([] if list(before) == list(after) else ["the pictures are in another order"])


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    request: Request  # with its recipe, every setting, the seed and any budget settled
    data: DataChoice
    contents: Contents
    extends: float | None = None  # the seconds or epochs of its length that a finished run has already had


class Earlier(msgspec.Struct, frozen=True):
    """A run that is to be resumed."""

    folder: str
    terms: Terms
    finished: bool
    has_checkpoint: bool

    def continued(self, request: Request, data: DataChoice) -> Terms:
        """Its terms again, if nothing given contradicts them. They are new only if they extend it."""
        terms, first = self.terms, self.terms.request
        self._refuse_changes(request, first, _OPTIONS)
        self._refuse_changes(data, terms.data, {"format": "--format", "classes": "--classes"})
        files = {**first.backbone_files, **request.backbone_files}
        first = replace(first, device=request.device or first.device, backbone_files=files)
        terms = replace(terms, request=first, data=replace(terms.data, path=data.path))
        if not self.finished:
            self._refuse_changes(request, first, _LENGTHS, "Let it finish, and then extend it.")
            return terms
        for unit, option in _LENGTHS.items():
            asked, done = getattr(request, unit), getattr(first, unit) or 0
            if asked is not None and asked < done:
                raise BoxwoodError(
                    f"{self.folder} has finished {option} {done:g}. To extend it, give the new total."
                )
            if asked is not None and asked > done:
                longer = replace(first, seconds=request.seconds, epochs=request.epochs)
                return replace(terms, request=longer, extends=done)
        return terms

    def has_done(self, terms: Terms) -> bool:
        lengths = [(each.request.seconds, each.request.epochs) for each in (self.terms, terms)]
        return self.finished and lengths[0] == lengths[1]

    def refuse_other_contents(self, contents: Contents) -> None:
        if changes := self.terms.contents.changes_to(contents):
            raise BoxwoodError(
                f"The pictures have changed since {self.folder} began: {'; '.join(changes)}. "
                "Put them back to resume it, or start a new run with --from its model."
            )

    def refuse_other_settings(self, given: dict[str, Any]) -> None:
        for key, value in given.items():
            if msgspec.json.encode(value) != msgspec.json.encode(self.terms.request.settings.get(key)):
                first = self.terms.request.settings.get(key)
                raise BoxwoodError(f"{self.folder} began with {key}={first}, not {value}. {_ADVICE}")

    def _refuse_changes(
        self, now: object, first: object, options: dict[str, str], cure: str = _ADVICE
    ) -> None:
        for field, option in options.items():
            given, earlier = getattr(now, field), getattr(first, field)
            if given is not None and given != earlier:
                began = f"without {option}" if earlier is None else f"with {option} {earlier}"
                raise BoxwoodError(f"{self.folder} began {began}, not with {given}. {cure}")


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:3]) + (", …" if len(listed) > 3 else "")
