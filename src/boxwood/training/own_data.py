"""The data set that a saved model was trained on. None of this needs torch."""

from pathlib import Path

import msgspec

from boxwood.data.bounds import refuse_inside
from boxwood.training.record import METRICS_NAME
from boxwood.training.request import DataChoice


class _Metrics(msgspec.Struct):
    data: DataChoice


def data_of_run(model: Path) -> DataChoice | None:
    """What the run beside a model file was trained on. None for a model that has left its run folder."""
    try:
        return msgspec.json.decode(model.with_name(METRICS_NAME).read_bytes(), type=_Metrics).data
    except (OSError, msgspec.DecodeError):
        return None


def refuse_inside_own_data(out: Path, model: Path) -> None:
    if own := data_of_run(model):
        refuse_inside(out, Path(own.path))
