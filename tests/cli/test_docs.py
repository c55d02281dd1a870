"""The docs' examples, run as they are written."""

import re

import numpy as np
import pytest
import torch
from monai.bundle import ConfigWorkflow

from support import CLONE, load, model, warpseg, weights


@pytest.fixture
def examples(tmp_path):
    page = (CLONE / "docs/extending.md").read_text(encoding="utf-8")
    for name, content in re.findall(r"`(\w+\.json)`:\n\n```json\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(content)
    return tmp_path


def test_another_network_and_another_loss(data, examples):
    common = ["--config", examples / "segresnet.json", "--max_steps", 3, "--patch_size", 48, "--report", False]
    warpseg("train", data, "-o", examples / "plain", *common)
    warpseg("train", data, "-o", examples / "focal", *common, "--config", examples / "focal.json")
    assert model(examples / "focal")["network"]["name"].endswith(".SegResNet")
    assert not torch.equal(weights(examples / "plain"), weights(examples / "focal"))
    warpseg("train", data, "-o", examples / "tuned", "--init", examples / "focal", *common[2:])
    assert model(examples / "tuned")["network"] == model(examples / "focal")["network"]
    warpseg("segment", examples / "tuned", data / "images/a.nii.gz", "-o", examples)
    assert load(examples / "a.nii.gz").shape == (48, 40, 10)


def test_the_guided_warp_in_another_bundle(examples):
    def trained(**changes):
        torch.manual_seed(0)
        np.random.seed(0)
        workflow = ConfigWorkflow(str(examples / "guided.json"), logging_file=False, **changes)
        workflow.initialize()
        workflow.run()
        teacher, (images, labels) = workflow.parser.get_parsed_content("teacher"), next(iter(workflow.parser.loader))
        return teacher({"image": images})["teacher_logits"], labels

    logits, labels = trained()
    assert (logits.argmax(1, keepdim=True) == labels).float().mean() > 0.9 > (labels == 0).float().mean()
    for change in ({"elastic#mode": "none"}, {"loss#conf_lambda": 0}):
        assert not torch.equal(trained(**change)[0], logits)
