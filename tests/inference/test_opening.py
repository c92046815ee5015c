import numpy as np
import pytest
from PIL import ExifTags, Image

from boxwood.images import open_image
from boxwood.inference.opening import open_views
from boxwood.views import FixedCanvas


@pytest.mark.parametrize(
    ("tile", "decoded"), [(None, (151, 201)), ((600, 600), (301, 401)), ((100, 100), (1203, 1601))]
)
def test_a_large_jpeg_is_decoded_small_and_gives_the_same_canvases(tmp_path, tile, decoded):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    Image.linear_gradient("L").resize((1601, 1203)).save(path := tmp_path / "a.jpg", exif=turned)
    image, size, views = open_views(path, FixedCanvas(64, 64), tile)
    assert (image.size, size) == (decoded, (1203, 1601))
    whole = open_image(path)
    for view in (views[0], views[-1]):
        assert np.abs(view.render(image, size).astype(int) - view.render(whole)).max() <= 3
