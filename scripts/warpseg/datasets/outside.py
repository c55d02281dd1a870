"""Images from outside the data set, without labels, brought to the form that its network takes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from warpseg import console
from warpseg.datasets.cases import with_patient, without_labels
from warpseg.datasets.description import Description
from warpseg.datasets.images import Images, ImageSets
from warpseg.datasets.pictures import pictures_in, read_pictures, shaped
from warpseg.datasets.public import public_sets
from warpseg.datasets.selection import ImagePlan, without
from warpseg.datasets.split import Split
from warpseg.datasets.survey import Frame, read_cases
from warpseg.datasets.unlabelled import leak
from warpseg.errors import InputError, refuse
from warpseg.volumes.find import find_scans


def scans_like(source: Path, train: list[Frame]) -> list[Frame]:
    """Those of a folder, its images/ or a file, checked as the `train` frames were."""
    faults, channels = list[str](), len(train[0].modalities)
    cases = list(without_labels([source] * source.exists(), [frame.case for frame in train], faults))
    if not cases:
        find_scans(source)  # says what is amiss
    frames = read_cases(cases, Description(), channels, faults)
    faults += [
        f"{frame.case.images[0]}: has {own} channels, but the training scans have {channels}. Give as many."
        for frame in frames
        if (own := len(frame.modalities)) != channels
    ]
    refuse(faults)
    return frames


def pictures_like(source: Path, shape: Sequence[int], scratch: Path | None) -> Images:
    """Those of a folder, at any depth, or a file."""
    files = pictures_in(source) if source.is_dir() else [source] * source.exists()
    if not files:
        raise InputError(f"{source}: holds no PNG or JPEG files. Check the path.")
    names = [file.relative_to(source if source.is_dir() else source.parent).as_posix() for file in files]
    return Images.of(read_pictures(files, shape, scratch), np.zeros(len(files)), names)


def outside_scans(folder: Path, split: Split, description: Description) -> list[Frame]:
    """Without those of patients who validate or test."""
    frames = [replace(frame, case=with_patient(frame.case, description)) for frame in scans_like(folder, split.train)]
    leaks = {frame.case: reason for frame in frames if (reason := leak(frame, split.scored))}
    for case, reason in leaks.items():
        console.progress.print(f"Note: {case.images[0]} is left out: it {reason}.")
    if not (kept := [frame for frame in frames if frame.case not in leaks]):
        raise InputError(f"{folder}: holds only scans that are held out. Give others.")
    return kept


def outside_pictures(
    folder: Path | None, source: str | None, data: ImageSets, plan: ImagePlan, scratch: Path
) -> Images:
    """A public set's training images or else the folder's, if there is one, without those that validate or test."""
    if source:
        public = public_sets(source, folder)["train"]
        pictures = (Image.fromarray(one.transpose(1, 2, 0).squeeze()) for one in public.pixels)
        images = Images.of(np.array([shaped(picture, plan.shape) for picture in pictures]), public.labels)
    elif folder:
        images = pictures_like(folder, plan.shape, scratch)
    else:
        return plan.train[:0]
    scored = [plan.val.digests(), *(data[name].digests() for name in data.tests)]
    if not (kept := without(images, scored, "outside images that are held out")):
        raise InputError(f"{folder}: holds only images that are held out. Give others.")
    return kept
