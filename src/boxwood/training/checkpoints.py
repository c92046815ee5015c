"""Saving a run as it goes, and taking it up again.

A checkpoint is a model file with further tensors, so it predicts as any model does.
"""

from dataclasses import replace
from pathlib import Path

import msgspec
import torch
from torch import Tensor

from boxwood.errors import BoxwoodError
from boxwood.inference.model_file import MODEL_NAME, write_model
from boxwood.machine import leads
from boxwood.models import team
from boxwood.progress import say
from boxwood.training.assembly import Assembly
from boxwood.training.interruption import ending_for
from boxwood.training.loop import Learner
from boxwood.training.meter import Meter
from boxwood.training.origin import Origin
from boxwood.training.record import METRICS_NAME
from boxwood.training.rounds import Round
from boxwood.training.run_folder import CHECKPOINT_NAME

SECONDS_BETWEEN_CHECKPOINTS = 45
POSITION_KEY = "resume.position"


class Position(msgspec.Struct, kw_only=True):
    """How far a run has come."""

    scored: list[int]  # the validation samples that it scores
    validating: float | None = None  # seconds set aside for that
    found: dict[int, bytes] | None = None  # on each of those that there was time for, once they are scored
    reached: int = 0  # the first view after those of the rounds that are over
    round: Round | None = None  # the one under way
    since: int = 0  # the step at which the pictures being learnt were taken up
    progress: float = 0.0
    losses: list[float] = []
    seconds_left: float = 0.0


class Keeper:
    """Only the first process writes."""

    def __init__(
        self,
        assembly: Assembly,
        learner: Learner,
        origin: Origin,
        position: Position,
        out: Path,
        meter: Meter,
    ) -> None:
        self.assembly, self.learner, self.position = assembly, learner, position
        self.out, self.meter = out, meter
        self.learnt, self.threshold = set(origin.learnt), origin.threshold
        self._saved_at = meter.clock.spent()
        learner.losses = position.losses

    def pause(self) -> None:
        """Call it between steps, in every process. Saves if it is time to, and stops if the user asked."""
        clock = self.meter.clock
        if signal := int(team.most(self.meter.interruption.number)):
            kept = ""
            if self.learner.losses:
                self.save()
                kept = f" The model so far is {self.leave_model() or self.out / CHECKPOINT_NAME}."
            say(f"Stopped.{kept} The same command with --resume goes on from here.")
            team.wait_for_all()  # torchrun kills the rest once any has ended
            raise ending_for(signal)
        # Near the end of the time, saving would cost more than it could save.
        unsaved = min(clock.spent() - self._saved_at, 4 * clock.left())
        if unsaved > SECONDS_BETWEEN_CHECKPOINTS and self.learner.losses:
            self.save()

    def save(self) -> None:
        self.learner.check_weights()
        self._saved_at, self.position.seconds_left = self.meter.clock.spent(), self.meter.clock.left()
        if not leads():
            return
        position = torch.frombuffer(bytearray(msgspec.msgpack.encode(self.position)), dtype=torch.uint8)
        state = {POSITION_KEY: position} | _buffers(self.learner)
        for index, weight in enumerate(self.learner.network.trainable()):
            for key, tensor in self.learner.optimizer.state.get(weight, {}).items():
                state[f"resume.optimizer.{index}.{key}"] = tensor
        arrays = {key: tensor.cpu().contiguous().numpy() for key, tensor in state.items()}
        model = self.assembly.model(self.threshold, frozenset(self.learnt))
        write_model(replace(model, weights=model.weights | arrays), self.out / CHECKPOINT_NAME)

    def leave_model(self) -> Path | None:
        """Save the model as it is where the run's would go, unless a finished run's is there."""
        if not leads() or (self.out / METRICS_NAME).exists():
            return None
        self.assembly.save(self.out / MODEL_NAME, self.threshold, frozenset(self.learnt))
        return self.out / MODEL_NAME


@torch.no_grad()
def take_up(learner: Learner, saved: dict[str, Tensor], path: Path) -> Position:
    """Put a checkpoint's tensors into a new learner."""
    trainable = learner.network.trainable()
    try:
        for key, tensor in (learner.network.state_dict() | _buffers(learner)).items():
            tensor.copy_(saved[key])
        for key, tensor in saved.items():
            if key.startswith("resume.optimizer."):
                _, _, index, name = key.split(".")
                weight = trainable[int(index)]
                # Fused optimisers need their state laid out in memory as its weight is.
                like = torch.empty_like(weight if tensor.dim() else tensor, device=weight.device)
                learner.optimizer.state[weight][name] = like.copy_(tensor)
        return msgspec.msgpack.decode(saved[POSITION_KEY].numpy().tobytes(), type=Position)
    except (KeyError, IndexError, RuntimeError, msgspec.DecodeError) as error:
        raise BoxwoodError(
            f"{path} is damaged, or from another release of Boxwood. Start a new run, with --from that file."
        ) from error


def _buffers(learner: Learner) -> dict[str, Tensor]:
    """Including those that no model file holds."""
    return {f"resume.buffer.{name}": tensor for name, tensor in learner.network.head.named_buffers()}
