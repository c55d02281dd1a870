"""The device and the precision to run at."""

import ctypes
import platform

import torch

from warpseg.errors import InputError

PRECISIONS = ("auto", "fp32", "bf16")


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and every step then pays for their page faults again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 128 << 20)
        libc.mallopt(trim_threshold, -1)  # never


def open_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.ones(1, device=device).item()
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device: '{name}' is not available here. Use auto, cpu, or cuda with a GPU.") from error
    _keep_freed_memory()
    return device


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """`auto` takes bf16 only where there are instructions for it: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16" or (precision == "auto" and native))
