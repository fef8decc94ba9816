"""The page and the plots of a fitted model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from populace.report import charts
from populace.report.charts import BLUE, GREY, MAX_PANELS, Chart, largest
from populace.report.intervals import level_chart, term_chart
from populace.report.page import Caution, Folded, Page, Part
from populace.runtime.display import Table, format_cell
from populace.stats.clusters import Z95
from populace.stats.coefficients import Coefficient, coefficient_table

Fitted = Mapping[str, Any]
Term = Mapping[str, Any]

_MOST_TERMS = 25
_MOST_FAMILIES = 4


def coefficients_plot(result: Fitted) -> Chart | None:
    """The terms that are not levels of a `C(...)`."""
    terms = [term for term in _families(result)[""] if term["identified"]][:_MOST_TERMS]
    if not terms:
        return None
    caption = f"{_key(terms)} Each row has its own scale, with zero at the grey line."
    return term_chart(caption, [term["term"] for term in terms], *_ends(terms))


def levels_plot(result: Fitted) -> Chart | None:
    """The levels of the first `C(...)`."""
    return next(filter(None, (_levels(name, terms, result) for name, terms in _families(result).items() if name)), None)


def reward_plot(result: Fitted) -> Chart | None:
    """A reward with no formula, for the commonest choices."""
    if "reward" not in result:
        return None
    mean, error, choices = (np.array(result["reward"][name], float) for name in ("mean", "std_error", "choices"))
    shown = np.sort(largest(choices.ravel(), min(_MOST_TERMS, int(np.count_nonzero(choices)))))
    labels = [
        f"{result['types'][kind]} {result['states'][state]}, {result['actions'][action]}".strip()
        for kind, state, action in zip(*np.unravel_index(shown, choices.shape), strict=True)
    ]
    middle, reach = mean.ravel()[shown], Z95 * error.ravel()[shown]
    caption = "The mean reward of the commonest states and actions, less its level, with 95% intervals."
    return level_chart(caption, labels, middle, np.array([middle - reach, middle + reach]), np.zeros(len(shown), bool))


def crowd_plot(result: Fitted) -> Chart | None:
    """The observed and the predicted crowd over time."""
    if (flows := _flows(result)) is None:
        return None
    (observed, predicted), states = flows, result["states"]
    shown, caption = np.arange(len(states)), "The share of the crowd in each state."
    if len(states) > MAX_PANELS:
        fullest = largest(np.nanmean(observed, axis=0), 3)
        misses = np.nanmax(np.abs(observed - predicted), axis=0)
        misses[fullest] = -1
        shown = np.concatenate([fullest, largest(misses, 3)])
        caption = f"Above, the fullest of the {len(states):,} states. Below, the others that the model misses most."
    paths = {"observed": observed[:, shown], "predicted": predicted[:, shown]}
    return charts.path_chart(caption, result["times"][: len(observed)], [states[state] for state in shown], paths)


def agreement_plot(result: Fitted) -> Chart | None:
    """Where there are too many states to show each: every state's predicted change against its observed one."""
    if (flows := _flows(result)) is None or len(result["states"]) <= MAX_PANELS:
        return None
    observed, predicted = flows
    # Not the last period: with a constant for each state, a fit matches that one by construction.
    worst = np.nanargmax(np.abs(observed - predicted).sum(axis=1))
    times = result["times"]
    caption = (
        f"Each state's change in share, in percentage points, from time {times[0]} to {times[worst]}, "
        "when the model is furthest off. A perfect model would put every dot on the line."
    )
    changes = (100 * (flow[worst] - observed[0]) for flow in flows)
    return charts.scatter_chart(caption, result["states"], *changes, ("observed change", "predicted change"))


def held_out_plot(result: Fitted) -> Chart | None:
    """The model against copying the data and against chance."""
    names = {
        "model": "this model",
        "cloning": "copying past choices (cloning)",
        "uniform": "choosing at random (uniform)",
    }
    scores = {name: result["held_out"][key] for key, name in names.items() if result["held_out"][key] is not None}
    colours = [BLUE if name == names["model"] else GREY for name in scores]
    caption = "Mean log loss per held-out choice. Shorter is better."
    return charts.bar_chart(caption, list(scores), list(scores.values()), colours) if scores else None


PLOTS = {
    "coefficients": coefficients_plot, "levels": levels_plot, "reward": reward_plot, "crowd": crowd_plot,
    "agreement": agreement_plot, "held-out": held_out_plot,
}  # fmt: skip


def page(result: Fitted) -> Page:
    """The page of `populace fit`."""
    return Page("What drives the crowd", finding(result), sections(result))


def finding(result: Fitted) -> list[Part]:
    """What was learned, and how well it predicts."""
    return [result["finding"], _held_out(result)] if result["converged"] else [Caution(result["finding"])]


def sections(result: Fitted) -> dict[str, Sequence[Part]]:
    """All that a page says about a model, after its finding."""
    split = result["held_out"].get("split")
    checks = _checks(result)
    said = {part.text for part in checks if isinstance(part, Caution)}
    return {
        "The reward": _reward(result),
        "What could not be learned": _unlearned(result),
        "Does it survive other assumptions?": checks,
        "The observed and the predicted crowd": [_replay(result), crowd_plot(result), agreement_plot(result)],
        "The held-out check": [
            split and f"Kept back from a second fit, and then predicted: {split}.",
            held_out_plot(result),
        ],
        "Assumptions and notes": [note for note in result["notes"] if note not in said],
    }


def _family(term: Term) -> str:
    stem = term["term"].partition("[")[0]
    return stem if "C(" in stem and term["term"].endswith("]") else ""


def _families(result: Fitted) -> dict[str, list[Term]]:
    """Terms such as `C(state)[TX]` by their stem, and single terms under an empty name."""
    families = defaultdict(list, {"": []})
    for term in result["coefficients"]:
        families[_family(term)].append(term)
    return families


def _ends(terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Estimates, bounds [2, N], and which terms are not robust: their bounds are their range."""
    doubtful = np.array([term["robust"] is False and term["range"] is not None for term in terms])
    bounds = [term["range" if doubt else "interval"] or [None] * 2 for term, doubt in zip(terms, doubtful, strict=True)]
    return np.array([term["estimate"] for term in terms], float), np.array(bounds, float).T, doubtful


def _key(terms: Sequence[Term]) -> str:
    doubt = " A thick orange line is the range of a term that is not robust." * bool(_ends(terms)[2].any())
    return f"Dots are estimates and thin lines 95% intervals.{doubt}"


def _levels(name: str, terms: Sequence[Term], result: Fitted) -> Chart | None:
    named = {term["term"] for term in terms}
    rest = [state for state in result["states"] if f"C(state)[{state}]" not in named]
    reference = repr(rest[0]) if name == "C(state)" and len(rest) == 1 else "the reference level"
    terms = sorted((term for term in terms if term["identified"]), key=lambda term: term["estimate"])
    labels = [term["term"].removeprefix(name)[1:-1].replace("][", ", ") for term in terms]
    if not terms:
        return None
    caption = f"The levels of {name} against {reference}, in order of size. {_key(terms)}"
    return level_chart(caption, labels, *_ends(terms))


def _table(terms: Sequence[Term]) -> Table:
    return coefficient_table([Coefficient.from_dict(term) for term in terms])


def _reward(result: Fitted) -> list[Part]:
    if "parts" in result:
        rows = [[part["part"], part["chance"], part["prior_chance"]] for part in result["parts"]]
        parts = Table(["part", "chance that it is in the reward", "before the data"], rows)
        return ["The reward has no formula. It is an average over simple and rich ones.", reward_plot(result), parts]
    if result["method"] == "cloning":
        return ["Cloning copies the choices, and learns no reward."]
    if not result["coefficients"]:
        return [f"The reward is free-form (method {result['method']}), so it has no coefficients to show."]
    families = _families(result)
    single = families.pop("")
    parts: list[Part] = [
        "Agents act as if they were after a reward. A term with a positive estimate draws them, and one with a "
        "negative estimate puts them off. All else equal, one more unit of reward multiplies an option's odds by 2.7.",
        f"The formula is {result['formula']}." if result.get("formula") else None,
    ]
    parts += [_table(single), coefficients_plot(result)] if single else []
    for place, (name, terms) in enumerate(families.items()):
        table = (
            _table(terms) if len(terms) <= MAX_PANELS else Folded(f"The {len(terms):,} levels of {name}", _table(terms))
        )
        parts += [_levels(name, terms, result) if place < _MOST_FAMILIES else None, table]
    return parts


def _unlearned(result: Fitted) -> list[Part]:
    always = (
        "Choices never reveal a constant, or anything that all options share, so the reward is known only up to those."
    )
    rows = [[term["term"], term["note"]] for term in result["coefficients"] if not term["identified"]]
    if not rows:
        return [f"Every term of the formula could be learned. {always}" if result["coefficients"] else always]
    table = Table(["term", "why it has no number"], rows)
    return [table if len(rows) <= MAX_PANELS else Folded(f"{len(rows):,} terms have no number", table), always]


def _checks(result: Fitted) -> list[Part]:
    checks = [check for check in result.get("checks") or () if check["estimates"] is not None]
    places = [place for place, term in enumerate(result["coefficients"]) if not _family(term)]
    places = [place for place in places if result["coefficients"][place]["identified"]][:8]
    if not checks or not places:
        return []
    terms = [result["coefficients"][place] for place in places]
    rows = [[check["check"], *(check["estimates"][place] for place in places)] for check in checks]
    table = Table(["fitted", *(term["term"] for term in terms)], [["as asked", *(t["estimate"] for t in terms)], *rows])
    return [
        "The fit was repeated with one thing changed at a time. A term is robust if none of these overturns it.",
        table,
        *(Caution(f"{term['term']} is not robust: {term['note']}.") for term in terms if term["robust"] is False),
    ]


def _flows(result: Fitted) -> tuple[np.ndarray, np.ndarray] | None:
    """Observed and predicted shares up to the last period seen, with NaN where nobody was."""
    if result.get("predicted_flow") is None:
        return None
    observed, predicted = (np.array(result[name], float) for name in ("observed_flow", "predicted_flow"))
    seen = np.nansum(observed[: min(len(predicted), len(result["times"]))], axis=1) > 0
    if seen.sum() < 2 or not seen[0]:
        return None
    periods = np.flatnonzero(seen)[-1] + 1
    return np.where(seen[:periods, None], observed[:periods], np.nan), predicted[:periods]


def _replay(result: Fitted) -> str:
    if (flows := _flows(result)) is None:
        return "There is nothing to compare: that takes two periods of data, and a model that can be run forward."
    observed, predicted = flows
    wrong, unmoved = (
        charts.percent(np.nanmean(np.abs(observed - flow)[1:].sum(axis=1)) / 2) for flow in (predicted, observed[0])
    )
    chance = " With so few agents, chance alone makes for misses." * (result["choices"] < 1000 * observed.size)
    return (
        f"Run forward from time {result['times'][0]}, the model puts {wrong} of the crowd in the wrong state in an "
        f"average period, against {unmoved} for a guess that the shares never change. The model was fitted to these "
        f"periods and is told who joins and leaves, so this is no test of a forecast.{chance}"
    )


def _held_out(result: Fitted) -> str | Caution | None:
    model, cloning, uniform = (result["held_out"][key] for key in ("model", "cloning", "uniform"))
    if model is None or cloning is None or uniform is None:
        return None
    scores = f"(log loss {format_cell(model)} against {format_cell(cloning)}; at random, {format_cell(uniform)})"
    if model >= uniform:
        return Caution(f"On choices that it had not seen, the model does no better than chance {scores}.")
    verdict = (
        "about as well as"
        if abs(model - cloning) < 0.01 * cloning
        else "better than"
        if model < cloning
        else "worse than"
    )
    return f"On choices that it had not seen, the model predicts {verdict} copying past choices {scores}."
