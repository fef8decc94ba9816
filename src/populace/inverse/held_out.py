"""Choices kept back from a fit, and how well cloning and uniform choice predict them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from populace.inverse.cloning import clone
from populace.inverse.evidence.gathering import Evidence
from populace.inverse.scope import SettingScope
from populace.inverse.setting import tallied
from populace.stats.choices import log_likelihood

_FOLDS = 5


@dataclass(frozen=True)
class Split:
    train: pl.DataFrame
    test: pl.DataFrame
    description: str
    by_period: bool = False


def split(evidence: Evidence, seed: int = 0) -> Split | None:
    """A fifth of the agents; without agents, the last period; with one period, a fifth of the counted choices."""
    choices = evidence.choices
    by_agent = pl.col("block") % _FOLDS == _FOLDS - 1
    last = pl.col("time") == pl.max("time")
    for held, description in ((by_agent, "a fifth of the agents"), (last, "the last period")):
        train, test = choices.filter(~held), choices.filter(held)
        if train.height and test.height:
            return Split(train, test, description, by_period=held is last)
    counts = choices["count"].to_numpy()
    kept = np.random.default_rng(seed).binomial(counts.astype(np.int64), 1 / _FOLDS).astype(float)
    if not 0 < kept.sum() < counts.sum():
        return None
    train, test = (choices.with_columns(count=part).filter(pl.col("count") > 0) for part in (counts - kept, kept))
    return Split(train, test, "a random fifth of the choices")


def scores(evidence: Evidence, parts: Split | None, model_log_likelihood: float | None) -> dict[str, Any]:
    """Mean log loss per held-out choice, of the model and of the two baselines."""
    if parts is None:
        return {"model": None, "cloning": None, "uniform": None, "choices": 0, "split": "nothing: too few choices"}
    setting = evidence.setting
    allowed = SettingScope.of_choices(setting).allowed
    allowed = np.broadcast_to(allowed, (*allowed.shape[:-1], len(setting.actions)))
    test = tallied(parts.test, setting.choice_shape)
    size = float(test.sum())
    with np.errstate(divide="ignore"):
        cloned = np.log(clone(tallied(parts.train, setting.choice_shape), allowed, setting.place_of))
    return {
        "model": None if model_log_likelihood is None else -model_log_likelihood / size,
        "cloning": -log_likelihood(cloned, test) / size,
        "uniform": log_likelihood(np.log(allowed.sum(-1, keepdims=True)), test) / size,
        "choices": size,
        "split": parts.description,
    }
