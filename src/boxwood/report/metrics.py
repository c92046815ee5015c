"""Scores as a table for people, and as metrics.json."""

import json
import os
from dataclasses import fields
from pathlib import Path

from rich.cells import cell_len

from boxwood.errors import BoxwoodError
from boxwood.evaluation.scores import ClassScores, Scores
from boxwood.files import written_whole
from boxwood.inference.outputs import lies_in


def table(scores: Scores) -> str:
    """Percentages for each class that has objects, and their means."""
    first, last = scores.ious[0], scores.ious[-1]
    ious = f"{first:g}" if first == last else f"{first:g} to {last:g}"
    listed: list[tuple[str, ClassScores | Scores]] = [*scores.per_class.items(), ("All classes", scores)]
    rows = [["Class", "Objects", "AP", "AP50", "Recall"]] + [
        [name, str(each.objects), *map(_percent, (each.ap, each.ap50, each.recall))]
        for name, each in listed
        if each.objects
    ]
    width = max(cell_len(row[0]) for row in rows)
    lines = [
        name + " " * (width - cell_len(name)) + "".join(f"{cell:>9}" for cell in cells)
        for name, *cells in rows
    ]
    rule = "-" * len(lines[0])
    title = (
        f"Split {scores.split}, {scores.images} pictures, scored by the {scores.protocol} rules at IoU {ious}"
    )
    sizes = ", ".join(f"{size} {_percent(ap)}" for size, ap in scores.per_size.items() if ap is not None)
    notes = [f"AP by object size: {sizes}"] if sizes else []
    return "\n".join([title, "", lines[0], rule, *lines[1:-1], rule, lines[-1], "", *notes]).rstrip()


def metrics_path(out: Path, data: Path) -> Path:
    """Where scores go under `out`. Refuses the data set's folder, and any file but earlier scores."""
    path = out / "metrics.json"
    # A label file may lie in a project's top folder, so only the folder itself counts as its data set.
    if lies_in(out, data) or (lies_in(out, data.parent) and data.is_file() and lies_in(data.parent, out)):
        raise BoxwoodError(f"{out} is part of the data set {data}. Give --out a folder outside it.")
    if os.path.lexists(path) and not _holds_scores(path):
        raise BoxwoodError(f"{path} was not written by `boxwood evaluate`. Give --out another folder.")
    return path


def write_metrics(scores: Scores, path: Path) -> None:
    with written_whole(path) as scratch:
        scratch.write_text(json.dumps(scores.to_dict(), indent=2) + "\n", encoding="utf-8")


def _holds_scores(path: Path) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and content.keys() == {field.name for field in fields(Scores)}


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"
