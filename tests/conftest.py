import os
from pathlib import Path

import hypothesis
import pytest

from support import EASY, make_data, make_pictures, make_sources, train, warpseg

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real():
    if "WARPSEG_TEST_DATA" not in os.environ:
        pytest.skip("WARPSEG_TEST_DATA is not set")
    return Path(os.environ["WARPSEG_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def run(tmp_path_factory, data):
    """A small CT model, trained far enough to find organs."""
    return train(data, tmp_path_factory.mktemp("run"), *EASY, steps=250)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    make_pictures(folder / "train")
    make_pictures(folder / "test", first_seed=1)
    return folder


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """A folder of made-up public sets, and what they hold."""
    folder = tmp_path_factory.mktemp("sources")
    return folder, make_sources(folder)


@pytest.fixture
def few_collages(monkeypatch):
    monkeypatch.setattr("warpseg.datasets.collages.SIZES", {"train": 200, "val": 200, "test": 200})


@pytest.fixture
def refused(tmp_path, capsys):
    """Runs a command that must fail with a message holding each of `saying`, and change no file."""

    def snapshot():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def check(*words, saying):
        before = snapshot()
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            warpseg(*words)
        errors = "\n".join(line for line in capsys.readouterr().err.splitlines() if line.startswith("error: "))
        assert exit.value.code == 1
        for part in saying:
            assert str(part) in errors
        assert snapshot() == before
        return errors

    return check
