"""Dice on test patients after `warpseg train DATA/train --max_minutes 10`, as a CSV row per seed.

python scripts/benchmarks/ten_minutes.py DATA -o DIR [--seeds 0 1 2]
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path


def warpseg(*words: object) -> str:
    command = [sys.executable, "-m", "warpseg", *map(str, words)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="with train/ and test/")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    print("data,seed,seconds,steps,dice,hd95")
    for seed in args.seeds:
        run, start = args.output / f"seed{seed}", time.perf_counter()
        warpseg("train", args.data / "train", "-o", run, "--max_minutes", 10, "--seed", seed)
        seconds = time.perf_counter() - start
        warpseg("segment", run, args.data / "test/images", "-o", run / "masks")
        summary = warpseg("score", run / "masks", args.data / "test/labels", "-o", run)
        _, _, dice, hd95, *_ = summary.splitlines()[-1].split()
        steps = json.loads((run / "model.json").read_text())["training"]["steps"]
        print(args.data.name, seed, round(seconds), steps, dice, hd95, sep=",", flush=True)


if __name__ == "__main__":
    main()
