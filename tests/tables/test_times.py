import pytest

from populace import DataError, read_panel
from populace.tables.times import find_time, later_times

MONTHS = ("2019-11", "2019-12", "2020-01")
QUARTERS = ("2019Q3", "2019Q4", "2020Q1")
DAYS = ("2019-12-30", "2019-12-31", "2020-01-01")


def panel_at(times, **options):
    """One agent who goes through states 0, 1, 2, ... in calendar order, given last first."""
    return read_panel({"agent": [1] * len(times), "time": times[::-1], "state": range(len(times))[::-1]}, **options)


@pytest.mark.parametrize(
    ("typed", "labels", "per_year", "following"),
    [
        ("8|9|10", (8, 9, 10), None, 11),
        ("08|09|10", (8, 9, 10), None, 11),
        ("1995|2000|2005", (1995, 2000, 2005), None, 2010),
        ("-0.5|0|0.5", (-0.5, 0, 0.5), None, 1),
        ("wave 9|wave 10|wave 11", ("wave 9", "wave 10", "wave 11"), None, "wave 12"),
        ("1998-99|1999-00|2000-01", ("1998-99", "1999-00", "2000-01"), 1, "2001-02"),
        *[(typed, MONTHS, 12, "2020-02") for typed in (
            "2019-11|2019-12|2020-01", "201911|201912|202001", "2019m11|2019m12|2020m1", "11/2019|12/2019|1/2020",
            "Nov 2019|Dec 2019|Jan 2020", "November-19|December-19|January-20", "2019.11|2019.12|2020.01",
        )],
        *[(typed, QUARTERS, 4, "2020Q2") for typed in (
            "2019Q3|2019Q4|2020Q1", "2019-q3|2019-q4|2020-q1", "Q3 2019|Q4 2019|Q1 2020", "3Q19|4Q19|1Q20",
            "20193|20194|20201",
        )],
        *[(typed, DAYS, 365.25, "2020-01-02") for typed in (
            "2019-12-30|2019-12-31|2020-01-01", "30/12/2019|31/12/2019|1/1/2020", "12/30/19|12/31/19|1/1/20",
            "30.12.2019|31.12.2019|01.01.2020", "30dec2019|31dec2019|01jan2020", "20191230|20191231|20200101",
            "Dec 30, 2019|Dec 31st, 2019|Jan 1, 2020", "2019-12-30T00:00:00Z|2019-12-31T00:00:00Z|2020-01-01T00:00:00Z",
            "12/30/2019 12:00 AM|12/31/2019 12:00 AM|1/1/2020 12:00 AM",
        )],
        ("2019-12-31|2020-01-31|2020-02-29", ("2019-12-31", "2020-01-31", "2020-02-29"), 12, "2020-03-31"),
        ("2020-01-31|2020-02-28|2020-03-31", ("2020-01-31", "2020-02-28", "2020-03-31"), 12, "2020-04-30"),
        ("01/01/2018|01/01/2019|01/01/2020", ("2018-01-01", "2019-01-01", "2020-01-01"), 1, "2021-01-01"),
        ("2018-03-05|2019-04-02|2020-03-20", ("2018-03-05", "2019-04-02", "2020-03-20"), 1, "2021-03-20"),
        ("2020-W52|2020-W53|2021-W01", ("2020-12-21", "2020-12-28", "2021-01-04"), 365.25 / 7, "2021-01-11"),
    ],
)  # fmt: skip
def test_times_are_put_in_calendar_order(typed, labels, per_year, following):
    panel = panel_at(typed.split("|"))
    assert (panel.times, panel.periods_per_year) == (labels, per_year)
    assert panel.choices.select("time", "state", "action").rows() == [(0, 0, 1), (1, 1, 2)]
    assert later_times(panel.times, panel.periods_per_year, 1) == (following,)


@pytest.mark.parametrize(
    "typed",
    [
        ["2019.9167", "2020", "2020.0833"],
        ["2020-01-01 23:00", "2020-01-02 00:00", "2020-01-02 01:00"],
        ["2019.3", "2019.4", "2020.1", "2020.2"],
        ["2019.09", "2019.1", "2019.11", "2019.12", "2020.01"],
        ["43831", "43862", "43891", "43922"],
        ["1577836800", "1580515200", "1583020800"],
    ],
)
def test_periods_that_follow_each_other_leave_no_gap(typed):
    panel = panel_at(typed)
    assert panel.choices.select("time", "action").rows() == [(t, t + 1) for t in range(len(typed) - 1)]
    assert len(set(later_times(panel.times, panel.periods_per_year, 3)) - set(panel.times)) == 3


def test_a_missing_month_is_a_gap():
    panel = panel_at(["Nov 2019", "Dec 2019", "Feb 2020"])
    assert (panel.times, panel.sample_size) == ((*MONTHS, "2020-02"), 1)


def test_ambiguous_dates_need_a_format():
    typed = ["03/04/2020", "04/04/2020", "05/04/2020"]
    with pytest.raises(DataError, match=r"ambiguous: '03/04/2020' may be 3 April 2020 or 4 March 2020.*--time-format"):
        panel_at(typed)
    assert panel_at(typed, time_format="%d/%m/%Y").times == ("2020-04-03", "2020-04-04", "2020-04-05")
    assert panel_at(typed, time_format="%m/%d/%Y").times == ("2020-03-04", "2020-04-04", "2020-05-04")
    with pytest.raises(DataError, match="does not match"):
        panel_at(typed, time_format="%Y")


def test_a_period_is_found_in_any_spelling():
    assert find_time(MONTHS, "Dec 2019") == find_time(MONTHS, "2019-12-31") == find_time((2010, 2011), "2011") == 1
    assert find_time(QUARTERS, 2020) == find_time((0, 1, 2), "2") == 2
    assert find_time((0, 1, 2), 3) is None
