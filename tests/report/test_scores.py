import numpy as np
import pytest

from support import abdomen, make_data, save, table, warpseg


@pytest.fixture
def scored(tmp_path):
    names = {"0": "background", "1": "=1+1", "2": "b", "3": "c", "4": "d", "6": "absent"}
    make_data(tmp_path / "data", ["@a", "b"], {"labels": names})
    for seed, name in enumerate(["@a", "b_0000"]):
        _, labels, affine = abdomen(seed)
        save(tmp_path / f"masks/{name}.nii", np.where(labels == 4, 0, labels) if seed else labels, affine)
    return ["score", tmp_path / "masks", tmp_path / "data/labels", "-o", tmp_path / "out"]


def test_table_and_summary(scored, tmp_path, capsys):
    warpseg(*scored)
    rows = table(tmp_path / "out/scores.csv")
    assert list(rows[0]) == ["case", "label", "name", "dice", "hd95", "assd", "nsd", "unit"]
    assert list(rows[0].values()) == ["'@a", "1", "'=1+1", "1.0", "0.0", "0.0", "1.0", "mm"]
    assert len(rows) == 8
    diagonal = np.linalg.norm([360, 300, 200])
    assert float(rows[-1]["hd95"]) == pytest.approx(diagonal)
    mean = capsys.readouterr().out.splitlines()[-1].split()
    assert mean == ["mean", "2", "0.8750", "0.7500", "to", "1.0000", *[f"{diagonal / 8:.2f}"] * 2, "0.8750", "1", "0"]


def test_transunet_protocol(scored, tmp_path):
    warpseg(*scored, "--protocol", "transunet")
    rows = table(tmp_path / "out/scores.csv")
    assert [float(row["dice"]) for row in rows] == [1, 1, 1, 1, 0, 1, 1, 1, 0, 0]
    assert {(row["hd95"], row["assd"], row["unit"]) for row in rows} == {("0.0", "", "voxel")}


def test_a_missing_mask_is_not_left_out_of_the_mean(scored, tmp_path, refused):
    (tmp_path / "masks/@a.nii").unlink()
    refused(*scored, saying=["@a.nii.gz: has no mask"])


def test_a_mask_in_another_space(scored, tmp_path, refused):
    save(tmp_path / "masks/@a.nii", abdomen(0)[1], np.eye(4))
    refused(*scored, saying=["@a.nii: does not cover the same space"])


def test_an_edited_table_is_kept(scored, tmp_path, refused):
    warpseg(*scored)
    (tmp_path / "out/scores.csv").write_text("with my notes")
    refused(*scored, saying=["scores.csv", "has changed"])


def test_intervals_resample_patients_and_differences_go_pair_by_pair(tmp_path, capsys):
    def bar(folder, case, length, invented=0):
        voxels = np.zeros((12, 4, 4), np.uint8)
        voxels[:length], voxels[11] = 1, invented
        save(tmp_path / folder / f"{case}.nii", voxels, np.eye(4))

    # Against a truth of 10, a length of n has Dice 2n / (n + 10).
    for case, ours, theirs in [("x_ed", 10, 6), ("x_es", 10, 10), ("y", 6, 10), ("z", 6, 2)]:
        bar("labels", case, 10), bar("ours", case, ours), bar("theirs", case, theirs, invented=2 * (case == "y"))
    (tmp_path / "dataset.json").write_text('{"patients": {"anna": ["y", "z"]}}')
    command = ["score", tmp_path / "ours", tmp_path / "labels", "-o", tmp_path / "out"]
    warpseg(*command, "--against", tmp_path / "theirs")
    organ, _ = table(tmp_path / "out/summary.csv")
    assert [float(organ[key]) for key in ("cases", "patients", "dice", "dice_low", "dice_high")] == [
        4,
        2,
        0.875,
        0.75,
        1,
    ]
    gains = {(row["case"], row["label"]): float(row["dice"]) for row in table(tmp_path / "out/differences.csv")}
    expected = {("x_ed", "1"): 0.25, ("x_es", "1"): 0, ("y", "1"): -0.25, ("y", "2"): 1, ("z", "1"): 0.75 - 1 / 3}
    assert gains == pytest.approx(expected)
    compared = table(tmp_path / "out/comparison.csv")[0]
    assert [float(compared[key]) for key in ("dice_low", "dice_high")] == pytest.approx([(0.5 - 1 / 3) / 2, 0.125])
    assert "only 2 patients" in capsys.readouterr().err
    warpseg(*command)
    assert not (tmp_path / "out/comparison.csv").exists()


def test_the_other_masks_must_be_whole_too(scored, tmp_path, refused):
    save(tmp_path / "other/@a.nii", *abdomen(0)[1:])
    refused(*scored, "--against", tmp_path / "other", saying=["b.nii.gz: has no mask of its name in", "other"])
    refused(*scored, "--against", tmp_path / "other/@a.nii", saying=["does not hold the same cases"])
