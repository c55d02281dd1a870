"""Swin-UNet segmentation of CT and MR scans from few labels.

Configs name components by the flat names below. Each is imported on first use, since MONAI takes seconds to load.
"""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from warpseg.api import score as score
    from warpseg.api import segment as segment
    from warpseg.api import train as train

# A wheel carries bundle, configs and data_prep inside the package. A clone has them at its root.
if not Path(__path__[0], "bundle").is_dir():
    __path__.append(str(Path(__file__).parents[2]))

_MODULES = {
    "api": ["score", "segment", "train"],
    "augment.adversarial": ["Adversarial", "WorstOf"],
    "augment.controls": ["FoldingElastic", "MatchedElastic", "UnalignedElastic"],
    "augment.elastic": ["ConfidenceElastic"],
    "augment.generative": ["Generative", "load_generator"],
    "augment.intensity": ["Brighten", "ColourJitter", "RandomIntensity"],
    "augment.mirror": ["Mirror"],
    "augment.quality": ["GaussianNoise", "LowResolution", "RandomBlur"],
    "augment.randomised": ["RandomContrast"],
    "augment.spatial": ["QuarterTurn", "RandomAffine", "RandomCrop", "RandomShift", "RandomTurn"],
    "augment.teacher": ["EMATeacher", "wants_teacher"],
    "datasets.batches": ["ShuffledImages", "ShuffledSlices"],
    "datasets.cases": ["cases_to_score"],
    "datasets.outside": ["outside_pictures", "outside_scans"],
    "datasets.patches": ["BalancedPatches", "UnlabelledPatches"],
    "datasets.plan": ["plan_training"],
    "datasets.selection": ["one_half", "open_sets", "plan_images", "print_image_plan"],
    "datasets.split": ["split_cases"],
    "datasets.store": ["SliceStore"],
    "datasets.survey": ["survey"],
    "engine.checkpoints": ["Checkpoints"],
    "engine.earlier": ["EarlierRun"],
    "engine.history": ["History"],
    "engine.launch": ["run_training"],
    "engine.pacer": ["Pacer"],
    "engine.progress": ["ProgressBar"],
    "engine.samples": ["report_run"],
    "engine.saver": ["RunSaver", "describe_classifier", "describe_segmenter"],
    "engine.schedule": ["PolynomialRate", "Schedule"],
    "engine.settings": ["check_settings"],
    "engine.trainer": ["Trainer"],
    "engine.validation": ["Validation"],
    "engine.workflow": ["bundle_root", "command_start", "optional_path", "path_of", "paths_of"],
    "errors": ["InputError"],
    "inference.classifier": ["Accuracy", "ImageInferer"],
    "inference.inferer": ["SliceInferer"],
    "inference.masks": ["MaskWriter"],
    "inference.predictions": ["PredictionWriter", "list_pictures"],
    "inference.scans": ["list_scans"],
    "inference.segmenter": ["Segmenter"],
    "inference.tensors": ["LoadScan"],
    "inference.validator": ["SliceDice"],
    "networks.classifiers": ["MLPSet", "SmallConvNet", "TimmClassifier", "load_timm"],
    "networks.fit": ["check_fit"],
    "networks.hardware": ["for_inference", "open_device"],
    "networks.ranks": ["join_ranks", "rank"],
    "networks.swin_unet": ["SwinUNet", "parameter_groups"],
    "networks.weights": ["load_pretrained"],
    "objectives.consistency": ["Consistency"],
    "objectives.diversity": ["Diversity"],
    "objectives.imputation": ["Imputation", "Pretraining"],
    "objectives.loss": ["DiceCEConfidenceLoss"],
    "objectives.reconstruction": ["Reconstruction"],
    "objectives.supervised": ["Supervised"],
    "objectives.unlabelled": ["Unlabelled"],
    "report.data": ["print_plan"],
    "report.page": ["write_report"],
    "report.scores": ["score_masks"],
    "runs.classifier": ["read_classifier"],
    "runs.folder": ["RunFolder"],
    "runs.model": ["read_model"],
    "runs.network": ["load_network"],
    "studies.blocks": ["measure_blocks"],
    "studies.masks": ["measure_masks", "measure_warps"],
    "studies.measures": ["measure_accuracy", "measure_stability"],
    "studies.robustness": ["measure_robust_accuracy", "measure_robust_masks"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'warpseg' has no attribute {name!r}")
    return getattr(importlib.import_module(f"warpseg.{_HOMES[name]}"), name)
