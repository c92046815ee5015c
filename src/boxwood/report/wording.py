"""Figures, mistakes and commands, as people read them."""

import math
import os
import shlex
import subprocess

from boxwood.evaluation.mistakes import Kind

KINDS = {  # name and meaning
    Kind.MISSED: ("Missed", "An object with no box on it or near it"),
    Kind.WRONG_CLASS: ("Wrong class", "A good box with the wrong name"),
    Kind.LOOSE_BOX: ("Loose box", "The right name, but an IoU of only 0.1 to 0.5"),
    Kind.DUPLICATE: ("Duplicate", "A second box on an object already found"),
    Kind.BACKGROUND: ("Background", "A box where nothing is labelled"),
    Kind.CLASS_AND_BOX: ("Class and box", "A loose box that also has the wrong name"),
}


def points(fraction: float | None) -> str:
    """AP out of 100."""
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def percent(fraction: float | None) -> str:
    """Never rounded to all or to nothing."""
    if fraction is None or math.isnan(fraction):
        return "-"
    return f"{min(max(100 * fraction, 1), 99) if 0 < fraction < 1 else 100 * fraction:.0f}%"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def iou_range(ious: tuple[float, ...]) -> str:
    return f"{ious[0]:g}" if len(ious) == 1 else f"{ious[0]:g} to {ious[-1]:g}"


def command_line(*words: object) -> str:
    """A Boxwood command, quoted for this system's shell."""
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["boxwood", *map(str, words)])
