import pytest

from simest.cli import main
from simest.data import read_data
from simest.model import load_model
from simest.nonmem import read_nonmem

STREAM = """$PROBLEM made up
$INPUT ID TIME AMT CP=DV
$DATA run.csv
$SUBROUTINES ADVAN1 TRANS2
$PK CL = THETA(1) * EXP(ETA(1))
V = THETA(2)
S1 = V
$ERROR Y = F + EPS(1)
$THETA (0, 2) ; TVCL
 (0, 20) ; TVV
$OMEGA 0.09 ; IIV CL
$SIGMA 1e-5 ; ADD
"""
ROWS = "1 0 100 .\n1 1 . 4\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.mod").write_text(STREAM)
    (tmp_path / "run.csv").write_text(ROWS)
    return tmp_path


def test_the_model_is_printed_with_the_users_labels(capsys):
    assert main(["convert", "run.mod"]) == 0
    assert "  CL: TVCL * exp(IIV_CL)\n" in capsys.readouterr().out


def test_a_stream_converts_and_converts_back_without_touching_its_data(folder):
    assert main(["convert", "run.mod", "run.yaml"]) == 0
    assert load_model("run.yaml").spec == read_nonmem("run.mod")[0].spec
    assert read_data("run_data.csv").columns["DV"].tolist() == [0, 4]
    assert main(["convert", "run.yaml", "back.mod", "--data", "run_data.csv"]) == 0
    assert read_nonmem("back.mod")[0].names == ("TVCL", "TVV", "IIV_CL", "ADD")
    assert (folder / "run.csv").read_text() == ROWS


@pytest.mark.parametrize("output", ["run.mod", "run.ctl"])
def test_nothing_is_overwritten(folder, capsys, output):
    assert main(["convert", "run.mod", output]) == 1
    assert "would be overwritten" in capsys.readouterr().err
    assert ((folder / "run.mod").read_text(), (folder / "run.csv").read_text()) == (STREAM, ROWS)
