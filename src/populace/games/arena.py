"""A game as a pytree, which is how compiled code receives it."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from populace.core.passes import Crowd, Time
from populace.core.transitions import Dense, Transition
from populace.games.rules import Rule


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GameArena:
    """Implements `core.passes.Arena`. `*Y` is the axis of types, absent from a game without them."""

    initial: Float[Array, "*Y S"]
    discount: Float[Array, ""]
    shares: Float[Array, "*Y"]
    meets: Float[Array, "Y Y"] | None
    allowed: Bool[Array, "#T *Y S A"] | None
    reward_rule: Rule
    transition_rule: Rule
    terminal_rule: Rule | None
    actions: int = field(metadata={"static": True})
    horizon: int | None = field(metadata={"static": True})
    sees_choices: bool = field(metadata={"static": True})
    crowd_moves_agents: bool = field(metadata={"static": True})

    @property
    def periods(self) -> int:
        """The length of a policy: a stationary game has one period, which repeats."""
        return self.horizon or 1

    @property
    def choice_shape(self) -> tuple[int, ...]:
        return (*self.initial.shape, self.actions)

    def is_allowed(self, time: Time) -> Bool[Array, "*Y S A"]:
        if self.allowed is None:
            return jnp.ones(self.choice_shape, bool)
        return jnp.broadcast_to(self.allowed[jnp.minimum(time, len(self.allowed) - 1)], self.choice_shape)

    def reward(self, time: Time, crowd: Crowd) -> Float[Array, "*Y S A"]:
        reward = jnp.broadcast_to(jnp.asarray(self.reward_rule(time, crowd), self.initial.dtype), self.choice_shape)
        return reward if self.allowed is None else jnp.where(self.is_allowed(time), reward, -jnp.inf)

    def transition(self, time: Time, crowd: Crowd) -> Transition:
        moves = self.transition_rule(time, crowd)
        return moves if isinstance(moves, Transition) else Dense(jnp.asarray(moves, self.initial.dtype))

    def observe(self, time: Time, mass: Float[Array, "*Y S"], policy: Float[Array, "*Y S A"]) -> Crowd:
        return self.met(mass[..., None] * policy if self.sees_choices else mass)

    def see(self, choices: Float[Array, "*Y S A"]) -> Crowd:
        """What the game's functions receive of a distribution over states and actions."""
        return self.met(choices if self.sees_choices else choices.sum(-1))

    def terminal(self, mass: Float[Array, "*Y S"]) -> Float[Array, "*Y S"]:
        """The value of each state once the game is over."""
        if self.terminal_rule is None:
            return jnp.zeros_like(mass)
        value = self.terminal_rule(jnp.asarray(self.periods), self.met(mass))
        return jnp.broadcast_to(jnp.asarray(value, mass.dtype), mass.shape)

    def uniform_policy(self) -> Float[Array, "T *Y S A"]:
        """Every allowed action with the same chance."""
        allowed = jax.vmap(self.is_allowed)(jnp.arange(self.periods)).astype(self.initial.dtype)
        return allowed / allowed.sum(-1, keepdims=True)

    def met(self, crowd: Array) -> Array:
        """The mix that each type meets."""
        return crowd if self.meets is None else jnp.tensordot(self.meets, crowd, 1)
