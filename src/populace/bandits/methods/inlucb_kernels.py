"""The compiled loops of the default method."""

import math

import numpy as np

from populace.bandits.network_kernels import INHIBITION, chance, inverse_length
from populace.runtime.kernels import in_place, multiply

EVERY_HEAD = -1

_CONSTANT = 0.5


@in_place("void(f4[:, ::1], f4[:, ::1], f4[:, ::1], f8, i8, f8, f4[::1], f8[:, ::1], f8[:, ::1])")
def describe(
    inputs: np.ndarray, learned: np.ndarray, outputs: np.ndarray, stretch: float, head: int, trust: float,
    room: np.ndarray, features: np.ndarray, priors: np.ndarray,
) -> None:  # fmt: skip
    """Write `features`: the inputs, a constant and the network's unit features. And `priors`, for one head or all."""
    linear = inputs.shape[1]
    for i in range(len(inputs)):
        for j in range(linear):
            features[i, j] = inputs[i, j] * (stretch / math.sqrt(linear))
        features[i, linear] = _CONSTANT
        scale = trust * inverse_length(learned[i])
        for j in range(learned.shape[1]):
            features[i, linear + 1 + j] = scale * learned[i, j]
        exact = head
        if head == EVERY_HEAD:
            # All but the best head share one sum, which keeps the time linear in the heads.
            exact, total = 0, 0.0
            for k in range(outputs.shape[1]):
                exact = k if outputs[i, k] > outputs[i, exact] else exact
            for k in range(outputs.shape[1]):
                priors[i, k] = np.exp(outputs[i, k] - outputs[i, exact])
                total += priors[i, k]
            for k in range(outputs.shape[1]):
                against = INHIBITION * (outputs[i, exact] + math.log(total - priors[i, k])) - outputs[i, k]
                priors[i, k] = trust / (1 + math.exp(against if against < 15 else 15.0))
        priors[i, exact if head == EVERY_HEAD else 0] = trust * chance(outputs[i], exact, room)


@in_place(
    "i8(f8[:, :, ::1], f8[:, ::1], f8, f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], i8[::1], f8, f8, f8[:, ::1], f8[::1])"
)
def upper_bounds(
    roots: np.ndarray, weights: np.ndarray, penalty: float, features: np.ndarray, priors: np.ndarray,
    hope: np.ndarray, novelty: np.ndarray, heads: np.ndarray, alpha: float, sway: float, whitened: np.ndarray,
    bounds: np.ndarray,
) -> int:  # fmt: skip
    """Write each arm's bound for one row, and count the arms that could be the best if a vote added up to `sway`.

    Widths are the costly part. None exceeds the prior's, and few a quarter of it. So an arm gets none if it trails by
    more than the first, and by more than the second and a whole vote.
    """
    if weights.shape[1] != features.shape[1]:
        raise ValueError("the posterior does not fit the features")
    top, square = -np.inf, 0.0
    for arm in range(len(heads)):
        head, mean = heads[arm], 0.0
        for j in range(features.shape[1]):
            mean += weights[head, j] * features[0, j]
        bounds[arm] = mean + priors[0, head] + hope[head] + (1 + sway) * novelty[head]
        top = bounds[arm] if bounds[arm] > top else top
    for j in range(features.shape[1]):
        square += features[0, j] * features[0, j]
    widest = alpha * math.sqrt(square / penalty)
    reach = sway + widest / 4 if sway > 0.75 * widest else widest
    for arm in range(len(heads)):
        if bounds[arm] + reach >= top:
            multiply(features, roots[heads[arm]].T, whitened)
            variance = 0.0
            for j in range(features.shape[1]):
                variance += whitened[0, j] * whitened[0, j]
            bounds[arm] += alpha * math.sqrt(variance)
            top = bounds[arm] if bounds[arm] > top else top
    contenders = 0
    for arm in range(len(heads)):
        contenders += bounds[arm] + sway >= top
    return contenders
