"""Agents who never stop, in a world that does not change."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from populace.core.choice import Temperature, soft_policy, soft_value
from populace.core.grid import Grid
from populace.core.transitions import Sparse, Transition

MAX_FACTORED_STATES = 1500
"""Sparse chains with more states are solved without their matrix."""

_MAX_NEWTON_STEPS = 200


class Stationary(NamedTuple):
    value: Float[Array, "*G S"]
    converged: Bool[Array, ""]


def present_value(
    transition: Transition, policy: Float[Array, "*G S A"], discount: Float[Array, ""]
) -> Callable[[Float[Array, "*G S"]], Float[Array, "*G S"]]:
    """The map from a payoff in each state to its discounted sum for ever under `policy`."""
    states = policy.shape[-2]
    if isinstance(transition, Sparse | Grid) and states > MAX_FACTORED_STATES:

        def net_of_future(value: Array) -> Array:
            return value - discount * (policy * transition.expect(value)).sum(-1)

        tolerance = 1e4 * float(jnp.finfo(policy.dtype).eps)
        return lambda payoff: jax.scipy.sparse.linalg.gmres(
            net_of_future, payoff, tol=tolerance, restart=40, maxiter=100, solve_method="incremental"
        )[0]
    system = jnp.eye(states, dtype=policy.dtype) - discount * transition.chain(policy)
    return lambda payoff: jnp.linalg.solve(system, payoff[..., None])[..., 0]


def stationary_value(
    reward: Float[Array, "*G S A"],
    transition: Transition,
    discount: Float[Array, ""],
    temperature: Temperature,
    guess: Float[Array, "*G S"],
) -> Stationary:
    """Solve Bellman's equation by Newton's method (policy iteration), whose step count does not grow with the discount.

    Gradients come from the implicit function theorem: one last Newton step is taken outside the loop.
    """
    resolution = 50 * jnp.finfo(guess.dtype).eps

    def newton_step(value: Array, world: tuple[Array, Transition, Array]) -> tuple[Array, Array]:
        reward, transition, discount = world
        q = reward + discount * transition.expect(value)
        residual = soft_value(q, temperature) - value
        local = jax.lax.stop_gradient((transition, soft_policy(q, temperature), discount))
        return value + present_value(*local)(residual), jnp.abs(residual).max() / (1 + jnp.abs(value).max())

    @jax.custom_jvp
    def solve(world: tuple[Array, Transition, Array], guess: Array) -> tuple[Array, Array]:
        return jax.lax.while_loop(
            lambda carry: (carry[1] > resolution) & (carry[2] < _MAX_NEWTON_STEPS),
            lambda carry: (*newton_step(carry[0], world), carry[2] + 1),
            (guess, jnp.array(jnp.inf, guess.dtype), 0),
        )[:2]

    @solve.defjvp
    def solve_tangent(primals: tuple, tangents: tuple) -> tuple:
        value, error = solve(*primals)
        _, slope = jax.jvp(lambda world: newton_step(value, world)[0], primals[:1], tangents[:1])
        return (value, error), (slope, jnp.zeros_like(error))

    value, error = solve((reward, transition, discount), guess)
    return Stationary(value, error <= 1e3 * resolution)
