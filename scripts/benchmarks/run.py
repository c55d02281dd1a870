"""Runs the benchmarks one after another, and writes a table for each to DIR. Keep the machine otherwise idle.

DATA holds chaos_mr/, acdc/, btcv_ct/, btcv_labels/ and classification/. YARDSTICK is a plain implementation of the
published procedures. docs/performance.md describes both. The long runs are kept in DIR, so the same command continues
them; after a change to the code, use a new DIR.
"""

import argparse
import tempfile
from pathlib import Path

import torch

import commands
import consistency
import methods
import races
import scoring
import segmenting
import steps
import trust
from bench import Bench, Row
from warpseg.console import print_table
from warpseg.tables import to_csv

BENCHMARKS = {
    "commands": commands.measure,
    "unlabelled": commands.unlabelled,
    "scoring": scoring.measure,
    "segmenting": segmenting.measure,
    "steps": steps.measure,
    "consistency": consistency.measure,
    "methods": methods.steps,
    "coverage": methods.coverage,
    "ten_minutes": races.ten_minutes,
    "dynunet": races.dynunet,
    "trust": trust.measure,
    "nnunet": races.nnunet,
    "precision": races.precision,
    "published": races.published,
    "sooner": races.sooner,
}
_WITH_YARDSTICK = ("scoring", "segmenting", "steps", "sooner")
_INSTRUCTIONS = ("avx2", "avx512_f", "avx512_vnni", "avx512_bf16", "amx_bf16", "neon")


def _hardware(device: str) -> str:
    gpu = [torch.cuda.get_device_name()] if device == "cuda" else []
    instructions = filter(torch.cpu.get_capabilities().get, _INSTRUCTIONS)
    return " ".join([f"{torch.get_num_threads()} threads", *instructions, *gpu])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("yardstick", type=Path, metavar="YARDSTICK", nargs="?")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", required=True)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    if not args.yardstick and (wanting := [name for name in args.only if name in _WITH_YARDSTICK]):
        parser.error(f"YARDSTICK is needed for {', '.join(wanting)}")
    for path in (args.data, args.yardstick):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    args.output.mkdir(parents=True, exist_ok=True)
    hardware = _hardware(args.device)
    for name in args.only:
        print(f"\n{name}", flush=True)
        rows: list[Row] = []
        with tempfile.TemporaryDirectory() as scratch:
            bench = Bench(args.data, args.yardstick, args.output, Path(scratch), args.device, args.seeds, hardware)
            for row in BENCHMARKS[name](bench):
                rounded = {
                    key: float(f"{value:.4g}") if isinstance(value, float) else value for key, value in row.items()
                }
                rows.append(rounded | {"hardware": row.get("hardware", hardware)})
                columns = list({column: None for row in rows for column in row})
                (args.output / f"{name}.csv").write_text("\n".join(to_csv(columns, rows).splitlines()) + "\n", "utf-8")
        print_table(columns, ([row.get(column, "") for column in columns] for row in rows))


if __name__ == "__main__":
    main()
