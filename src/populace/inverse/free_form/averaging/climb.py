"""The default: the posterior mean over simple and rich rewards, with the crowd at each one's own equilibrium.

It is Fisher scoring in which every step goes to the mean of `posterior.Posterior` instead of to the maximum.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float
from scipy.special import gammaln

from populace.errors import NotConverged
from populace.inverse.crowd import View
from populace.inverse.equilibrium import Crowds, Sensitivity, Solved, System
from populace.inverse.free_form.averaging.basis import PAIRS, Basis, Part
from populace.inverse.free_form.averaging.posterior import Posterior
from populace.inverse.free_form.averaging.reward import AveragedReward
from populace.inverse.free_form.figures import Counts
from populace.inverse.frequencies import NUDGE_SIZE, NUDGES
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting
from populace.stats.choices import Choices, Curvature, Matrix, Slopes, Vector, log_likelihood

_NO_COEFFICIENTS = np.zeros(0)
_DRAWS = 2 * NUDGES
_LEFT_OUT = "left out, since no stable equilibrium was found otherwise."
_MAX_STEPS = 25
_SWEEPS = 40
_MAX_SAMPLINGS = 10
_SETTLED, _ROUGH = 0.3, 5.0  # The squared length of a step, in standard errors.
_WORTH_KEEPING = 0.25
_LARGE = 10**6  # Cells times coefficients.
_STABLE = 0.9  # Past this feedback, the crowd all but explains itself.
_LONGEST_STEP = 4.0  # The root mean square change in the choices' logits.


@dataclass(frozen=True, eq=False)
class Point:
    """The equilibrium at some coefficients, and the likelihood of `counts` there."""

    basis: Basis
    setting: Setting
    counts: Counts
    coefficients: Vector
    near: Crowds | None = None
    crowd_slopes: np.ndarray | None = None

    @cached_property
    def reward(self) -> AveragedReward:
        return self.basis.reward(self.coefficients)

    @cached_property
    def system(self) -> System:
        design = self.reward.design(self.setting, Window.of(self.setting))
        if not any(self.in_play[block.columns].any() for block in self.reward.crowd.blocks):
            design = replace(design, extra=None, view=View.of(self.setting, []))
        return System(design)

    @property
    def is_large(self) -> bool:
        return self.counts.size * self.basis.size > _LARGE

    @cached_property
    def in_play(self) -> Bool[np.ndarray, "K"]:
        """The coefficients to differentiate. A small model keeps them all, which saves compiling for each subset."""
        priors = self.basis.priors
        return np.concatenate([np.full(len(prior.columns), prior.chance > 0 or not self.is_large) for prior in priors])

    @cached_property
    def solved(self) -> Solved:
        start = self.system.observed_crowds() if self.near is None else self.near
        patience = 12 if self.near is None else 1
        return self.system.solve(_NO_COEFFICIENTS, self.setting.discount, start, patience=patience)

    @property
    def log_policy(self) -> Counts:
        return self.solved.log_policy[:, : self.counts.shape[TIME]]

    @cached_property
    def height(self) -> float:
        return log_likelihood(self.log_policy, self.counts) if self.solved.converged else -np.inf

    @cached_property
    def sensitivity(self) -> Sensitivity:
        place, features = self.in_play.cumsum() - 1, []
        for values, columns in self.reward.slopes(self.system.design, self.solved.crowds):
            if (kept := self.in_play[columns]).any():
                features.append(Slopes(values[..., kept], place[columns[kept]]))
        periods = self.counts.shape[TIME]
        return self.system.differentiate(self.solved, features, logit_periods=periods, start=self.crowd_slopes)

    @cached_property
    def curvature(self) -> Curvature:
        found = Choices(self.log_policy, self.sensitivity.logits, self.in_play.sum()).curvature(self.counts)
        place = np.eye(self.basis.size)[:, self.in_play]
        return Curvature(place @ found.score, place @ found.information @ place.T, place @ found.magnitude)

    @cached_property
    def expected(self) -> Counts:
        return self.counts.sum(-1, keepdims=True) * np.exp(self.log_policy)

    @cached_property
    def dispersion(self) -> float:
        """How many times noisier than the model the counts surely are. Real crowds have shocks that it lacks."""
        large = self.expected >= 5
        freedom = int((large * -np.expm1(self.log_policy)).sum())
        misfit = ((self.counts - self.expected)[large] ** 2 / self.expected[large]).sum()
        return max(1.0, float(misfit / (freedom + 3 * np.sqrt(2 * freedom) + 10)))

    @property
    def feedback(self) -> float:
        return self.system.feedback(_NO_COEFFICIENTS, self.setting.discount, self.solved.crowds)

    def nudged_scores(self) -> Float[np.ndarray, "D K"]:
        """The change in the score for each nudge of the estimated transition, at one standard deviation."""
        changes, cells = np.zeros((self.setting.nudge_count, self.basis.size)), np.flatnonzero(self.counts)
        for row, solved in zip(
            changes, self.system.nudges(_NO_COEFFICIENTS, self.setting.discount, self.solved), strict=True
        ):
            model = Choices(
                solved.log_policy[:, : self.counts.shape[TIME]], self.sensitivity.logits, self.in_play.sum()
            )
            [row[self.in_play]] = model.summed(cells, self.counts.ravel()[cells], np.zeros_like(cells))
            row -= self.curvature.score
        return changes / NUDGE_SIZE

    def within(self, basis: Basis) -> "Point":
        """The same reward under other chances for the parts, less any part that now has none."""
        kept = np.concatenate([np.full(len(prior.columns), prior.chance > 0) for prior in basis.priors])
        return Point(basis, self.setting, self.counts, self.coefficients * kept)

    def posterior(self, dispersion: float) -> Posterior:
        score, information, _ = self.curvature
        return Posterior(
            self.basis.priors, information / dispersion, (score + information @ self.coefficients) / dispersion
        )

    def moved(self, step: Vector) -> "Point":
        slopes = self.sensitivity.crowds
        shift = np.zeros(1) if slopes is None else slopes @ step[self.in_play]
        near = self.solved.crowds + shift / max(1.0, float(np.abs(shift).max()))
        return replace(self, coefficients=self.coefficients + step, near=near, crowd_slopes=slopes)


@dataclass(frozen=True, eq=False)
class Average:
    """The fit. `scales` holds the sampled sizes of the parts, and `posterior` is the last quadratic approximation."""

    point: Point
    scales: Float[np.ndarray, "N B"]
    posterior: Posterior
    converged: bool
    remark: str = ""

    def reward(self, rng: np.random.Generator) -> AveragedReward:
        """The posterior mean, with draws around it. Each pair of draws takes one nudge of the transition, both ways."""
        chosen = self.scales[np.linspace(0, len(self.scales), _DRAWS, endpoint=False).astype(int)]
        draws = np.array([self.posterior.given(scales, rng) for scales in chosen])
        for pair, pull in enumerate(self.point.nudged_scores() / self.point.dispersion):
            moved = replace(self.posterior, pull=self.posterior.pull + pull)
            draws[2 * pair : 2 * pair + 2] += np.outer(
                [1, -1], moved.given(chosen[2 * pair]) - self.posterior.given(chosen[2 * pair])
            )
        return replace(self.point.reward, deviations=(draws - draws.mean(0)).T)

    @property
    def covariance(self) -> Matrix:
        """Of the weights on the reward's draws, and then on the setting's nudges."""
        nudges = np.kron(np.eye(NUDGES), [[1], [-1]])[:, : self.point.setting.nudge_count]
        loadings = np.hstack([np.eye(_DRAWS), nudges])
        return loadings.T @ loadings / (_DRAWS - 1)


def average(setting: Setting, counts: Counts, seed: int) -> Average:
    """Fit with no crowd effect first, and then follow the equilibrium that grows from there."""
    basis = Basis.of(setting, counts)
    point = Point(basis.without(_is_rich_or_social), setting, counts, np.zeros(basis.size))
    if not point.solved.converged:
        raise NotConverged(
            "No equilibrium was found even with no reward at all; a game whose transitions jump with the crowd may "
            "have none. Try --method mf-airl, which uses the observed crowd."
        )
    wide = np.array([[3.0 * (part.chance > 0) for part in point.basis.parts]])
    point = _climb(point, wide, None, _ROUGH).point
    if all(part.name != PAIRS for part in basis.parts):
        basis = replace(basis, blank=replace(basis.blank, offset=_pair_effects(point)))
    alone = basis.without(lambda part: part.reads is not None)
    plain = _climb(point.within(alone), wide, seed, _ROUGH)
    if point.is_large:
        absent = {part for part, scales in zip(basis.parts, plain.scales.T, strict=True) if not scales.any()}
        basis = basis.without(lambda part: part in absent and part.reads is None and part.chance < _WORTH_KEEPING)
    for tried in (basis, basis.without(_may_attract)):
        fit = _climb(plain.point.within(tried), plain.scales, seed, _SETTLED)
        if fit.converged and fit.point.feedback < _STABLE:
            return fit if tried is basis else replace(fit, remark=f"Attraction to the crowd was {_LEFT_OUT}")
    return replace(_climb(plain.point, plain.scales, seed, _SETTLED), remark=f"Effects of the crowd were {_LEFT_OUT}")


def _is_rich_or_social(part: Part) -> bool:
    return part.reads is not None or part.chance < _WORTH_KEEPING


def _may_attract(part: Part) -> bool:
    return part.reads is not None and not part.capped


def _climb(point: Point, scales: np.ndarray, seed: int | None, settled: float) -> Average:
    """With a `seed`, the scales are sampled afresh until the steps are short."""
    length, dispersion, sweeps = np.inf, 1.0, _SWEEPS if settled == _SETTLED else _SWEEPS // 5
    for count in range(_MAX_STEPS):
        if seed is None or (length > _ROUGH and count < _MAX_SAMPLINGS):
            dispersion = point.dispersion
            if seed is not None:
                scales = point.posterior(dispersion).sample_scales(scales[-1], sweeps, np.random.default_rng(seed))
        posterior = point.posterior(dispersion)
        step = posterior.mean(_without_traces(scales, point.basis)) - point.coefficients
        length = float(step @ posterior.information @ step)
        reached = _advance(point, step, dispersion)
        if reached is None or length < settled:
            break
        point = reached
    return Average(reached or point, scales, posterior, length < _ROUGH)


def _without_traces(scales: np.ndarray, basis: Basis) -> np.ndarray:
    """Leave out of the mean, though not of the uncertainty, the parts that were unlikely and have stayed so.

    Their traces are fitted noise, and a pull of the crowd that amplified them would seem to explain the choices.
    """
    chances = np.maximum((scales > 0).mean(0), [part.chance for part in basis.parts])
    return scales * (chances >= _WORTH_KEEPING)


def _advance(point: Point, step: Vector, dispersion: float) -> Point | None:
    """As much of `step` as has an equilibrium and about the likelihood that was promised."""
    score, information, _ = point.curvature
    step = step * min(1.0, _LONGEST_STEP * np.sqrt(point.counts.sum() / max(step @ information @ step, 1e-300)))
    for _ in range(8):
        trial, promised = point.moved(step), score @ step - step @ information @ step / 2
        if trial.height - point.height > promised - 0.75 * abs(promised) - 2 * dispersion:
            return trial
        step = step / 2
    return None


def _pair_effects(point: Point) -> Float[np.ndarray, "1 1 G S A"]:
    """An effect for each state and action, where there are too many to score: log(seen / expected), shrunk.

    The ratios have a gamma prior of the likeliest strength. Each state's value stays as it was, so that the choices
    move by just these ratios.
    """
    seen, expected = (array.sum((0, 1), keepdims=True) for array in (point.counts, point.expected))

    def evidence(strength: float) -> float:
        total = seen + strength
        return float(
            (
                gammaln(total) - gammaln(strength) + strength * np.log(strength) - total * np.log(expected + strength)
            ).sum()
        )

    strength = max(4.0 ** np.arange(-1, 11), key=evidence)
    ratio, weights = (seen + strength) / (expected + strength), expected + 1e-100
    return np.log(ratio / np.average(ratio, -1, weights, keepdims=True))
