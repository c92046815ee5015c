"""Fast R-CNN's head: a class and a better box for each proposed region. S sampled regions."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_iou

from boxwood.models import team
from boxwood.models.coding import BoxCoder
from boxwood.models.explanation import Explanation
from boxwood.models.heads.head import Features, Found, Head, Target
from boxwood.models.heads.proposal_network import ProposalNetwork
from boxwood.models.inheritance import ClassRows
from boxwood.models.matching import Matcher, matched_labels
from boxwood.models.roi_pooling import RoiPooling
from boxwood.models.sampling import Sampler
from boxwood.models.suppression import best_candidates, clip_to_canvas, suppress
from boxwood.models.trunks import Trunk

USUAL_SPREAD = (0.1, 0.1, 0.2, 0.2)  # of the offsets from a well-placed proposal to its object
OFFSETS_TO_MEASURE = 20_000
CANDIDATES_PER_DETECTION = 50  # pairs of region and class that go into suppression


@dataclass(frozen=True, kw_only=True)
class RegionRules:
    bins: int
    matcher: Matcher
    sampler: Sampler  # for each picture
    measure_offsets: bool  # whether to normalise by the training set's offsets, or by the usual spread
    box_weight: float  # λ
    box_beta: float  # the error at which smooth L1 turns from a parabola into a line
    refine: bool  # whether detections are the regressed boxes, or the proposals as they came
    nms_iou: float
    max_detections: int


class OffsetScale(nn.Module):
    """Brings offsets to zero mean and unit variance, as measured on the first ones that training meets."""

    count: Tensor
    mean: Tensor
    mean_square: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("count", torch.tensor(32.0))  # the usual spread counts as one step's worth
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("mean_square", torch.tensor(USUAL_SPREAD) ** 2)

    def measure(self, offsets: Tensor) -> None:
        if self.count < OFFSETS_TO_MEASURE:
            self.count += team.total(len(offsets))
            self.mean += team.total((offsets - self.mean).sum(dim=0)) / self.count
            self.mean_square += team.total((offsets**2 - self.mean_square).sum(dim=0)) / self.count

    def normalise(self, offsets: Tensor) -> Tensor:
        return (offsets - self.mean) / self._spread()

    def restore(self, outputs: Tensor) -> Tensor:
        return outputs.float() * self._spread() + self.mean

    def _spread(self) -> Tensor:
        return (self.mean_square - self.mean**2).sqrt()


class RegionHead(Head):
    """Regions come with the features, or from a proposal network on the same map."""

    def __init__(
        self,
        trunk: Trunk,
        class_count: int,
        rules: RegionRules,
        proposal_network: ProposalNetwork | None = None,
    ) -> None:
        super().__init__()
        self.rules = rules
        self.neck = trunk.neck
        self.proposal_network = proposal_network
        self.pooling = RoiPooling(rules.bins, trunk.stride)
        self.region_layers = trunk.region_layers
        self.class_layer = nn.Linear(trunk.width, class_count + 1)  # background is 0
        self.box_layer = nn.Linear(trunk.width, class_count * 4)
        ClassRows(before=1).mark(self.class_layer)
        ClassRows(width=4).mark(self.box_layer)
        for layer, spread in (self.class_layer, 0.01), (self.box_layer, 0.001):
            nn.init.normal_(layer.weight, std=spread)
            nn.init.zeros_(layer.bias)
        self.coder = BoxCoder()
        self.offset_scale = OffsetScale()

    def describe(self, shared: Tensor, regions: list[Tensor]) -> Tensor:
        """The shared map, B times (R, 4) -> (all R, width) what both sibling layers read."""
        described: Tensor = self.region_layers(self.pooling(shared, regions))
        return described

    def losses(self, features: Features, targets: list[Target]) -> dict[str, Tensor]:
        shared = self.neck(features.maps)
        losses: dict[str, Tensor] = {}
        if self.proposal_network is None:
            proposals = _given(features)
        else:
            scored = self.proposal_network(shared, features.size)
            losses = self.proposal_network.losses(scored, targets)
            proposals = self.proposal_network.propose(scored, for_training=True)

        regions, labels, offsets = [], [], []
        for proposed, target in team.seeded_apart(zip(proposals, targets, strict=True)):
            sampled, matches = self.sample(proposed, target)
            positive = matches >= 0
            regions.append(sampled)
            labels.append(matched_labels(matches, target.labels))
            offsets.append(self.coder.encode(target.boxes[matches[positive]], sampled[positive]))
        described = self.describe(shared, regions)
        return losses | self._multi_task_loss(described, torch.cat(labels), torch.cat(offsets))

    def sample(self, proposals: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """One step's (S, 4) regions and their (S,) matches. True boxes join the proposals here alone."""
        regions = torch.cat([proposals, target.boxes])
        matches = self.rules.matcher(box_iou(target.boxes, regions))
        drawn = self.rules.sampler(matches)
        return regions[drawn], matches[drawn]

    def detect(self, features: Features) -> Found:
        shared = self.neck(features.maps)
        boxes = self._proposals(shared, features, for_training=False)
        distinct, rows = self.pooling.distinct(boxes)
        described = self.describe(shared, [distinct])[rows]
        scores = self.class_layer(described).float().softmax(dim=1)[:, 1:]
        if self.rules.refine:
            boxes = self.coder.decode(self.offset_scale.restore(self._offsets(described)), boxes[:, None])
        limit = self.rules.max_detections
        candidates = best_candidates(boxes, scores, floor=0, limit=limit * CANDIDATES_PER_DETECTION)
        return suppress(candidates, features.size, iou=self.rules.nms_iou, limit=limit)

    def explain(self, features: Features, target: Target) -> Explanation:
        shared = self.neck(features.maps)
        proposals = self._proposals(shared, features, for_training=True)
        if self.proposal_network is None:
            told = Explanation("proposals", proposals, self.rules.matcher(box_iou(target.boxes, proposals)))
        else:
            anchors = self.proposal_network.anchors(shared)
            told = Explanation(
                "anchors", anchors, self.proposal_network.match(anchors, features.size, target)
            )
        sampled, matches = self.sample(proposals, target)
        told = told._replace(sampled=sampled, sampled_matches=matches)
        if len(sampled) == 0:
            return told
        return told._replace(pooled=sampled[0], bins=self.pooling.bins(shared, sampled[0]))

    def _proposals(self, shared: Tensor, features: Features, *, for_training: bool) -> Tensor:
        """(R, 4) on a batch of one."""
        if self.proposal_network is None:
            return _given(features)[0]
        scored = self.proposal_network(shared, features.size)
        return self.proposal_network.propose(scored, for_training=for_training)[0]

    def _offsets(self, described: Tensor) -> Tensor:
        """(R, width) -> (R, K, 4): each class has its own box."""
        offsets: Tensor = self.box_layer(described).view(-1, self.box_layer.out_features // 4, 4)
        return offsets

    def _multi_task_loss(self, described: Tensor, labels: Tensor, offsets: Tensor) -> dict[str, Tensor]:
        """`labels` is (S,), with BACKGROUND one below the first class; `offsets` is the positives' alone."""
        if self.training and self.rules.measure_offsets:
            self.offset_scale.measure(offsets)
        positive = labels >= 0
        class_loss = functional.cross_entropy(
            self.class_layer(described).float(), labels + 1, reduction="sum"
        )
        box_loss = functional.smooth_l1_loss(
            self._offsets(described)[positive, labels[positive]].float(),
            self.offset_scale.normalise(offsets),
            beta=self.rules.box_beta,
            reduction="sum",
        )
        count = max(team.total(len(labels)), 1)
        return {"class": class_loss / count, "box": self.rules.box_weight * box_loss / count}


def _given(features: Features) -> list[Tensor]:
    assert features.proposals is not None, "a recipe without a proposal network has a proposer"
    return [clip_to_canvas(boxes, features.size) for boxes in features.proposals]
