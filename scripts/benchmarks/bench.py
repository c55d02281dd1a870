"""What the benchmarks share: their inputs, and timing a command."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

PEERS = Path(__file__).parent / "peers"
type Row = dict[str, Any]
# A small process in between, since a child's peak memory starts from its parent's.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print("\\n", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(code)
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    gigabytes: float  # the peak of resident memory
    output: str

    @property
    def figure(self) -> float:
        """What the command printed last."""
        return float(self.output.split()[-1])


def python(*words: object, program: Path | str = sys.executable) -> Timed:
    done = subprocess.run([sys.executable, "-c", _LAUNCH, program, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    output, _, usage = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, usage.split())
    return Timed(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, output.strip())


def warpseg(*words: object) -> Timed:
    return python("-m", "warpseg", *words)


def bundle(config: Path, inputs: Path, output: Path, *words: object) -> Timed:
    folders = ["--dataset_dir", inputs, "--output_dir", output]
    return python("-m", "monai.bundle", "run", "--config_file", config, *folders, *words)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def against(work: str, ours: float, peer: str, theirs: float, **more: object) -> Row:
    return {"work": work, "seconds": ours, "peer": peer, "peer_seconds": theirs, "ratio": theirs / ours} | more


def medians(rounds: Iterable[Iterable[Row]]) -> Iterator[Row]:
    """A machine's pace drifts, so each ratio is taken within a round, and its range is kept."""
    for rows in zip(*map(list, rounds), strict=True):
        row = {key: median(r[key] for r in rows) if isinstance(one, float) else one for key, one in rows[0].items()}
        yield row | {"least_ratio": min(r["ratio"] for r in rows), "greatest_ratio": max(r["ratio"] for r in rows)}


@dataclass(frozen=True)
class Bench:
    data: Path
    yardstick: Path | None
    kept: Path  # for the long runs, which are not repeated
    scratch: Path
    device: str
    seeds: list[int]
    hardware: str

    def peer(self, script: str, *words: object) -> Timed:
        """Runs a script of peers/ in their own environment, which is made on first use."""
        program, wanted = self.kept / "peers/bin/python", PEERS / "requirements.txt"
        installed = self.kept / "peers/requirements.txt"
        if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
            python("-m", "venv", self.kept / "peers")
            python("-m", "pip", "install", "-r", wanted, program=program)
            installed.write_bytes(wanted.read_bytes())
        return python(PEERS / script, *words, program=program)
