"""Fast R-CNN (Girshick 2015, arXiv 1504.08083).

The convolutions run once on the whole picture. Each proposal is max-pooled from their map into a fixed
grid, passes through fc6 and fc7, and ends in two sibling layers: a softmax over the classes and the
background, and a box correction for each class. One loss trains both, and the convolutions beneath them.
"""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Self

import numpy as np
from msgspec import Meta, structs

from boxwood.data.dataset import Sample
from boxwood.models.heads.proposal_network import ProposalNetwork
from boxwood.models.heads.regions import RegionHead, RegionRules
from boxwood.models.matching import Matcher
from boxwood.models.network import Network
from boxwood.models.recipes.recipe import Count, Fraction, Pixels, Positive
from boxwood.models.recipes.stepped import SteppedRecipe
from boxwood.models.sampling import Sampler
from boxwood.models.trunks import STRIDE, Trunk, region_trunk, takes_one_size
from boxwood.proposals import Proposer
from boxwood.proposals.listed import portable_name
from boxwood.proposals.selective_search import PUBLISHED_SIZE
from boxwood.views import FixedCanvas, Resizing, ShortSide, View

LONGEST_OWN_SIDE = 4096


class RegionDetector(SteppedRecipe, frozen=True, kw_only=True):
    """The paper's detection network, wherever its proposals come from."""

    # Input: the whole picture, at one scale.
    size: Pixels | None = 600  # the short side; None keeps the picture's own
    long_side: Pixels | None = None  # at most; None for 1,000 to every 600 of `size`

    # Architecture.
    backbone: str = "vgg16.tv_in1k"
    frozen: bool = False
    trained_from: Count = 4  # the stride of the first layers that learn: VGG's conv3_1
    bins: Annotated[int, Meta(ge=1, le=28)] = 7

    # Sampling: few pictures and many regions of each, which share one pass of the convolutions.
    batch: Count = 2
    regions: Count = 64
    positive_share: Fraction = 0.25
    positive_iou: Annotated[float, Meta(gt=0, le=1)] = 0.5
    background_from: Fraction = 0.1  # regions that overlap less are too easy to learn from
    views: Count | None = 2  # the picture and its mirror image

    # The multi-task loss: log loss for the class, plus λ times smooth L1 for a positive region's box.
    box_weight: Annotated[float, Meta(ge=0)] = 1
    box_beta: Positive = 1
    measure_offsets: bool = True  # to bring the targets to zero mean and unit variance

    # Training: SGD with momentum, for 30,000 steps and then 10,000 at a tenth of the rate.
    learning_rate: Positive = 0.001
    steps: Count = 40_000
    drops: tuple[Fraction, ...] = (0.75,)

    # Detection.
    refine: bool = True
    nms_iou: Fraction = 0.3
    max_detections: Count = 100

    def network(self, classes: Sequence[str]) -> Network:
        trained_from = None if self.frozen else self.trained_from
        trunk = region_trunk(self.backbone, size=self.size, bins=self.bins, trained_from=trained_from)
        return Network(trunk.backbone, self.head(trunk, len(classes)))

    def head(self, trunk: Trunk, class_count: int) -> RegionHead:
        rules = RegionRules(
            bins=self.bins,
            matcher=Matcher(positive=self.positive_iou, background=(self.background_from, self.positive_iou)),
            sampler=Sampler(self.regions, self.positive_share),
            measure_offsets=self.measure_offsets,
            box_weight=self.box_weight,
            box_beta=self.box_beta,
            refine=self.refine,
            nms_iou=self.nms_iou,
            max_detections=self.max_detections,
        )
        return RegionHead(trunk, class_count, rules, self.proposal_network(trunk))

    def proposal_network(self, trunk: Trunk) -> ProposalNetwork | None:
        return None

    def resizing(self) -> Resizing:
        if self.size is None:
            return ShortSide(None, self.long_side or LONGEST_OWN_SIDE, STRIDE)
        if takes_one_size(self.backbone):
            return FixedCanvas(self.size, self.size)
        return ShortSide(self.size, self.long_side or self.size * 1000 // 600, STRIDE)

    def training_view(self, sample: Sample, index: int, random: np.random.Generator) -> View:
        """Mirrored half of the time: by chance, or in turn where both views are cached."""
        in_turn = self.frozen or self.views == 1
        return super().training_view(sample, index if in_turn else int(random.integers(2)), random)


class FastRcnn(RegionDetector, frozen=True, kw_only=True):
    name: ClassVar[str] = "fast-rcnn"

    # Proposals: about 2,000 a picture from selective search, or the user's own.
    search_size: Pixels | None = None  # the long side it searches at; None for 500, or `size` if smaller
    proposals: str | None = None  # a .json or .npz file, from each picture's name to its boxes

    def planned(
        self, samples: Sequence[Sample], affordable_flops: float | None, ready: Sequence[Self] = ()
    ) -> Self:
        if self.proposals is None:
            return self
        return structs.replace(self, proposals=portable_name(self.proposals, samples[0].path))

    def proposer(self) -> Proposer:
        return Proposer(self.search_size or min(PUBLISHED_SIZE, self.size or PUBLISHED_SIZE), self.proposals)
