"""A run described for others: MONAI's metadata and a model card."""

import re
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from warpseg.jsonfile import read_json
from warpseg.resources import BUNDLES
from warpseg.volumes.intensity import CT, Channel

if TYPE_CHECKING:
    from warpseg.runs.model import Model

LICENCE = """\
The files in configs/ are under warpseg's MIT licence.

That licence does not cover the weights. Whoever trained them sets their terms, within those of the training data
and of the weights that training started from. Replace this text with them before you share the run.
"""
_INERT = str.maketrans("$@%", "＄＠％")  # MONAI would evaluate, look up or expand a name that holds these


def as_text(value: object) -> str:
    """As Markdown that shows it unchanged."""
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", " ".join(str(value).split()))


def _modality(channel: Channel) -> str:
    return " or ".join(channel.modalities) or "any scan"


def bundle_metadata(
    bundle: str, description: str, image: dict[str, Any], logits: dict[str, Any], labels: dict[int, str]
) -> dict[str, Any]:
    # By label number, in the channels' order: MONAI Label takes these keys for the values in a mask.
    names = {label: name.translate(_INERT) for label, name in labels.items()}
    outputs = {"pred": logits | {"num_channels": len(names), "channel_def": names}}
    return read_json(BUNDLES[bundle] / "metadata.json") | {
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "description": description.translate(_INERT),
        "network_data_format": {"inputs": {"image": image}, "outputs": outputs},
    }


def training_facts(training: dict[str, Any]) -> dict[str, str]:
    found = {
        "Started from": training.get("init") or training.get("imported_from"),
        "Weights": "kept_step" in training and f"of step {training['kept_step']} in {training['steps']}",
        "State": training.get("finished") is False and "unfinished",
    }
    return {title: str(text) for title, text in found.items() if text}


def metadata(model: "Model") -> dict[str, Any]:
    channels = model.preparation.channels
    common: dict[str, Any] = {
        "type": "image",
        "spatial_shape": model.preparation.patch,
        "dtype": "float32",
        "value_range": [],
    }
    common["is_patch_data"] = model.preparation.spacing is not None
    image = {
        "format": "hounsfield" if all(channel.modalities == [CT] for channel in channels) else "magnitude",
        "modality": _modality(channels[0]),
        "num_channels": len(channels),
        "channel_def": {index: f"{_modality(one)}, scaled as model.json says" for index, one in enumerate(channels)},
    }
    summary = f"Segments {', '.join(list(model.labels.values())[1:])} in {_modality(channels[0])}, slice by slice."
    logits = common | {"format": "labels", "modality": "n/a"}
    return bundle_metadata(model.bundle, summary, common | image, logits, model.labels)


def facts(model: "Model") -> dict[str, str]:
    """What the card and the report say of a model."""
    preparation, training = model.preparation, model.training
    patch = "×".join(map(str, preparation.patch))
    grid = f"in patches of {patch} at {preparation.spacing} {preparation.unit}"
    cases = {"training": "train_cases", "unlabelled": "unlabelled_cases", "validation": "val_cases"}
    cases["held out"] = "held_out_cases"
    found = {
        "Network": model.network + f", the mean of {model.members} folds" * (model.members > 1),
        "Input": " + ".join(map(_modality, preparation.channels)),
        "Slices": f"{preparation.planes[0]}, {grid if preparation.spacing else f'resized to {patch}'}",
        "Cases": ", ".join(f"{len(training[key])} {side}" for side, key in cases.items() if training.get(key)),
    }
    return {title: text for title, text in found.items() if text} | training_facts(training)


def model_card(model: "Model") -> str:
    title, caveat = "Validation Dice", "Those cases chose the weights, so the figures flatter. Score other patients."
    if "out_of_fold_dice" in model.training:
        title, caveat = "Out-of-fold Dice", "Each case was scored by the fold that did not see it."
    dice = model.dice
    organs = [
        f"| {label} | {as_text(name)} | {f'{dice[label]:.3f}' if label in dice else 'unmeasured'} |"
        for label, name in model.labels.items()
        if label
    ]
    lines = [
        "# A warpseg segmentation model\n",
        *(f"- {title}: {as_text(text)}" for title, text in facts(model).items()),
        f"\n| Label | Name | {title} |\n|---|---|---|",
        *organs,
        f"\n{caveat}\n" * bool(dice),
        "## Use\n\nWith the `warpseg` package installed, and RUN for the folder above this file's:\n",
        "```\nwarpseg segment RUN SCANS -o MASKS\n```\n",
        "## Limits\n",
        "For research, not for diagnosis or treatment. The model knows only the scanners, protocols and patients",
        "that it was trained on. Check its masks by eye, starting with the least trusted in `MASKS/volumes.csv`.\n",
        "## Before you share it\n",
        "Say here what the data was and who labelled it, and put your terms in `LICENSE`. `model.json` lists the",
        "cases by name, and `configs/train.json` their folder. Each `report.html` and `samples.npz` shows slices of",
        "them, and `out_of_fold/` holds their masks; the model works without these.\n",
    ]
    return "\n".join(lines)
