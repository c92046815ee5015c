"""The one file that is a whole model: every weight, the graph that joins them, and how to use it.

Because the graph is saved too, predicting needs neither torch nor the code that built the network.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from boxwood.errors import BoxwoodError
from boxwood.files import written_whole
from boxwood.inference.runtime import Weights
from boxwood.proposals import Proposer
from boxwood.views import Resizing

FORMAT_VERSION = 1
MODEL_NAME = "model.safetensors"
GRAPH_KEY = "graph.onnx"
LEARNT_KEY = "learnt.sha256"
DIGEST_BYTES = 16


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """The file's metadata: each field is a key, and its value is JSON."""

    format_version: int = FORMAT_VERSION
    recipe: str
    settings: dict[str, Any]
    classes: tuple[str, ...]
    preprocessing: Resizing
    proposer: Proposer | None
    threshold: float
    tile: tuple[int, int] | None = None  # width and height in the picture's pixels, if it learnt from tiles


@dataclass(frozen=True)
class SavedModel:
    description: Description
    graph: onnx.ModelProto
    weights: Weights
    learnt: frozenset[bytes] = frozenset()  # each training picture's digest, so that no later run scores it


def write_model(model: SavedModel, path: Path) -> None:
    fields = msgspec.structs.asdict(model.description)
    metadata = {key: msgspec.json.encode(value).decode() for key, value in fields.items()}
    graph = np.frombuffer(model.graph.SerializeToString(), dtype=np.uint8)
    learnt = np.frombuffer(b"".join(sorted(model.learnt)), dtype=np.uint8).reshape(-1, DIGEST_BYTES)
    with written_whole(path) as scratch:
        scratch.write_bytes(save({**model.weights, GRAPH_KEY: graph, LEARNT_KEY: learnt}, metadata))


def model_path(path: Path) -> Path:
    """The model file that a run folder or a file's own path names."""
    file = path / MODEL_NAME if path.is_dir() else path
    if not file.is_file():
        raise BoxwoodError(
            f"There is no model at {file}. Give a folder that `boxwood train` wrote, or its model file."
        )
    return file


def read_model(path: Path) -> SavedModel:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata["format_version"])
            if version > FORMAT_VERSION:
                raise BoxwoodError(
                    f"{path} is in format {version}, newer than this Boxwood reads. Upgrade Boxwood."
                )
            known = metadata.keys() & Description.__struct_fields__
            fields = {key: msgspec.json.decode(metadata[key]) for key in known}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        graph = onnx.load_from_string(weights.pop(GRAPH_KEY).tobytes())
        learnt = frozenset(row.tobytes() for row in weights.pop(LEARNT_KEY, ()))
        return SavedModel(msgspec.convert(fields, Description), graph, weights, learnt)
    except OSError as error:
        raise BoxwoodError(
            f"Cannot read {path}: {error.strerror or error}. Check its permissions."
        ) from error
    except (SafetensorError, DecodeError, KeyError, ValueError, TypeError) as error:
        raise BoxwoodError(
            f"{path} is not a Boxwood model, or is damaged or cut short. "
            f"Give the {MODEL_NAME} that `boxwood train` wrote, or copy it again."
        ) from error
