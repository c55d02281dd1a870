"""Generative augmentation: decode(encode(x) + w)."""

from pathlib import Path

import torch
from monai.networks import eval_mode
from torch import Tensor, nn

from warpseg.augment.draws import Share
from warpseg.datasets.batches import Batch
from warpseg.errors import InputError, require
from warpseg.networks.weights import read_weights


def regenerated(generator: nn.Module, image: Tensor, deviation: float) -> Tensor:
    """w is Gaussian, and `deviation` times as wide as the sample's own code."""
    try:
        code = generator.encode(image)  # type: ignore[operator]
    except RuntimeError as error:
        raise InputError(f"generator: cannot encode {list(image.shape)} ({error}). Give one that can.") from error
    code = code[0] if isinstance(code, tuple) else code  # a variational one's mean
    spread = code.flatten(1).std(1).view(-1, *[1] * (code.ndim - 1))
    decoded = generator.decode(code + deviation * spread * torch.randn_like(code))  # type: ignore[operator]
    if (cut := decoded[..., : image.shape[2], : image.shape[3]]).shape != image.shape:  # strides round a side up
        raise InputError(f"generator: turns {list(image.shape)} into {list(decoded.shape)}. It must keep the shape.")
    return cut.float()


def load_generator(generator: nn.Module, file: Path | None) -> nn.Module:
    if not (hasattr(generator, "encode") and hasattr(generator, "decode")):
        raise InputError(f"generator: {type(generator).__name__} has no encode and decode. Give an autoencoder.")
    if file:
        try:
            generator.load_state_dict(read_weights(file))
        except RuntimeError as error:
            raise InputError(f"{file}: does not fit the generator. Give its network as generator_def.") from error
    return generator


class Generative(Share):
    """Labels are kept, so the `generator` must leave things where they are. It rests during the warm-up."""

    moves_labels = False

    def __init__(self, generator: nn.Module, deviation: float = 0.5, share: float = 0.5) -> None:
        super().__init__(share)
        require(deviation >= 0, "deviation must be at least 0")
        self.generator, self.deviation = generator, deviation

    def __call__(self, batch: Batch) -> Batch:
        if batch.get("warming_up"):
            return batch
        image = batch["image"]
        with eval_mode(self.generator):
            drawn = regenerated(self.generator, image, self.deviation)
        return batch | {"image": torch.where(self.chosen(image), drawn, image)}
