"""Trying a step on two pictures, to foretell a whole batch's time and memory."""

import time
from collections.abc import Sequence

import torch
from torch import Tensor

from boxwood.errors import BoxwoodError
from boxwood.machine import free_memory
from boxwood.models import team
from boxwood.training.loop import Learner
from boxwood.training.preparation import Pool


def rehearse(learner: Learner, pools: Sequence[Pool]) -> float:
    """A step's seconds. Refuses a batch that the memory cannot hold, and leaves the network as it was."""
    recipe, network, start = learner.recipe, learner.network.train(), time.monotonic()
    own = -(-recipe.batch // team.size())
    tried = [pools[at % len(pools)].example(recipe, 0) for at in range(min(2, own))]
    held: dict[int, int] = {}
    weight_sizes = {weight.numel() for weight in network.parameters()}

    def note(tensor: Tensor) -> Tensor:
        if tensor.numel() not in weight_sizes:  # weights, and their casts, do not grow with the batch
            held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    learner.last_good.take(len(learner.losses))
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        loss = learner.loss(tried)
    loss.backward()
    learner.last_good.restore()

    needed, free = sum(held.values()) * own / len(tried), free_memory()
    if learner.source.device.type == "cpu" and needed > free:
        raise BoxwoodError(
            f"A batch of {recipe.batch} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
            f"free. Give --set batch={max(1, int(recipe.batch * free / needed / 2))}, or a smaller --size."
        )
    return team.least((time.monotonic() - start) * own / len(tried))
