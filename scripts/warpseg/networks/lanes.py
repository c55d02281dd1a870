"""Half a batch on each half of the threads: a Swin-UNet's operations are too small to keep them all busy."""

from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn


class Lanes(nn.Module):
    """Passes without a gradient on a CPU, for a network that treats each image on its own."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        threads = torch.get_num_threads()
        if threads % 2 or (len(image) % 2 and len(image) < 7):  # a lane would idle for longer than two save
            return self.network(image)
        dtype, lowered = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

        def run(half: Tensor) -> Tensor:
            with torch.no_grad(), torch.autocast("cpu", dtype, enabled=lowered):  # each thread has its own modes
                return self.network(half)

        first, second = image.chunk(2)
        torch.set_num_threads(threads // 2)  # which a new thread takes over
        try:
            with ThreadPoolExecutor(1) as pool:
                other = pool.submit(run, second)
                return torch.cat([run(first), other.result()])
        finally:
            torch.set_num_threads(threads)
