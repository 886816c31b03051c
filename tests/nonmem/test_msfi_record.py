import pytest

from simest.errors import ModelError
from simest.nonmem import read_nonmem

EXT = "TABLE NO. 1\n ITERATION THETA1 THETA2 SIGMA(1,1) OMEGA(1,1) OBJ\n -1000000000 2.5 31 0.02 0.11 17\n"


def test_a_specification_file_stands_for_the_run_that_wrote_it(write_stream, tmp_path):
    (tmp_path / "first.mod").write_text(write_stream(ESTIMATION="METHOD=1 INTER MSFO=first.msf").read_text())
    path = write_stream(THETA=None, OMEGA=None, SIGMA=None, MSFI=f"{tmp_path}/first.msf NORESCALE")
    with pytest.raises(ModelError, match=r"Put first\.ext beside"):
        read_nonmem(path)
    (tmp_path / "first.ext").write_text(EXT)
    model, data = read_nonmem(path)
    assert (model.thetas, model.values.tolist()) == (("TVCL", "TVV"), [2.5, 31, 0.11, 0.02])
    assert "at those in first.ext" in data.notes[0]
    (tmp_path / "second.mod").write_text((tmp_path / "first.mod").read_text())
    with pytest.raises(ModelError, match=r"needs one stream with MSFO=first\.msf"):
        read_nonmem(path)
