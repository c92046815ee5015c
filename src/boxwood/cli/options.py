"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[Path, Argument(metavar="DATA", help="A labelled folder, or an annotation file.")]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="Settles a folder that holds several.")
]
Classes = Annotated[
    str | None,
    Option("--classes", metavar="LIST", help="Classes to keep, rename or merge: cat,dog or cat=pet,dog=pet."),
]
Json = Annotated[bool, Option("--json", help="Put the result, and nothing else, on standard output as JSON.")]
