"""A test for memory: within one period and state, does an agent's past predict its choice?"""

from typing import NamedTuple

import polars as pl
from scipy.special import ndtr

_SITUATION = ("market", "time", "group", "state")
_LEVEL = 0.001
_LEAST_ODDS = 1.25


class Memory(NamedTuple):
    odds: float  # How much more likely an option is for those whose past it repeats (Mantel-Haenszel).
    p_value: float

    @property
    def found(self) -> bool:
        """Beyond chance, and large enough to matter."""
        return self.p_value < _LEVEL and not 1 / _LEAST_ODDS < self.odds < _LEAST_ODDS


def measure_memory(lagged: pl.DataFrame) -> Memory | None:
    """Count the choices that repeat the past, against their number if pasts were shuffled within each situation.

    None if no situation holds agents with different pasts.
    """
    count = pl.col("count")
    keys = [*_SITUATION, "option"]
    pasts = lagged.group_by(*_SITUATION, option="past").agg(
        before=count.sum(), both=count.filter(pl.col("past") == pl.col("action")).sum()
    )
    options = pasts.join(lagged.group_by(*_SITUATION, option="action").agg(now=count.sum()), keys, how="left")
    before, now, both, total = pl.col("before"), pl.col("now"), pl.col("both"), pl.col("total")
    options = options.fill_null(0).with_columns(total=before.sum().over(_SITUATION)).filter(total > 1.5)
    agreement = (before * now).sum().over(_SITUATION) / total
    excess, variance, alike, unlike = options.select(
        excess=(both - before * now / total).sum(),
        variance=(before * now * (total + agreement - before - now) / (total * (total - 1))).sum(),
        alike=(both * (total - before - now + both) / total).sum(),
        unlike=((before - both) * (now - both) / total).sum(),
    ).row(0)
    if variance < 1e-9:
        return None
    return Memory((alike + 0.5) / (unlike + 0.5), float(2 * ndtr(-abs(excess) / variance**0.5)))


def unusual_pasts(lagged: pl.DataFrame) -> pl.DataFrame:
    """The choices of agents whose past is not the commonest one in their state: for moves, the newcomers."""
    totals = lagged.group_by("state", "past").agg(pl.col("count").sum()).sort("count", "past")
    usual = totals.unique("state", keep="last").drop("count")
    return lagged.join(usual, ["state", "past"], how="anti").with_columns(block=0)
