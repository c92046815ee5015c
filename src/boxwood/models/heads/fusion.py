"""Joining a paired backbone's maps of detail and of meaning into one small pyramid."""

from torch import Tensor, nn
from torch.nn import functional

from boxwood.models.paired_backbone import resized

FINE, WIDE = 64, 128
STRIDES = (8, 16, 32)
WIDTHS = (FINE, WIDE, WIDE)


class Fusion(nn.Module):
    """Down to stride 32, where context is cheap, and back up to stride 8, where the edges are."""

    def __init__(self, channels: list[int]) -> None:
        super().__init__()
        at4, at8, at16, meaning = channels
        self.from4 = _conv(at4, FINE, kernel=2, stride=2)
        self.from8 = _conv(at8, FINE, kernel=1)
        self.from16 = _conv(at16, WIDE, kernel=1)
        self.from_meaning = nn.Sequential(
            _conv(meaning, 2 * WIDE, kernel=1), nn.SiLU(), _conv(2 * WIDE, WIDE, kernel=1)
        )
        self.down8 = _conv(FINE, WIDE, kernel=2, stride=2)
        self.mix16 = _Residual(WIDE)
        self.down16 = _conv(WIDE, WIDE, stride=2)
        self.mix32 = nn.Sequential(_Residual(WIDE), _Residual(WIDE, dilation=2), _Residual(WIDE))
        self.up32 = nn.Sequential(_conv(WIDE, WIDE, kernel=1), nn.Upsample(scale_factor=2))
        self.refine16 = nn.Sequential(_Residual(WIDE), _Residual(WIDE))
        self.up16 = nn.Sequential(_conv(WIDE, FINE, kernel=1), nn.Upsample(scale_factor=2))
        self.refine8 = nn.Sequential(_Residual(FINE), _Residual(FINE))

    def aligned(self, maps: list[Tensor]) -> list[Tensor]:
        """The backbone's maps, with that of meaning made thin and brought to stride 16."""
        at4, at8, at16, meaning = maps
        return [at4, at8, at16, resized(self.from_meaning(meaning), at16.shape[2], at16.shape[3])]

    def forward(self, aligned: list[Tensor]) -> list[Tensor]:
        at4, at8, at16, meaning = aligned
        fine = functional.silu(self.from4(at4) + self.from8(at8))
        middle = self.mix16(meaning + self.from16(at16) + self.down8(fine))
        coarse = self.mix32(self.down16(middle))
        middle = self.refine16(middle + self.up32(coarse))
        return [self.refine8(fine + self.up16(middle)), middle, coarse]


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.conv = _conv(width, width, dilation=dilation)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + functional.silu(self.conv(maps))


def _conv(inputs: int, outputs: int, *, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    padding = (kernel - 1) // 2 * dilation
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))
