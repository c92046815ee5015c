"""`boxwood check`."""

import json

from boxwood.cli.options import Classes, Data, Format, Json
from boxwood.cli.printing import show


def check(data: Data, format: Format = None, classes: Classes = None, as_json: Json = False) -> None:
    """Count what a data set holds, and list what is wrong with it."""
    from boxwood.api.check import check

    findings = check(data, format=format, classes=classes)
    show(json.dumps(findings.to_dict()) if as_json else str(findings))
