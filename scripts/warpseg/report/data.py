"""What a data set holds, in words and tables."""

from collections import Counter
from collections.abc import Iterable
from itertools import compress

import numpy as np

from warpseg import console
from warpseg.datasets.plan import Plan
from warpseg.datasets.split import Split
from warpseg.datasets.survey import Frame, Survey
from warpseg.datasets.unlabelled import sort_out
from warpseg.volumes.volume import UNORIENTED


def _size(values: Iterable[float]) -> str:
    return "×".join(f"{value:.4g}" for value in values)


def _count(frames: list[Frame]) -> str:
    cases, patients = len({frame.case for frame in frames}), len({frame.case.patient for frame in frames})
    return f"{cases} case{'s' * (cases != 1)} of {patients} patient{'s' * (patients != 1)}"


def _with_unlabelled(frames: list[Frame], unlabelled: list[Frame]) -> str:
    return _count(frames) + f", and {len({frame.case for frame in unlabelled})} unlabelled" * bool(unlabelled)


def _print_notes(survey: Survey) -> None:
    description, notes = survey.description, []
    if description.unused_keys:
        notes.append(f"{description.source}: these keys are not used: {', '.join(description.unused_keys)}.")
    if unoriented := [frame.case.name for frame in survey.frames + survey.unlabelled if not frame.oriented]:
        notes.append(f"{unoriented[0]} ({len(unoriented)} such): {UNORIENTED}")
    if len(kinds := Counter(" + ".join(frame.modalities) for frame in survey.frames)) > 1:
        mix = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        notes.append(f"The scans look like a mix ({mix}), so each is scaled by its own percentiles.")
    if unused := [frame.case.name for frame in survey.frames if frame.case.side == "unused"]:
        notes.append(f"No split lists these cases, so they are left out: {', '.join(unused)}.")
    for frame in survey.frames:
        original = survey.frames[frame.original].case
        if original != frame.case and original.side == frame.case.side:
            notes.append(f"{frame.case.name} is the same scan as {original.name}. They stay on one side of any split.")
    for note in notes:
        console.progress.print(f"Note: {note}")


def _print_left_out(reasons: dict[str, str]) -> None:
    for case, reason in reasons.items():
        console.progress.print(f"Note: the unlabelled {case} is left out. It {reason}.")


def print_survey(survey: Survey) -> None:
    frames = survey.frames
    console.print_table(
        ["case", "patient", "split", "shape", "spacing", "plane", "modality"],
        (
            [
                *(frame.case.name, frame.case.patient, frame.case.side or "-", _size(frame.shape)),
                *(f"{_size(frame.spacing)} {frame.unit}", frame.slicing.plane, " + ".join(frame.modalities)),
            ]
            for frame in frames + survey.unlabelled
        ),
    )
    console.results.print(f"\n{_with_unlabelled(frames, survey.unlabelled)}\n")
    voxels, lines = sum(np.prod(frame.shape) for frame in frames), []
    for label in sorted({label for frame in frames for label in frame.organs}):
        sizes = [frame.organs[label].voxels for frame in frames if label in frame.organs]
        lines.append(
            [label, survey.description.name(label), f"{len(sizes)} of {len(frames)}", f"{sum(sizes) / voxels:.3%}"]
        )
    console.print_table(["label", "name", "scans", "voxels"], lines)
    _print_notes(survey)
    if not survey.faults:
        train, scored = ([f for f in frames if f.case.side in sides] for sides in ((None, "train"), ("val", "test")))
        _print_left_out(sort_out(survey.unlabelled, train, scored)[1])


def print_plan(survey: Survey, split: Split, plan: Plan) -> None:
    _print_notes(survey)
    preparation = plan.preparation
    grid = f"patches of {_size(preparation.patch)} at {preparation.spacing} {preparation.unit}"
    validation = f"validating on {_count(split.val)}" if split.val else "no validation, so the last weights are kept"
    if seen := list(compress(survey.frames, split.earlier.among(survey.frames))):
        console.progress.print(f"Note: the earlier run trained on {_count(seen)} here, so none of them is held out.")
    if spent := [frame.case.name for frame in seen if frame.case.side == "test"]:
        console.progress.print(f"Note: these are among them, and can no longer test the model: {', '.join(spent)}.")
    _print_left_out(split.left_out)
    held_out = f"; holding out {_count(split.held_out)}" if split.held_out else ""
    console.progress.print(
        f"Training on {_with_unlabelled(split.train, split.unlabelled)}; {validation}{held_out}.\n"
        f"{len(plan.labels) - 1} labels; {preparation.planes[0]} slices; "
        f"{grid if preparation.spacing else f'each resized to {_size(preparation.patch)}'}."
    )
