"""Writing a data set, pictures and all, in another format."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from boxwood.data.bounds import refuse_inside
from boxwood.data.checks import counted, summary
from boxwood.data.classes import ClassChoice
from boxwood.data.dataset import Dataset
from boxwood.data.folder import key_of
from boxwood.data.formats import FORMATS, Writer
from boxwood.data.reading import read_dataset
from boxwood.errors import BoxwoodError
from boxwood.images import IMAGE_SUFFIXES
from boxwood.progress import say

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff/\\:*?"<>|]|^[\s.~]+|[\s.]+$')


@dataclass(frozen=True)
class Conversion:
    out: Path
    format: str
    images: int
    boxes: int
    notes: tuple[str, ...]  # what the format could not keep

    def to_dict(self) -> dict[str, object]:
        return {**vars(self), "out": str(self.out)}

    def __str__(self) -> str:
        counts = f"{counted(self.images, 'picture')}, {counted(self.boxes, 'box', 'es')}"
        head = f"Wrote {self.out} as {self.format}: {counts}."
        return "\n".join([head, *(f"  Note: {note}" for note in self.notes)])


def convert_dataset(
    data: Path, out: Path, to: str, format: str | None, classes: ClassChoice | None
) -> Conversion:
    check_writing(out, to := to.lower())
    refuse_inside(out, data)
    dataset = read_dataset(data, format=format, classes=classes, need_images=None)
    refuse_inside(out, data, dataset)
    if to == "yolo" and (sizeless := next((s for s in dataset.samples if not s.size_known), None)):
        raise BoxwoodError(
            f"{data} gives no size for {sizeless.path.name}, and YOLO's fractions need one. "
            "Put the pictures beside the labels, or choose another format."
        )
    for line in summary(dataset):
        say(line)
    return write_dataset(dataset, out, to)


def check_writing(out: Path, to: str) -> Writer:
    """The format's writer, if `out` holds nothing that could be lost."""
    writers = {name: entry.writer for name, entry in FORMATS.items() if entry.writer}
    if to not in writers:
        raise BoxwoodError(f"Boxwood does not write {to!r}. Choose from: {', '.join(writers)}.")
    if os.path.lexists(out) and (not out.is_dir() or any(out.iterdir())):
        raise BoxwoodError(f"{out} already exists. Give a new or empty folder.")
    return writers[to]


def write_dataset(dataset: Dataset, out: Path, to: str) -> Conversion:
    notes = _write(dataset, out, check_writing(out, to))
    boxes = sum(len(sample.truth) for sample in dataset.samples)
    return Conversion(out, to, len(dataset.samples), boxes, tuple(notes))


def _write(dataset: Dataset, out: Path, writer: Writer) -> list[str]:
    """Every name is made safe first, so that nothing in a label file can lead outside `out`."""
    names = _safe_and_unique(dataset.splits)
    splits = dict(zip(names, dataset.splits.values(), strict=True))
    homes = {
        sample: name
        for name in sorted(splits, key=lambda name: -len(splits[name]))
        for sample in splits[name]
    }
    stems = _safe_and_unique(sample.path.stem for sample in dataset.samples)
    moved = {}
    for sample, stem in zip(dataset.samples, stems, strict=True):
        suffix = sample.path.suffix if sample.path.suffix.lower() in IMAGE_SUFFIXES else ".jpg"
        folder = writer.pictures.format(split=homes.get(sample, "unlisted" if splits else ""))
        width, height = (sample.width, sample.height) if sample.size_known else (0, 0)
        moved[sample] = replace(sample, path=out / folder / f"{stem}{suffix}", width=width, height=height)
    written = replace(
        dataset,
        samples=tuple(moved.values()),
        splits={name: tuple(moved[sample] for sample in split) for name, split in splits.items()},
    )
    present = [sample for sample in dataset.samples if os.path.isfile(sample.path)]
    try:
        out.mkdir(parents=True, exist_ok=True)
        for sample in present:
            moved[sample].path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sample.path, moved[sample].path)
        notes = writer.write(written, out)
    except OSError as error:
        raise BoxwoodError(
            f"Cannot write {out}: {error.strerror}. Free some space or choose another folder."
        ) from error
    if renamed := sum(old.path.name != new.path.name for old, new in moved.items()):
        notes.append(f"pictures are renamed where their names clash or are unsafe ({renamed:,})")
    if len(present) < len(moved):
        notes.append(f"labels are written without their pictures ({len(moved) - len(present):,})")
    return notes


def _safe_and_unique(names: Iterable[str]) -> list[str]:
    """File names that differ even where letter case and extensions are ignored."""
    counts: dict[str, int] = {}
    unique = []
    for name in names:
        safe = base = _UNSAFE.sub("_", name).encode()[:200].decode(errors="ignore") or "_"
        while key_of(safe) in counts:
            counts[key_of(base)] += 1
            safe = f"{base}-{counts[key_of(base)]}"
        counts[key_of(safe)] = 1
        unique.append(safe)
    return unique
