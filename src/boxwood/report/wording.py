"""Figures, mistakes and commands, as people read them."""

import json
import math
import os
import re
import shlex
import subprocess
from collections.abc import Mapping

from boxwood.data.classes import ClassChoice, new_names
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


def iou_range(ious: tuple[float, ...]) -> str:
    return f"{ious[0]:g}" if len(ious) == 1 else f"{ious[0]:g} to {ious[-1]:g}"


def command_line(*words: object) -> str:
    """A Boxwood command, quoted for this system's shell."""
    return " ".join(
        map(_quoted_for_windows if os.name == "nt" else shlex.quote, ["boxwood", *map(str, words)])
    )


def reading_options(format: str | None, classes: ClassChoice | None) -> list[str]:
    """The words that make a command read DATA in the same way."""
    names = new_names(classes or {}).items()
    listed = ",".join(old if old == new else f"{old}={new}" for old, new in names)
    return option_words({"--format": format, "--classes": listed}, {})


def option_words(options: Mapping[str, str | None], settings: Mapping[str, object]) -> list[str]:
    """The options that were given, then a --set for each setting."""
    words = [word for option, value in options.items() if value for word in (option, value)]
    for key, value in settings.items():
        words += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    return words


def _quoted_for_windows(word: str) -> str:
    """list2cmdline quotes for the program alone, and leaves bare what the shell acts on, such as &."""
    if re.fullmatch(r"[\w./:\\=-]+", word):
        return word
    return subprocess.list2cmdline([" " + word]).replace(" ", "", 1)  # a space makes it quote
