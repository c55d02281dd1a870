import numpy as np
import pytest
from PIL import Image

from support import make_data, make_pictures, table, warpseg
from warpseg.metrics.coverage import covered, principal_plane


def test_a_hand_worked_case():
    # The third nearest point of another owner is 3 away from 0, and 7 away from 10. Its own 10.1 does not count.
    known, owners = np.array([[0.0], [1], [2], [3], [4], [10], [10.1]]), np.array([0, 1, 2, 3, 4, 5, 5])
    new = np.array([[-3.1], [-2.9], [18.1], [18.3]])  # 10.1 reaches 8.1, to 2
    assert covered(new, known, owners).tolist() == [False, True, True, False]


def test_a_small_set_weighs_as_much_as_a_large_one_in_the_plane():
    many = np.random.default_rng(0).normal(size=(500, 3)) * [1, 0.1, 0.1]
    np.testing.assert_allclose(
        abs(principal_plane([many, np.array([[0, 0, 3.0]])])), [[0, 1], [0, 0], [1, 0]], atol=0.1
    )


def shares(folder):
    return {row["case"]: float(row["covered"]) for row in table(folder / "coverage.csv")}


def test_pictures_of_another_kind_are_not_covered(pictures, tmp_path, capsys):
    new = make_pictures(tmp_path / "new", first_seed=2)
    Image.new("RGB", (30, 20), "red").save(new / "=red.png")
    warpseg("coverage", pictures, new, "-o", tmp_path / "out", "--bundle", "classification")
    found = shares(tmp_path / "out")
    assert f"Coverage: {np.mean(list(found.values())):.2f}" in capsys.readouterr().out
    assert found.pop("'=red.png") == 0
    assert np.mean(list(found.values())) > 0.8
    assert Image.open(tmp_path / "out/coverage.png").format == "PNG"


def test_one_patient_or_no_scans_are_refused(data, tmp_path, refused):
    one = make_data(tmp_path / "one", names=["a"])
    refused("coverage", one, data, "-o", tmp_path / "out", saying=["one patient"])
    refused("coverage", data, tmp_path / "nothing", "-o", tmp_path / "out", saying=["does not exist"])


@pytest.mark.parametrize(("new", "low", "high"), [("chaos_mr/test", 0.8, 1), ("btcv_ct", 0, 0.2)])
def test_mr_covers_mr_and_not_ct(real, tmp_path, monkeypatch, new, low, high):
    monkeypatch.setattr("warpseg.studies.coverage._TRAINING", 80)
    monkeypatch.setattr("warpseg.studies.coverage._OF_A_SCAN", 8)
    warpseg("coverage", real / "chaos_mr/train/images", real / new, "-o", tmp_path)
    assert low <= np.mean(list(shares(tmp_path).values())) <= high
