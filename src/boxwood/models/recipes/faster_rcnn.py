"""Faster R-CNN (Ren et al. 2015, arXiv 1506.01497).

Fast R-CNN, with selective search replaced by a small network that slides over the same feature map. At
each cell it scores nine anchors as object or not, and corrects their boxes. The two networks learn
together, which the paper calls approximate joint training.
"""

from typing import Annotated, ClassVar

from msgspec import Meta

from boxwood.models.heads.proposal_network import ProposalNetwork, ProposalRules
from boxwood.models.matching import Matcher
from boxwood.models.recipes.fast_rcnn import RegionDetector
from boxwood.models.recipes.recipe import Count, Fraction, Positive
from boxwood.models.sampling import Sampler
from boxwood.models.trunks import Trunk

Several = Annotated[tuple[Positive, ...], Meta(min_length=1)]

ANCHORS_SUIT_SIZE = 600


class FasterRcnn(RegionDetector, frozen=True, kw_only=True):
    name: ClassVar[str] = "faster-rcnn"

    # Anchors: three scales times three ratios at each cell.
    anchor_scales: Several = (128, 256, 512)  # at a `size` of 600; they grow and shrink with it
    anchor_ratios: Several = (0.5, 1, 2)

    # The proposal loss. An object's best anchor is positive too, however little they overlap.
    anchor_positive_iou: Annotated[float, Meta(gt=0, le=1)] = 0.7
    anchor_background_iou: Fraction = 0.3
    inside_only: bool = True  # anchors that cross the picture's edge are left out of it
    anchors: Count = 256  # sampled from each picture
    anchor_positive_share: Fraction = 0.5
    anchor_box_beta: Positive = 1 / 9

    # Proposals: the best anchors' boxes, clipped and suppressed.
    proposal_candidates: Count = 6000
    proposal_nms_iou: Fraction = 0.7
    training_proposals: Count = 2000
    testing_proposals: Count = 300

    # Where the detection network's training differs from Fast R-CNN's.
    batch: Count = 1
    regions: Count = 128
    background_from: Fraction = 0
    measure_offsets: bool = False  # proposals improve as training goes, so their offsets have no one spread
    steps: Count = 80_000

    def proposal_network(self, trunk: Trunk) -> ProposalNetwork:
        zoom = (self.size or ANCHORS_SUIT_SIZE) / ANCHORS_SUIT_SIZE
        matcher = Matcher(
            positive=self.anchor_positive_iou, background=(0, self.anchor_background_iou), rescue="promote"
        )
        rules = ProposalRules(
            scales=tuple(scale * zoom for scale in self.anchor_scales),
            ratios=self.anchor_ratios,
            inside_only=self.inside_only,
            matcher=matcher,
            sampler=Sampler(self.anchors, self.anchor_positive_share),
            box_beta=self.anchor_box_beta,
            candidates=self.proposal_candidates,
            nms_iou=self.proposal_nms_iou,
            training_proposals=self.training_proposals,
            testing_proposals=self.testing_proposals,
        )
        return ProposalNetwork(trunk.channels, trunk.stride, rules)
