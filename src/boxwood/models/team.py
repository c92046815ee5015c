"""The processes that `torchrun` started, working on one batch. For a lone process nothing here does anything.

Each process takes a stretch of the batch, and their gradients are added. So that the sum is what one process
would get, a head divides by `total` counts and draws its random numbers through `own_rows` or `seeded_apart`.
Every process must make the same calls in the same order.
"""

import atexit
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import msgspec
import numpy as np
import torch
from torch import Tensor, distributed

from boxwood.errors import BoxwoodError

Item = TypeVar("Item")
Amount = TypeVar("Amount", int, float, Tensor)

PATIENCE = timedelta(minutes=10)  # with a process that has gone silent. One that ends is noticed at once.


_joined = False


def size() -> int:
    return distributed.get_world_size() if _joined else 1


def rank() -> int:
    return distributed.get_rank() if _joined else 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Meet the others, at the address that `torchrun` put in the environment."""
    global _joined
    if not distributed.is_initialized():  # it stays up for a script's later runs
        with _talking():
            backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
            distributed.init_process_group(backend, timeout=PATIENCE)
        atexit.register(distributed.destroy_process_group)
    _joined = True
    try:
        yield
    finally:
        _joined = False


def total(amount: Amount) -> Amount:
    """The sum over all processes. Gradients flow back through it to each."""
    if size() == 1:
        return amount
    if isinstance(amount, Tensor):
        summed: Tensor = _Sum.apply(amount)
        return summed
    return type(amount)(_Sum.apply(torch.tensor(amount, dtype=torch.float64)))


def each(numbers: Sequence[float]) -> list[list[float]]:
    """Every process's numbers, by rank. All give equally many."""
    if size() == 1:
        return [list(numbers)]
    table = torch.zeros(size(), len(numbers), dtype=torch.float64)
    table[rank()] = torch.tensor(numbers, dtype=torch.float64)
    return total(table).tolist()


def least(number: float) -> float:
    """What all can go by, where their clocks or their machines differ."""
    return min(row[0] for row in each([number]))


def most(number: float) -> float:
    return -least(-number)


def wait_for_all() -> None:
    total(0)


def add_gradients(weights: Sequence[Tensor]) -> None:
    """In one message, since a head's weights are few."""
    for weight in weights:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    sums = total(torch.cat([gradient.reshape(-1) for gradient in gradients]))
    for gradient, summed in zip(gradients, sums.split([each.numel() for each in gradients]), strict=True):
        gradient.copy_(summed.view(gradient.shape))


def told(value: Item | None, kind: Any, by: int = 0) -> Item:
    """One process's value, for all. It travels as MessagePack: torch's own way would pickle it."""
    if size() == 1:
        return value  # type: ignore[return-value]
    packed = msgspec.msgpack.encode(value) if rank() == by else b""
    message = np.resize(np.frombuffer(packed, np.uint8), total(len(packed)))
    with _talking():
        distributed.broadcast(torch.from_numpy(message), by)
    heard: Item = msgspec.msgpack.decode(message.data, type=kind)
    return heard


def own_part(items: Sequence[Item]) -> Sequence[Item]:
    return items[len(items) * rank() // size() : len(items) * (rank() + 1) // size()]


def own_rows(draw: Callable[[int], Tensor], count: int) -> Tensor:
    """This process's `count` rows of one random draw for the whole batch. `draw` takes the number of rows."""
    counts = [int(row[0]) for row in each([count])]
    return draw(sum(counts)).narrow(0, sum(counts[: rank()]), count)


def seeded_apart(pictures: Iterable[Item]) -> Iterator[Item]:
    """Gives each picture of the batch its own random numbers, so that it may draw any number of them."""
    pictures = list(pictures)
    seeds = own_rows(lambda count: torch.randint(2**31, (count,)), len(pictures)).tolist()
    afterwards = torch.get_rng_state()
    for picture, seed in zip(pictures, seeds, strict=True):
        torch.default_generator.manual_seed(seed)
        yield picture
    torch.set_rng_state(afterwards)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        summed = tensor.clone(memory_format=torch.contiguous_format)
        with _talking():
            distributed.all_reduce(summed)
        return summed

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo raises nothing narrower
        raise BoxwoodError(
            "Another of the run's processes has ended or cannot be reached. See its output, then start "
            f"them all again with --resume. The cause here: {str(error).splitlines()[0]}"
        ) from error
