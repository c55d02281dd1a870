"""Several processes that train one network. In a process on its own, each function does the obvious."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from warpseg import console
from warpseg.errors import InputError
from warpseg.networks.hardware import open_device

_PATIENCE = timedelta(hours=2)  # the others wait while the first segments a fold's held-out scans


def join_ranks(name: str) -> torch.device:
    """Joins the other processes that torchrun started, and returns this one's device."""
    if "LOCAL_RANK" not in os.environ:
        raise InputError("multi_gpu_train.json: is for several processes. Start the command with torchrun.")
    device = open_device(name)
    if device.type == "cuda":
        device = open_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    console.progress.quiet = console.results.quiet = rank() > 0
    return device


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def from_first[Value](value: Value) -> Value:
    """The first rank's value, on every rank."""
    box = [value]
    if ranks() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def from_all[Value](value: Value) -> list[Value]:
    values = [value] * ranks()
    if ranks() > 1:
        dist.all_gather_object(values, value)
    return values


def joined(part: Tensor) -> Tensor:
    """All ranks' parts of a batch, for a loss that pools over it. Gradients flow into this rank's own part."""
    if ranks() == 1:
        return part
    parts = [torch.empty_like(part, memory_format=torch.contiguous_format) for _ in range(ranks())]
    dist.all_gather(parts, part.detach().contiguous())
    parts[rank()] = own = part.view_as(part)
    if own.requires_grad:
        own.register_hook(lambda gradient: gradient * ranks())  # DistributedDataParallel averages what must be summed
    return torch.cat(parts)


def share_statistics(network: torch.nn.Module) -> None:
    """Batch norm's running statistics, which would otherwise drift apart, and the teachers with them."""
    for buffer in network.buffers() if ranks() > 1 else ():
        if buffer.is_floating_point():
            dist.broadcast(buffer, 0)
