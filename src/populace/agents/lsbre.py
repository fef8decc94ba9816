"""The logistic stochastic best response equilibrium of a small Markov game (Yu, Song and Ermon 2019).

Agents take turns, in their order, redrawing their action from a softmax of its value given the others' actions. The
joint policy is this chain's stationary distribution after a whole sweep. `J` counts joint actions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.agents.demonstrations import Demonstrations, Track
from populace.agents.options import world_seed
from populace.games.markov import MarkovGame, load_markov_game
from populace.runtime.arguments import positive, whole
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.precision import in_float64


def log_stationary(log_kernel: Float[Array, "J J"]) -> Float[Array, "J"]:
    """By Grassmann, Taksar and Heyman's elimination, in logarithms.

    It never subtracts, so it stays exact where very rational agents almost never leave a joint action.
    """
    order = jnp.arange(len(log_kernel))

    def eliminate(kernel: Array, last: Array) -> tuple[Array, Array]:
        inflow = kernel[:, last] - jax.nn.logsumexp(kernel[last], where=order < last)
        return jnp.logaddexp(kernel, inflow[:, None] + kernel[last]), inflow

    def restore(weights: Array, removed: tuple[Array, Array]) -> tuple[Array, None]:
        last, inflow = removed
        return weights.at[last].set(jax.nn.logsumexp(weights + inflow, where=order < last)), None

    _, inflows = jax.lax.scan(eliminate, log_kernel, order[1:], reverse=True)
    return jax.nn.log_softmax(jax.lax.scan(restore, jnp.zeros_like(log_kernel[0]), (order[1:], inflows))[0])


def equilibrium_logs(
    rewards: Float[Array, "N S *A"], transition: Float[Array, "S *A S"], discount: Any, horizon: int
) -> tuple[Float[Array, "T S *A"], Float[Array, "T N S *A"]]:
    """The log joint policy and each agent's log conditional policy at rationality 1, by backward induction."""
    agents, states, *counts = rewards.shape
    joint = np.indices(counts).reshape(agents, -1)
    # In a sweep from z to z', agent i chooses z'_i facing the new actions of those before it and the old of the rest.
    faced = [
        np.ravel_multi_index(np.broadcast_arrays(*joint[: i + 1, None, :], *joint[i + 1 :, :, None]), counts)
        for i in range(agents)
    ]

    def step_back(later: Float[Array, "N S"], _: None) -> tuple[Array, tuple[Array, Array]]:
        values = rewards + discount * jnp.einsum("...z,nz->n...", transition, later)
        logs = jnp.stack([jax.nn.log_softmax(values[i], axis=i + 1) for i in range(agents)])
        kernel = jnp.zeros((states, joint.shape[1], joint.shape[1]), rewards.dtype)
        for i in range(agents):
            kernel += logs[i].reshape(states, -1)[:, faced[i]]
        log_joint = jax.vmap(log_stationary)(kernel).reshape(states, *counts)
        entropies = [-(jnp.exp(logs[i]) * logs[i]).sum(i + 1, keepdims=True) for i in range(agents)]
        soft = jnp.stack([value + entropy for value, entropy in zip(values, entropies, strict=True)])
        return (jnp.exp(log_joint) * soft).reshape(agents, states, -1).sum(-1), (log_joint, logs)

    return jax.lax.scan(step_back, jnp.zeros((agents, states), rewards.dtype), length=horizon, reverse=True)[1]


_compiled = jax.jit(equilibrium_logs, static_argnames="horizon")


@dataclass(frozen=True, repr=False, eq=False)
class Lsbre(Result):
    """An equilibrium.

    Attributes:
        game: The game.
        joint: `[T, S, A1, ..., AN]`, the chance of each joint action.
        conditionals: `[T, N, S, A1, ..., AN]`, the chance that an agent redraws its action, given the others'.
        flow: `[T + 1, S]`, the chance of each state.
        returns: `[N]`, discounted and without entropy.
    """

    game: MarkovGame
    joint: np.ndarray
    conditionals: np.ndarray
    flow: np.ndarray
    returns: np.ndarray

    def sample(self, episodes: int, *, seed: int = 0) -> Demonstrations:
        """Episodes of play, in which each agent observes the state's number."""
        game, rng, episodes = self.game, np.random.default_rng(world_seed(seed)), whole("episodes", episodes)

        def draw(chances: np.ndarray) -> np.ndarray:
            return (chances.cumsum(axis=-1)[..., :-1] <= rng.random((episodes, 1))).sum(axis=-1)

        states, actions = [draw(game.initial)], []
        for policy in self.joint:
            actions.append(np.unravel_index(draw(policy.reshape(game.states, -1)[states[-1]]), game.actions))
            states.append(draw(game.transition[(states[-1], *actions[-1])]))
        episode, step = np.indices((episodes, game.horizon + 1)).reshape(2, -1)
        seen = np.array(states, np.float32).T.reshape(-1, 1)
        done = np.array([*actions, np.full((game.agents, episodes), np.nan)], np.float32).transpose(1, 2, 0)
        tracks = {f"agent_{i}": Track(episode, step, seen, own.reshape(-1, 1), None) for i, own in enumerate(done)}
        return Demonstrations(range(episodes), tracks)

    def to_dict(self) -> dict[str, Any]:
        return plain({name: getattr(self, name) for name in ("joint", "conditionals", "flow", "returns")})

    def summary(self) -> Sequence[Block]:
        first = np.tensordot(self.game.initial, self.joint[0], 1)
        likeliest = sorted(np.ndenumerate(first), key=lambda cell: -cell[1])[:12]
        returns = [[f"agent_{i}", value] for i, value in enumerate(self.returns)]
        chances = [[", ".join(map(str, cell)), chance] for cell, chance in likeliest]
        return [Table(["agent", "return"], returns), Table(["first joint action", "chance"], chances)]


@in_float64
def solve_lsbre(game: MarkovGame | str, *, rationality: float = 1.0) -> Lsbre:
    """The equilibrium of a game, its JSON file, or a built-in name. Entropy weighs `1 / rationality` in the values."""
    game, rationality = load_markov_game(game), positive("rationality", rationality)
    logs = _compiled(rationality * game.rewards, game.transition, game.discount, game.horizon)
    joint, conditionals = np.exp(logs[0]), np.exp(logs[1])
    flow, returns = [game.initial], np.zeros(game.agents)
    for time, policy in enumerate(joint):
        visits = (flow[-1] * policy.T).T.ravel()
        returns += game.discount**time * game.rewards.reshape(game.agents, -1) @ visits
        flow.append(visits @ game.transition.reshape(-1, game.states))
    return Lsbre(game, joint, conditionals, np.array(flow), returns)
