"""Results on standard output."""

import sys


def show(text: str) -> None:
    """Escape what the output cannot encode, and flush, so that a closed pipe ends the command quietly."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
