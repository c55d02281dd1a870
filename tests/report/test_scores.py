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
    assert mean == ["mean", "2", "0.8750", f"{diagonal / 8:.2f}", f"{diagonal / 8:.2f}", "0.8750", "1", "0"]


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
