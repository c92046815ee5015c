"""Pretrained `timm` networks, downloaded by name once and then read from Hugging Face's cache."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import timm
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from safetensors import SafetensorError
from torch import nn

from boxwood.errors import BoxwoodError
from boxwood.progress import say

WEIGHTS_FILE = "model.safetensors"

_local_files: ContextVar[Mapping[str, str]] = ContextVar("local_files")


@contextmanager
def read_locally(files: Mapping[str, str]) -> Iterator[None]:
    """Within this, the weights of each network named in `files` come from the user's own file."""
    token = _local_files.set(files)
    try:
        yield
    finally:
        _local_files.reset(token)


def fetch_weights(name: str) -> str:
    """The path of a backbone's weights. The network is touched only if they are not here yet."""
    if file := _local_files.get({}).get(name):
        if not _repository(name):
            raise BoxwoodError(
                f"The name of {file} does not say which network it holds. "
                "Give it that network's timm name, such as resnet18.a1_in1k.safetensors."
            )
        return file
    if not (repository := _repository(name)):
        raise BoxwoodError(
            f"timm has no pretrained backbone named {name!r}. Try resnet18.a1_in1k, for example."
        )
    cached = try_to_load_from_cache(repository, WEIGHTS_FILE)
    if isinstance(cached, str):
        return cached
    say(f"Downloading the backbone {repository}, once.")
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns at every retry
    try:
        # This fails at once without a network, where the download would try again for half a minute.
        get_hf_file_metadata(hf_hub_url(repository, WEIGHTS_FILE))
        return hf_hub_download(repository, WEIGHTS_FILE)
    except Exception as error:  # the hub passes on its HTTP client's errors, which share no base with its own
        raise BoxwoodError(
            f"Cannot download the backbone {repository} from huggingface.co ({type(error).__name__}). "
            "The first run needs a network: connect, copy Hugging Face's cache from a machine that has it, "
            f"or give the file, as {name.removeprefix('timm/')}.safetensors, in place of the name."
        ) from error


def create_pretrained(name: str, **options: Any) -> nn.Module:
    """`timm.create_model` with the published weights."""
    file = fetch_weights(name)
    try:
        return timm.create_model(
            name.removeprefix("timm/"), pretrained=True, pretrained_cfg_overlay={"file": file}, **options
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise BoxwoodError(
            f"Cannot read the weights of {name} from {file} ({str(error).splitlines()[0][:120]}). "
            "Fetch that file again."
        ) from error


def _repository(name: str) -> str | None:
    try:
        published = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:  # a known network with an unknown tag
        return None
    return published.hf_hub_id if published else None
