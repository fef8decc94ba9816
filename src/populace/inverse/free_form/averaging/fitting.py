"""The default's fit as a result: its reward, how sure that is, and which parts it has."""

from dataclasses import replace
from typing import Any

import numpy as np

from populace.inverse.free_form.averaging.climb import Average, average
from populace.inverse.free_form.averaging.reward import AveragedReward
from populace.inverse.free_form.figures import Counts
from populace.inverse.free_form.learned import Learned
from populace.inverse.reward_table import reward_values, spread_of
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting

_SURE = 0.9


def fit_averaged(setting: Setting, counts: Counts, *, seed: int) -> Learned:
    fit = average(setting, counts, seed)
    reward, parts = fit.reward(np.random.default_rng(seed)), fit.point.basis.parts
    draws, present = reward.deviations.shape[1], fit.scales > 0
    details = {
        "crowd": "equilibrium",
        "parts": [
            {"part": part.name, "chance": chance, "prior_chance": part.chance}
            for part, chance in zip(parts, present.mean(0).tolist(), strict=True)
            if part.chance
        ],
        "types": setting.types,
        "dispersion": fit.point.dispersion,
        "reward": _by_cell(fit, reward),
    }
    crowd = [part.reads is not None and part.chance > 0 for part in parts]
    notes = [fit.remark] if fit.remark else []
    if any(crowd) and present[:, crowd].mean(0).max() < _SURE:
        notes.append(
            "These choices do not settle how the crowd matters. The reward averages over the ways in which it might, "
            "and leans to mild crowding; the intervals of a what-if show how much rests on that."
        )
    if fit.point.dispersion > 1.5:
        notes.append(
            f"The counts vary {fit.point.dispersion:.3g} times as much as chance would; the errors allow for it."
        )
    fields = {"covariances": fit.covariance[None], "blind": np.zeros((draws, 0))}
    return Learned(reward, setting, fit.point.log_policy, fit.converged, details, notes, fields)


def _by_cell(fit: Average, reward: AveragedReward) -> dict[str, Any]:
    """[G, S, A]: the mean over the panel's choices of the reward less that period's level, which nothing reveals."""
    counts, crowds = fit.point.counts, fit.point.solved.crowds
    periods, weights = counts.shape[TIME], counts.sum((2, 3, 4)) / counts.sum()
    values = reward_values(fit.point.solved.arena, crowds)[:, :periods]
    design = replace(fit.point.system.design, reward=reward, window=Window(np.arange(periods)))
    [(deviations, _)] = design.features(crowds[:, :periods])
    deviations = np.tensordot(weights, np.broadcast_to(deviations, (*counts.shape, deviations.shape[-1])), 2)
    is_open = np.isfinite(values)
    level = np.where(is_open, values, 0).sum((-2, -1), keepdims=True) / is_open.sum((-2, -1), keepdims=True)
    with np.errstate(invalid="ignore"):
        mean = np.tensordot(weights, np.where(is_open, values - level, 0), 2) / np.tensordot(weights, is_open, 2)
    return {"mean": mean, "std_error": spread_of(deviations), "choices": counts.sum((0, 1))}
