"""Learning from unlabelled scans: the teacher labels a clean patch, and the student learns a changed one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.transforms.functional import center_crop

from warpseg.augment.chain import Augmenter, augmented
from warpseg.augment.teacher import EMATeacher
from warpseg.datasets.batches import Batch
from warpseg.datasets.patches import UnlabelledPatches
from warpseg.datasets.store import IGNORE
from warpseg.errors import require
from warpseg.networks.ranks import joined
from warpseg.objectives.loss import DiceCEConfidenceLoss


def copy_paste(one: Batch, other: Batch, side: float) -> tuple[Tensor, Tensor]:
    """Images and labels that show `other` inside a random box, or as often outside it, and `one` elsewhere."""
    count, _, *size = one["image"].shape
    rows, columns = (
        (torch.arange(n) / n - torch.rand(count, 1) * (1 - side) - side / 2).abs() < side / 2 for n in size
    )
    box = rows[:, None, :, None] & columns[:, None, None, :]
    pasted = (box ^ (torch.rand(count, 1, 1, 1) < 0.5)).to(one["image"].device)
    partner = torch.arange(count) % len(other["image"])
    image, label = (torch.where(pasted, center_crop(other[key][partner], size), one[key]) for key in ("image", "label"))
    return image, label


class Unlabelled:
    """Pixels count where the teacher's confidence reaches `threshold`. Nothing happens during the warm-up.

    After the `augmenters`, each patch is joined to a labelled one along a box whose side is `paste` of the patch's.
    """

    def __init__(
        self,
        patches: UnlabelledPatches,
        teacher: EMATeacher,
        augmenters: Sequence[Augmenter],
        threshold: float = 0.9,
        paste: float = 0.67,
        weight: float = 1.0,
    ) -> None:
        require(0 <= threshold < 1 and 0 <= paste < 1, "threshold and paste must be from 0 to below 1")
        require(weight > 0, "weight must be above 0")
        self.patches, self.teacher, self.augmenters = patches, teacher, augmenters
        self.threshold, self.paste, self.weight, self.loss = threshold, paste, weight, DiceCEConfidenceLoss()
        teacher.follow()

    def state_dict(self) -> dict[str, Tensor]:
        return {"sightings": torch.tensor(self.patches.sightings)}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.patches.sightings[:] = state["sightings"].numpy()

    def _taught(self, step: int, device: torch.device) -> tuple[Batch, Tensor]:
        """The step's patches with the teacher's labels, and the share of its pixels that it was sure of."""
        batch = {key: value.to(device) for key, value in self.patches(step).items()}
        seen = self.teacher.judge(center_crop(batch["image"], self.patches.size))
        sure, guess = seen["confidence"] >= self.threshold, seen["teacher_logits"].argmax(1, keepdim=True)
        self.patches.sighted(batch, (sure & (guess > 0))[:, 0])
        outer = list(batch["image"].shape[2:])  # center_crop pads with 0
        label = center_crop(torch.where(sure, guess - IGNORE, 0), outer) + IGNORE
        confidence = 1 - center_crop(1 - seen["confidence"], outer)
        return batch | {"label": label, "confidence": confidence}, joined(sure.float()).mean()

    def __call__(self, network: nn.Module, batch: Batch) -> dict[str, Tensor]:
        if batch["warming_up"]:
            return {}
        taught, batch["notes"]["sure_share"] = self._taught(batch["step"], batch["image"].device)
        changed = augmented(taught, self.augmenters)
        image, label = copy_paste(changed, batch, self.paste) if self.paste else (changed["image"], changed["label"])
        return {"unlabelled": self.weight * self.loss(joined(network(image)), joined(label))}
