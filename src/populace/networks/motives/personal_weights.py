"""Each person's own weight on bonding, from that person's few choices."""

import numpy as np
from scipy import optimize, special

from populace.networks.motives.link_choices import LinkChoices
from populace.networks.moves import Moves

_WEIGHT_GRID = np.linspace(0, 1, 21)
_BOUNDS = ((0, 400), (-20, 20), (-20, 20))


def personal_weights(data: LinkChoices, person: np.ndarray) -> tuple[list[float], list[float]]:
    """Posterior means and deviations, from a flat prior.

    All people share the strength of their wish for capital and the rivals' two coefficients, at the values that make
    their choices likeliest. So where the rivals explain the links, each weight stays near the prior.
    """
    counts = data.available.sum(axis=1)
    moves = Moves(person, np.append(0, counts.cumsum()), np.arange(counts.sum()))
    features = data.features[data.available]
    bonding, bridging, *rivals = (features - moves.spread(data.features[:, 0])).T.copy()
    typical = np.sqrt(moves.centred(bonding).var() + moves.centred(bridging).var()) + 1e-12

    def by_weight(shared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[weights, people] log-likelihoods, and [weights, 3, people] their slopes in the shared coefficients."""
        sums, terms = [], np.array([bonding, *rivals])
        for weight in _WEIGHT_GRID:
            terms[0] = (bridging + weight * (bonding - bridging)) / typical
            log_chance = moves.log_softmax(shared @ terms)
            chance = np.exp(log_chance)
            by_choice = log_chance[moves.offsets[:-1]], *(-moves.total(chance * term) for term in terms)
            sums.append([np.bincount(person, values) for values in by_choice])
        return np.array(sums)[:, 0], np.array(sums)[:, 1:]

    def loss(shared: np.ndarray) -> tuple[float, np.ndarray]:
        log_likelihoods, slopes = by_weight(shared)
        slope = np.einsum("wp,wkp->k", special.softmax(log_likelihoods, axis=0), slopes)
        return -special.logsumexp(log_likelihoods, axis=0).sum() / len(person), -slope / len(person)

    best = optimize.minimize(loss, np.array([1.0, 0, 0]), jac=True, bounds=_BOUNDS, tol=1e-5)
    posterior = special.softmax(by_weight(best.x)[0], axis=0)
    means = _WEIGHT_GRID @ posterior
    variances = np.maximum(_WEIGHT_GRID**2 @ posterior - means**2, 0) + _WEIGHT_GRID[1] ** 2 / 12
    return means.tolist(), np.sqrt(variances).tolist()
