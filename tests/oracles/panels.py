"""Counting a panel with dictionaries, one row at a time."""

from collections import Counter


def count_rows(rows, *, step=1):
    """The tables of a panel by label, from dictionaries with `agent`, `time`, `state` and any of the other roles."""
    by_key = {(row.get("market", ""), row["agent"], row["time"]): row for row in rows}
    moves = "action" not in rows[0]

    def neighbour(row, periods):
        return by_key.get((row.get("market", ""), row["agent"], row["time"] + periods * step))

    def choice(row):
        after = neighbour(row, 1)
        return (after and after["state"]) if moves else row["action"]

    tables = {name: Counter() for name in ("choices", "present", "transitions", "lagged")}
    for row in rows:
        place, weight = (row.get("market", ""), row.get("type", ""), row["time"], row["state"]), row.get("weight", 1)
        before, after = neighbour(row, -1), neighbour(row, 1)
        tables["present"][place] += weight
        if choice(row) is None:
            continue
        tables["choices"][*place, choice(row)] += weight
        if after and not moves:
            tables["transitions"][*place, choice(row), after["state"]] += weight
        if before and choice(before) is not None:
            tables["lagged"][*place, choice(row), before["state"], choice(before)] += weight
    return {name: dict(+table) for name, table in tables.items()}


def by_label(panel, name):
    """A table of `panel` in the form of `count_rows`, summed over blocks."""
    labels = {"market": panel.markets, "type": panel.types, "time": panel.times}
    labels |= dict.fromkeys(("state", "next", "previous_state"), panel.states)
    labels |= dict.fromkeys(("action", "previous_action"), panel.actions)
    table, counts = getattr(panel, name), Counter()
    for row in [] if table is None else table.iter_rows(named=True):
        counts[tuple(labels[key][position] for key, position in row.items() if key in labels)] += row["count"]
    return dict(counts)


def contents(panel, *, times=True):
    """Everything that a fit sees of a panel, to compare two of them."""
    tables = [None if table is None else table.rows() for table in (panel.choices, panel.present, panel.transitions)]
    return panel.states, panel.actions, panel.times if times else len(panel.times), panel.sample_size, tables
