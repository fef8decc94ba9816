import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from oracles.panels import by_label, contents, count_rows

from populace import DataError, FormulaError, read_panel
from populace.runtime import parallel
from populace.tables import counting, delimited, layout
from populace.tables.panel import BLOCKS

TABLES = ("choices", "present", "transitions", "lagged")


def random_rows(seed, agents=30, *, roles=(), name=int):
    """Agents who join late, leave early and have gaps."""
    random = np.random.default_rng(seed)
    draws = {
        "action": lambda: [None, "rest", "work", "work"][random.integers(4)],
        "type": lambda: ["young", "old"][random.integers(2)],
        "weight": lambda: random.integers(0, 9) / 4,
    }
    return [
        {"agent": name(agent - 5), "time": time, "state": "abcd"[random.integers(4)]}
        | {role: market if role == "market" else draws[role]() for role in roles}
        for market in (["north", "south"] if "market" in roles else [""])
        for agent in range(agents)
        for time in range(2000, 2030, 5)
        if random.random() < 0.8
    ]


def shuffled(rows, seed=0):
    return pl.DataFrame(rows, infer_schema_length=None).sample(fraction=1, shuffle=True, seed=seed)


@pytest.fixture
def small_piles(monkeypatch):
    """Send a small panel down the road of a large one: many batches and piles, spilled to disk."""
    monkeypatch.setattr(layout, "BATCH_ROWS", 500)
    monkeypatch.setattr(counting, "PILE_ROWS", 300)
    monkeypatch.setattr(parallel, "SHUFFLE_MEMORY", 1000)
    monkeypatch.setattr(delimited, "LOADED_BYTES", 2000)
    monkeypatch.setattr(delimited, "_LEAST_BYTES", 0)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 10**6),
    agents=st.integers(4, 200),
    roles=st.sets(st.sampled_from(["action", "market", "type", "weight"])).map(sorted),
    name=st.sampled_from([int, str, "person {}".format, lambda agent: agent * 2**55]),
)
def test_counts_equal_those_made_row_by_row(seed, agents, roles, name):
    rows = random_rows(seed, agents, roles=roles, name=name)
    expected = count_rows(rows, step=5)
    assume(expected["choices"])
    panel = read_panel(shuffled(rows, seed), weight="weight" if "weight" in roles else None)
    assert {table: by_label(panel, table) for table in TABLES} == expected
    assert panel.agents == len({(row.get("market"), row["agent"]) for row in rows})
    assert panel.choices.equals(panel.choices.sort(panel.choices.columns))
    again = panel.rows(()).drop_nulls("action").group_by(panel.choices.columns[:-1]).agg(pl.sum("count"))
    assert again.filter(pl.col("count") > 0).sort(panel.choices.columns).equals(panel.choices)


@pytest.mark.parametrize("name", [int, "person {}".format])
@pytest.mark.parametrize("agents", [100, 400])
@pytest.mark.parametrize("roles", [(), ("action", "market", "weight")])
def test_streaming_in_piles_changes_nothing(request, tmp_path, name, agents, roles):
    rows = random_rows(1, agents, roles=roles, name=name)
    options = {"weight": "weight"} if roles else {}
    whole = read_panel(shuffled(rows), **options)
    request.getfixturevalue("small_piles")
    shuffled(rows, 1).write_csv(tmp_path / "panel.csv")
    for source in (shuffled(rows, 2), tmp_path / "panel.csv"):
        piled = read_panel(source, **options)
        assert contents(piled) == contents(whole)
        assert (piled.agents, piled.notes, piled.lagged.rows()) == (whole.agents, whole.notes, whole.lagged.rows())


def test_few_agents_each_get_a_block():
    rows = read_panel(shuffled(random_rows(0, BLOCKS // 2, roles=["market"]))).rows(())
    assert rows["block"].n_unique() == rows["agent"].n_unique() == rows.select("agent", "block").n_unique() == BLOCKS


def test_blocks_follow_a_published_hash_and_not_the_storage():
    def split_mix(bits):
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
        return bits ^ bits >> 31

    frame = pl.DataFrame({"agent": np.arange(300).repeat(2), "time": [0, 1] * 300, "state": [0, 1] * 300})
    for dtype in (pl.Int16, pl.UInt64, pl.Float64, pl.String):
        rows = read_panel(frame.cast({"agent": dtype}).with_columns(id=frame["agent"])).rows(("id",))
        assert rows["block"].to_list() == [split_mix(agent) >> 57 for agent in rows["id"]]
    named = frame.with_columns(agent=pl.format("p{}", "agent"), id="agent")
    rows = read_panel(named).rows(("id",))
    assert rows["block"].to_list() == [
        split_mix(split_mix(int.from_bytes(b"p%d" % i, "little"))) >> 57 for i in rows["id"]
    ]


def test_agents_are_told_apart_as_typed():
    frame = pl.DataFrame({"agent": ["7", "07", " 7 ", "07"], "time": [1, 1, 2, 2], "state": list("abab")})
    assert by_label(read_panel(frame), "choices") == {("", "", 1, "a", "a"): 1, ("", "", 1, "b", "b"): 1}


def test_a_gap_is_not_a_move_and_an_unseen_period_is_a_gap():
    panel = read_panel({"agent": [1, 1, 1, 1], "time": [2000, 2005, 2015, 2020], "state": list("abca")})
    assert panel.times == (2000, 2005, 2010, 2015, 2020)
    assert by_label(panel, "choices") == {("", "", 2000, "a", "b"): 1, ("", "", 2015, "c", "a"): 1}
    assert "nobody was seen, which count as gaps: 2010" in " ".join(panel.notes)


def test_counts_of_moves_get_a_last_period_that_nobody_is_seen_in():
    panel = read_panel({"time": [5, 5, 5, 7], "state": list("aaab"), "next": list("abba"), "count": [3, 1, 1.5, 2]})
    assert (panel.times, panel.moves, panel.agents, panel.sample_size) == ((5, 7, 9), True, None, 7.5)
    assert by_label(panel, "present") == {("", "", 5, "a"): 5.5, ("", "", 7, "b"): 2}
    assert by_label(panel, "choices")["", "", 5, "a", "b"] == 2.5
    assert panel.transitions is None and panel.lagged is None


def test_counts_of_one_period_with_actions_and_next_states():
    panel = read_panel({"state": [0, 0, 1], "action": list("xxy"), "next": [0, 2, 1], "count": [3, 1, 2]})
    assert (panel.times, panel.states, panel.actions) == ((0,), (0, 1, 2), ("x", "y"))
    assert by_label(panel, "transitions")["", "", 0, 0, "x", 2] == 1


def test_weights_apply_only_when_named_and_leave_the_sample_size():
    frame = {"agent": [1, 1, 2, 2], "time": [0, 1, 0, 1], "state": list("abab"), "weight": [2.5, None, 10, 10]}
    assert read_panel(frame).choices["count"].sum() == 2
    weighted = read_panel(frame, weight="weight")
    assert (weighted.choices["count"].sum(), weighted.sample_size) == (12.5, 2)


@pytest.mark.parametrize(
    ("typed", "labels"),
    [
        (["10", "9", "1.0", "1"], (1, 9, 10)),
        (["0.5", "10", "-2"], (-2.0, 0.5, 10.0)),
        (["01", "1", "NA"], ("01", "1", "NA")),
        (["1.1", "1.10"], ("1.1", "1.10")),
        (["zone 10", "Zone 2", " zone 10"], ("Zone 2", "zone 10")),
        (["north", "NORTH", "north.", "south", "west"], ("north", "south", "west")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["1", "2", "NA"], (1, 2)),
        (["TRUE", "FALSE"], (0, 1)),
        (["caf\u00e9", "cafe\u0301"], ("caf\u00e9",)),
    ],
)
def test_labels(typed, labels):
    assert read_panel({"state": typed, "next": typed}).states == labels


def test_a_state_of_several_columns():
    frame = {"agent": [1] * 4, "time": range(4), "job": ["b", "a", "a", None], "town": [1, 10, 2, 2]}
    panel = read_panel(frame, state=["job", "town"])
    assert panel.states == ("a / 2", "a / 10", "b / 1")
    assert panel.state_parts == {"job": ("a", "a", "b"), "town": (2, 10, 1)}
    assert by_label(panel, "choices") == {("", "", 0, "b / 1", "a / 10"): 1, ("", "", 1, "a / 10", "a / 2"): 1}
    assert contents(read_panel(frame, state="job,town")) == contents(panel)


@pytest.mark.parametrize("bins", [2, "2", "km=2", [0, 5, 10], "0,5,10", ["km=0,5,10"], {"KM": 2}])
def test_bins_are_labelled_by_their_middles(bins):
    panel = read_panel({"km": [0, 4.9, 5], "to": [5, 10, 1]}, state="km", next="to", bins=bins)
    assert by_label(panel, "choices") == {("", "", 0, 2.5, 7.5): 2, ("", "", 0, 7.5, 2.5): 1}
    assert panel.bins == {"km": (0, 5, 10)}


def test_the_middles_of_bins_do_not_follow_the_files_decimal_mark(tmp_path):
    (tmp_path / "panel.csv").write_text("state;next\n1,1;1,4\n")
    assert read_panel(tmp_path / "panel.csv", bins=[1, 1.25, 1.5]).states == (1.125, 1.375)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("code < 57", [1, 2]),
        ("code == 1 or code == '96'", [1, 4]),
        ("sex != 'f'", [1, 4, 8]),
        ("state in ('a', 'b') and not log(count) > 0", [1]),
        ("`net pay` >= 1000", [2]),
        ("day >= '2020-02'", [2, 4, 8]),
        ("'2020-02-10' < day", [4, 8]),
        ("state != next", [2, 8]),
        ("ok", [1, 8]),
        ("max(count, 3) == 3", [1, 2]),
    ],
)
def test_where(where, kept):
    frame = {
        "state": list("abcd"), "next": list("aaca"), "count": [1, 2, 4, 8], "code": ["01", "56", "96", "NA"],
        "sex": ["m", " f", "m", None], "Net pay": ["999.5", "1,000.5", "", "3"], "ok": ["True", "False", None, "True"],
        "day": ["31 Jan 2020", "1 Feb 2020", "11 Feb 2020", "1 Mar 2020"],
    }  # fmt: skip
    panel = read_panel(frame, where=where)
    assert panel.choices["count"].to_list() == kept
    assert f"{4 - len(kept)} of 4" in panel.notes[0]


def test_every_row_left_out_is_counted():
    panel = read_panel({
        "agent": [1, 1, None, None, 2, 2, 3], "time": [0, 1, None, 0, None, 1, 1],
        "state": ["a", "b", None, "a", "a", "", "a"], "action": [0, 1, None, 0, 0, 0, None],
    })  # fmt: skip
    assert panel.sample_size == 2
    assert [note.rsplit(" ", 2)[1:] for note in panel.notes] == [
        ["over:", "1."], ["agent:", "1."], ["time:", "1."], ["state:", "1."], ["choices:", "1."],
    ]  # fmt: skip


MOVES = "agent,time,state\n1,1,a\n1,2,b\n"
COUNTS = "time,state,next,count\n1,a,a,5\n"


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (MOVES, {"state": "stat"}, "no column 'stat'. Did you mean 'state'"),
        (MOVES.replace("agent", "agents"), {}, "Did you mean 'agents'.*--agent"),
        (MOVES + "2,1,a\n1,2,a\n", {}, r"Agent '1' has 2 rows for time 2 \(the first is line 3 of .*--market"),
        ("agent,state,action\nx,a,0\nx,b,1\n", {}, "Agent 'x' has 2 rows.*--time"),
        (COUNTS + "\n1,a,b,-1\n", {}, r"count -1 in column 'count' \(line 4 of .* is negative"),
        (COUNTS + "1,a,b,<10\n", {}, r"'<10' in column 'count' \(line 3"),
        (COUNTS + "1,a,b,1,234\n", {}, "more cells than the header has names at line 3"),
        (COUNTS + "1,a,b,1.234\n", {}, "'1.234'.* is ambiguous"),
        (COUNTS + "1,a,Total,5\n", {}, "'Total'.* sum of other rows.*next != 'Total'"),
        (COUNTS.replace("time", "year") + "2,a,b,1\n", {}, "'year'.* looks like one"),
        ("time,state,count\n1,a,5\n", {}, "do not show who chose what"),
        ("agent,time,state\n1,1,a\n2,2,b\n", {}, "no agent in two periods in a row"),
        ("agent,time,state\n", {}, "no rows"),
        ("agent,time,state\n1,1,\n", {}, "'state'.* is empty"),
        ("agent,time,state,state\n1,1,a,a\n", {}, "More than one column"),
        ("", {}, "is empty"),
        (MOVES + "1,soon,a\n", {}, "Cannot put 'soon'"),
        (MOVES + "1,1000000,a\n", {}, "limit is 100,000"),
        (MOVES, {"state": "agent", "agent": "agent"}, "both the agent and the state"),
        (MOVES, {"where": "time > 5"}, "No row"),
        (MOVES, {"where": "state > 5"}, "'a'.* is not a number"),
        (MOVES, {"bins": 5}, "'a'.* is not a number"),
        ("state,next\n1,7\n", {"bins": [0, 2, 4]}, "7 in column 'next' is outside the bins"),
        ("state,next\n1,7\n", {"bins": [4, 2, 0]}, "rising edges"),
        (MOVES, {"periods": "time"}, "FIRST:LAST"),
    ],
)
def test_bad_input_is_named(tmp_path, text, options, message):
    (tmp_path / "panel.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        read_panel(tmp_path / "panel.csv", **options)


@pytest.mark.parametrize("where", ["stat == 'a'", "mean(time) > 0", "__import__('os')", "time + 'a' > 0"])
def test_bad_conditions_are_refused(where):
    with pytest.raises(FormulaError):
        read_panel({"agent": [1, 1], "time": [1, 2], "state": list("ab")}, where=where)


@pytest.mark.parametrize("rows", [4_000, 600_000])
def test_identifiers_given_as_the_state_get_advice(rows):
    frame = pl.DataFrame({"agent": np.arange(rows) // 2, "time": np.arange(rows) % 2, "state": np.arange(rows)})
    with pytest.raises(DataError, match=r"too many for the state.*--agent.*--bins"):
        read_panel(frame)


@pytest.mark.parametrize(
    "columns",
    [
        {"state": np.arange(200).repeat(40)},
        {"state": np.arange(2000).repeat(4), "action": [0, 1] * 4000},
        {"state": np.arange(8000) % 1501 / 10},
    ],
    ids=["household", "person, with choices", "measurement"],
)
def test_identifiers_and_measurements_that_repeat_get_advice_too(columns):
    with pytest.raises(DataError, match=r"give it as --agent.*--bins"):
        read_panel({"agent": np.arange(2000).repeat(4), "time": [1, 2, 3, 4] * 2000} | columns)


@pytest.mark.parametrize("with_stayers", [False, True])
def test_totals_under_a_code_are_refused_but_a_last_destination_is_not(with_stayers):
    flows = np.random.default_rng(0).integers(10, 99, (6, 6))

    def table(extra):
        counts = np.column_stack([flows, extra]).ravel()
        return {"state": np.arange(6).repeat(7), "next": [*range(6), 99] * 6, "count": counts}

    totals = table(flows.sum(axis=1) - (not with_stayers) * flows.diagonal())
    with pytest.raises(DataError, match="counts to 99") as refusal:
        read_panel(totals)
    assert read_panel(totals, where=str(refusal.value).split('"')[1]).sample_size == flows.sum()
    assert read_panel(table(flows[:, 0])).states[-1] == 99


def test_an_agents_number_is_the_same_in_wide_digits_or_with_an_exponent():
    agents = ["120", "\uff11\uff12\uff10", "1.2e+02", "1.205e+02", "+44 1234"]
    assert read_panel({"agent": agents, "time": range(5), "state": list("ababa")}).agents == 3


def test_a_panel_shows_itself_and_keeps_labels_as_text():
    panel = read_panel({"state": ["<b>", "\x1b[2J"], "next": ["<b>", "<b>"]})
    assert panel.to_dict()["states"] == ["\x1b[2J", "<b>"]
    assert "2 moves and stays" in repr(panel) and "\x1b" not in repr(panel)
    assert "<b>" not in panel._repr_html_()


def test_reading_imports_nothing_heavy(tmp_path):
    (tmp_path / "panel.csv").write_text(MOVES)
    code = "import sys, populace; populace.read_panel(sys.argv[1], where='time > 0'); print(*sys.modules)"
    run = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "panel.csv"], capture_output=True, text=True, check=True
    )
    assert not {"jax", "pandas", "scipy", "matplotlib", "distributed"} & set(run.stdout.split())


def test_real_files_need_no_editing(real_data):
    school = read_panel(real_data / "mvad.csv", periods="Jul.93:Jun.99")
    assert (school.agents, school.sample_size, len(school.states), school.periods_per_year) == (712, 712 * 71, 6, 12)
    assert (school.times[0], school.times[-1]) == ("1993-07", "1999-06")
    file = real_data / "irs_outflow_2022_raw.csv"
    taxes = read_panel(file, state="y1_statefips", next="y2_statefips", count="n1", where="y2_statefips < 57")
    assert len(taxes.states) == 51
    assert by_label(taxes, "choices")["", "", 0, "01", "13"] == 8527
    with pytest.raises(DataError, match=r"'96'.*look like sums"):
        read_panel(file, state="y1_statefips", next="y2_statefips", count="n1")
