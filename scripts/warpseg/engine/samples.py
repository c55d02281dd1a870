"""A few training slices under the guided warp, kept for the run's report."""

import io

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

from warpseg.augment.elastic import ConfidenceElastic
from warpseg.augment.teacher import EMATeacher
from warpseg.datasets.store import SliceStore
from warpseg.inference.inferer import SliceInferer
from warpseg.report.page import write_report
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import SAMPLES

_COUNT = 3


def report_run(
    folder: RunFolder, store: SliceStore, inferer: SliceInferer, network: nn.Module, teacher: object, elastic: object
) -> None:
    """A run without the warp shows what `hard` would do, and one without a teacher its network's own confidence."""
    if not folder.writes:
        return
    warp = elastic if isinstance(elastic, ConfidenceElastic) and elastic.mode != "none" else ConfidenceElastic("hard")
    average = teacher.average if isinstance(teacher, EMATeacher) else None
    judge = average.module if average else network.eval()
    shown = np.bincount([index for slices in store.by_class.values() for index in slices])  # organs in each slice
    richest = np.flatnonzero(shown >= max(1, int(np.sort(shown)[-_COUNT:][0])))
    torch.manual_seed(0)
    arrays = {"mode": np.array(warp.mode), "used": np.array(warp is elastic), "teacher": np.array(average is not None)}
    for number, index in enumerate(np.unique(np.quantile(richest, (np.arange(_COUNT) + 0.5) / _COUNT, method="lower"))):
        batch = default_collate([store[int(index)]._asdict()])
        batch["spacing"] = batch["spacing"].float()
        batch["confidence"] = inferer(batch["image"], judge).softmax(1).amax(1, keepdim=True)
        field = warp.draw(batch)
        warped = warp.apply(batch, field)
        tensors = batch | {"field": field, "warped_image": warped["image"], "warped_label": warped["label"]}
        arrays |= {f"{name}_{number}": tensor[0].numpy() for name, tensor in tensors.items()}
    content = io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    folder.write(SAMPLES, content.getvalue())
    write_report(folder.path)
