"""train_nnunet.py DATA DIR SECONDS BATCH SEED DEVICE: nnU-Net 2-D on DATA/train, and masks of DATA/test in DIR/masks.

Its learning rate decays over SECONDS instead of over 1,000 epochs. BATCH is a number, or "planned".
In its favour, it trains on every case, never validates and never mirrors (left and right organs differ), and neither
its planning nor its preprocessing counts. Against it, it gets no post-processing, which it would choose by
cross-validation, and on a CPU it uses float32 alone. Its loader's processes are not seeded.
"""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import nibabel as nib
import numpy as np
import torch


def convert(data: Path, raw: Path) -> None:
    labels = sorted((data / "labels").glob("*.nii.gz"))
    for folder in ("imagesTr", "labelsTr"):
        (raw / folder).mkdir(parents=True)
    for label in labels:
        shutil.copyfile(label, raw / "labelsTr" / label.name)
        shutil.copyfile(data / "images" / label.name, raw / "imagesTr" / label.name.replace(".nii", "_0000.nii"))
    last = max(int(np.max(nib.load(label).dataobj)) for label in labels)
    names = {"background": 0} | {f"label {number}": number for number in range(1, last + 1)}
    description = {"channel_names": {"0": "MR"}, "labels": names, "numTraining": len(labels), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(description))


def main(data: Path, folder: Path, seconds: float, batch: str, seed: int, device: torch.device) -> None:
    os.environ |= {f"nnUNet_{kind}": str(folder / kind) for kind in ("raw", "preprocessed", "results")}
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    convert(data / "train", folder / "raw/Dataset001_Race")
    planning.extract_fingerprints([1], num_processes=2)
    plans = planning.plan_experiments([1])
    planning.preprocess([1], plans, ("2d",), (2,))

    torch.manual_seed(seed)
    trainer = get_trainer_from_args("1", "2d", "all", "nnUNetTrainerNoMirroring", device=device)
    if batch != "planned":
        trainer.configuration_manager.configuration["batch_size"] = int(batch)
    trainer.on_train_start()
    trainer.on_train_epoch_start()
    start, steps = time.perf_counter(), 0
    while (spent := time.perf_counter() - start) < seconds:
        trainer.lr_scheduler.step(trainer.num_epochs * spent / seconds)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.save_checkpoint(f"{trainer.output_folder}/checkpoint_final.pth")
    trainer.dataloader_train._finish()
    trainer.dataloader_val._finish()

    predictor = nnUNetPredictor(device=device, allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ["all"])
    scans = sorted((data / "test/images").glob("*.nii.gz"))
    (folder / "masks").mkdir()
    masks = [str(folder / "masks" / scan.name.removesuffix(".nii.gz")) for scan in scans]
    predictor.predict_from_files_sequential([[str(scan)] for scan in scans], masks)
    print("\n" + json.dumps({"seconds": spent, "steps": steps, "batch": trainer.batch_size}))


if __name__ == "__main__":
    data, folder, seconds, batch, seed, device = sys.argv[1:]
    main(Path(data), Path(folder).absolute(), float(seconds), batch, int(seed), torch.device(device))
