"""The rewards that gradient steps can train: a network, or a formula's coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from populace.inverse.arena import PanelArena
from populace.inverse.crowd import observed_policy
from populace.inverse.design import Design
from populace.inverse.equilibrium import System
from populace.inverse.free_form.figures import Counts, observed_crowds
from populace.inverse.free_form.thesis.network import Network, NetworkReward
from populace.inverse.rewards import FormulaReward
from populace.inverse.setting import TIME
from populace.inverse.terms import Term
from populace.stats.choices import Choices
from populace.stats.identification import Identification, identify


class NetworkLearner(eqx.Module):
    rate: ClassVar[float] = 0.005
    slack: ClassVar[float] = 30.0  # Training ends when a cycle changes all the choices by fewer nats than this.

    weights: Network

    def dress(self, arena: PanelArena, weights: Network) -> PanelArena:
        """`arena`, with the reward that `weights` give."""
        return replace(arena, extra=weights)

    def crowd_steepness(self, weights: Network) -> Array:
        """The sum of the squared weights on the crowd."""
        return (weights.layers.weights[0][sum(weights.shape) :] ** 2).sum()

    def reward(self, weights: Network, terms: Sequence[Term]) -> NetworkReward:
        return NetworkReward(jax.device_get(weights))


class FormulaLearner(eqx.Module):
    """Its weights are the coefficients in units of their information, so that one step size suits every term."""

    rate: ClassVar[float] = 0.05
    slack: ClassVar[float] = 0.03

    weights: Float[np.ndarray, "R"]
    whitener: Float[np.ndarray, "K R"]
    blocks: list[tuple[Float[np.ndarray, "#M #T #G #S #A J"], np.ndarray]]
    template_columns: np.ndarray

    @classmethod
    def of(cls, design: Design, identification: Identification) -> Self:
        blocks, whitener = [(values, columns) for values, columns in design.blocks], identification.whitener
        return cls(np.zeros(whitener.shape[1]), whitener, blocks, np.array(design.template_columns, int))

    def dress(self, arena: PanelArena, weights: Array) -> PanelArena:
        coefficients = self.whitener @ weights
        fixed = sum((values @ coefficients[columns] for values, columns in self.blocks), arena.market.fixed_reward)
        market = arena.market._replace(fixed_reward=fixed)
        return replace(arena, market=market, weights=coefficients[self.template_columns])

    def crowd_steepness(self, weights: Array) -> float:
        return 0.0

    def reward(self, weights: Any, terms: Sequence[Term]) -> FormulaReward:
        return FormulaReward(tuple(terms), self.whitener @ np.asarray(weights))


Learner = NetworkLearner | FormulaLearner


def identify_terms(design: Design, counts: Counts) -> Identification:
    """What one choice reveals of a formula, among agents who choose much as the panel's did."""
    usual = 0.99 * observed_policy(counts.sum((0, 1), keepdims=True)) + 0.01 / counts.shape[-1]
    system = System(replace(design, offset=design.offset + np.log(usual)))
    periods, crowds = counts.shape[TIME], observed_crowds(system, counts)
    solved = system.respond(np.zeros(design.size), design.setting.discount, crowds)
    slopes = system.differentiate(solved, logit_periods=periods).logits
    curvature = Choices(solved.log_policy[:, :periods], slopes, design.size).curvature(counts)
    scales = np.ones(design.size)
    for values, columns in design.features(crowds):
        scales[columns] = np.abs(values).max((0, 1, 2, 3, 4)) + 1e-100
    found = identify(curvature, scales)
    return replace(found, whitener=found.whitener * np.sqrt(counts.sum()))
