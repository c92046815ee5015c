"""Decoding no more of a picture than the network will see."""

import os

from PIL import Image

from boxwood.images import ImageSource, open_image, stated_size
from boxwood.inference.tiles import tile_views
from boxwood.views import Resizing, View


def open_views(
    source: ImageSource, resizing: Resizing, tile: tuple[int, int] | None
) -> tuple[Image.Image, tuple[int, int], list[View]]:
    """A picture, which may be reduced; its true size, for `View.render`; and its views."""
    if not isinstance(source, str | os.PathLike):
        image = open_image(source)
        return image, image.size, tile_views(resizing, image.size, tile)
    size = stated_size(source)
    views = tile_views(resizing, size, tile)
    return open_image(source, at_least=views[-1].shorter_side(size)), size, views
