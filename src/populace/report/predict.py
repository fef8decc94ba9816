"""The page and the plots of a what-if. With the fit's dictionary under `model`, the page shows that too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from populace.report import charts, fit
from populace.report.charts import MAX_PANELS, Chart, largest, percent
from populace.report.intervals import change_chart
from populace.report.page import MAX_ROWS, Caution, Folded, Page, Part
from populace.runtime.display import Table, format_cell, span

Predicted = Mapping[str, Any]

_MOST_ROWS = 20


def crowd_plot(result: Predicted) -> Chart:
    """The crowd over time, with and without the change."""
    flow, states = np.array(result["flow"], float), result["states"]
    shown = np.arange(len(states)) if len(states) <= MAX_PANELS else _most_changed(result)[:6]
    paths = {"without the change": np.array(result["baseline_flow"], float)[:, shown]} if result["change"] else {}
    caption = "The share of the crowd in each state."
    if len(shown) < len(states):
        caption = (
            f"The share of the crowd in the {len(shown)} of {len(states):,} states that change most, largest first."
        )
    band = np.array(result["flow_interval"], float)[..., shown] if result["flow_interval"] else None
    caption += " Bands are 95% intervals from the fit's errors." * (band is not None)
    titles = [states[state] for state in shown]
    return charts.path_chart(caption, result["times"], titles, paths | {"with it": flow[:, shown]}, band)


def change_plot(result: Predicted) -> Chart | None:
    """What the change does to each state by the last period."""
    if not result["change"]:
        return None
    change, states = _change(result), result["states"]
    shown = sorted(largest(np.abs(change), _MOST_ROWS), key=lambda state: -change[state])
    which = "each state" if len(shown) == len(states) else f"the {len(shown)} of {len(states):,} states most affected"
    caption = f"The effect by time {result['times'][-1]} on the share of {which}, in percentage points."
    caption += " Thin lines are 95% intervals." * bool(result["change_interval"])
    caption += " Orange bands are the range over the fit's checks." * bool(result["change_range"])
    bounds = [result[name] and 100 * _last(result, name)[:, shown] for name in ("change_interval", "change_range")]
    return change_chart(caption, [states[state] for state in shown], 100 * change[shown], *bounds)


PLOTS = {"crowd": crowd_plot, "change": change_plot}


def page(result: Predicted) -> Page:
    """The page of `populace predict`."""
    finding: list[Part] = (
        [result["finding"], _sureness(result)] if result["converged"] else [Caution(result["finding"])]
    )
    if result["other_equilibria"]:
        others = len(result["other_equilibria"])
        finding.append(
            Caution(f"This is one of {others + 1} equilibria that turned up. The crowd could settle on another.")
        )
    names = ("flow", "baseline_flow", "change_interval", "change_range")
    last = _shares(result, f"in {result['times'][-1]}", {name: _last(result, name) for name in names if result[name]})
    sections: dict[str, Sequence[Part]] = {
        "The what-if" if result["change"] else "The forecast": [crowd_plot(result), change_plot(result), last],
        "The long run": _long_run(result),
        "Who gains and who loses": _gains(result),
        "Elasticities": _elasticities(result),
        "Notes on this prediction": result["notes"],
    }
    if model := result.get("model"):
        sections |= {"The model behind it": fit.finding(model)} | fit.sections(model)
    return Page("How the crowd responds" if result["change"] else "Where the crowd is heading", finding, sections)


def _last(result: Predicted, name: str) -> np.ndarray:
    return np.array(result[name], float)[..., -1, :]


def _change(result: Predicted) -> np.ndarray:
    """Against the baseline; or with no change, against the start."""
    before = _last(result, "baseline_flow") if result["change"] else np.array(result["flow"][0], float)
    return np.nan_to_num(_last(result, "flow") - before)


def _most_changed(result: Predicted) -> np.ndarray:
    return np.argsort(-np.abs(_change(result)), kind="stable")


def _sureness(result: Predicted) -> Part:
    if not (result["change"] and result["change_interval"]):
        return None
    state = _most_changed(result)[0]
    low, high = 100 * _last(result, "change_interval")[:, state]
    effect = f"the effect on state {result['states'][state]!r}"
    if low < 0 < high:
        return Caution(f"The data do not settle even the direction of {effect}: its 95% interval includes zero.")
    return f"The 95% interval of {effect} is {span([low, high], 3)} percentage points." if low < high else None


def _long_run(result: Predicted) -> list[Part]:
    if not (figures := result["long_run"]):
        return []
    state = _most_changed(result)[0]
    after, before = (percent(figures[name][state]) for name in ("flow", "baseline_flow"))
    instead = f", against {before} without the change" * bool(result["change"])
    return [
        f"Once the crowd has settled, state {result['states'][state]!r} holds {after} of it{instead}.",
        _shares(result, "in the long run", figures),
    ]


def _by_state(
    result: Predicted, title: str, columns: Mapping[str, Any], sizes: np.ndarray, corner: str = "state"
) -> Table | Folded:
    """A table of `columns`, each a list by state; if it is long, folded and with the largest `sizes` first."""
    states = result["states"]
    order = (
        np.argsort(-np.nan_to_num(sizes), kind="stable")[:MAX_ROWS] if len(states) > MAX_PANELS else range(len(states))
    )
    table = Table([corner, *columns], [[str(states[s]), *(cells[s] for cells in columns.values())] for s in order])
    return table if len(states) <= MAX_PANELS else Folded(f"{title} of {len(order):,} states, the largest first", table)


def _shares(result: Predicted, title: str, figures: Mapping[str, Any]) -> Table | Folded:
    """`figures` has the fields of a forecast at one time: the flows [S] and any bounds [2, S]."""
    before, after = (np.array(figures[name], float) for name in ("baseline_flow", "flow"))
    names = ("without the change", "with it")
    if not result["change"]:
        before, names = np.array(result["flow"][0], float), (f"in {result['times'][0]}", title)
    columns: dict[str, Any] = {
        name: list(map(percent, flow)) for name, flow in zip(names, (before, after), strict=True)
    }
    columns["difference, points"] = [f"{100 * change:+.3g}" for change in after - before]
    for heading, name in (("95% interval", "change_interval"), ("over the checks", "change_range")):
        if result["change"] and figures.get(name) is not None:
            columns[heading] = [span(ends, 3) for ends in 100 * np.array(figures[name], float).T]
    return _by_state(result, "The table", columns, np.abs(after - before), corner=f"share {title}")


def _gains(result: Predicted) -> list[Part]:
    if not (gains := result["gains"]):
        return []
    titles = {"interval": "95% interval", "range": "over the checks"}
    bounds = "; ".join(f"{title} {span(gains[name])}" for name, title in titles.items() if gains[name])
    by_state = np.array(gains["by_state"], float)
    return [
        f"The mean gain is {format_cell(gains['mean'])} in {gains['unit']}{f' ({bounds})' if bounds else ''}.",
        Table(["type", "gain"], list(gains["by_type"].items())) if gains["by_type"] else None,
        _by_state(result, "The gains", {"gain to those who start there": gains["by_state"]}, np.abs(by_state)),
    ]


def _elasticities(result: Predicted) -> list[Part]:
    if not (found := result["elasticities"]):
        return []
    columns = {"after one period": found["first"], "at the end": found["last"]}
    return [
        f"The percent change in a state's share when {found['covariate']} rises by 1% there alone.",
        _by_state(result, "The elasticities", columns, np.abs(np.array(found["last"], float))),
    ]
