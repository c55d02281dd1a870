"""A run folder in other people's hands."""

import json
import shutil

import monai.bundle
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser, ConfigWorkflow
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from support import load, make_data, table, train, warpseg
from warpseg import load_network, read_model

NAMES = {"1": "$1 / 0", "2": "%fat", "3": "@#kidney", "4": "<b>|spleen"}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Moved, and without its data."""
    folder = tmp_path_factory.mktemp("shared")
    train(make_data(folder / "data", description={"labels": NAMES}), folder / "made", "--report", True)
    shutil.rmtree(folder / "data")
    return (folder / "made").rename(folder / "run")


def test_metadata_has_what_the_specification_requires(shared):
    metadata = json.loads((shared / "configs/metadata.json").read_text())
    required = "version monai_version pytorch_version numpy_version required_packages_version task description"
    assert {*required.split(), "authors", "copyright"} < metadata.keys()
    formats = metadata["network_data_format"]
    keys = "type format modality num_channels spatial_shape dtype value_range is_patch_data channel_def"
    assert formats["inputs"]["image"].keys() == formats["outputs"]["pred"].keys() == set(keys.split())
    assert (formats["inputs"]["image"]["format"], formats["outputs"]["pred"]["num_channels"]) == ("hounsfield", 5)
    assert r"| 4 | \<b\>\|spleen |" in (shared / "docs/README.md").read_text(encoding="utf-8")
    assert (shared / "LICENSE").is_file()


def test_monais_checks_pass(shared):
    config, metadata = (str(shared / "configs" / name) for name in ("inference.json", "metadata.json"))
    workflow = ConfigWorkflow(config, workflow_type="infer", logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []
    monai.bundle.verify_net_in_out("network_def", metadata, config)


@pytest.mark.filterwarnings("ignore:parsing config_file")
@pytest.mark.parametrize("kind", ["train", "inference"])
def test_monai_loads_it(shared, kind):
    theirs = monai.bundle.load("run", bundle_dir=shared.parent, workflow_type=kind, device="cpu").eval()
    image = torch.randn(1, 1, 48, 32)
    assert torch.equal(theirs(image), load_network(shared, read_model(shared))(image))


def test_the_parts_that_monai_label_takes_give_the_same_mask(data, run, tmp_path):
    parser = ConfigParser()
    parser.read_config(run / "configs/inference.json")
    parser["bundle_root"] = str(run)
    (read,), inferer, network = map(parser.get_parsed_content, ("preprocessing", "inferer", "network_def"))
    mask = inferer(read({"image": str(data / "images/a.nii.gz")})["image"][None], network)
    warpseg("segment", run, data / "images/a.nii.gz", "-o", tmp_path)
    assert np.array_equal(mask[0, 0], load(tmp_path / "a.nii.gz"))


def test_tensorboard_gets_the_history(data, tmp_path):
    events = EventAccumulator(str(train(data, tmp_path, "--config", "tensorboard") / "tensorboard")).Reload()
    history = table(tmp_path / "history.csv")
    for column in ("loss", "val_dice"):
        expected = [float(row[column]) for row in history if row[column]]
        assert [event.value for event in events.Scalars(column)] == pytest.approx(expected, rel=1e-4)


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_a_run_is_data(shared, data, tmp_path, refused):
    run, sprung = shutil.copytree(shared, tmp_path / "run"), tmp_path / "sprung"
    expression = f"$open({str(sprung)!r}, 'w')"
    segment, export = (
        ["segment", run, data / "images/a.nii.gz", "-o", tmp_path],
        ["export", run, "-o", tmp_path / "a.onnx"],
    )
    init = ["train", data, "-o", tmp_path / "tuned", "--init", run, "--max_steps", 1, "--patch_size", 48]
    description, original = json.loads((run / "model.json").read_text()), (run / "models/model.pt").read_bytes()

    def describe(**changes):
        (run / "model.json").write_text(json.dumps(description | changes))

    for name in ("torch.nn.Identity", "warpseg.networks.weights.Path", "warpseg.__main__.main"):
        describe(network={"name": name, "arguments": {}})
        for command in (segment, export, init):
            refused(*command, saying=[name, "--trust"])
    for argument in (expression, {"_target_": "builtins.open", "file": str(sprung), "mode": "w"}):
        describe(network={"name": "warpseg.SwinUNet", "arguments": {"width": argument}})
        refused(*init, saying=["not plain values"])
        refused(*segment, saying=["do not fit"])
    describe(format=99)
    refused(*segment, saying=["Upgrade"])
    describe()

    torch.save({"weight": Trap(sprung)}, run / "models/model.pt")
    for command in (segment, export, init):
        refused(*command, saying=["model.pt", "more than plain weights"])
    warpseg("report", run)
    np.savez(run / "samples.npz", image_0=np.array([Trap(sprung)]))
    refused("report", run, saying=["not as warpseg wrote it"])
    (run / "samples.npz").unlink()
    (run / "models/model.pt").write_bytes(original)

    for config in (run / "configs").glob("*.json"):
        config.write_text(json.dumps(dict.fromkeys(["initialize", "run", "network_def", "imports"], expression)))
    for command in (segment, export, init, ["report", run]):
        warpseg(*command)
    assert not sprung.exists()
    ConfigWorkflow(str(run / "configs/inference.json"), logging_file=False).initialize()[0].close()
    assert sprung.exists()  # so the trap does work
