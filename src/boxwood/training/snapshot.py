"""A copy, in memory, of all that learning changes in a network."""

import torch

from boxwood.models.network import Network


class Snapshot:
    def __init__(self, network: Network) -> None:
        self.live = [*network.trainable(), *network.head.buffers()]  # a backbone's buffers never change
        self.copies = [tensor.detach().clone() for tensor in self.live]
        self.step = 0  # how many had been taken

    @torch.no_grad()
    def take(self, step: int) -> None:
        torch._foreach_copy_(self.copies, self.live)
        self.step = step

    @torch.no_grad()
    def restore(self) -> None:
        torch._foreach_copy_(self.live, self.copies)
