"""The result of `check --suspects`."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from boxwood.data.checks import SHOWN_OF_A_KIND, Findings, counted
from boxwood.data.problems import printable
from boxwood.suspects.ranking import Suspect


@dataclass(frozen=True)
class SuspectFindings(Findings):
    suspects: tuple[Suspect, ...]  # likeliest mistake first
    judged: int  # pictures
    page: Path

    def to_dict(self) -> dict[str, Any]:
        suspects = [asdict(suspect) | {"image": suspect.image.as_posix()} for suspect in self.suspects]
        return super().to_dict() | {"suspects": suspects, "page": str(self.page)}

    def __str__(self) -> str:
        lines = [self.headline(), *(f"  {self._line(each)}" for each in self.suspects[:SHOWN_OF_A_KIND])]
        if len(self.suspects) > SHOWN_OF_A_KIND:
            lines.append(f"  and {len(self.suspects) - SHOWN_OF_A_KIND:,} more; --json lists all")
        return "\n".join([super().__str__(), "", *map(printable, [*lines, f"See them in {self.page}"])])

    def headline(self) -> str:
        kinds = Counter(suspect.kind for suspect in self.suspects)
        pictures = counted(self.images, "picture")
        if self.judged < self.images:
            pictures = f"only {self.judged:,} of {pictures}"
        return (
            f"{counted(len(self.suspects), 'suspect label')} on {pictures}: "
            f"{kinds['missing']:,} perhaps missing, {kinds['wrong_class']:,} perhaps of the wrong class"
        )

    def name_of(self, suspect: Suspect) -> str:
        """The picture's path below the data set's folder, or below the nearest one that holds both."""
        folders = Path(self.root), *Path(self.root).parents
        home = next(filter(suspect.image.is_relative_to, folders), None)
        return (suspect.image.relative_to(home) if home else suspect.image).as_posix()

    def _line(self, suspect: Suspect) -> str:
        label = "no label" if suspect.label is None else f"labelled {suspect.label}"
        box = ", ".join(f"{value:.0f}" for value in suspect.box)
        return (
            f"{suspect.score:.2f}  {self.name_of(suspect)} [{box}]: {label}, looks like {suspect.suggested}"
        )
