"""How well the trust estimate ranks masks by their Dice, within each organ, on ACDC's test volumes."""

from collections.abc import Iterator

from scipy.stats import spearmanr

from bench import Bench, Row, warpseg
from races import short_acdc_run
from warpseg.tables import read_csv


def measure(bench: Bench) -> Iterator[Row]:
    for seed in bench.seeds:
        (data, run), masks = short_acdc_run(bench, seed), bench.scratch / str(seed)
        warpseg("segment", run, data / "test/images", "-o", masks, "--device", bench.device)
        warpseg("score", masks, data / "test/labels", "-o", masks)
        scores = read_csv(masks / "scores.csv", ["case", "name", "unit"])
        found = {(row["case"], row["name"]): row for row in read_csv(masks / "volumes.csv", ["case", "name"])}
        for organ in dict.fromkeys(row["name"] for row in scores):
            rows = [row | found[row["case"], organ] for row in scores if row["name"] == organ]
            dice = [row["dice"] for row in rows]
            ranks = {
                f"by_{key}": float(spearmanr([r[key] for r in rows], dice).statistic) for key in ("trust", "voxels")
            }
            yield {"seed": seed, "organ": organ, "volumes": len(rows)} | ranks
