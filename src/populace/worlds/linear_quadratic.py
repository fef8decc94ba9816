"""A crowd on a line, whose soft equilibrium is known in closed form."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from populace.errors import InputError
from populace.learning.policies import Actor
from populace.learning.settings import Settings
from populace.learning.simulator import Simulator, parameter
from populace.learning.steps import Box, Role, Rollout, Scene, Sight
from populace.learning.views import CrowdView, View, joined


class Gains(eqx.Module):
    """Gaussian play: the mean step is `-own * x - crowd * m`, for an agent at x in a crowd of mean m."""

    own: Any
    crowd: Any
    spread: Any

    def act(self, scene: Scene, key: PRNGKeyArray) -> Array:
        x = scene[0].observations
        noise = jax.random.normal(key, x.shape, jnp.float32)
        return -self.own * x - self.crowd * x.mean(axis=-2, keepdims=True) + self.spread * noise


class LinearQuadratic(Simulator):
    """An agent at x steps by a, and earns -(effort a^2 + centre x^2 + conformity (x - m)^2) / 2, m being the mean.

    The crowd starts with spread 1 about a mean that is uniform on [-3, 3]. Agents are soft at temperature 1.
    """

    agents: int = eqx.field(static=True, default=256)
    horizon: int = eqx.field(static=True, default=10)
    discount: float = eqx.field(static=True, default=0.9)
    effort: Any = parameter(2.0)
    centre: Any = parameter(0.2)
    conformity: Any = parameter(0.8)

    def __check_init__(self) -> None:
        if not (self.effort > 0 and self.centre >= 0 and self.conformity >= 0 and 0 < self.discount < 1):
            raise InputError(
                "`effort` must be above 0, `centre` and `conformity` at least 0, and `discount` between 0 and 1."
            )

    @property
    def roles(self) -> tuple[Role, ...]:
        return (Role("agent", tuple(f"agent_{i}" for i in range(self.agents)), 1, Box((-np.inf,), (np.inf,))),)

    def reset(self, key: PRNGKeyArray) -> Array:
        mean_key, key = jax.random.split(key)
        mean = jax.random.uniform(mean_key, (), jnp.float32, -3, 3)
        return mean + jax.random.normal(key, (self.agents,), jnp.float32)

    def observe(self, state: Array) -> Scene:
        return (Sight(state[:, None], jnp.ones(self.agents, bool)),)

    def step(self, state: Array, actions: Sequence[Array], key: Any) -> tuple[Array, list[Array]]:
        steps = actions[0][:, 0]
        cost = self.effort * steps**2 + self.centre * state**2 + self.conformity * (state - state.mean()) ** 2
        return state + steps, [-cost / 2]

    def equilibrium(self) -> Gains:
        """The stationary soft equilibrium of the infinite crowd.

        An agent's gap from the mean and the mean itself each solve a scalar Riccati equation, with state costs
        `centre + conformity` and `centre`.
        """

        def curvature(cost: float) -> float:
            middle = self.effort * (1 - self.discount) - self.discount * cost
            return (np.sqrt(middle**2 + 4 * self.discount * cost * self.effort) - middle) / 2

        gap, mean = curvature(self.centre + self.conformity), curvature(self.centre)
        own, whole = gap / (self.effort + gap), mean / (self.effort + mean)
        return Gains(*(np.asarray(value, np.float32) for value in (own, whole - own, (self.effort + gap) ** -0.5)))

    def view(self) -> View:
        return QuadraticView(self.roles)

    def settings(self) -> Settings:
        return Settings(
            rounds=300,
            copies=16,
            discount=self.discount,
            trace=0.3,
            hidden=(),
            critic_hidden=(),
            rate=1e-2,
            epochs=1,
            batch=4096,
            temperature=1.0,
            exploration=1.0,
            reward_hidden=(),
            reward_rate=6e-3,
            reward_penalty=0.0,
            memory=2,
        )

    def fit_settings(self) -> Settings:
        return replace(self.settings(), rounds=600)

    def scripted_actors(self) -> dict[str, list[Actor]]:
        return {"equilibrium": [self.equilibrium()]}


class QuadraticView(CrowdView):
    """Policies are linear in x and m, and values quadratic. A reward adds a and its square, and no product with them:
    so shaping cannot reach the quadratic terms."""

    kind: ClassVar[str] = "quadratic"
    terms: ClassVar = ("x-m", "m", "(x-m)^2", "(x-m)*m", "m^2", "a", "a^2")

    def standardised(self, rollouts: Sequence[Rollout]) -> Self:
        return self

    def policy_input(self, role: int, scene: Scene) -> Array:
        x = scene[0].observations
        mean = x.mean(axis=-2, keepdims=True)
        return joined(x - mean, mean)  # Unlike x and m, these two are uncorrelated, which speeds learning.

    def state_input(self, role: int, scene: Scene) -> Array:
        gap, m = jnp.split(self.policy_input(role, scene), 2, axis=-1)
        return joined(gap, m, gap * gap, gap * m, m * m)

    def action_input(self, role: int, actions: Array) -> Array:
        return joined(actions, actions**2)
