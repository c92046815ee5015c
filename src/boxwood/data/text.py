"""Label files as text, JSON and XML, within stated limits."""

import re
from typing import TypeVar
from xml.etree.ElementTree import Element, ParseError, XMLPullParser, fromstring

import msgspec

from boxwood.data.folder import MAX_FILE_MB, Unreadable, read_block, read_bytes

MAX_XML_MB = 256  # its tree takes ten times that
MAX_XML_DEPTH = 100

_BLOCK = 2**16
_GROUPED = re.compile(r"\d{1,3}([,.'’\s])\d{3}((?!\1)[,.]\d+)?")  # such as 1,234.5 and 1 234
_Content = TypeVar("_Content")


def read_start(path: str) -> str:
    """Enough of a file to tell its format, even if it is too large or in the wrong encoding to be read."""
    try:
        return (
            read_block(path, 8192)
            .decode(errors="ignore")
            .replace("\0", "")
            .replace("\r", "\n")
            .lstrip("\ufeff \t\r\n")
        )
    except Unreadable:
        return ""


def read_text(path: str, max_mb: int = MAX_FILE_MB) -> str:
    data = read_bytes(path, max_mb)
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable(f"line {line} is not UTF-8 text; save the file as UTF-8") from error


def read_json(path: str, schema: type[_Content]) -> _Content:
    """Only what `schema` names is built, so masks and embedded pictures cost nothing."""
    data = read_bytes(path)
    try:
        return msgspec.json.decode(data, type=schema, strict=False)
    except RecursionError as error:
        raise Unreadable("the JSON is nested too deeply") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        read_text(path)  # names the cause if that is the encoding
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = at and data.count(b"\n", 0, int(at[1])) + 1
        raise Unreadable(f"{error} on line {line}" if line else str(error)) from error


def read_xml(path: str, tag: str) -> Element | None:
    """The root, or None if it is no `tag`. A large file of another kind is not parsed."""
    data = read_bytes(path, MAX_XML_MB).lstrip()
    if len(data) >= _BLOCK and not re.search(rf"(?i)<{tag}[\s>]", read_start(path)):
        return None
    if b"<!ENTITY" in data:
        raise Unreadable("the XML defines entities, which no labelling tool does")
    try:
        root = fromstring(data) if len(data) < _BLOCK else _parse_large_xml(data)
    except (ParseError, ValueError, LookupError) as error:
        raise Unreadable(f"bad XML: {error}") from error
    return root if root.tag.lower() == tag else None


def number(text: str | None) -> float:
    """A number with a decimal point or a decimal comma, and thousands marks where those are plain."""
    if not text:
        raise Unreadable("a coordinate is missing")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        if grouped := _GROUPED.fullmatch(text.strip()):
            return number(text.replace(grouped[1], ""))
        raise Unreadable(f"{text[:40]!r} is not a number") from None


def is_true(text: str | None) -> bool:
    return text is not None and text.strip().lower() in ("1", "1.0", "1,0", "true", "yes", "y")


def short(value: float) -> float:
    """A pixel coordinate as it is written out: whole where it can be."""
    value = round(value, 4)
    return int(value) if value == int(value) else value


def _parse_large_xml(data: bytes) -> Element:
    parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
    depth = 0
    for start in range(0, len(data), _BLOCK):
        parser.feed(data[start : start + _BLOCK])
        for event, element in parser.read_events():  # type: ignore[misc]
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                raise ValueError(f"nested more than {MAX_XML_DEPTH} deep")
            if depth == 0 and isinstance(element, Element):
                return element
    raise ValueError("the file is cut short")
