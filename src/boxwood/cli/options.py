"""Arguments that several commands take."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwood.errors import BoxwoodError

Data = Annotated[Path, Argument(metavar="DATA", help="A labelled folder, or an annotation file.")]
Format = Annotated[
    str | None, Option("--format", metavar="NAME", help="Settles a folder that holds several.")
]
Classes = Annotated[
    str | None,
    Option("--classes", metavar="LIST", help="Classes to keep, rename or merge: cat,dog or cat=pet,dog=pet."),
]
Json = Annotated[bool, Option("--json", help="Put the result, and nothing else, on standard output as JSON.")]
Size = Annotated[int | None, Option("--size", metavar="PX", help="The network's input size.")]
Backbone = Annotated[str | None, Option("--backbone", metavar="NAME", help="A timm name.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one of the recipe's settings.")
]


def parse_settings(pairs: list[str] | None) -> dict[str, object]:
    """A value is JSON where it can be (0.5, true, null, [1, 2]), and else text."""
    settings: dict[str, object] = {}
    for pair in pairs or []:
        key, equals, text = pair.partition("=")
        if not equals:
            raise BoxwoodError(f"--set {pair} has no value. Write it as --set {pair}=VALUE.")
        try:
            settings[key.strip()] = json.loads(text)
        except ValueError:
            settings[key.strip()] = text
    return settings
