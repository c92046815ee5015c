"""Pages that are one file each, open offline, and keep users' text as text."""

import base64
import hashlib
import io
import os
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from boxwood.data.checks import counted
from boxwood.files import written_whole
from boxwood.progress import duration
from boxwood.report.wording import percent, points

TEMPLATES = Path(__file__).with_name("templates")
SIGNATURE = b'<meta name="generator" content="Boxwood">'


def write_page(path: Path, template: str, **values: object) -> None:
    """Fill one of `templates/`, which extends base.html."""
    page = _environment().get_template(template).render(values)
    with written_whole(path) as scratch:
        scratch.write_bytes(page.encode(errors="replace"))  # a file's name need not be valid Unicode


def may_replace(path: Path) -> bool:
    """Whether nothing is there, or a page that Boxwood wrote."""
    try:
        with path.open("rb") as file:
            return SIGNATURE in file.read(512)
    except OSError:
        return not os.path.lexists(path)


def data_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=72)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getbuffer()).decode()


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # a template is filled once, so compiling is most of its cost
    )
    environment.globals["asset"] = lambda name: (TEMPLATES / name).read_text(encoding="utf-8")
    environment.filters |= {
        "counted": counted,
        "duration": duration,
        "percent": percent,
        "points": points,
        "sha256": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
