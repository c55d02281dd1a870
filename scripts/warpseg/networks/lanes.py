"""Half a batch on each half of the threads: a Swin-UNet's operations are too small to keep them all busy."""

from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore

import torch
from torch import Tensor, nn


class Lanes(nn.Module):
    """Passes without a gradient on a CPU, for a network that needs no batch whole."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> Tensor:
        threads = torch.get_num_threads()
        if threads % 2 or (len(image) % 2 and len(image) < 7):  # a lane would idle for longer than two save
            return self.network(image)
        dtype, lowered = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
        started = Semaphore(0)

        def run(half: Tensor) -> Tensor:
            torch.get_num_threads()  # a thread's first call would undo the next line
            torch.set_num_threads(threads // 2)
            started.release()
            with torch.no_grad(), torch.autocast("cpu", dtype, enabled=lowered):  # each thread has its own modes
                return self.network(half)

        with ThreadPoolExecutor(2) as pool:
            halves = pool.map(run, image.chunk(2))
            for _ in range(2):
                started.acquire()
            torch.set_num_threads(threads)  # the count last set is the one that the program's new threads get
            return torch.cat(list(halves))
