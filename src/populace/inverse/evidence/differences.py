"""Whether types, periods or markets move differently: do their own frequencies predict their steps better?"""

from typing import NamedTuple

import numpy as np
import polars as pl

_STRENGTHS = 2.0 ** np.arange(11)
_LEAST_GAIN, _LEAST_GAIN_A_STEP = 10.0, 0.003  # In nats: beyond chance, and large enough to matter.


class Difference(NamedTuple):
    strength: float  # How many steps at the pooled chances to add to a part's own.
    oddest: int  # The part that differs most.


def difference(steps: pl.DataFrame, key: str) -> Difference | None:
    """Each step is predicted without itself, which stays fair however thin the counts are. None if parts are alike."""
    if steps[key].n_unique() < 2:
        return None
    pair, count = ("current", "context"), pl.col("count")
    table = steps.group_by(key, *pair, "next").agg(count.sum()).filter(count > 0)
    sums = [count.sum().over(*keys).alias(str(keys)) for keys in ((key, *pair), (*pair, "next"), pair)]
    own, own_total, pooled, total = table.select(count, *sums).to_numpy().T
    itself = np.minimum(own, 1)
    usual = (pooled - itself + 1e-6) / (total - itself + 1e-6)
    gains = [
        own * np.log((own - itself + added * usual) / (own_total - itself + added) / usual) for added in _STRENGTHS
    ]
    best = int(np.argmax([gain.sum() for gain in gains]))
    if gains[best].sum() < max(_LEAST_GAIN, _LEAST_GAIN_A_STEP * own.sum()):
        return None
    return Difference(float(_STRENGTHS[best]), int(np.bincount(table[key].to_numpy(), gains[best]).argmax()))
