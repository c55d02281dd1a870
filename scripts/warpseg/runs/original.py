"""A run from a checkpoint of the original Swin-Unet."""

from pathlib import Path

from warpseg.errors import InputError
from warpseg.networks.swin_unet import SwinUNet
from warpseg.networks.weights import convert, read_weights
from warpseg.published import ACDC_ORGANS, SYNAPSE_ORGANS, SYNAPSE_WINDOW
from warpseg.runs.folder import RunFolder
from warpseg.runs.model import Model
from warpseg.volumes.intensity import CT, MR, Channel
from warpseg.volumes.planes import PLANES
from warpseg.volumes.preparation import Preparation

SIZE = 224
_TRAINED_ON = {
    "synapse": (SYNAPSE_ORGANS, Channel([CT], SYNAPSE_WINDOW, standardise=False), ["axial"]),
    "acdc": (ACDC_ORGANS, Channel([MR], None, standardise=False), list(PLANES[::-1])),
}


def import_checkpoint(checkpoint: Path, output: Path, trained_on: str) -> None:
    """`trained_on` is synapse or acdc. It sets the scaling, and the names if the checkpoint has as many organs."""
    folder, weights = RunFolder(output, resumable=False), convert(read_weights(checkpoint))
    try:
        classes, width = weights["head.classify.weight"].shape
        heads = [weights[f"encode.{level}.0.attn.relative_position_bias_table"].shape[1] for level in range(4)]
        network = SwinUNet(1, classes, width, heads)
        network.load_state_dict(weights)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{checkpoint}: is not a trained Swin-Unet with window 7 and two blocks per stage. Give a checkpoint "
            "that its train.py wrote, such as epoch_149.pth. ImageNet weights go to `warpseg train --pretrained`."
        ) from error
    names, channel, planes = _TRAINED_ON[trained_on]
    if len(names) != classes - 1:
        names = [f"label {label}" for label in range(1, classes)]
    model = Model(
        labels=dict(enumerate(["background", *names])),
        single_piece=[],
        preparation=Preparation([channel], planes, spacing=None, unit="mm", scan_spacing=1.0, patch=[SIZE, SIZE]),
        network="warpseg.SwinUNet",
        arguments={"in_channels": 1, "out_channels": classes, "width": width, "heads": heads},
        training={"imported_from": checkpoint.name},
    )
    folder.save(model, network.state_dict())
