"""The page and the plots of a what-if. With the fit's dictionary under `model`, the page shows that too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from populace.report import charts, fit
from populace.report.charts import MAX_PANELS, Chart, largest, percent
from populace.report.intervals import change_chart
from populace.report.page import MAX_ROWS, Caution, Folded, Page, Part, span
from populace.runtime.display import Table, format_cell

Predicted = Mapping[str, Any]

_MOST_ROWS = 20


def crowd_plot(result: Predicted) -> Chart:
    """The crowd over time, with and without the change."""
    flow, states = np.array(result["flow"], float), result["states"]
    shown = largest(np.abs(_change(result)), MAX_PANELS if len(states) <= MAX_PANELS else 6)
    paths = {"without the change": np.array(result["baseline_flow"], float)[:, shown]} if result["change"] else {}
    caption = "The share of the crowd in each state."
    if len(shown) < len(states):
        caption = f"The share of the crowd in the {len(shown)} of {len(states):,} states that change most."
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
    caption = f"The effect by {result['times'][-1]} on the share of {which}, in percentage points."
    caption += " Thin lines are 95% intervals." * bool(result["change_interval"])
    caption += " Orange bands are the range over the fit's checks." * bool(result["change_range"])
    bounds = [result[name] and 100 * _last(result, name)[:, shown] for name in ("change_interval", "change_range")]
    return change_chart(caption, [states[state] for state in shown], 100 * change[shown], *bounds)


PLOTS = {"crowd": crowd_plot, "change": change_plot}


def page(result: Predicted) -> Page:
    """The page of `populace predict`."""
    finding: list[Part] = [result["finding"] if result["converged"] else Caution(result["finding"])]
    if result["other_equilibria"]:
        others = len(result["other_equilibria"])
        finding.append(
            Caution(f"This is one of {others + 1} equilibria that turned up. The crowd could settle on another.")
        )
    sections = {
        "The what-if" if result["change"] else "The forecast": [
            crowd_plot(result),
            change_plot(result),
            _shares(result),
        ],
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


def _by_state(result: Predicted, title: str, columns: Mapping[str, Any], sizes: np.ndarray) -> Table | Folded:
    """A table of `columns`, each a list by state; if it is long, folded and with the largest `sizes` first."""
    states = result["states"]
    order = (
        np.argsort(-np.nan_to_num(sizes), kind="stable")[:MAX_ROWS] if len(states) > MAX_PANELS else range(len(states))
    )
    table = Table(["state", *columns], [[str(states[s]), *(cells[s] for cells in columns.values())] for s in order])
    return table if len(states) <= MAX_PANELS else Folded(f"{title} of {len(order):,} states, the largest first", table)


def _shares(result: Predicted) -> Table | Folded:
    def shares(values: Any) -> list[str]:
        return [percent(share) for share in np.array(values, float)]

    end, long_run = result["times"][-1], result["long_run"]
    columns: dict[str, Any] = {f"in {result['times'][0]}": shares(result["flow"][0])}
    if not result["change"]:
        columns[f"in {end}"] = shares(result["flow"][-1])
    else:
        columns |= {f"in {end}, without": shares(result["baseline_flow"][-1]), "with": shares(result["flow"][-1])}
        columns["effect, points"] = [f"{100 * change:+.3g}" for change in _change(result)]
        for title, name in (("95% interval", "change_interval"), ("over checks", "change_range")):
            columns |= {title: [span(ends, 3) for ends in 100 * _last(result, name).T]} if result[name] else {}
    if long_run:
        columns |= {"long run, without": shares(long_run["baseline_flow"])} if result["change"] else {}
        columns["long run"] = shares(long_run["flow"])
    return _by_state(result, "The table", columns, np.abs(_change(result)))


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
