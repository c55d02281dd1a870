"""A step of the consistency objective, against a loop over views and pairs; and making collages."""

import itertools
from collections.abc import Callable, Iterator
from statistics import median

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms.v2 import functional as transforms

from bench import Bench, Row, against, seconds, warpseg
from warpseg.engine.overlays import Workflow, read_overlay
from warpseg.resources import CLASSIFICATION

_ROUNDS = 15
_CHANGES: list[Callable[[Tensor], Tensor]] = [
    lambda image: image,
    lambda image: transforms.rotate(image, 90),
    lambda image: (image * 1.2 + 0.1).clamp(-1, 1),
    transforms.horizontal_flip,
]


def _plain_step(images: Tensor, labels: Tensor) -> Callable[[], None]:
    layers: list[nn.Module] = []
    for inputs, width in ((3, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 3, padding=1), nn.ReLU()]
        layers += [nn.MaxPool2d(2), nn.Dropout2d(0.25)]
    dense = nn.Flatten(), nn.Linear(4096, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10)
    network = nn.Sequential(*layers, *dense).to(images.device)
    optimizer = torch.optim.Adam(network.parameters(), 2e-3)

    def step() -> None:
        views = [torch.stack([change(one) + 0.02 * torch.randn_like(one) for one in images]) for change in _CHANGES]
        outputs = [network(view).log_softmax(1) for view in views]
        pairs = itertools.permutations(outputs, 2)
        penalty = torch.stack([F.kl_div(p, q, reduction="batchmean", log_target=True) for p, q in pairs]).mean()
        loss = torch.stack([F.nll_loss(output, labels) for output in outputs]).mean() + 0.15 * penalty
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def _steps(bench: Bench, precision: str) -> Iterator[Row]:
    given = {"dataset_dir": bench.data / "classification", "output_dir": bench.scratch / "run", "source": "cifar"}
    settings = {"device": bench.device, "augmenters": [], "max_steps": 1, "precision": precision}
    trainer = Workflow(CLASSIFICATION / "train.json", given, settings, [read_overlay("consistency")])["trainer"]
    batch = trainer.batches(0)
    steps = (lambda: trainer.step(trainer.batches(0)), _plain_step(*(part.to(bench.device) for part in batch.values())))
    ours, theirs = map(median, zip(*[list(map(seconds, steps)) for _ in range(_ROUNDS)], strict=True))
    yield against(f"consistency step, {precision}", ours, "plain loop", theirs)
    if bench.device == "cpu":
        with torch.profiler.profile() as profile:
            for _ in range(_ROUNDS):
                steps[0]()
        own = [event.self_cpu_time_total for event in profile.key_averages() if "convolution" in event.key]
        yield against("its convolutions alone", sum(own) / 1e6 / _ROUNDS, "plain loop", theirs)


def measure(bench: Bench) -> Iterator[Row]:
    for precision in ("auto", "fp32"):
        yield from _steps(bench, precision)
    for name, words in (("arrays", []), ("PNG files", ["--png"])):
        made = warpseg("prepare", "collages", bench.data / "classification", "-o", bench.scratch / name, *words)
        yield {"work": f"collages as {name}", "seconds": made.seconds}
