"""A classification run's model.json, and its description for others."""

from base64 import b64decode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from warpseg.runs.card import as_text, bundle_metadata, training_facts
from warpseg.runs.model import common_json, description


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    shape: list[int]  # channels, rows, columns
    network: str
    arguments: dict[str, Any]
    training: dict[str, Any] = field(default_factory=dict)
    members: ClassVar = 1
    bundle: ClassVar = "classification"

    @property
    def seen(self) -> np.ndarray:
        """The digests of the images that trained it or chose its weights."""
        return np.frombuffer(b64decode(self.training.get("seen", "")), ">u8")

    def to_json(self) -> dict[str, Any]:
        classes = [{"label": label, "name": name} for label, name in enumerate(self.classes)]
        return common_json(self, classes, {"shape": self.shape})

    def metadata(self) -> dict[str, Any]:
        channels, *size = self.shape
        common = {"modality": "n/a", "dtype": "float32", "is_patch_data": False}
        image: dict[str, Any] = {"type": "image", "format": "magnitude", "spatial_shape": size, "value_range": [-1, 1]}
        image |= {"num_channels": channels, "channel_def": dict(enumerate("RGB" if channels == 3 else ["grey"]))}
        logits = {"type": "probabilities", "format": "classes", "spatial_shape": [], "value_range": []}
        summary = f"Sorts images into {len(self.classes)} classes."
        return bundle_metadata(self.bundle, summary, common | image, common | logits, dict(enumerate(self.classes)))

    def facts(self) -> dict[str, str]:
        training, (channels, rows, columns) = self.training, self.shape
        found = {
            "Network": " ".join(filter(None, [self.network, str(self.arguments.get("name", ""))])),
            "Input": f"{'grey' if channels == 1 else 'colour'}, resized to {rows}×{columns} and scaled from −1 to 1",
            "Classes": ", ".join(self.classes),
            "Images": f"{training.get('train_images')} training, {training.get('val_images')} validation",
        }
        if "val_accuracy" in training:
            found["Validation accuracy"] = f"{training['val_accuracy']:.3f}; those images chose the weights"
        return found | training_facts(training)

    def model_card(self) -> str:
        lines = [
            "# A warpseg classification model\n",
            *(f"- {title}: {as_text(text)}" for title, text in self.facts().items()),
            "\n## Use\n\nWith the `warpseg` package installed, and RUN for the folder above this file's:\n",
            "```\nwarpseg classify RUN IMAGES -o DIR\n```\n",
            "For research only. It gives every image one of its classes, even an image that shows none of them.\n",
            "## Before you share it\n",
            "Say here what the data was and who labelled it, and put your terms in `LICENSE`.",
            "`configs/train.json` names the data's folder.\n",
        ]
        return "\n".join(lines)


def read_classifier(run: Path) -> Classifier:
    with description(run, Classifier.bundle) as content:
        channels, rows, columns = map(int, content["preparation"]["shape"])
        return Classifier(
            [str(entry["name"]) for entry in content["classes"]],
            [channels, rows, columns],
            str(content["network"]["name"]),
            dict(content["network"]["arguments"]),
            dict(content["training"]),
        )
