"""Each way of saving a table gives the clean file's panel."""

import gzip
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from oracles.panels import contents

from populace import DataError, read_panel
from populace.tables import delimited
from populace.tables.reading import scan_table

STATES = ["01", "NA", "S\u00e3o Paulo"]
COUNTS = pl.DataFrame(
    [(year, a, b, 700 + 1234 * (i + j) ** 7 + year, 0.5 + i / 4 + j) for year in (2019, 2020)
     for i, a in enumerate(STATES) for j, b in enumerate(STATES)],
    schema=["time", "state", "next", "count", "weight"],
    orient="row",
)  # fmt: skip
CLEAN = COUNTS.write_csv()
MOVES = pl.DataFrame({
    "agent": np.arange(150).repeat(4), "time": [1, 2, 3, 4] * 150,
    "state": np.random.default_rng(0).choice(STATES, 600),
})  # fmt: skip


def with_numbers(separator, thousands, decimal):
    def spell(number):
        return f"{number:,}".translate({ord(","): thousands, ord("."): decimal})

    spelled = {name: pl.Series([spell(number) for number in COUNTS[name]]) for name in ("count", "weight")}
    return COUNTS.with_columns(**spelled).write_csv(separator=separator)


def lines(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


TEXTS = {
    "semicolons": COUNTS.write_csv(separator=";"),
    "tabs": COUNTS.write_csv(separator="\t"),
    "bars": COUNTS.write_csv(separator="|"),
    "decimal commas": with_numbers(";", "", ","),
    "decimal commas in quotes": with_numbers(",", "", ","),
    "thousands commas": with_numbers(",", ",", "."),
    "thousands points": with_numbers(";", ".", ","),
    "thousands points and tabs": with_numbers("\t", ".", ","),
    "thousands spaces": with_numbers(";", "\u202f", ","),
    "thousands apostrophes": with_numbers(";", "'", "."),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Moves, by year\nSource: the census\n\n" + CLEAN,
    "padded title": "Moves,,,,\nMade on,2021-03-04,,,\n,,,,\n" + CLEAN,
    "separator line": "sep=;\n" + COUNTS.write_csv(separator=";"),
    "empty rows": "\n" + lines(lambda line: line + "\n,,,,\n  \n"),
    "footnote": CLEAN + "\nSource: the census\n",
    "header case and spaces": CLEAN.replace("time,state,next", " TIME ,State, Next"),
    "spaces after commas": lines(lambda line: line.replace(",", ", ")),
    "spaces before quotes": COUNTS.write_csv(quote_style="always").replace(",", ", "),
    "all quoted": COUNTS.write_csv(quote_style="always"),
    "trailing separators": lines(lambda line: line + ","),
    "empty first column": lines(lambda line: "," + line),
    "row numbers": COUNTS.with_row_index("").write_csv(),
    "whole numbers with a point": COUNTS.cast({"time": pl.Float64, "count": pl.Float64}).write_csv(),
    "padding of a fixed-width export": CLEAN.replace(",NA,", ",NA \0\0,"),
    "inch marks": lines(lambda line: line + ',5" pipe'),
}


def read(source):
    return contents(read_panel(source, weight="weight"))


@pytest.fixture(scope="module")
def clean():
    panel = read_panel(COUNTS, weight="weight")
    assert panel.states == tuple(STATES)
    assert panel.choices["count"].to_list() == (COUNTS["count"] * COUNTS["weight"]).to_list()
    return contents(panel)


@pytest.mark.parametrize("form", TEXTS)
def test_text(tmp_path, clean, form):
    (tmp_path / "panel.csv").write_bytes(TEXTS[form].encode())
    assert read(tmp_path / "panel.csv") == clean


@pytest.mark.parametrize("form", TEXTS)
def test_text_too_large_to_load(tmp_path, clean, form, monkeypatch):
    monkeypatch.setattr(delimited, "LOADED_BYTES", 0)
    monkeypatch.setattr(delimited, "_LEAST_BYTES", 300)
    (tmp_path / "panel.csv").write_bytes(TEXTS[form].encode())
    assert read(tmp_path / "panel.csv") == clean


def test_files_that_are_large_only_together_are_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "LOADED_BYTES", 2000)
    monkeypatch.setattr(delimited, "_LEAST_BYTES", 0)
    for (time,), rows in MOVES.partition_by("time", as_dict=True).items():
        rows.write_csv(tmp_path / f"{time}.csv")
    assert "Csv SCAN" not in scan_table(tmp_path / "1.csv").frame.explain()
    assert all("Csv SCAN" in part.frame.explain() for part in scan_table(tmp_path / "*.csv").parts)
    assert contents(read_panel(tmp_path / "*.csv")) == contents(read_panel(MOVES))


def test_gzip_and_awkward_names(tmp_path, clean):
    for name, data in {"a.csv.gz": gzip.compress(CLEAN.encode()), "[b] *.TXT": CLEAN.encode()}.items():
        (tmp_path / name).write_bytes(data)
        assert read(tmp_path / name) == clean


def test_parquet_excel_and_stata(tmp_path, clean):
    COUNTS.cast({"state": pl.Categorical, "time": pl.Int16, "weight": pl.Float32}).write_parquet(tmp_path / "a.parquet")
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Made by", "the census"])
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "Moves by year")
        for place, row in enumerate([COUNTS.columns, *COUNTS.rows()]):
            sheet.write_row(3 + place + place // 5, 1, row)
    labelled = pd.DataFrame(COUNTS.to_dict(as_series=False)).astype({"state": "category"})
    labelled.to_stata(tmp_path / "a.dta", version=118)
    for name in ("a.parquet", "a.xlsx", "a.dta"):
        assert read(tmp_path / name) == clean


def test_numbers_stored_as_text(clean):
    assert read(pl.read_csv(TEXTS["thousands points"].encode(), separator=";", infer_schema=False)) == clean


def test_frames(clean):
    frame = pd.DataFrame(COUNTS.to_dict(as_series=False))
    for source in (COUNTS.lazy(), frame, frame.convert_dtypes(), frame.astype(object).set_index(["time", "state"])):
        assert read(source) == clean


def test_many_files(tmp_path, clean):
    early, late = COUNTS.partition_by("time")
    early.write_csv(tmp_path / "2019.csv")
    late.select(pl.col(COUNTS.columns[::-1]).name.to_uppercase()).write_csv(tmp_path / "2020.csv", separator=";")
    COUNTS.write_parquet(tmp_path / "hive", partition_by="time")
    for part in (early, late):
        (tmp_path / "bare" / f"time={part['time'][0]}").mkdir(parents=True)
        part.drop("time").write_parquet(tmp_path / "bare" / f"time={part['time'][0]}" / "part.parquet")
    for source in (tmp_path / "20*.csv", sorted(tmp_path.glob("*.csv")), tmp_path / "hive", tmp_path / "bare"):
        assert read(source) == clean
    early.drop("next").write_csv(tmp_path / "2021.csv")
    with pytest.raises(DataError, match="only one has 'next'"):
        read(tmp_path / "20*.csv")


@pytest.mark.parametrize(
    "names", [["1", "2", "3", "4"], ["Nov.99", "Dec.99", "Jan.00", "Feb.00"], ["job_8", "job_9", "job_10", "job_11"],
              ["spring", "summer", "autumn", "winter"]]
)  # fmt: skip
def test_wide(tmp_path, names):
    wide = MOVES.pivot("time", index="agent").rename(dict(zip("1234", names, strict=True)))
    wide.write_csv(tmp_path / "wide.csv")
    panel = read_panel(tmp_path / "wide.csv", periods=f"{names[0]}:{names[-1]}")
    assert contents(panel, times=False) == contents(read_panel(MOVES), times=False)
    unnamed = [read_panel(rows.drop("agent"), periods=(names[0], names[-1])) for rows in (wide, wide.reverse())]
    assert contents(unnamed[0]) == contents(unnamed[1])
    assert unnamed[0].present.equals(panel.present)


def test_a_wide_sheet_with_dates_for_names_and_codes_among_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, [date(2020, 1, 1), date(2020, 2, 1)], book.add_format({"num_format": "mmm-yy"}))
        sheet.write_row(1, 0, [1, "01"])
        sheet.write_row(2, 0, [2, 1])
    panel = read_panel(tmp_path / "a.xlsx", periods="2020-01-01:2020-02-01")
    assert (panel.states, panel.periods_per_year, panel.sample_size) == (("01", "1", "2"), 12, 2)


def test_dates_stored_as_dates(tmp_path):
    days = [date(2019, 11, 1), date(2019, 12, 1), date(2020, 1, 1), date(2020, 2, 1)]
    dated = MOVES.with_columns(time=pl.Series(days * 150))
    dated.write_excel(tmp_path / "a.xlsx")
    frame = pd.DataFrame(dated.to_dict(as_series=False)).astype({"time": "datetime64[ns]"})
    frame.to_stata(tmp_path / "a.dta", convert_dates={"time": "tm"}, version=118)
    zoned = dated.with_columns(pl.col("time").cast(pl.Datetime).dt.replace_time_zone("Europe/Paris"))
    periods = frame.assign(time=frame["time"].dt.to_period("M"))
    for source in (dated, zoned, frame, periods, tmp_path / "a.xlsx", tmp_path / "a.dta"):
        panel = read_panel(source)
        assert contents(panel, times=False) == contents(read_panel(MOVES), times=False)
        assert (panel.times[0][:7], panel.periods_per_year) == ("2019-11", 12)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", CLEAN.encode("cp1252"), r"not UTF-8 text \(line 4\)"),
        ("a.txt", CLEAN.encode("utf-16"), "not UTF-8 text .* Save it as"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "damaged gzip"),
        ("a.csv", CLEAN.replace(",NA,", ',"NA,', 1).encode(), "Could not read"),
        ("a.parquet", b"PAR1 and no more", "Could not read"),
        ("a.xlsx", b"PK\x03\x04 and no more", "as a workbook"),
        ("a.dta", b"no Stata here", "as a Stata file"),
        ("b.csv", None, "no file .* Did you mean 'b.cs'"),
    ],
)
def test_unreadable_files_are_named(tmp_path, name, data, message):
    (tmp_path / (name if data else name[:-1])).write_bytes(data or b"")
    with pytest.raises(DataError, match=message):
        read(tmp_path / name)


def test_sheets_with_the_same_columns_are_not_passed_over(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        for name, part in zip(("early", "late"), MOVES.iter_slices(300), strict=True):
            part.write_excel(book, name)
    with pytest.raises(DataError, match=r"'early', 'late'.* same columns"):
        read_panel(tmp_path / "a.xlsx")
