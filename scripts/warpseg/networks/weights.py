"""Other people's weights, renamed for `SwinUNet`."""

import re
from collections.abc import Mapping
from pathlib import Path

import huggingface_hub
import safetensors.torch
import torch
from timm.models import adapt_input_conv
from torch import Tensor, nn

from warpseg.errors import InputError
from warpseg.networks.swin_unet import SwinUNet

IMAGENET = "timm/swin_tiny_patch4_window7_224.ms_in1k"

# Swin-Unet's names, and Microsoft's Swin's, which are those of its encoder. Its decoder counts from the bottom.
_RENAMES = [
    (r"^(module\.)?(swin_unet\.)?", ""),
    (r"^patch_embed\.", "embed."),
    (r"^layers\.(\d)\.blocks\.", r"encode.\1."),
    (r"^layers\.(\d)\.downsample\.", r"merge.\1."),
    (r"^layers_up\.0\.", "expand.2."),
    *((rf"^layers_up\.{3 - level}\.blocks\.", f"decode.{level}.") for level in range(3)),
    *((rf"^layers_up\.{2 - level}\.upsample\.", f"expand.{level}.") for level in range(2)),
    *((rf"^concat_back_dim\.{3 - level}\.", f"join.{level}.") for level in range(3)),
    (r"^norm\.", "bottom_norm."),
    (r"^norm_up\.", "top_norm."),
    (r"^up\.", "head."),
    (r"^output\.", "head.classify."),
]


def read_weights(file: Path) -> dict[str, Tensor]:
    """Reads tensors alone: nothing in the file is run."""
    try:
        if file.suffix == ".safetensors":
            return safetensors.torch.load_file(file)
        content = torch.load(file, map_location="cpu", weights_only=True)
        weights = content.get("model", content)
        return {name: value for name, value in weights.items() if isinstance(value, Tensor)}
    except Exception as error:  # torch raises whatever its unpickler trips over
        cause = "is damaged, or holds more than plain weights" if file.is_file() else "does not exist"
        raise InputError(f"{file}: {cause}. Give a .safetensors file or a saved state dict.") from error


def convert(foreign: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Takes the weights of Swin-Unet, Microsoft's Swin or timm's Swin."""
    from_timm = "layers.3.downsample.norm.weight" in foreign  # timm merges before a stage, the others after
    converted = {}
    for name, value in foreign.items():
        if name.endswith(("attn_mask", "relative_position_index")):
            continue
        if from_timm:
            name = re.sub(r"(\d)\.downsample", lambda match: f"{int(match[1]) - 1}.downsample", name)
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        converted[name] = value.flatten(1) if name == "head.classify.weight" else value
    return converted


def _download() -> Path:
    try:
        try:  # the cached copy first, so that a slow hub never eats into a time budget
            return Path(huggingface_hub.hf_hub_download(IMAGENET, "model.safetensors", local_files_only=True))
        except FileNotFoundError:
            return Path(huggingface_hub.hf_hub_download(IMAGENET, "model.safetensors"))
    except Exception as error:  # the hub's client has no common base for its errors
        raise InputError(
            f"The ImageNet weights could not be downloaded ({type(error).__name__}). Fetch model.safetensors from "
            f"https://huggingface.co/{IMAGENET} and give it as --pretrained FILE, "
            "or start from random weights with --pretrained false."
        ) from error


def load_pretrained(network: nn.Module, source: bool | str) -> nn.Module:
    """Puts ImageNet weights in the encoder and mirrors them into the decoder: from the hub (true) or a file."""
    if source is False:
        return network
    if not isinstance(network, SwinUNet):
        raise InputError(f"ImageNet weights are for SwinUNet, not {type(network).__name__}. Give --pretrained false.")
    file = _download() if source is True else Path(source).expanduser()
    weights, state = convert(read_weights(file)), network.state_dict()
    if network.in_channels > 1 and "embed.proj.weight" in weights:
        # Channels of a scan are not colours: each gets an equal share of the grey filter.
        grey = adapt_input_conv(1, weights["embed.proj.weight"])
        weights["embed.proj.weight"] = grey.repeat(1, network.in_channels, 1, 1) / network.in_channels
    parts = ("embed.", "encode.", "merge.", "decode.", *["bottom_norm."] * (len(network.encode) == 4))  # Swin's levels
    for name, value in state.items():
        if name.startswith(parts):
            given = weights.get(name.replace("decode.", "encode."))
            if given is None or given.shape != value.shape:
                raise InputError(
                    f"{file}: has no weight that fits {name} {tuple(value.shape)}. "
                    "Give Swin weights of the network's width, or --pretrained false."
                )
            value.copy_(given)
    return network
