"""Regions that may hold an object, found without a network."""

from msgspec import Struct

from boxwood.boxes import Floats
from boxwood.images import ImageSource


class Proposer(Struct, frozen=True):
    """Saved in the model file, so that prediction proposes as training did."""

    def propose(self, source: ImageSource) -> Floats:
        """(R, 4) boxes in the upright picture's pixels. Safe to call from several threads."""
        raise NotImplementedError
