"""What `segment` writes: masks, volumes.csv, label_next.csv, and the labels' names and colours."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock
from torch import nn

from warpseg import console
from warpseg.errors import InputError, refuse
from warpseg.inference.segmenter import Segmented, Segmenter
from warpseg.inference.trust import RANKING, least_trusted
from warpseg.outputs import OutputFolder
from warpseg.tables import Row, read_csv
from warpseg.volumes.colours import label_tables
from warpseg.volumes.find import case_and_frame, frame_name
from warpseg.volumes.nifti import encode_nifti
from warpseg.volumes.pieces import masks
from warpseg.volumes.read import read_scan
from warpseg.volumes.volume import UNORIENTED, Volume

VOLUMES, LABEL_NEXT = "volumes.csv", "label_next.csv"
_COLUMNS = ("case", "label", "name", "voxels", "millilitres", "trust")
_SHOWN = 5


def _print_least_trusted(ranked: list[Row], file: Path) -> None:
    if len(ranked) > 1:
        console.results.print(f"\nLeast trusted, to check first or to label next (all are in {file}):")
        console.print_table(RANKING, ([row[column] for column in RANKING] for row in ranked[:_SHOWN]))


def _joined(frames: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(frames, axis=3) if len(frames) > 1 else frames[0]


class MaskWriter:
    def __init__(self, segmenter: Segmenter, network: nn.Module, confidence: bool = False) -> None:
        self.segmenter, self.network, self.confidence = segmenter, segmenter.ready(network), confidence
        self.labels = segmenter.model.labels

    def _files(self, case: str) -> list[str]:
        return [f"{case}.nii.gz", f"confidence/{case}.nii.gz"]

    def _rows(self, case: str, scan: Volume, frame: Segmented) -> Iterator[Row]:
        sizes = {label: int(np.count_nonzero(mask)) for label, _, mask in masks(frame.mask)}
        voxel = abs(np.linalg.det(scan.affine[:3, :3])) / 1000
        for label, name in list(self.labels.items())[1:]:
            voxels = sizes.get(label, 0)
            millilitres = float(f"{voxels * voxel:.6g}") if scan.unit == "mm" else None
            trust = round(frame.trust[label], 4) if voxels else 0.0
            yield dict(zip(_COLUMNS, (case, label, name, voxels, millilitres, trust), strict=True))

    def _write_case(self, case: str, scan: Volume, folder: OutputFolder) -> list[Row]:
        frames = self.segmenter.segment(scan, self.network, self.confidence)
        mask_file, confidence_file = self._files(case)
        console.results.print(folder.write(mask_file, encode_nifti(_joined([f.mask for f in frames]), scan.header)))
        if percents := [frame.percent_confidence for frame in frames if frame.percent_confidence is not None]:
            folder.write(confidence_file, encode_nifti(_joined(percents), scan.header, scale=0.01))
        else:
            folder.discard(confidence_file)  # it was another mask's
        if not scan.oriented:
            console.progress.print(f"Note: {scan.path}: {UNORIENTED}")
        names = [frame_name(case, index, len(frames)) for index in range(len(frames))]
        return [row for name, frame in zip(names, frames, strict=True) for row in self._rows(name, scan, frame)]

    def _other_rows(self, cases: Collection[str], folder: Path) -> list[Row]:
        """Those of the masks that stay, since several commands may fill one folder."""

        def has_mask(case: str) -> bool:
            return (folder / self._files(case)[0]).exists()

        rows = read_csv(folder / VOLUMES, _COLUMNS) if (folder / VOLUMES).exists() else []
        owners = (case_and_frame(row["case"], has_mask)[0] for row in rows)
        return [row for row, case in zip(rows, owners, strict=True) if case not in cases and has_mask(case)]

    def _write_tables(self, rows: dict[str, list[Row]], folder: OutputFolder) -> None:
        with FileLock(folder.path / ".warpseg-volumes-lock"):
            every = list(chain(self._other_rows(rows, folder.path), *rows.values()))
            folder.write_csv(VOLUMES, _COLUMNS, sorted(every, key=lambda row: row["case"]))
            for name, text in label_tables(self.labels).items():
                folder.write_text(name, text)
            folder.write_csv(LABEL_NEXT, RANKING, ranked := least_trusted(every))
        _print_least_trusted(ranked, folder.path / LABEL_NEXT)

    def __call__(self, scans: Mapping[str, tuple[Path, ...]], output: Path) -> dict[str, list[Row]]:
        """Returns each case's rows. A bad scan does not cost the others their masks: its fault is raised last."""
        if not scans:
            raise InputError("dataset_dir: is not set. Give a scan or a folder of them as --dataset_dir.")
        folder, training = OutputFolder(output), self.segmenter.model.training
        files = [file for case in scans for file in self._files(case)[: 1 + self.confidence]]
        tables = [VOLUMES, LABEL_NEXT, *label_tables({})]
        folder.claim(files + tables, inputs=[path for paths in scans.values() for path in paths])
        if any(self.labels.get(int(row["label"])) != row["name"] for row in self._other_rows(scans, output)):
            raise InputError(f"{output}: holds masks with other labels than this model's. Choose another folder.")
        if training.get("finished") is False:
            step = training.get("kept_step")
            console.progress.print(f"Note: the run is unfinished. These are its weights of step {step}.")
        rows, faults = {}, []
        try:
            for case in console.track(scans, "Segmenting"):
                try:
                    rows[case] = self._write_case(case, read_scan(scans[case]), folder)
                except InputError as error:
                    faults.append(str(error))
        finally:
            if rows:
                self._write_tables(rows, folder)
        refuse(faults)
        return rows
