"""Behaviour cloning for a panel: the frequencies of choices, smoothed just as much as the data ask for."""

import numpy as np
from jaxtyping import Bool, Float

_STRENGTHS = 4.0 ** np.arange(-2, 9)
_MOST_TRIED = 100_000  # Cells, which are plenty to choose one number.


def clone(
    counts: Float[np.ndarray, "M T G S A"], allowed: Bool[np.ndarray, "#M #T #G #S #A"], place_of: np.ndarray
) -> Float[np.ndarray, "M T G S A"]:
    """Shrink each cell's frequencies towards its state's, those towards its place's, and those towards everyone's.

    At each level the strength is the one that best predicts each choice when that choice is left out.
    """
    by_state = counts.sum((0, 1), keepdims=True)
    by_place = np.zeros((place_of.max() + 1, counts.shape[-1]))
    np.add.at(by_place, place_of, by_state.sum((0, 1, 2)))
    levels = [by_state.sum((2, 3), keepdims=True), by_place[place_of][None, None, None], by_state, counts]

    cells = np.flatnonzero(counts)
    if len(cells) > _MOST_TRIED:
        cells = np.random.default_rng(0).choice(cells, _MOST_TRIED)
    cells = np.unravel_index(cells, counts.shape)
    seen, policy = counts[cells], np.full((1,) * 5, 1 / counts.shape[-1])
    left_out = np.full(len(seen), 1 / counts.shape[-1])
    for level in levels:
        totals = level.sum(-1, keepdims=True)
        own, whole = (np.broadcast_to(array, counts.shape)[cells] - np.minimum(seen, 1) for array in (level, totals))
        candidates = (own + _STRENGTHS[:, None] * left_out) / (whole + _STRENGTHS[:, None])
        best = int((np.log(candidates) @ seen).argmax())
        left_out, policy = candidates[best], (level + _STRENGTHS[best] * policy) / (totals + _STRENGTHS[best])
    policy = policy * allowed
    return policy / policy.sum(-1, keepdims=True)
