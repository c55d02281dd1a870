"""The device and the precision to run at."""

import ctypes
import platform

import torch
from torch import nn

from warpseg.errors import InputError
from warpseg.networks.ensemble import Ensemble
from warpseg.networks.int8 import in_int8
from warpseg.networks.lanes import Lanes
from warpseg.networks.swin_unet import SwinUNet

PRECISIONS = ("auto", "fp32", "bf16")


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays for their page faults again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, largest_fast_bin = -1, -3, 1  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 128 << 20)
        libc.mallopt(trim_threshold, -1)  # never
        libc.mallopt(largest_fast_bin, 0)  # their crumbs keep freed tensors from merging


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device: '{name}' is not available here. Use auto, cpu, or cuda with a GPU.") from error
    _keep_freed_memory()
    return device


def _has_bf16(device: torch.device) -> bool:
    """Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def autocast(device: torch.device, precision: str) -> torch.autocast:
    enabled = precision == "bf16" or (precision == "auto" and _has_bf16(device))
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def for_inference(network: nn.Module, device: torch.device, precision: str, lanes: bool = True) -> nn.Module:
    """On a CPU, a Swin-UNet runs in lanes. Under `auto` with AVX2 and no bf16, its present weights become int8."""
    if device.type != "cpu" or not isinstance(network[0] if isinstance(network, Ensemble) else network, SwinUNet):
        return network
    suits_int8 = precision == "auto" and torch.cpu.get_capabilities().get("avx2") and not _has_bf16(device)
    network = in_int8(network) if suits_int8 else network
    return Lanes(network) if lanes else network
