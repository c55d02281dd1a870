import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from support import abdomen, make_data, save, train, warpseg

NAMES = ["<script>", "b", "c"]
LABELS = {"1": '"><img src=x onerror=alert(1)>', "2": "$x^{", "3": "腎臓", "4": "=spleen"}


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(file.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    data = make_data(folder / "data", NAMES, {"labels": LABELS})
    for seed, (name, shift) in enumerate(zip(NAMES, (1, 3, 0), strict=True)):
        _, labels, affine = abdomen(seed)
        save(folder / f"masks/{name}.nii.gz", np.roll(labels, shift, 0), affine)
    warpseg("score", folder / "masks", data / "labels", "-o", folder / "scores", "--against", data / "labels")
    moved = folder.rename(folder.with_name("moved project"))
    warpseg("report", moved / "scores", "--scans", moved / "data/images")
    train(moved / "data", moved / "run", "--config", "hard", "--report", True, steps=6)
    return moved


@pytest.mark.parametrize(("kind", "pictures"), [("run", 2), ("scores", 4)])
def test_a_page_is_whole_and_names_stay_text(project, kind, pictures):
    page = Page(project / kind / "report.html")
    assert all(link.startswith("data:") for link in page.links)
    assert (page.tags.count("img"), page.tags.count("script")) == (pictures, 0)
    assert all(name in page.text for name in LABELS.values())
    assert "'=spleen" not in page.text


def test_the_worst_case_comes_first(project):
    text = Page(project / "scores/report.html").text
    assert re.findall(r"(\S+): Dice", text) == ["b", "<script>", "c"]
    assert "minus the others" in text


def test_a_runs_page_is_made_again_from_the_run_alone(project, tmp_path):
    run = shutil.copytree(project / "run", tmp_path / "run", ignore=shutil.ignore_patterns("report.html", "models"))
    warpseg("report", run)
    assert (run / "report.html").read_bytes() == (project / "run/report.html").read_bytes()
    assert "trained with the warp in mode hard" in Page(run / "report.html").text
    with np.load(run / "samples.npz") as samples:
        assert not np.array_equal(samples["image_0"], samples["warped_image_0"])


def test_scores_whose_masks_are_gone_still_get_their_tables(project, tmp_path):
    warpseg("report", shutil.copytree(project / "scores", tmp_path / "scores"))
    assert Page(tmp_path / "scores/report.html").tags.count("img") == 1


def test_nothing_stale_is_shown(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    shutil.copy(copy / "data/labels/b.nii.gz", copy / "masks")
    warpseg("report", copy / "scores")
    assert re.findall(r"(\S+): Dice", Page(copy / "scores/report.html").text) == ["<script>", "c"]
    warpseg("score", copy / "masks", copy / "data/labels", "-o", copy / "scores")
    assert not (copy / "scores/report.html").exists()


def test_a_missed_organ_and_a_lone_patient_are_explained(tmp_path):
    _, labels, affine = abdomen(0)
    mask = save(tmp_path / "a.nii", labels * (labels != labels.max()), affine)
    warpseg("score", mask, save(tmp_path / "labels/a.nii", labels, affine), "-o", tmp_path)
    warpseg("report", tmp_path)
    text = Page(tmp_path / "report.html").text
    assert "Organs with Dice 0: 1." in text
    assert "One patient gives no interval." in text


def test_ignored_voxels_are_not_pictured_as_errors(tmp_path):
    _, labels, affine = abdomen(0)
    ignored, pages = np.indices(labels.shape)[2] % 2 == 1, []
    save(tmp_path / "labels/a.nii", np.where(ignored, 9, labels), affine)
    (tmp_path / "dataset.json").write_text('{"labels": {"ignore": 9}}')
    for mask in (labels, labels * ~ignored):
        warpseg("score", save(tmp_path / "a.nii", mask, affine), tmp_path / "labels/a.nii", "-o", tmp_path)
        warpseg("report", tmp_path)
        pages.append((tmp_path / "report.html").read_bytes())
    assert pages[0] == pages[1]


def test_refusals(project, tmp_path, refused):
    refused("report", tmp_path, saying=["no run, study or scores.csv"])
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "data/images/b.nii.gz").unlink()
    refused("report", copy / "scores", "--scans", copy / "data/images", saying=["no scan named b"])
    scores = copy / "scores/scores.csv"
    scores.write_bytes(scores.read_bytes().replace(b",", b";"))
    refused("report", copy / "scores", saying=[scores, "commas"])


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the path")
@pytest.mark.parametrize("kind", ["run", "scores"])
def test_chromium_has_no_error_and_fetches_nothing(project, tmp_path, kind):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr"]
    flags += [f"--user-data-dir={tmp_path}", *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)]

    def open_page(file):
        return subprocess.run(
            ["chromium", *flags, "--dump-dom", file.as_uri()], capture_output=True, encoding="utf-8", timeout=60
        )

    # The page's own policy forbids every fetch, and a forbidden fetch is an error on the console.
    result = open_page(project / kind / "report.html")
    assert "onerror=alert(1)&gt;" in result.stdout
    assert "CONSOLE" not in result.stderr
    fetching = tmp_path / "fetching.html"
    fetching.write_text(result.stdout.replace("<h1>", '<img src="x.png"><h1>'), encoding="utf-8")
    assert "CONSOLE" in open_page(fetching).stderr
