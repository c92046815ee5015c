"""Pretrained `timm` networks, downloaded by name once and then read from Hugging Face's cache."""

import logging
from typing import Any

import timm
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache
from torch import nn

from boxwood.errors import BoxwoodError
from boxwood.progress import say

WEIGHTS_FILE = "model.safetensors"


def fetch_weights(name: str) -> str:
    """The path of a backbone's weights. The network is touched only if they are not here yet."""
    repository = _repository(name)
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
            "The first run needs a network: connect, or copy Hugging Face's cache from a machine that has it."
        ) from error


def create_pretrained(name: str, **options: Any) -> nn.Module:
    """`timm.create_model` with the published weights."""
    overlay = {"file": fetch_weights(name)}
    return timm.create_model(
        name.removeprefix("timm/"), pretrained=True, pretrained_cfg_overlay=overlay, **options
    )


def _repository(name: str) -> str:
    try:
        published = timm.models.get_pretrained_cfg(name.removeprefix("timm/"))
    except RuntimeError:  # a known network with an unknown tag
        published = None
    if published is None or not published.hf_hub_id:
        raise BoxwoodError(
            f"timm has no pretrained backbone named {name!r}. Try resnet18.a1_in1k, for example."
        )
    return str(published.hf_hub_id)
