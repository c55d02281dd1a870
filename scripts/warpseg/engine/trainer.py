"""The one trainer: batch → augmenters → objectives → named loss terms, summed."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import Tensor, nn

from warpseg.augment.chain import Augmenter, augmented
from warpseg.datasets.batches import Batch
from warpseg.engine.schedule import Schedule
from warpseg.errors import InputError
from warpseg.networks.hardware import autocast
from warpseg.networks.ranks import rank, share_statistics

type Objective = Callable[[nn.Module, Batch], dict[str, Tensor]]
STOPPED = Events.COMPLETED | Events.TERMINATE | Events.EXCEPTION_RAISED  # however a run ends


def stateful(*parts: Any) -> list[Any]:
    """Those that have a state, each once."""
    return [part for part in {id(part): part for part in parts}.values() if hasattr(part, "state_dict")]


class _Terms(nn.Module):
    """All objectives as one forward pass, since DistributedDataParallel allows only one for each backward pass."""

    def __init__(self, network: nn.Module, objectives: Sequence[Objective]) -> None:
        super().__init__()
        self.network, self.objectives = network, objectives
        self.trained = nn.ModuleList(one for one in objectives if isinstance(one, nn.Module))

    def forward(self, batch: Batch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        terms = {name: term for objective in self.objectives for name, term in objective(self.network, batch).items()}
        return terms, batch["notes"]  # a wrapper may have copied the batch


class Trainer(SupervisedTrainer):
    """A step's output holds `loss`, each term as `loss_<name>`, and whatever was put in the batch's `notes`."""

    def __init__(
        self,
        device: torch.device,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        batches: Callable[[int], Batch],
        schedule: Schedule,
        augmenters: Sequence[Augmenter],
        objectives: Sequence[Objective],
        handlers: Sequence[Any] = (),
        precision: str = "auto",
        max_gradient_norm: float | None = None,
        seed: int = 0,
        parallel: Callable[[nn.Module], nn.Module] = lambda module: module,
    ) -> None:
        epoch_length = math.ceil(schedule.steps_per_epoch)
        self.augmenters, self.objectives = augmenters, list(filter(None, objectives))  # None is `_disabled_`
        self.handlers = [schedule, *filter(None, handlers)]
        super().__init__(
            device,
            math.ceil(schedule.limit / epoch_length),
            (batches(schedule.done) for _ in itertools.count()),
            network,
            optimizer,
            loss_function=parallel(_Terms(network, self.objectives)),
            epoch_length=epoch_length,
            train_handlers=self.handlers,
            decollate=False,
        )
        self.batches, self.schedule = batches, schedule
        self.precision, self.max_gradient_norm, self.seed = precision, max_gradient_norm, seed
        self.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.terminate() if schedule.finished else None)
        self.add_event_handler(Events.EXCEPTION_RAISED, self._raise)  # last, so that every handler can tidy up

    def _stateful(self) -> list[Any]:
        return stateful(self.network, self.optimizer, *self.handlers, *self.augmenters, *self.objectives)

    def snapshot(self) -> list[Any]:
        """All that later steps depend on. It shares its tensors with the parts."""
        return [part.state_dict() for part in self._stateful()]

    def restore(self, snapshot: list[Any]) -> None:
        for part, state in zip(self._stateful(), snapshot, strict=True):
            part.load_state_dict(state)
        self.state.iteration = self.schedule.done
        self.state.epoch = self.schedule.done // self.state.epoch_length
        self.state.max_epochs = math.ceil(self.schedule.limit / self.state.epoch_length)

    def _raise(self, error: BaseException) -> None:
        raise error

    def _iteration(self, engine: SupervisedTrainer, batchdata: Batch) -> dict[str, float]:
        return self.step(batchdata)

    def step(self, batch: Batch) -> dict[str, float]:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.schedule.done, rank()]).generate_state(1)[0]))
        batch = {key: value.to(self.state.device) for key, value in batch.items()}
        batch |= {"notes": {}, "step": self.schedule.done, "warming_up": self.schedule.warming_up}
        self.network.train()
        self.optimizer.zero_grad()
        batch = augmented(batch, self.augmenters)
        with autocast(self.state.device, self.precision):
            terms, notes = self.loss_function(batch)
        loss = torch.stack(list(terms.values())).sum()
        loss.backward()
        figures = {"loss": loss} | {f"loss_{name}": term for name, term in terms.items()} | notes
        if self.max_gradient_norm:
            parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
            figures["gradient_norm"] = nn.utils.clip_grad_norm_(parameters, self.max_gradient_norm, foreach=True)
        output = {name: value.item() for name, value in figures.items()}
        self._require_finite(output, batch)
        self.optimizer.step()
        share_statistics(self.network)
        return output | {"learning_rate": self.optimizer.param_groups[0]["lr"]}

    def _require_finite(self, output: dict[str, float], batch: Batch) -> None:
        if not (broken := [f"{name} is {value}" for name, value in output.items() if not math.isfinite(value)]):
            return
        if not batch["image"].isfinite().all():
            cause = "The augmented images are not finite: check the augmenters' settings."
        elif self.state.iteration > 1:
            cause = "The weights have diverged: start a new run with a lower --learning_rate or --precision fp32."
        else:
            cause = "No step has been taken yet: check the loss's settings and the pretrained weights."
        raise InputError(f"Training stopped at step {max(1, self.state.iteration)}: {', '.join(broken)}. {cause}")
