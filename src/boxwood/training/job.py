"""What one start of a run has to do."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from boxwood.data.bounds import lies_in
from boxwood.data.dataset import Sample
from boxwood.data.splits import TrainingSplit
from boxwood.inference.model_file import MODEL_NAME
from boxwood.training.request import SCRATCH, Request
from boxwood.training.run_folder import CHECKPOINT_NAME
from boxwood.training.terms import Earlier, Terms


@dataclass(frozen=True, kw_only=True)
class Job:
    request: Request  # for this start, where that in `terms` is for the run as a whole
    terms: Terms
    earlier: Earlier | None
    split: TrainingSplit
    data: Path  # as the user gave it
    out: Path
    reopens: bool  # whether the caller opens the model afterwards, within the time

    @property
    def samples(self) -> tuple[Sample, ...]:
        return self.split.train + (self.split.validation if self.split.held_out else ())

    @property
    def has_checkpoint(self) -> bool:
        return self.earlier is not None and self.earlier.has_checkpoint

    @property
    def overwrites_its_origin(self) -> bool:
        """If so, only a checkpoint can start it again once its model is saved."""
        origin = self.request.start_from or SCRATCH
        return origin != SCRATCH and not self.has_checkpoint and lies_in(Path(origin), self.out)


def remainder(terms: Terms, earlier: Earlier) -> Request:
    """What is left of a resumed run's request. An extension learns on from the finished model."""
    request, folder = terms.request, Path(earlier.folder)
    if earlier.finished or terms.extends is not None:
        done = terms.extends or 0
        seconds = request.seconds and request.seconds - done
        epochs = request.epochs and request.epochs - int(done)
        request = replace(request, seconds=seconds, epochs=epochs, start_from=str(folder / MODEL_NAME))
    return replace(request, start_from=str(folder / CHECKPOINT_NAME)) if earlier.has_checkpoint else request
