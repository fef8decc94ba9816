import numpy as np
import polars as pl
import pytest

from populace import DataError
from populace.tables.covariates import read_covariates
from populace.tables.times import later_times

COLUMNS = {"time": "year", "state": "origin", "next": "destination"}
LABELS = {"market": ("",), "type": ("",), "time": (2011, 2012), "state": ("01", "TX"), "action": ("01", "TX")}


def read(table, columns=COLUMNS, **labels):
    return read_covariates([pl.DataFrame(table)], columns, LABELS | labels)


def test_keys_go_by_role_or_by_the_panels_names():
    income = read({"Year": ["2012", "2011", "2011"], "state": ["1", "01", "tx"], "income": [3, 1, 2]})["income"]
    assert income.keys == ("time", "state")
    np.testing.assert_array_equal(income.values, np.reshape([1, 2, 3, np.nan], (1, 1, 2, 2, 1)))
    km = read({"origin": ["01", "TX"], "destination": ["TX", "01"], "km": ["1 200,5", "7"]})["km"]
    np.testing.assert_array_equal(km.values[0, 0, 0], [[np.nan, 1200.5], [7, np.nan]])


def test_a_hole_stays_empty():
    income = read({"year": [2011, 2011, 2012], "state": ["01", "TX", "01"], "income": [1, 2, 3]})["income"]
    np.testing.assert_array_equal(income.values[0, 0, :, :, 0], [[1, 2], [3, np.nan]])


def test_unknown_labels_are_counted_and_later_periods_can_be_reached():
    table = {"year": [2011, 2012, 2013, 2014], "price": [1, 2, 3, 4]}
    assert "not in the panel: 2 ('2013', '2014')" in read(table)["price"].notes[0]
    further = read(table, time=LABELS["time"] + later_times(LABELS["time"], None, 2))["price"]
    assert (further.values.ravel().tolist(), further.notes) == ([1, 2, 3, 4], ())


@pytest.mark.parametrize(
    ("times", "typed", "expected"),
    [
        (("2019-12", "2020-01"), ["Jan 2020", "Dec 2019"], [2, 1]),
        (("2019-12-01", "2020-01-01"), ["31/12/2019", "31/01/2020"], [1, 2]),
        (("2019-11", "2019-12", "2020-01"), [2019, 2020], [1, 1, 2]),
        (("2019Q4", "2020Q1"), ["2019-10-01", "2020-03-31"], [1, 2]),
        ((2019, 2020), ["2019-06-30", "2020-06-30"], [1, 2]),
        (("2019-06-30", "2020-06-30"), ["2019-01-01", "2020-01-01"], [1, 2]),
        (("2020-01-01", "2020-01-02"), ["2 Jan 2020", "3 Jan 2020"], [np.nan, 1]),
        (("2019-12", "2020-01"), ["Jan 2020", "Source: census 2021"], [np.nan, 1]),
        (("2020-03-01", "2020-04-01"), ["01/04/2020", "01/03/2020"], [2, 1]),
        ((2019, 2020), ["2 020", "2 019"], [2, 1]),
        ((0, 1), [1.0, 0.0], [2, 1]),
    ],
)
def test_times_match_in_any_spelling(times, typed, expected):
    values = [1, None if "Source" in str(typed[1]) else 2]
    np.testing.assert_array_equal(read({"time": typed, "x": values}, time=times)["x"].values.ravel(), expected)


def test_a_part_of_the_state_is_a_key():
    states = ("a / 1", "a / 2", "b / 2")
    table = {"town": [2, 1], "rent": [20, 10]}
    assert read(table, {"state": "job / town"}, state=states, action=states)["rent"].values.ravel().tolist() == [
        10,
        20,
        20,
    ]


def test_text_matters_only_when_it_is_used():
    covariates = read({"state": ["01", "TX"], "name": ["Alabama", "Texas"], "size": [1, 2]})
    assert covariates["size"].problem is None
    assert "'name' cannot be used. 'Alabama'" in covariates["name"].problem


def test_a_name_in_two_tables_is_refused_when_used():
    tables = [pl.DataFrame({"year": [2011, 2012], "x": [1, 2]})] * 3
    assert "Rename one" in read_covariates(tables, COLUMNS, LABELS)["x"].problem


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"state": ["TX", "TX"], "x": [1, 2]}, r"more than one row for state 'TX' \(the first is row 1"),
        ({"place": ["01", "TX"], "x": [1, 2]}, "no column that says where its rows belong. Name one of 'year'"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(DataError, match=message):
        read(table)
