"""The inverse question: from who linked to whom and when, how much do people weigh bonding against bridging?

A link's chance among its source's legal moves is proportional to exp(coefficients . features). The exact gains in
the two capitals are features, so the weight on bonding is bonding / (bonding + bridging).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from populace.errors import NotConverged
from populace.networks.edge_lists import read_links
from populace.networks.link_choices import TERMS, LinkChoices, link_choices
from populace.networks.moves import Moves
from populace.networks.position import Scales
from populace.runtime.arguments import (
    checked_seed,
)
from populace.runtime.display import Block, Result, Table, format_cell, plain
from populace.stats.choices import Choices, Slopes
from populace.stats.clusters import Z95, Clustering, Uncertainty, derived_error, sandwich, widest
from populace.stats.coefficients import Coefficient, coefficient_table, coefficients
from populace.stats.scoring import Evaluation, Maximum, maximise

MODELS = {"capitals": [0, 1], "rivals": [2, 3], "both": [0, 1, 2, 3]}

_FOLDS = 5
_WEIGHT_GRID = np.linspace(0, 1, 21)


class Explanation(NamedTuple):
    """One set of terms, fitted. `weight` is the weight on bonding, or None for the rivals alone."""

    coefficients: list[Coefficient]
    weight: Coefficient | None
    log_likelihood: float
    converged: bool

    def to_dict(self) -> dict[str, Any]:
        terms = [coefficient.to_dict() for coefficient in self.coefficients]
        return {**self._asdict(), "coefficients": terms, "weight": self.weight and self.weight.to_dict()}


class Person(NamedTuple):
    """One person's own weight on bonding: its posterior mean and deviation, from a flat prior on 0 to 1."""

    name: int | str
    choices: int
    weight: float
    sd: float


@dataclass(frozen=True, repr=False)
class LinkFit(Result):
    """What explains the links that people chose.

    Attributes:
        models: The two `capitals` alone, their `rivals` (common neighbours and degree) alone, and `both`.
        held_out: Each model's mean log loss per choice on people left out of the fit, beside `uniform` choice.
        people: Each person's own weight, supposing that the capitals are the only motives.
    """

    models: dict[str, Explanation]
    held_out: dict[str, float]
    people: list[Person]
    choices: int
    notes: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return all(model.converged for model in self.models.values())

    @property
    def weight(self) -> Coefficient | None:
        """The weight on bonding, with the rival explanations held fixed."""
        return self.models["both"].weight

    def to_dict(self) -> dict[str, Any]:
        models = {name: model.to_dict() for name, model in self.models.items()}
        return plain({
            **models["both"], "converged": self.converged, "choices": self.choices, "held_out": self.held_out,
            "models": models, "people": [person._asdict() for person in self.people], "notes": self.notes,
        })  # fmt: skip

    def summary(self) -> Sequence[Block]:
        rows = [[name, self.held_out[name], _describe(model.weight)] for name, model in self.models.items()]
        rows.append(["uniform", self.held_out["uniform"], None])
        both = self.models["both"].coefficients
        blocks = [
            ("" if self.converged else "NOT CONVERGED. ") + f"{self.choices:,} choices by {len(self.people):,} people.",
            coefficient_table(both),
            *(f"{term.term} {term.note}." for term in both if term.note),
            Table(["explanation", "held-out loss", "weight on bonding (95% interval)"], rows),
        ]
        if self.held_out["rivals"] < self.held_out["capitals"]:
            blocks.append("Common neighbours and degree predict these links better than the two capitals do.")
        return [*blocks, *self.notes]


def fit(
    links: Any,
    *,
    source: str | None = None,
    target: str | None = None,
    time: str | None = None,
    time_format: str | None = None,
    restart: float = 0.15,
    normalised: bool = True,
    seed: int = 0,
    strict: bool = True,
) -> LinkFit:
    """Infer motives from time-stamped links. Errors are clustered by the person who chose.

    Args:
        links: A file, a data frame or rows of (source, target, time), where the source chose the link.
        source: The column of choosers, if its name does not say so.
        target: The column of those chosen.
        time: The column of numbers or dates. Links at one time are chosen without sight of each other.
        time_format: How dates are spelled, such as %d/%m/%Y, where that is ambiguous.
        restart: As in `capitals`.
        normalised: As in `capitals`. The weight depends on the scale of bridging.
        seed: Splits the people into folds for the held-out loss.
        strict: Raise `NotConverged` rather than return a fit that did not converge.
    """
    checked_seed(seed)
    rng, scales = np.random.default_rng(seed), Scales(restart, normalised)
    table = read_links(links, source=source, target=target, timed=True, time=time, time_format=time_format)
    data = link_choices(table, scales, rng)
    people, person = np.unique(data.agents, return_inverse=True)
    fold = (rng.permutation(len(people)) % _FOLDS)[person]
    models, held_out = {}, {}
    for name, columns in MODELS.items():
        logit = _Logit(data.features[..., columns], data.available)
        models[name] = _explain(logit, [TERMS[column] for column in columns], person)
        held_out[name] = _held_out_loss(logit, fold)
    held_out["uniform"] = float(np.log(data.available.sum(axis=1)).mean())
    own = zip(people, np.bincount(person).tolist(), *_own_weights(data, person), strict=True)
    listed = [Person(table.names[node], *rest) for node, *rest in own]  # ty: ignore[invalid-argument-type]
    result = LinkFit(models, held_out, listed, len(person), data.notes)
    if strict and not result.converged:
        raise NotConverged("The fit did not converge. There may be too few links, or no chance in the choices.", result)
    return result


class _Logit:
    """A conditional logit in which option 0 was chosen."""

    def __init__(self, features: np.ndarray, available: np.ndarray) -> None:
        # Differences from the chosen option, with rounding removed: equal gains must not look like information.
        differences = (features - features[:, :1]) * available[..., None]
        self.features, self.available = np.where(np.abs(differences) < 1e-12, 0, differences), available
        self.counts = np.zeros(available.shape)
        self.counts[:, 0] = 1

    def at(self, estimate: np.ndarray) -> Choices:
        log_policy = special.log_softmax(np.where(self.available, self.features @ estimate, -np.inf), axis=1)
        return Choices(log_policy, [Slopes(self.features, np.arange(len(estimate)))], len(estimate))

    def part(self, rows: np.ndarray) -> "_Logit":
        return _Logit(self.features[rows], self.available[rows])

    def maximum(self) -> Maximum:
        def evaluate(estimate: np.ndarray) -> Evaluation:
            choices = self.at(estimate)
            return float(choices.log_policy[:, 0].sum()), lambda: choices.curvature(self.counts)

        sizes = self.features[self.available].std(axis=0)
        found = maximise(evaluate, np.zeros(len(sizes)), np.where(sizes > 0, sizes, 1.0))
        assert found is not None  # Uniform choice always has a likelihood.
        return found


def _explain(logit: _Logit, terms: list[str], person: np.ndarray) -> Explanation:
    maximum = logit.maximum()
    choices, cells = logit.at(maximum.estimate), np.flatnonzero(logit.available)
    by_person = Clustering(person[cells // logit.available.shape[1]], cells, *(
        values.ravel()[cells] for values in (logit.counts, choices.policy)
    ))  # fmt: skip
    robust = sandwich(choices, maximum.identification.whitener, by_person)
    uncertainty = widest(maximum.identification.covariance, {"person": robust})
    weight = _weight(maximum, uncertainty) if terms[0] == "bonding" else None
    # Where a coefficient runs off to infinity there is no maximum to reach, and the coefficient says so.
    converged = maximum.converged or bool(maximum.unbounded.any())
    return Explanation(coefficients(terms, maximum, uncertainty), weight, maximum.log_likelihood, converged)


def _weight(maximum: Maximum, uncertainty: Uncertainty) -> Coefficient:
    """A share of the two coefficients' sum, which means something only if that sum is clearly positive."""
    if not maximum.identified[:2].all():
        return Coefficient("weight", None, None, False, note="these choices do not fix both capitals' coefficients")
    (bonding, bridging), rest = maximum.estimate[:2], np.zeros(len(maximum.estimate) - 2)
    total = bonding + bridging
    if not total > Z95 * derived_error(uncertainty.covariances, np.append([1, 1], rest)):
        return Coefficient("weight", None, None, False, note="these people do not clearly seek capital")
    error = float(derived_error(uncertainty.covariances, np.append([bridging, -bonding], rest) / total**2))
    shunned = "bonding" if bonding / total < -Z95 * error else "bridging" if bridging / total < -Z95 * error else ""
    return Coefficient("weight", float(bonding / total), error, True, note=shunned and f"they shun {shunned}")


def _describe(weight: Coefficient | None) -> str | None:
    if weight is None:
        return None
    if weight.interval is None:
        return f"none: {weight.note}"
    text = "{} ({} to {})".format(*map(format_cell, (weight.estimate, *weight.interval)))
    return f"{text}: {weight.note}" if weight.note else text


def _held_out_loss(logit: _Logit, fold: np.ndarray) -> float:
    if len(np.unique(fold)) < 2:
        return np.nan
    held = (fold == number for number in np.unique(fold))
    fits = (logit.part(rows).at(logit.part(~rows).maximum().estimate) for rows in held)
    return -sum(float(choices.log_policy[:, 0].sum()) for choices in fits) / len(fold)


def _own_weights(data: LinkChoices, person: np.ndarray) -> tuple[list[float], list[float]]:
    """Posterior means and deviations, where all people share the temperature that makes their choices likeliest."""
    counts = data.available.sum(axis=1)
    moves = Moves(person, np.append(0, counts.cumsum()), np.arange(counts.sum()))
    bonding, bridging = data.features[data.available][:, :2].T

    def log_likelihoods(log_precision: float) -> np.ndarray:
        scaled = (np.exp(log_precision) * (bridging + weight * (bonding - bridging)) for weight in _WEIGHT_GRID)
        return np.array([np.bincount(person, moves.log_softmax(gains)[moves.offsets[:-1]]) for gains in scaled])

    typical = -np.log(np.sqrt(moves.centred(bonding).var() + moves.centred(bridging).var()) + 1e-12)
    best = optimize.minimize_scalar(
        lambda log_precision: -special.logsumexp(log_likelihoods(log_precision), axis=0).sum(),
        bounds=(typical - 5, typical + 6),
        options={"xatol": 0.02},
    )
    posterior = special.softmax(log_likelihoods(best.x), axis=0)
    means = _WEIGHT_GRID @ posterior
    variances = np.maximum(_WEIGHT_GRID**2 @ posterior - means**2, 0) + _WEIGHT_GRID[1] ** 2 / 12
    return means.tolist(), np.sqrt(variances).tolist()
