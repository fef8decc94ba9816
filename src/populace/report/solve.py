"""The page and the plots of a solved game."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from populace.report import charts
from populace.report.charts import MAX_PANELS, Chart, largest, percent
from populace.report.page import MAX_ROWS, Caution, Folded, Page
from populace.runtime.display import Table

Solved = Mapping[str, Any]

_MEANINGS = {
    "Nash equilibrium": "no agent can do better by changing course alone",
    "soft equilibrium": "agents lean towards what pays, given what the crowd does, but choose with some noise",
    "social optimum": "the crowd as a whole does as well as the search could find; a better optimum may exist",
}


def crowd_plot(result: Solved) -> Chart:
    """Where the crowd is over time."""
    flow, states = _masses(result)[0], result["states"]
    stationary = result["horizon"] is None
    places = np.array(result.get("coordinates") or [], float)
    if places.shape == (len(states), 2) and len(states) > MAX_PANELS and _is_grid(places):
        times = [0] if stationary else sorted({0, len(flow) // 2, len(flow) - 1})
        shares = {"in the long run" if stationary else f"t = {time}": flow[time] for time in times}
        return charts.map_chart("The share of the crowd in each place. Each map has its own scale.", places, shares)
    if stationary:
        return charts.share_chart("The share of the crowd in each state, which stays as it is.", states, flow[0])
    if len(states) <= MAX_PANELS:
        return charts.path_chart(
            "The share of the crowd in each state over time.", range(len(flow)), states, {"": flow}
        )
    caption = "The share of the crowd in each state over time."
    return charts.heat_chart(caption, flow, range(len(flow)), states, ("time", "state"))


def movers_plot(result: Solved) -> Chart | None:
    """Where there are too many states to show each, those that change most."""
    flow, states = _masses(result)[0], result["states"]
    if len(states) <= MAX_PANELS or result["horizon"] is None:
        return None
    shown = largest(np.ptp(flow, axis=0), 6)
    caption = f"The {len(shown)} of {len(states):,} states whose share changes most."
    return charts.path_chart(caption, range(len(flow)), [states[s] for s in shown], {"": flow[:, shown]})


def policy_plot(result: Solved) -> Chart:
    """What agents do in each state."""
    caption = "The chance of each action in each state, over all who pass through it. Blank where nobody does."
    return charts.heat_chart(caption, _chances(result), result["states"], result["actions"], ("state", "action"))


def search_plot(result: Solved) -> Chart | None:
    """How the gap fell."""
    history = np.array(result.get("history") or [], float)
    if np.isfinite(history).sum() < 3:
        return None
    chart = Chart("What was still to be gained from each policy that was judged on the way.", 2.4)
    (axes,) = chart.panels()
    axes.semilogy(np.arange(1, len(history) + 1), np.maximum(history, 1e-16), ".-", color=charts.BLUE)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="policy judged", ylabel="gap")
    return chart


PLOTS = {"crowd": crowd_plot, "movers": movers_plot, "policy": policy_plot, "search": search_plot}


def page(result: Solved) -> Page:
    """The page of `populace solve`."""
    kind, name = result["kind"], (result.get("game") or {}).get("name", "the game")
    verdict = f"{_story(result)} In this {kind}, {_MEANINGS[kind]}."
    if not result["converged"]:
        verdict = Caution(f"The search did not converge, so this is not a {kind}. It is only the best policy found.")
    figures = ("expected_return", "exploitability", "worst_period_gap", "residual", "tolerance", "method", "steps")
    by_type = [[str(label), *row.values()] for label, row in result["by_type"].items()]
    gain = "next to nothing" if abs(result["exploitability"]) < 1e-8 else f"{result['exploitability']:.2g}"
    gain = f"One who changed course alone could gain {gain}"
    gain += ", counting the bonus for varied choices." if result["temperature"] else "."
    return Page(
        f"The {kind} of {name}" if result["converged"] else f"No {kind} of {name} was found",
        [verdict, f"An agent's expected total reward is {result['expected_return']:.6g}. {gain}"],
        {
            "Where the crowd goes": [movers_plot(result), crowd_plot(result), _states(result)],
            "What agents do": [policy_plot(result)],
            "How each type fares": [Table(["type", "expected return", "exploitability"], by_type) if by_type else None],
            "How exact it is": [
                Table([figure.replace("_", " ") for figure in figures], [[result[figure] for figure in figures]]),
                search_plot(result),
            ],
        },
    )


def _is_grid(places: np.ndarray) -> bool:
    cells = len(np.unique(places[:, 0])) * len(np.unique(places[:, 1]))
    return len(np.unique(places, axis=0)) == len(places) and cells <= 4 * len(places)


def _masses(result: Solved) -> tuple[np.ndarray, np.ndarray]:
    """The whole crowd's flow [T + 1, S], and its choices over all periods [S, A]."""
    shares, states = np.array(result.get("type_shares") or [1.0]), len(result["states"])
    flow = np.array(result["flow"], float).reshape(-1, len(shares), states) * shares[:, None]
    policy = np.array(result["policy"], float).reshape(len(flow) - 1, len(shares), states, -1)
    return flow.sum(axis=1), np.einsum("tks,tksa->sa", flow[:-1], policy)


def _chances(result: Solved) -> np.ndarray:
    choices = _masses(result)[1]
    visits = choices.sum(axis=1, keepdims=True)
    return np.divide(choices, visits, out=np.full_like(choices, np.nan), where=visits > 1e-12)


def _story(result: Solved) -> str:
    flow, choices = _masses(result)
    states = [f"{result['states'][state]!r} ({percent(flow[-1, state])})" for state in np.argsort(-flow[-1])[:3]]
    usual = choices.sum(axis=0) / choices.sum()
    when = "In the long run" if result["horizon"] is None else "At the end"
    return (
        f"{when}, the fullest states are {', '.join(states)}. "
        f"The most common action is {result['actions'][usual.argmax()]!r}, in {percent(usual.max())} of choices."
    )


def _states(result: Solved) -> Table | Folded:
    flow, chances = _masses(result)[0], _chances(result)
    times = {"share": 0} if result["horizon"] is None else {"at the start": 0, "at the end": -1}
    rows = []
    for state in largest(flow.sum(axis=0), MAX_ROWS):
        usual = np.nan_to_num(chances[state]).argmax()
        habit = [str(result["actions"][usual]), percent(chances[state, usual])]
        shares = [percent(round(flow[time, state], 8)) for time in times.values()]
        rows.append([str(result["states"][state]), *shares, *(habit if chances[state, usual] > 0 else [None, None])])
    table = Table(["state", *times, "usual action", "its chance"], rows)
    return table if len(rows) <= MAX_PANELS else Folded(f"The table of {len(rows):,} states", table)
