"""What long jobs tell their user, always on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from boxwood.machine import leads

SECONDS_BETWEEN_LOG_LINES = 5


class Update(Protocol):
    def __call__(self, doing: str, fraction: float, seconds_left: float | None = None) -> None: ...


def say(message: str) -> None:
    """One line for the user. Names and paths in it stay plain text."""
    if leads():
        print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 0):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_bar() -> Iterator[Update]:
    """A live bar on a terminal; elsewhere a line every few seconds, which suits a log."""
    from rich.console import Console  # late: a quick command shows no bar
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    live = leads() and (console.is_terminal or console.is_jupyter)
    columns = BarColumn(), TextColumn("{task.description}", markup=False)
    last_line = time.monotonic()

    with Progress(*columns, console=console, transient=True, disable=not live, redirect_stdout=False) as bar:
        task = bar.add_task("", total=1)

        def update(doing: str, fraction: float, seconds_left: float | None = None) -> None:
            nonlocal last_line
            text = f"{fraction:4.0%} {doing}" + (
                "" if seconds_left is None else f", {duration(seconds_left)} left"
            )
            if live:
                bar.update(task, completed=fraction, description=text)
            elif time.monotonic() - last_line >= SECONDS_BETWEEN_LOG_LINES:
                last_line = time.monotonic()
                say(text)

        yield update
