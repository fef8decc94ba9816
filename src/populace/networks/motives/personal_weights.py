"""Each person's own weight on bonding, from that person's few choices."""

import numpy as np
from scipy import optimize, special

from populace.networks.motives.link_choices import LinkChoices
from populace.networks.moves import Moves

_WEIGHT_GRID = np.linspace(0, 1, 21)


def personal_weights(data: LinkChoices, person: np.ndarray) -> tuple[list[float], list[float]]:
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
