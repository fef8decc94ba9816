"""Fit the two capitals, and their rivals, to time-stamped links.

A link's chance among its source's legal moves is proportional to exp(coefficients . features). The exact gains in
the two capitals are features, so the weight on bonding is bonding / (bonding + bridging).
"""

from typing import Any

import numpy as np

from populace.errors import NotConverged
from populace.networks.edge_lists import read_links
from populace.networks.motives.link_choices import TERMS, link_choices
from populace.networks.motives.link_fit import Explanation, LinkFit, Person
from populace.networks.motives.logit import Logit
from populace.networks.motives.personal_weights import personal_weights
from populace.networks.position import Scales
from populace.runtime.arguments import checked_seed
from populace.stats.clusters import Z95, Clustering, Uncertainty, derived_error, sandwich, widest
from populace.stats.coefficients import Coefficient, coefficients
from populace.stats.scoring import Maximum

MODELS = {"capitals": [0, 1], "rivals": [2, 3], "both": [0, 1, 2, 3]}

_FOLDS = 5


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
        logit = Logit(data.features[..., columns], data.available)
        models[name] = _explain(logit, [TERMS[column] for column in columns], person)
        held_out[name] = logit.held_out_loss(fold)
    held_out["uniform"] = float(np.log(data.available.sum(axis=1)).mean())
    own = zip(people, np.bincount(person).tolist(), *personal_weights(data, person), strict=True)
    listed = [Person(table.names[node], *rest) for node, *rest in own]  # ty: ignore[invalid-argument-type]
    result = LinkFit(models, held_out, listed, len(person), data.notes)
    if strict and not result.converged:
        raise NotConverged("The fit did not converge. There may be too few links, or no chance in the choices.", result)
    return result


def _explain(logit: Logit, terms: list[str], person: np.ndarray) -> Explanation:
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
