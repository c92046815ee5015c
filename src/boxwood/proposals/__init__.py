"""Regions that may hold an object, found without a network."""

from msgspec import Struct

from boxwood.boxes import Floats
from boxwood.images import ImageSource, open_image
from boxwood.proposals.listed import listed_boxes
from boxwood.proposals.selective_search import PUBLISHED_SIZE, selective_search


class Proposer(Struct, frozen=True):
    """Saved in the model file, so that prediction proposes as training did."""

    search_size: int = PUBLISHED_SIZE  # the picture's long side while it is searched
    file: str | None = None  # the name of the user's own list, which then takes the search's place

    def propose(self, source: ImageSource) -> Floats:
        """(R, 4) boxes in the upright picture's pixels. Safe to call from several threads."""
        if self.file is not None:
            return listed_boxes(self.file, source)
        return selective_search(open_image(source), self.search_size)
