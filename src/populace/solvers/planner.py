"""The social optimum as an equilibrium: of the game in which each agent is paid what it adds to everyone's return."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from populace.core.passes import Crowd, Time
from populace.games.arena import GameArena


class _MarginalMoves(NamedTuple):
    expect: Callable[[Array], Array]
    push: Callable[[Array], Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PlannerArena:
    """Its Q-values are the derivatives of the population's return, so its equilibria are that return's critical points.

    The crowd is the mass in each state and action.
    """

    game: GameArena

    sees_choices = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self.game, name)

    def observe(self, time: Time, mass: Array, policy: Array) -> Crowd:
        return mass[..., None] * policy

    def reward(self, time: Time, choices: Crowd) -> Array:
        def payoff(choices: Array) -> Array:
            return jnp.where(self.game.is_allowed(time), self.game.reward(time, self.game.see(choices)), 0)

        return jnp.where(self.game.is_allowed(time), self._marginal(payoff, choices), -jnp.inf)

    def transition(self, time: Time, choices: Crowd) -> Any:
        moves = self.game.transition(time, self.game.see(choices))
        if not self.game.crowd_moves_agents:
            return moves

        def expect(value: Array) -> Array:
            return self._marginal(
                lambda others: self.game.transition(time, self.game.see(others)).expect(value), choices
            )

        return _MarginalMoves(expect, moves.push)

    def terminal(self, mass: Array) -> Array:
        return self._marginal(self.game.terminal, mass)

    def _marginal(self, payoff: Callable[[Array], Array], mass: Array) -> Array:
        """An agent's own payoff, plus its effect on the payoffs of all."""
        shares = self.game.shares.reshape(self.game.shares.shape + (1,) * (mass.ndim - self.game.shares.ndim))
        own, pull_back = jax.vjp(lambda mass: jnp.broadcast_to(payoff(mass), mass.shape), mass)
        effect = pull_back(shares * mass)[0] / shares
        return own + jnp.where(jnp.isnan(effect), 0, effect)  # No one in a state, times an infinite slope there.
