import contextlib
import subprocess
import sys

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from populace import DataError, InputError, read_panel
from populace.tables.reading import read_table
from populace.tables.scan import find_column
from populace.tables.writing import write_table

seeded = settings(max_examples=100, deadline=None, derandomize=True, database=None)
labels = st.text("=+-@'\",;|\t\n 01aN\u00e9", min_size=1, max_size=6).filter(lambda text: text == text.strip())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@seeded
@given(
    rows=st.lists(st.tuples(labels, st.integers(-(10**12), 10**12), st.floats(allow_nan=False)), min_size=1),
    name=st.sampled_from(["a.csv", "a.tsv", "a.csv.gz", "a.parquet"]),
)
def test_what_is_written_reads_back(folder, rows, name):
    frame = pl.DataFrame(rows, schema=["label", "whole", "=real"], orient="row")
    write_table(frame, folder / name)
    assert read_table(folder / name, text=["label"]).equals(frame)


@seeded
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=8),
    style=st.sampled_from([",,.", ";.,", "; ,", "\t.,", ";'.", ",.,", "\t,."]),
)
def test_numbers_read_back_in_any_locale(folder, cents, style):
    separator, thousands, decimal = style
    spelled = [f"{cent / 100:,.2f}".translate({ord(","): thousands, ord("."): decimal}) for cent in cents]
    pl.DataFrame({"row": range(len(cents)), "pay": spelled}).write_csv(folder / "b.csv", separator=separator)
    assert read_table(folder / "b.csv")["pay"].to_list() == [cent / 100 for cent in cents]


@settings(seeded, max_examples=250)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(0, 4), st.text(',;"\n\r\t\0 .-/e019a\ufeff', max_size=4))))
def test_a_mangled_file_is_read_or_refused_but_never_crashes(folder, edits):
    text = "agent,time,state,count\n1,2020-01,a,5\n1,2020-02,b,1.5\n2,2020-01,a,2\n2,2020-02,a,3\n"
    for at, removed, inserted in edits:
        text = text[:at] + inserted + text[at + removed :]
    (folder / "c.csv").write_bytes(text.encode())
    with contextlib.suppress(DataError):
        assert read_table(folder / "c.csv").height <= len(text.splitlines())
    with contextlib.suppress(DataError):
        assert read_panel(folder / "c.csv").choices["count"].min() > 0


def test_columns_become_numbers_unless_named_as_text(tmp_path):
    (tmp_path / "a.csv").write_text("Code,n,pay,name\n01,1,NA,x\nNA,,2.5,1\n")
    assert read_table(tmp_path / "a.csv", text=["code"]).rows() == [("01", 1, None, "x"), ("NA", None, 2.5, "1")]


def test_a_mark_that_could_be_either_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("name;pay\na;1.234\nb;900\n")
    with pytest.raises(DataError, match=r"'1\.234' in column 'pay' \(line 2 .* ambiguous"):
        read_table(tmp_path / "a.csv")


def test_columns_are_found_whatever_their_case_and_spacing():
    assert find_column(["Mileage Bin", "x"], "mileage_bin") == "Mileage Bin"
    assert find_column(["x", "X"], "X") == "X"


def test_a_spreadsheet_sees_no_formula(tmp_path):
    write_table(pl.DataFrame({"@name": ["=1+1", "-3", "-x"], "n": [-1, 2, 3]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'@name,n\n'=1+1,-1\n-3,2\n'-x,3\n"


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="End the name with"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "a.xlsx")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_leaves_the_old_file(tmp_path):
    names = ["a.csv", "a.csv.gz", "a.parquet"]
    for name in names:
        (tmp_path / name).write_text("old")
    code = """if True:
        import resource, sys, polars, populace.tables.writing as writing
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        for name in sys.argv[1:]:
            try:
                writing.write_table(polars.DataFrame({"a": range(100_000)}), name)
            except writing.InputError as error:
                print(error)
    """
    run = subprocess.run([sys.executable, "-c", code, *names], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.count("Any earlier file there is unchanged") == 3, run.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(names, "old")
