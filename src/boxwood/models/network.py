"""A whole detector: a backbone and a head."""

from torch import Tensor, nn

from boxwood.models.backbones import Backbone
from boxwood.models.heads.head import Head


class Network(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    @property
    def frozen(self) -> bool:
        """Whether the backbone learns nothing, so that its features can be computed once and kept."""
        return not any(weight.requires_grad for weight in self.backbone.parameters())

    def trainable(self) -> list[Tensor]:
        return [weight for weight in self.parameters() if weight.requires_grad]
