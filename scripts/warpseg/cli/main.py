"""The `warpseg` command. Each subcommand imports what it needs, so that the light ones start at once."""

import argparse
import importlib
import io
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from warpseg.cli.overrides import take_overrides
from warpseg.engine.overlays import run_workflow
from warpseg.errors import InputError, refuse, suggest
from warpseg.resources import BUNDLES, OVERLAYS, STUDIES

DATA_SETS = ("acdc", "collages", "phantoms", "synapse")
_OPTIONS = dict.fromkeys(("blocks", "shuffled", "downsampling", "png", "seed"), "collages") | {"crop": "acdc"}

_TRAIN_SETTINGS = """\
settings, each as --ID VALUE:
  max_minutes, max_steps, max_epochs   the budget; the shortest counts
  val_fraction                         share of patients held out; 0 trains on all
  max_patients                         train on only so many, drawn by the seed
  unlabelled                           false ignores DATA/unlabelled/
  aug_mode                             none, standard, hard, easy or spread
  conf_warmup, conf_lambda, conf_tau, ema_momentum
  batch_size, patch_size, learning_rate, pretrained, fold, seed, device, precision
  folds                                cross-validate by patient, and keep the folds as an ensemble
  report                               false leaves no report, and so no slices, in the run
Any other id of the bundle's train.json can be set too.

With --bundle classification, DATA has a folder of images for each class. The settings are then the budget,
val_fraction, batch_size, image_size, learning_rate, seed, device, precision, report and source."""
_SEGMENT_SETTINGS = """\
settings:
  --device NAME      auto, cpu or cuda
  --precision NAME   auto, fp32 or bf16
  --tta              average over turned and scaled views: five times the work
  --confidence       also write DIR/confidence/, the confidence in each voxel
  --any_modality     accept scans unlike those the model was trained on
  --trust            build a network that is not warpseg's, MONAI's or timm's"""
_CLASSIFY_SETTINGS = "It takes --device, --precision and --trust, as `segment` does."


def _train(args: argparse.Namespace) -> None:
    given = {"dataset_dir": args.data, "output_dir": args.output, "started": time.time()}
    given |= {"init": args.init} if args.init else {}
    run_workflow(BUNDLES[args.bundle] / "train.json", given, args.overrides, args.config)
    print(args.output)


def _infer(args: argparse.Namespace) -> None:
    given = {"bundle_root": args.run, "dataset_dir": args.inputs, "output_dir": args.output}
    run_workflow(BUNDLES[args.bundle] / "inference.json", given, args.overrides)


def _study(args: argparse.Namespace) -> None:
    from warpseg.studies.design import checked_seeds, read_design
    from warpseg.studies.runner import Study

    design = read_design(args.study)
    arms = design.pick(re.findall(r"[^][,\s\"']+", args.arms))
    seeds = [int(word) if word.isdecimal() else word for word in re.findall(r"[^][,\s]+", args.seeds or "")]
    seeds = design.seeds if args.seeds is None else checked_seeds(seeds, "--seeds")
    Study(design, args.data, args.output, args.config, args.overrides).run(arms, seeds)


def _coverage(args: argparse.Namespace) -> None:
    from warpseg.studies.coverage import plot_coverage

    plot_coverage(args.train, args.test, args.output, args.bundle, args.config, args.overrides)


def _score(args: argparse.Namespace) -> None:
    from warpseg.report.scores import score_masks

    score_masks(args.predicted, args.truth, args.output, args.tolerance, args.protocol, args.against)


def _report(args: argparse.Namespace) -> None:
    from warpseg.report.page import write_report

    print(write_report(args.folder, args.scans))


def _export(args: argparse.Namespace) -> None:
    from warpseg.inference.export import export_onnx

    print(*export_onnx(args.run, args.output, args.trust), sep="\n")


def _check(args: argparse.Namespace) -> None:
    from warpseg.datasets.survey import survey
    from warpseg.report.data import print_survey

    found = survey(args.data, args.fold)
    print_survey(found)
    refuse(found.faults)
    print("\nNo faults.")


def _prepare(args: argparse.Namespace) -> None:
    if args.name not in DATA_SETS:
        raise InputError(f"{args.name}: is not a data set that warpseg prepares. {suggest(args.name, DATA_SETS)}")
    options = {name: value for name, value in vars(args).items() if name in _OPTIONS}
    refuse(
        [f"--{name}: is for {_OPTIONS[name]} alone. Leave it out." for name in options if _OPTIONS[name] != args.name]
    )
    if (args.source is None) != (args.name == "phantoms") and args.name != "collages":
        raise InputError(f"{args.name}: {'takes no SOURCE' if args.source else 'needs a SOURCE'}. See --help.")
    sources = [] if args.name == "phantoms" else [args.source]
    importlib.import_module(f"warpseg.data_prep.{args.name}").prepare(*sources, args.output, **options)
    print(args.output)


def _import(args: argparse.Namespace) -> None:
    from warpseg.runs.original import import_checkpoint

    import_checkpoint(args.checkpoint, args.output, args.trained_on)
    print(args.output)


def _demo(args: argparse.Namespace) -> None:
    from warpseg.cli.demo import run_demo

    run_demo(args.output, args.overrides, args.config)


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser("warpseg", description="Train a Swin-UNet on a few scans, segment, and score.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, work: Any, text: str, settings: str | None = None) -> argparse.ArgumentParser:
        formatter = argparse.RawDescriptionHelpFormatter
        sub = commands.add_parser(
            name, help=text, description=text, epilog=settings, formatter_class=formatter, allow_abbrev=False
        )
        sub.set_defaults(work=work)
        return sub

    def output(sub: argparse.ArgumentParser, metavar: str, text: str, required: bool = True) -> None:
        sub.add_argument("-o", "--output", type=Path, metavar=metavar, help=text, required=required)

    def config(sub: argparse.ArgumentParser) -> None:
        text = f"an overlay: {', '.join(sorted(OVERLAYS))} or a JSON file; may be repeated"
        sub.add_argument("--config", action="append", default=[], metavar="NAME|FILE", help=text)

    def bundle(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--bundle", choices=BUNDLES, default="segmentation", help="default: segmentation")

    sub = command("demo", _demo, "make phantoms, train, segment and score", "It takes the settings of `train`.")
    output(sub, "DIR", "default: warpseg-demo, numbered if that exists", required=False)
    config(sub)

    sub = command("check", _check, "show what a data set holds, and every fault in it")
    sub.add_argument("data", type=Path, metavar="DATA")
    sub.add_argument("--fold", type=int, default=0, help="of nnU-Net's splits_final.json (default: 0)")

    sub = command("train", _train, "train a model on labelled scans", _TRAIN_SETTINGS)
    sub.add_argument("data", type=Path, metavar="DATA", help="images/ and labels/, or a Decathlon or nnU-Net folder")
    output(sub, "RUN", "the folder for the model")
    config(sub)
    sub.add_argument("--init", type=Path, metavar="RUN", help="start from this run's network and weights")
    bundle(sub)

    sub = command("segment", _infer, "write a mask for each scan", _SEGMENT_SETTINGS)
    sub.add_argument("run", type=Path, metavar="RUN")
    sub.set_defaults(bundle="segmentation")
    sub.add_argument("inputs", type=Path, nargs="+", metavar="SCAN", help="a scan, a DICOM series or a folder of them")
    output(sub, "DIR", "the folder for the masks")

    sub = command("classify", _infer, "write each image's class to DIR/predictions.csv", _CLASSIFY_SETTINGS)
    sub.set_defaults(bundle="classification")
    sub.add_argument("run", type=Path, metavar="RUN")
    sub.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE", help="an image file or a folder of them")
    output(sub, "DIR", "the folder for predictions.csv")

    sub = command(
        "study", _study, "compare arms over several seeds", "It takes the settings of `train`, for every arm."
    )
    sub.add_argument("study", metavar="NAME|FILE", help=f"{', '.join(sorted(STUDIES))} or a JSON file")
    sub.add_argument("data", type=Path, nargs="?", metavar="DATA", help="without it, public sets are downloaded")
    output(sub, "DIR", "the folder for the runs and results.csv; the same command continues there")
    sub.add_argument("--seeds", metavar="[1,2]", help="default: the study's own")
    sub.add_argument("--arms", default="", metavar="A,B", help="arms or groups of them; default: all")
    config(sub)

    sub = command(
        "coverage", _coverage, "do new scans look like the training set?", "It takes the settings of `train`."
    )
    sub.add_argument("train", type=Path, metavar="TRAIN", help="a data set, as for `train`")
    sub.add_argument("test", type=Path, metavar="TEST", help="a scan or a folder of them; they need no labels")
    output(sub, "DIR", "the folder for coverage.png and coverage.csv")
    config(sub)
    bundle(sub)

    sub = command("score", _score, "compare masks with their truth: two files or two folders")
    sub.add_argument("predicted", type=Path, metavar="PREDICTED")
    sub.add_argument("truth", type=Path, metavar="TRUTH")
    output(sub, "DIR", "the folder for scores.csv", required=False)
    sub.add_argument("--against", type=Path, metavar="OTHER", help="other masks, to compare with pair by pair")
    sub.add_argument("--tolerance", type=float, default=2.0, metavar="MM", help="of the surface Dice (default: 2)")
    sub.add_argument("--protocol", choices=["default", "transunet"], default="default", help="transunet: as in papers")

    sub = command("report", _report, "write DIR/report.html for a run, scores or a study")
    sub.add_argument("folder", type=Path, metavar="DIR")
    sub.add_argument("--scans", type=Path, metavar="SCANS", help="the scored cases' scans, to draw the outlines over")

    sub = command("export", _export, "write a run's network as ONNX, with the preparation that it needs")
    sub.add_argument("run", type=Path, metavar="RUN")
    output(sub, "FILE.onnx", "FILE.onnx.json is written beside it")
    sub.add_argument("--trust", action="store_true", help="build a network that is not warpseg's, MONAI's or timm's")

    sub = command("prepare", _prepare, "turn a public data set into DATA")
    sub.add_argument("name", metavar="NAME", help=", ".join(DATA_SETS))
    sub.add_argument("source", type=Path, nargs="?", metavar="SOURCE", help="the download: a zip or a folder")
    output(sub, "DATA", "the folder for the data set")
    group = sub.add_argument_group("for acdc", argument_default=argparse.SUPPRESS)
    group.add_argument("--crop", type=int, metavar="PIXELS", help="keep a square at each slice's centre")
    group = sub.add_argument_group("for collages", argument_default=argparse.SUPPRESS)
    group.add_argument("--blocks", type=int, choices=[2, 4], help="default: 4")
    group.add_argument("--shuffled", action="store_true", help="the blocks in another order in each image")
    group.add_argument("--downsampling", type=int, choices=range(5), help="times to halve the size; default: 2")
    group.add_argument("--png", action="store_true", help="the published folders of PNG files, not arrays")
    group.add_argument("--seed", type=int, help="default: 0")

    sub = command("import", _import, "make a run from a checkpoint of the original Swin-Unet")
    sub.add_argument("checkpoint", type=Path, metavar="CHECKPOINT")
    output(sub, "RUN", "the folder for the model")
    sub.add_argument("--trained_on", choices=["synapse", "acdc"], default="synapse", help="default: synapse (CT)")
    return parser, commands.choices


def main(words: Sequence[str] | None = None) -> None:
    words, overrides = list(sys.argv[1:] if words is None else words), dict[str, Any]()
    parser, commands = _parser()
    if words and words[0] in ("demo", "train", "segment", "classify", "study", "coverage"):
        words, overrides = take_overrides(words, commands[words[0]]._option_string_actions)
    args = parser.parse_args(words, argparse.Namespace(overrides=overrides))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no fault
    try:
        args.work(args)
    except (InputError, OSError) as error:
        for line in str(error).splitlines():
            print(f"error: {line}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
