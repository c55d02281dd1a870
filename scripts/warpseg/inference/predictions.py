"""What `classify` writes, and a classifier's accuracy on labelled images."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import binomtest
from torch import nn

from warpseg import console
from warpseg.datasets.images import Images, ImageSets
from warpseg.datasets.pictures import for_pictures, pictures_in, read_picture
from warpseg.datasets.selection import without
from warpseg.errors import InputError, refuse
from warpseg.inference.classifier import ImageInferer
from warpseg.outputs import OutputFolder
from warpseg.runs.classifier import Classifier
from warpseg.tables import Row

PREDICTIONS, ACCURACY = "predictions.csv", "accuracy.csv"


def list_pictures(sources: Sequence[Path]) -> list[Path]:
    files = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: does not exist. Check the path.")
        if not (found := pictures_in(source) if source.is_dir() else [source]):
            raise InputError(f"{source}: holds no images. Give PNG, JPEG, TIFF, BMP, GIF or WebP files.")
        files += found
    return list(dict.fromkeys(files))


class PredictionWriter:
    def __init__(self, model: Classifier, network: nn.Module, inferer: ImageInferer) -> None:
        self.model, self.network, self.inferer = model, network.to(inferer.device), inferer
        if model.training.get("finished") is False:
            step = model.training.get("kept_step")
            console.progress.print(f"Note: the run is unfinished. These are its weights of step {step}.")

    def _row(self, image: object, chances: np.ndarray) -> Row:
        classes, rounded = self.model.classes, [round(float(chance), 4) for chance in chances]
        own = {f"p_{name}": chance for name, chance in zip(classes, rounded, strict=True)}
        return {"image": str(image), "class": classes[chances.argmax()], "confidence": max(rounded)} | own

    def __call__(self, files: Sequence[Path], output: Path) -> list[Row]:
        """A bad file does not cost the others their rows: its fault is raised last."""
        if not files:
            raise InputError("dataset_dir: is not set. Give an image or a folder of them as --dataset_dir.")
        folder, rows, faults = OutputFolder(output), list[Row](), list[str]()
        folder.claim([PREDICTIONS])
        waiting: dict[Path, np.ndarray] = {}
        read = for_pictures(partial(read_picture, shape=self.model.shape), files, "Classifying")
        for file, pixels in zip(files, read, strict=True):
            if isinstance(pixels, InputError):
                faults.append(str(pixels))
            else:
                waiting[file] = pixels
            if waiting and (len(waiting) == self.inferer.batch_size or file == files[-1]):
                rows += map(self._row, waiting, self.inferer(np.stack(list(waiting.values())), self.network).numpy())
                waiting = {}
        if rows:
            folder.discard(ACCURACY)  # it was of other predictions
            console.results.print(folder.write_csv(PREDICTIONS, list(rows[0]), rows))
        refuse(faults)
        return rows

    def _accuracies(self, name: str, images: Images, guesses: np.ndarray) -> Iterator[Row]:
        groups = [(title, images.labels == label) for label, title in enumerate(self.model.classes)]
        for title, own in [*groups, ("", np.ones(len(images), bool))]:
            if count := int(own.sum()):
                right = binomtest(int((guesses == images.labels)[own].sum()), count)
                figures = np.round([right.statistic, *right.proportion_ci(method="wilson")], 4).tolist()
                yield {"set": name, "class": title, "images": count} | dict(
                    zip(("accuracy", "low", "high"), figures, strict=True)
                )

    def evaluate(self, data: ImageSets, output: Path) -> list[Row]:
        """On the data's test sets, or on all of a folder that has no sets. Images that the run saw are left out."""
        folder, predictions, scores = OutputFolder(output), list[Row](), list[Row]()
        folder.claim([PREDICTIONS, ACCURACY])
        if not data.tests and len(data.names) > 1:
            raise InputError(f"{data.origin}: has no test set. Give the folder of the set to score.")
        for name in data.tests or data.names:
            images, title = data[name], name if data.tests else ""
            if data.classes != self.model.classes or list(images.pixels.shape[1:]) != self.model.shape:
                raise InputError(f"{data.origin}: has other classes or another size than the run. Give the run's data.")
            if not len(images := without(images, [self.model.seen], "images that the run trained or validated on")):
                raise InputError(f"{data.origin}: has only images that the run has seen. Give a test set.")
            chances = self.inferer.over(images, self.network)
            for row, label, own in zip(images.rows, images.labels, chances, strict=True):
                image = images.names[row] if images.names else f"{name}[{row}]"
                predictions.append({"truth": data.classes[label]} | self._row(image, own))
            scores += self._accuracies(title, images, chances.argmax(1))
        folder.write_csv(PREDICTIONS, list(dict.fromkeys(["image", *predictions[0]])), predictions)
        folder.write_csv(ACCURACY, list(scores[0]), scores)
        console.print_table(
            list(scores[0]), (list((row | {"class": row["class"] or "(all)"}).values()) for row in scores)
        )
        return scores
