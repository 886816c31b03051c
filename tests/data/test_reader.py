import datetime
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simest.data import read_columns, read_data, write_data
from simest.errors import DataError

CLEAN = "ID,TIME,AMT,DV,WT\n1,0,100,.,70.5\n1,1.5,.,5.25,70.5\n2,0,100,.,81\n2,2,.,4.125,81\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".5", ",5").replace(".25", ",25").replace(".125", ",125")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "study.csv"

    def from_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_data(path)

    return from_text


def assert_clean(data):
    assert data.ids.tolist() == [1, 2]
    assert data.offsets.tolist() == [0, 2, 4]
    expected = {"TIME": [0, 1.5, 0, 2], "AMT": [100, 0, 100, 0], "EVID": [1, 0, 1, 0], "WT": [70.5, 70.5, 81, 81]}
    assert {name: data.columns[data.find(name)].tolist() for name in expected} == expected
    assert data.columns["DV"][data.observed].tolist() == [5.25, 4.125]
    assert all(column.dtype == float and column.flags.c_contiguous for column in data.columns.values())


SAVED_AS = {
    "clean": CLEAN,
    "hash header": "#" + CLEAN,
    "at header": "@" + CLEAN,
    "hash header with spaces": "# " + CLEAN.replace(",", " "),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": SEMICOLONS,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in SEMICOLONS.split()),
    "tabs": CLEAN.replace(",", "\t").replace("\t.", "\t"),
    "lined up with tabs": CLEAN.replace(",", "\t").replace("\t100", "\t\t100"),
    "spaces": "  " + CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Study 12: ID and TIME as in the protocol\nExported,today\n\n" + CLEAN,
    "comments": "# ID, TIME, and more\n" + CLEAN + "# the end\n",
    "lower case": CLEAN.lower(),
    "NA": CLEAN.replace(",.,", ",NA,"),
    "units in the header": CLEAN.replace("TIME", "Time (h)").replace("DV", "DV [mg/L]"),
    "a row of units": CLEAN.replace("WT\n", "WT\n,h,mg,mg/L,kg\n"),
    "trailing commas": CLEAN.replace("5\n", "5,,\n"),
    "row names from R": "\n".join(f'"{k or ""}",{line}' for k, line in enumerate(CLEAN.split())),
    "two files joined": CLEAN.replace("2,0,", "ID,TIME,AMT,DV,WT\n2,0,"),
    "NONMEM's table": "TABLE NO.  1\n"
    + CLEAN.replace(",", " ").replace("100", "1.0000D+02").replace("\n2 ", "\n2.0E+00 "),
    "a C column": "C," + CLEAN.replace("\n", "\n.,").removesuffix(".,") + "C,2,3,.,outlier,81\n",
    "a remark over two lines": CLEAN.replace("\n", ",\n").replace("WT,", "WT,NOTE").replace("81,", '81,"a,\n# b"'),
    "a title in Latin-1": "Doses in µg\n".encode("latin-1") + CLEAN.encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert_clean(read(SAVED_AS[form]))


def test_parquet_excel_and_frames_read_like_text(read, tmp_path):
    frame = read(CLEAN).to_frame()[["ID", "TIME", "AMT", "DV", "WT"]]
    frame.to_parquet(tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("PK")
    for row in [
        ["Study 12"],
        [],
        *([cell if cell != "." else None for cell in row.split(",")] for row in CLEAN.split()),
    ]:
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    frames = [frame, frame.convert_dtypes(), frame.astype(str), frame.astype(object).fillna("."), frame.set_index("ID")]
    for source in (tmp_path / "a.parquet", tmp_path / "a.xlsx", frame.astype({"ID": "category"}), *frames):
        assert_clean(read_data(source))


def test_a_frame_can_be_changed_after_it_is_read():
    frame = pd.DataFrame({"ID": [1, 1], "TIME": [0.0, 1.0], "DV": [1.0, 2.0]})
    data = read_data(frame)
    frame.loc[0, "DV"] = 9
    assert data.columns["DV"].tolist() == [1, 2]
    assert read_data(data) is data


def test_a_dot_is_a_reported_skip_and_not_a_zero(read):
    data = read("ID,TIME,AMT,DV\n1,0,100,.\n1,1,.,5\n1,2,.,.\n")
    assert data.columns["EVID"].tolist() == [1, 0, 0]
    assert data.observed.tolist() == [False, True, False]
    assert [note.split("study.csv, ")[1] for note in data.notes] == ["row 4: skipped, as DV is missing."]


def test_cmt_may_be_written_with_a_decimal(read):
    assert read("ID,TIME,AMT,CMT,DV\n1,0,100,2.0,.\n1,1,.,.,5\n").columns["CMT"].tolist() == [2, 0]


@pytest.mark.parametrize("text", ["ID,TIME,AMT\n1,0,100\n1,1,.\n", "ID,TIME,AMT,DV\n1,0,100,.\n1,1,.,.\n"])
def test_a_design_has_samples_to_simulate(read, text):
    assert read(text).observed.tolist() == [False, True]


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
def test_numbers_survive_writing_and_reading_exactly(tmp_path_factory, values):
    values = [1013201, 0.1 + 0.2, *values]
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    write_data(read_data(pd.DataFrame({"ID": 1, "TIME": 0, "DV": 1, "X": values})), path)
    assert read_data(path).columns["X"].tolist() == values


@pytest.mark.parametrize(
    "ids",
    [["A-1", "B 2"], ["01", "1"], ["1.1", "1.10"], ["9007199254740992", "9007199254740993"], ["Müller", "Möller"]],
)
def test_labels_that_differ_are_different_subjects(read, ids):
    assert read("ID,TIME,DV\n" + "".join(f"{label},0,1\n" for label in ids)).ids.tolist() == ids


def test_a_data_frame_is_written_as_the_table_that_it_reads_as(tmp_path):
    write_data(pd.DataFrame({"ID": [7, 7], "TIME": [0, 2.5], "AMT": [9, 0], "DV": [None, 4]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "ID,TIME,AMT,DV,EVID,MDV\n7,0,9,.,1,1\n7,2.5,0,4,0,0\n"


def test_a_hostile_label_is_written_as_text(read, tmp_path):
    write_data(read("ID,TIME,DV,=X\n=cmd(),0,1,-2\n"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "ID,TIME,DV,'=X,EVID,MDV\n'=cmd(),0,1,-2,0,0\n"


def test_an_id_may_recur_in_another_study(read):
    data = read("STUDY,ID,TIME,DV\n1,1,0,1\n1,2,0,1\n2,2,0,1\n2,1,0,1\n")
    assert data.ids.tolist() == ["1/1", "1/2", "2/2", "2/1"]


@pytest.mark.parametrize(
    ("header", "first", "second", "hours"),
    [
        ("TIME", "8:00", "09:30", 1.5),
        ("TIME", "11:30 AM", "12:15:00 pm", 0.75),
        ("TIME", "2024-02-28 23:00", "2024-03-01T01:00:00", 26),
        ("TIME", "2024-03-31T01:00+01:00", "2024-03-31T04:00+02:00", 2),
        ("DATE,TIME", "12/31/2023,23:00", "1/1/2024,1:00", 2),
        ("DATE,TIME", "31.12.2023,23:00", "01.01.2024,1:00", 2),
        ("DATE,TIME", "01FEB2024,8:00", "2-Feb-24,8:00", 24),
        ("DAT1,TIME", "01/02/2024,8:00", "02/02/2024,8:00", 24),
        ("DATE,TIME", "1,8:00", "3,9:00", 49),
    ],
)
def test_clock_times_become_hours_since_the_first_row(read, header, first, second, hours):
    data = read(f"ID,{header},DV\n1,{first},1\n1,{second},1\n2,{second},1\n")
    assert data.columns["TIME"].tolist() == [0, hours, 0]


def test_timestamps_and_durations_become_hours(tmp_path):
    times = pd.to_datetime(["2024-03-31 00:30", "2024-03-31 02:00"])
    for column in (times, times.tz_localize("UTC").tz_convert("Europe/Berlin"), times - times[0], times.time):
        frame = pd.DataFrame({"ID": 1, "TIME": column, "DV": 1})
        assert read_data(frame).columns["TIME"].tolist() == [0, 1.5]
    book = openpyxl.Workbook()
    book.active.append(["ID", "DATE", "TIME", "DV"])
    for day in (1, 2):
        book.active.append([1, datetime.date(2024, 2, day), datetime.time(8, 15 * day), 1])
    book.save(tmp_path / "a.xlsx")
    assert read_data(tmp_path / "a.xlsx").columns["TIME"].tolist() == [0, 24.25]


def test_text_is_an_error_only_in_a_column_that_is_used(read):
    data = read("ID,TIME,DV,MDV,SEX\n1,0,BLQ,1,0\n1,1,2,0,F\n")
    assert "row 3: SEX is 'F'" in data.unusable["SEX"]
    assert data.observed.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("ID,TIME,DV\n", "no rows"),
        ("SUBJ,TIME,DV\n1,0,1\n", "no ID column.*SUBJ"),
        ("ID,T,DV\n1,0,1\n", "no TIME column"),
        ("1,0,1\n1,1,2\n", "no ID column"),
        ("ID,TIME,DV,dv\n1,0,1,1\n", "2 columns named DV"),
        ("ID,TIME,DV\n1,0,1\n\n1,1,BLQ\n", "row 4: DV is 'BLQ'"),
        ("ID,TIME,DV\n1,0,inf\n", "row 2: DV is 'inf'"),
        ("ID,TIME,DV\n1,0,1\n,1,1\n", "row 3: ID is missing"),
        ("ID,TIME,DV\n1,0,1\n2,0,1\n1,1,1\n", "row 4: ID 1 comes back.*row 2"),
        ("ID,TIME,DV\n1,0,1\n1,1,2,5\n", "row 3 has 4 cells.*decimal comma"),
        ("ID,TIME,DV\n1,0,1\nTotal,0,1\n", "row 3: ID is 'Total'"),
        ("ID,TIME,DV\n1,0,1\n1,1\n", "row 3 has 2 cells"),
        ('ID,TIME,DV,NOTE\n1,0,1,"open\n1,1,2,x\n', "row 2: a quotation mark"),
        ('ID,TIME,AMT,DV\n1,0,"1,000",.\n1,1,.,2.5\n', "row 2: AMT is '1,000'.*thousands"),
        ("ID;TIME;AMT;DV\n1;0;1.000;.\n1;1;.;2,5\n", "row 2: AMT is '1.000'.*thousands"),
        ("ID,DATE,TIME,DV\n1,01/02/2024,8:00,1\n1,02/02/2024,8:00,1\n", "row 3.*day or the month first"),
        ("ID,TIME,DV\n1,8:00,1\n1,8:75,1\n", "row 3: the time '8:75'"),
        ("ID,TIME,DV\n1,0,1\n".encode("utf-16"), "not UTF-8"),
        pytest.param("ID,TIME," + "x" * 200_000, "over 100,000 characters", id="long"),
    ],
)
def test_an_ambiguous_or_broken_table_is_refused_with_its_place(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx", "absent.csv", ""])
def test_a_file_that_is_no_table_is_refused(tmp_path, name):
    if name.startswith("a."):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(DataError, match=tmp_path.name):
        read_data(tmp_path / name)


PIECES = [*',;\t "\n\r#.:-C01', "ID", "TIME", "1e999", "NA", "8:00", "2024-01-01", "1/2/3", "é", "\\", "1,000", "-2"]


@settings(max_examples=400)
@given(
    st.sampled_from([form for form in SAVED_AS.values() if isinstance(form, str)]),
    st.lists(
        st.tuples(st.integers(0, 150), st.integers(0, 6), st.sampled_from(PIECES) | st.text(max_size=3)), max_size=4
    ),
)
def test_a_damaged_table_is_read_or_refused(read, text, edits):
    for at, removed, piece in edits:
        text = text[:at] + piece + text[at + removed :]
    try:
        data = read(text)
    except DataError as error:
        data = str(error)
    assert "study.csv" in data if isinstance(data, str) else np.isfinite(data.columns["TIME"]).all()


def test_every_reference_table_is_read_as_it_stands(shared):
    for path in (shared / "nonmem").glob("*/data.*"):
        frame = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
        data = read_data(path)
        assert all(np.allclose(data.columns[name], frame[name], 1e-15, 0) for name in frame.columns.drop("ID")), path


def test_importing_the_packages_loads_no_table_library():
    code = "import sys, simest.data, simest.nonmem; sys.exit('pandas' in sys.modules or 'pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("separator", "cells", "values"),
    [
        (",", ['"2,750.0"', "80"], [2750, 80]),
        (",", ['"2,750.5"', '"3,000"'], [2750.5, 3000]),
        (",", ['"1,200,000"', "0.5"], [1.2e6, 0.5]),
        (";", ["2.750,5", "0,25"], [2750.5, 0.25]),
        (";", ["2\u202f750,5", "1'000"], [2750.5, 1000]),
    ],
)
def test_marks_that_can_only_group_thousands_are_read(read, separator, cells, values):
    rows = [["ID", "TIME", "AMT"], *(["1", "0", cell] for cell in cells)]
    assert read("\n".join(map(separator.join, rows))).columns["AMT"].tolist() == values


def test_rows_above_a_repeated_header_are_kept_whatever_the_ids(read):
    assert read("ID,TIME,DV\nA,0,1\nID,TIME,DV\nB,0,1\n").ids.tolist() == ["A", "B"]


def test_subjects_without_a_dose_and_doses_under_another_name_get_a_note(read):
    assert "no dose for ID 2" in read(CLEAN.replace("2,0,100,.,81\n", "")).notes[0]
    assert "Dose is read as a covariate" in read(CLEAN.replace("AMT", "Dose")).notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        'CL (L/h),"OMEGA(2,1)"\n1.5,-2\n3,.\n',
        '\ufeff"","CL (L/h)","OMEGA(2,1)"\r\n"1",1.5,-2\r\n"2",3,NA\r\n',
        "# made by hand\nCL (L/h);OMEGA(2,1)\n1,5;-2\n\n3;\n",
        'sep=,\nEstimates of run 12\nExported,\nCL,"OMEGA(2,1)"\n1.5,-2\n3,\n',
        "#CL\tOMEGA(2,1)\n1.5\t-2\n3\t\n",
        "TABLE NO.  1: FOCE, with interaction\n CL  OMEGA(2,1)\n 1.5E+00 -2.0E+00\n 3.0E+00  NaN\n",
    ],
)
def test_a_table_of_numbers_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    first, second = read_columns(tmp_path / "a.csv")
    assert (first.name, second.heading, first.fault, second.fault) == ("CL", "OMEGA(2,1)", "", "")
    np.testing.assert_array_equal([first.values, second.values], [[1.5, 3], [-2, np.nan]])


@pytest.mark.parametrize("cell", ["#DIV/0!", "#N/A", "#NAME?", "#REF!"])
def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(read, tmp_path, cell):
    (tmp_path / "a.csv").write_text(f"CL,V\n{cell},1\n2,3\n")
    assert read_columns(tmp_path / "a.csv")[1].values.tolist() == [1, 3]
    assert len(read(f"WT,ID,TIME,DV\n{cell},1,0,1\n70,1,1,1\n")) == 2


def test_a_column_of_numbers_with_a_word_in_it_is_told_from_a_column_of_words():
    spoilt, words = read_columns({"WT": [70, "n.d."], "SITE": ["a", "b"]}, "population")
    assert (spoilt.is_text, words.is_text) == (False, True)
    assert spoilt.fault.startswith("population, row 2: WT is 'n.d.'")


@pytest.mark.parametrize("text", ["", "CL,V\n", "1,2\n3,4\n"])
def test_a_table_of_numbers_needs_a_header_and_rows(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(DataError, match="header"):
        read_columns(tmp_path / "a.csv")
