"""The one file that is a whole model: every weight, the graph that joins them, and how to use it.

Because the graph is saved too, predicting needs neither torch nor the code that built the network.
Training saves it as safetensors, and `export` as plain ONNX. Both carry the same description.
"""

import hashlib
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
from boxwood.inference.runtime import Weights, with_weights, without_weights
from boxwood.proposals import Proposer
from boxwood.views import Resizing

FORMAT_VERSION = 1
MODEL_NAME = "model.safetensors"
GRAPH_KEY = "graph.onnx"
LEARNT_KEY = "learnt.sha256"
DIGEST_BYTES = 16
PRODUCER = "boxwood"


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


def digest_of(picture: Path) -> bytes:
    """As `SavedModel.learnt` holds it."""
    with picture.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]


def write_model(model: SavedModel, path: Path) -> None:
    graph = np.frombuffer(model.graph.SerializeToString(), dtype=np.uint8)
    learnt = np.frombuffer(b"".join(sorted(model.learnt)), dtype=np.uint8).reshape(-1, DIGEST_BYTES)
    tensors = {**model.weights, GRAPH_KEY: graph, LEARNT_KEY: learnt}
    with written_whole(path) as scratch:
        scratch.write_bytes(save(tensors, _metadata(model.description)))


def as_onnx(model: SavedModel) -> bytes:
    whole = with_weights(model.graph, model.weights)
    whole.producer_name = PRODUCER
    learnt = msgspec.json.encode(sorted(digest.hex() for digest in model.learnt)).decode()
    # The version goes last, so that a file which is cut short between two entries lacks it.
    metadata = {LEARNT_KEY: learnt} | dict(reversed(_metadata(model.description).items()))
    onnx.helper.set_model_props(whole, metadata)
    return bytes(whole.SerializeToString())


def model_path(path: Path) -> Path:
    """The model file that a run folder or a file's own path names."""
    file = path / MODEL_NAME if path.is_dir() else path
    if not file.is_file():
        raise BoxwoodError(
            f"There is no model at {file}. Give a folder that `boxwood train` wrote, or its model file."
        )
    return file


def is_onnx(path: Path) -> bool:
    """By its content. Protobuf starts with the first field's tag, safetensors with a length and then JSON."""
    with path.open("rb") as file:
        start = file.read(9)
    return start.startswith(b"\x08") and not start.endswith(b"{")


def read_model(path: Path) -> SavedModel:
    try:
        return _read_onnx(path) if is_onnx(path) else _read_safetensors(path)
    except OSError as error:
        raise BoxwoodError(
            f"Cannot read {path}: {error.strerror or error}. Check its permissions."
        ) from error
    except (SafetensorError, DecodeError, KeyError, ValueError, TypeError) as error:
        raise BoxwoodError(
            f"{path} is not a Boxwood model, or is damaged or cut short. Give the {MODEL_NAME} that "
            "`boxwood train` wrote or the file that `boxwood export` wrote, or copy it again."
        ) from error


def _read_safetensors(path: Path) -> SavedModel:
    with safe_open(path, "numpy") as file:
        description = _description(file.metadata() or {}, path)
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
    graph = onnx.load_from_string(weights.pop(GRAPH_KEY).tobytes())
    learnt = frozenset(row.tobytes() for row in weights.pop(LEARNT_KEY, ()))
    return SavedModel(description, graph, weights, learnt)


def _read_onnx(path: Path) -> SavedModel:
    whole = onnx.load_from_string(path.read_bytes())
    metadata = {entry.key: entry.value for entry in whole.metadata_props}
    if whole.graph.node and whole.producer_name != PRODUCER and "preprocessing" not in metadata:
        raise BoxwoodError(
            f"{path} is an ONNX model that Boxwood did not write, so its classes and preprocessing are "
            "unknown. Give a file from `boxwood export`."
        )
    description = _description(metadata, path)
    if any(map(onnx.external_data_helper.uses_external_data, whole.graph.initializer)):
        raise BoxwoodError(f"{path} keeps its weights in other files. Give it as `boxwood export` wrote it.")
    learnt = frozenset(map(bytes.fromhex, msgspec.json.decode(metadata.get(LEARNT_KEY, "[]"))))
    return SavedModel(description, *without_weights(whole), learnt)


def _metadata(description: Description) -> dict[str, str]:
    fields = msgspec.structs.asdict(description)
    return {key: msgspec.json.encode(value).decode() for key, value in fields.items()}


def _description(metadata: dict[str, str], path: Path) -> Description:
    version = int(metadata["format_version"])
    if version > FORMAT_VERSION:
        raise BoxwoodError(f"{path} is in format {version}, newer than this Boxwood reads. Upgrade Boxwood.")
    known = metadata.keys() & Description.__struct_fields__
    return msgspec.convert({key: msgspec.json.decode(metadata[key]) for key in known}, Description)
