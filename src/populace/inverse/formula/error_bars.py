"""Error bars for a panel: the clusterings that are tried by default, and the kinds that a user may ask for."""

import numpy as np

from populace.errors import InputError, listing
from populace.inverse.formula.bend import allowing_for_bend
from populace.inverse.formula.bootstrap import bootstrap
from populace.inverse.formula.clusterings import Clusterable, one_cluster
from populace.inverse.formula.estimation import Estimate
from populace.stats.clusters import (
    Uncertainty,
    clustered,
    from_scores,
    widest,
)

KINDS = ("default", "textbook", "outer-product", "clustered", "bootstrap")

_MANY_STATES = 10


def default_errors(fit: Estimate) -> tuple[Uncertainty, str]:
    """The widest of the errors by agent and, where the data show shocks, by period, state, market and so on."""
    setting, textbook = fit.problem.evidence.setting, fit.maximum.identification.covariance
    if fit.mixture is not None:
        scores = fit.mixture.agent_scores(fit.maximum.estimate, fit.choices)[fit.mixture.weights > 0]
        found = from_scores(scores, fit.maximum.identification.whitener)
        return widest(textbook, {"agent": found}), "clustered by agent"
    table = Clusterable(fit)
    ways: dict[str, tuple[str, ...]] = {"agent": ("block",)} if fit.problem.evidence.agents else {}
    ways |= {"period and state": ("market", "time", "place")}
    ways |= {"pair of states": ("pair",), "destination": ("action",)} if setting.moves else {}
    ways |= {"state": ("place",), "period": ("time",), "market": ("market",)}
    if fit.problem.evidence.agents and len(setting.places) < _MANY_STATES:
        # A few states are no sample of states, and the agents give a sound error of their own.
        ways = {name: keys for name, keys in ways.items() if name not in ("state", "destination")}
    sandwiches = {name: found for name, keys in ways.items() if (found := table.sandwich(keys)) is not None}
    uncertainty = widest(textbook, sandwiches, ways.keys() - {"agent"}, has_agents="agent" in sandwiches)
    if set(uncertainty.sources) - {"agent"}:
        return uncertainty, f"clustered, the widest of {listing(uncertainty.sources)}, since the data show shocks"
    kind = "clustered by agent" if uncertainty.sources else "textbook"
    return uncertainty, f"{kind}; tests found no shocks to periods or states"


def named_errors(
    fit: Estimate, kind: str, columns: dict[str, str], *, draws: int, seed: int, scheduler: str | None
) -> tuple[Uncertainty, str]:
    """The errors of `kind`, and how to describe them."""
    identification = fit.maximum.identification
    if kind == "bootstrap":
        return bootstrap(fit, columns, draws, seed, scheduler)
    if kind == "textbook":
        return Uncertainty.of(identification.covariance, kind), "textbook: every choice is taken to be independent"
    if kind == "default":
        uncertainty, description = default_errors(fit)
        return allowing_for_bend(fit, uncertainty), description
    if fit.mixture is not None:
        raise InputError("With hidden types, errors are clustered by agent. Use --errors default or bootstrap.")
    table = Clusterable(fit)
    if kind == "outer-product":
        counts = fit.likelihood.counts(fit.problem.evidence.choices).ravel()
        scores = table.centred(np.flatnonzero(counts)) @ identification.whitener
        inverse = np.linalg.pinv((scores.T * counts[counts > 0]) @ scores, hermitian=True)
        covariance = identification.whitener @ inverse @ identification.whitener.T
        return Uncertainty.of(covariance, kind), "outer product of scores: every choice is taken to be independent"
    sandwiches = {}
    for name, column in columns.items():
        found = table.sandwich((column,), merge=False)
        if found is None:
            raise one_cluster(name)
        sandwiches[name] = found
    overlap = table.sandwich(tuple(columns.values()), merge=False) if len(columns) > 1 else None
    sizes = " and ".join(f"{name} ({found.clusters:,} clusters)" for name, found in sandwiches.items())
    return clustered(sandwiches, overlap), f"clustered by {sizes}, widened where clusters are few"
