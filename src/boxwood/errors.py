"""The one exception that Boxwood raises for a mistake its user can mend."""


class BoxwoodError(Exception):
    """Bad input. The message names the file, the cause and what to do."""
