"""The grid detector with 189 anchors: the last step of Posit's "Concepts in object detection".

Coarser grids give large objects an anchor, and several shapes a cell let neighbours each have their own.
Nearly all of the anchors are now background, so the focal loss turns the easy ones down.
"""

from typing import ClassVar, Literal

from boxwood.models.recipes.recipe import Count
from boxwood.models.recipes.ssd_grid import Shapes, SsdGrid, Zooms


class SsdMulti(SsdGrid, frozen=True, kw_only=True):
    name: ClassVar[str] = "ssd-multi"

    # Grids of 4 × 4, 2 × 2 and 1 × 1, with nine anchors a cell: 144 + 36 + 9.
    grids: Count = 3
    zooms: Zooms = (0.7, 1, 1.3)
    shapes: Shapes = ((1, 1), (1, 0.5), (0.5, 1))

    loss: Literal["cross-entropy", "focal"] = "focal"
