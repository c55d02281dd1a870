import errno
import multiprocessing
import os
import random
import shutil
import signal

import pytest
import torch
from ignite.engine import Events

from support import TINY, abdomen, load, model, save, table, train, train_until_killed, warpseg, weights
from warpseg import RunFolder, Trainer

GUIDED = ["--config", "hard", "--conf_tau", 0.2]
STEPS = 40


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    return train(data, tmp_path_factory.mktemp("unbroken"), *GUIDED, steps=STEPS)


@pytest.fixture
def stop(monkeypatch):
    """Trains, and does something to the process in the middle of step `at`."""

    def work(data, run, *settings, at=15, action=lambda: signal.raise_signal(signal.SIGINT), code=130):
        step = Trainer.step

        def disturbed(trainer, batch):
            if trainer.state.iteration == at:
                action()
            return step(trainer, batch)

        with monkeypatch.context() as patch, pytest.raises(SystemExit, match=str(code)):
            patch.setattr(Trainer, "step", disturbed)
            train(data, run, *GUIDED, *settings, steps=STEPS)
        return run

    return work


def assert_same_run(run, other):
    assert torch.equal(weights(run), weights(other))
    assert model(run) == model(other)
    first, second = ([row | {"seconds": 0} for row in table(one / "history.csv")] for one in (run, other))
    assert first == second
    assert sorted(path.name for path in run.rglob("*")) == sorted(path.name for path in other.rglob("*"))


def test_ten_kills_change_nothing(data, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["warpseg.engine.checkpoints", "warpseg.engine.settings"])  # imported only once

    def in_own_process(work, *arguments, **options):
        process = context.Process(target=work, args=arguments, kwargs=options | {"steps": STEPS})
        process.start()
        process.join()
        return process.exitcode

    run, moments = tmp_path / "killed", random.Random(0)
    for step in (1, 4, 7, 12, 14, 20, 24, 29, 32, 36):  # every fourth step is followed by a save
        moment = {"step": step, "delay": moments.uniform(0, 0.03)}
        assert in_own_process(train_until_killed, data, run, *GUIDED, **moment) == -signal.SIGKILL
    assert in_own_process(train, data, run, *GUIDED) == in_own_process(train, data, tmp_path / "whole", *GUIDED) == 0
    assert_same_run(run, tmp_path / "whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first(data, unbroken, tmp_path, stop, capsys, number):
    handler = signal.getsignal(number)
    stop(data, tmp_path, action=lambda: signal.raise_signal(number), code=128 + number)
    assert signal.getsignal(number) == handler
    assert_same_run(train(data, tmp_path, *GUIDED, steps=STEPS), unbroken)
    assert "Continuing from step 15." in capsys.readouterr().err


def test_a_full_disk_leaves_the_last_checkpoint(data, unbroken, tmp_path, stop, capsys, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        stop(data, tmp_path, action=lambda: patch.setattr(os, "fsync", full), code=1)
    assert_same_run(train(data, tmp_path, *GUIDED, steps=STEPS), unbroken)
    assert "Continuing from step 12." in capsys.readouterr().err


def test_a_run_and_its_data_can_move_while_stopped(data, unbroken, tmp_path, stop):
    run = stop(data, tmp_path / "run").rename(tmp_path / "moved")
    assert_same_run(train(shutil.copytree(data, tmp_path / "data"), run, *GUIDED, steps=STEPS), unbroken)


def test_other_settings_or_data_are_refused_by_name(data, tmp_path, stop, refused):
    data = shutil.copytree(data, tmp_path / "data")
    run = stop(data, tmp_path / "run")
    command = ["train", data, "-o", run, *TINY, *GUIDED, "--max_steps", STEPS]
    refused(*command, "--optimizer#weight_decay", 0, saying=["optimizer#weight_decay: is 0, but 0.01"])
    refused("import", "any.pth", "-o", run, saying=["unfinished run"])
    save(data / "images/e.nii.gz", *abdomen(9)[::2]), save(data / "labels/e.nii.gz", *abdomen(9)[1:])
    assert "has changed" not in refused(*command, saying=["e: is not among the"])
    for file in data.glob("*/e.nii.gz"):
        file.unlink()
    case = model(run)["training"]["val_cases"][0]
    labels = load(data / f"labels/{case}.nii.gz")
    labels[20:24, 20:24, 5] = 4
    save(data / f"labels/{case}.nii.gz", labels, abdomen(0)[2])
    refused(*command, saying=[f"{case}: has changed among the validation cases"])


def test_the_budget_chosen_at_the_start_holds_on_another_device(data, tmp_path, monkeypatch):
    def interrupt(_, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=12), lambda: signal.raise_signal(signal.SIGINT))

    command = ["train", data, "-o", tmp_path, *TINY, "--device", "cpu"]
    monkeypatch.setattr("warpseg.engine.progress.ProgressBar.attach", interrupt)
    monkeypatch.setattr("warpseg.engine.schedule._DEFAULT_STEPS", {"cpu": (30, 30)})
    with pytest.raises(SystemExit, match="130"):
        warpseg(*command)
    monkeypatch.setattr("warpseg.engine.schedule._DEFAULT_STEPS", {"cpu": (5, 5)})
    warpseg(*command)
    assert len(table(tmp_path / "history.csv")) == 30


def test_an_unfinished_run_says_so_when_it_segments(data, tmp_path, stop, refused, capsys):
    scan = [data / "images/a.nii.gz", "-o", tmp_path / "masks"]
    refused("segment", stop(data, tmp_path / "early", "--val_fraction", 0), *scan, saying=["no model yet"])
    warpseg("segment", stop(data, tmp_path / "late"), *scan)
    assert "the run is unfinished" in capsys.readouterr().err


def test_a_second_training_is_refused(data, tmp_path, refused):
    with RunFolder(tmp_path).lock():
        refused("train", data, "-o", tmp_path, *TINY, "--max_steps", 3, saying=["another training"])
