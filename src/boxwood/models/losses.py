"""Class losses for heads that score every anchor, nearly all of which are background."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import sigmoid_focal_loss


class Focal(NamedTuple):
    """Lin et al.'s weight on each term, alpha_t (1 - p_t)^gamma, which quietens the easy ones."""

    alpha: float
    gamma: float


def sigmoid_losses(logits: Tensor, labels: Tensor, focal: Focal | None) -> Tensor:
    """(..., C) logits, (...) labels -> (...) cross-entropy against the one-hot, summed over classes.

    A label outside 0 to C - 1 asks for every class to be off.
    """
    one_hot = (labels[..., None] == torch.arange(logits.shape[-1], device=labels.device)).float()
    if focal is None:
        return functional.binary_cross_entropy_with_logits(logits.float(), one_hot, reduction="none").sum(-1)
    terms: Tensor = sigmoid_focal_loss(logits.float(), one_hot, focal.alpha, focal.gamma)
    return terms.sum(-1)


def hardest_negatives(losses: Tensor, positive: Tensor, ratio: float) -> Tensor:
    """(B, A) losses and positives -> (B, A) a mask of each picture's `ratio` worst negatives per positive."""
    ranks = losses.detach().masked_fill(positive, -1).argsort(dim=1, descending=True).argsort(dim=1)
    return (ranks < ratio * positive.sum(dim=1, keepdim=True)) & ~positive
