"""The battle as a world: one role with two sides, networks that treat all cells alike, and scripted rivals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.errors import InputError
from populace.learning.networks import Mlp
from populace.learning.policies import Actor, Mixture, RandomActor
from populace.learning.settings import Settings
from populace.learning.steps import Rollout, Scene
from populace.learning.views import CrowdView, View, joined
from populace.worlds.adaptors import roles_of
from populace.worlds.battlefield import ADJACENT, CELL, CELLS, OWN, STAY
from populace.worlds.host import Copy, HostWorld, Outcome


class Battle(HostWorld):
    """Both armies play one policy. The arguments are those of `BattleEnv`."""

    def __init__(self, map_size: int = 40, horizon: int = 50, cooperative: bool = False, literal: bool = False) -> None:
        try:
            from populace.worlds.battle_env import BattleEnv
        except ImportError as error:
            raise InputError(
                'The battle needs MAgent2. In the Populace folder, run: pip install ".[battle]"'
            ) from error
        if not 12 <= map_size <= 400:
            raise InputError(f"`map_size` must be from 12 to 400, not {map_size}. 40 gives 64 a side, and 45 gives 81.")
        self.environment = lambda: BattleEnv(map_size, horizon, cooperative, literal)
        red, blue = roles_of(self.environment())
        role = replace(red, name="soldier", agents=red.agents + blue.agents, sides=2)
        label = f"battle {map_size} {cooperative} {literal}"
        super().__init__(lambda: _ArrayCopy(self.environment()), [role], horizon, label)
        self.round_steps, self._cooperative = horizon, cooperative

    @property
    def cooperative(self) -> bool:
        return self._cooperative

    def training_copy(self) -> Copy:
        """Even in the cooperative form a soldier trains on its own term of the side's mean: the others' are noise."""
        environment = self.environment()
        environment.cooperative = False
        return _ArrayCopy(environment)

    def sample(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool) -> Rollout:
        return super().sample(actors, copies, seed, restart=True)

    def practise(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool, progress: float) -> Rollout:
        """Self-play, mixed with battles against scripted armies, some of which begin with the armies engaged.

        Left to themselves two armies learn never to meet, since whoever steps up is struck first. The first battles
        all begin engaged with armies that do not fight back, or soldiers would give up attacking before they hit.
        """
        rng, (role,) = np.random.default_rng(seed), self.roles
        players = np.zeros((copies, 2), np.int32)
        early = progress < 0.15
        rivals = [2, 3] if early else [0, 1, 2, 3]
        players[np.arange(copies), rng.integers(2, size=copies)] = np.resize(np.roll(rivals, seed), copies)
        players = players.repeat(len(role.agents) // 2, axis=1)
        openings = rng.integers(4 * early, 8, size=(copies, 1)) * (early | rng.integers(2, size=(copies, 1)))
        escorted = Escorted(actors[0], (openings - 0.5) / self.round_steps)
        actor = Mixture((escorted, Rush(), RandomActor(role), Still()), players)
        (steps,) = self.sample([actor], copies, seed, restart=True)
        own = (players == 0) & (np.arange(self.round_steps)[:, None, None] >= openings)
        return (steps._replace(acted=steps.acted & own),)

    def view(self) -> View:
        return BattleView(self.roles, "transition")

    def settings(self) -> Settings:
        return Settings(
            rounds=240,
            copies=4,
            discount=0.95,
            trace=0.7,
            hidden=(16,),
            critic_hidden=(32, 32),
            rate=5e-3,
            epochs=1,
            batch=512,
            softness=0.02,
            exploration=10.0,
            reward_hidden=(),
            reward_rate=1e-2,
            reward_updates=16,
            reward_penalty=1e-5,
            sampler_share=0.5,
            averaged=True,
        )

    def fit_settings(self) -> Settings:
        return self.settings()

    def scripted_actors(self) -> dict[str, list[Actor]]:
        return {"rush": [Rush()], "still": [Still()]}


class _ArrayCopy:
    """Steps the environment without the dictionaries, which would take longer than the battle."""

    def __init__(self, environment: Any) -> None:
        self.environment = environment

    def reset(self, seed: int) -> list[Outcome]:
        return [Outcome(*self.environment.reset_arrays(seed))]

    def step(self, actions: Sequence[np.ndarray]) -> list[Outcome]:
        return [Outcome(*self.environment.step_arrays(actions[0]))]


def cells_of(observations: Array) -> Float[Array, "... 13 C"]:
    return observations[..., len(OWN) :].reshape(*observations.shape[:-1], len(CELLS), len(CELL))


def _own_state(scene: Scene) -> dict[str, Array]:
    return {name: scene[0].observations[..., k] for k, name in enumerate(OWN)}


class CellScorer(eqx.Module):
    """One small network rates each cell as a place to go and as a target, so nothing depends on direction."""

    own: Mlp
    cell: Mlp
    habits: Any

    def __init__(self, hidden: Sequence[int], rng: np.random.Generator) -> None:
        width = hidden[0] if hidden else 16
        self.own = Mlp([len(OWN) + len(CELL), width], rng)
        self.cell = Mlp([len(CELL), width, 2], rng, gain=0.01)
        self.habits = np.zeros((), np.float32)

    def __call__(self, observations: Float[Array, "... D"]) -> Float[Array, "... 21"]:
        # With the batch on the last axis, the CPU's vector units are not wasted on short axes.
        rows = observations.reshape(-1, observations.shape[-1])
        context = self.own(joined(rows[:, : len(OWN)], cells_of(rows)[:, STAY])).T
        cells = cells_of(rows).transpose(2, 1, 0).reshape(len(CELL), -1)
        first, second = self.cell.weights
        hidden = jax.nn.relu((first.T @ cells).reshape(len(context), len(CELLS), -1) + context[:, None])
        moves, attacks = (second.T @ hidden.reshape(len(context), -1)).reshape(2, len(CELLS), -1)
        moves = moves + self.habits * (np.arange(len(CELLS)) == STAY)[:, None]
        scores = jnp.concatenate([moves, *(attacks[k : k + 1] for k in ADJACENT)])
        return 2 * scores.T.reshape(*observations.shape[:-1], -1)


class BattleView(CrowdView):
    """The observation already holds each side's density. A reward sees what the soldier did, and what befell it."""

    kind: ClassVar[str] = "battle"
    # With health as the potential, a cost of wounds can be traded for a wage. So a step with no event pays nothing.
    anchored: ClassVar[bool] = True
    terms: ClassVar = ("attack", "landed", "felled", "wounded")

    def standardised(self, rollouts: Sequence[Rollout]) -> Self:
        return self

    def policy_network(self, role: int, inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> Any:
        return CellScorer(hidden, rng)

    def policy_input(self, role: int, scene: Scene) -> Array:
        return scene[0].observations

    def state_input(self, role: int, scene: Scene) -> Array:
        seen = scene[0].observations
        cells = cells_of(seen)
        wounds = [cells[..., k, CELL.index("wounds_beside")] for k in range(len(CELLS))]
        pooled = jnp.stack([wounds[STAY], wounds[STAY] ** 2, reduce(jnp.maximum, wounds)], axis=-1)
        return joined(seen[..., : len(OWN)], cells[..., STAY, 3:7], pooled)

    def reward_input(self, role: int, scene: Scene, actions: Array, following: Scene) -> Array:
        if self.sees != "transition":
            return super().reward_input(role, scene, actions, following)
        before, after = _own_state(scene), _own_state(following)
        events = actions >= len(CELLS), after["landed"], after["felled"], after["health"] < before["health"]
        return jnp.stack(events, axis=-1)


class Rush(eqx.Module):
    """Attack the weakest adjacent enemy, or else take the free cell that is nearest to an enemy."""

    def act(self, scene: Scene, key: Any) -> Array:
        cells = cells_of(scene[0].observations)
        blocked, enemy = cells[..., CELL.index("blocked")], cells[..., CELL.index("enemy")]
        health, advance = cells[..., CELL.index("enemy_health")], cells[..., CELL.index("advance")]
        moves = jnp.where((blocked + enemy > 0) & (np.arange(len(CELLS)) != STAY), -9, advance)
        scores = jnp.concatenate([moves, jnp.where(enemy > 0, 9 - health, -9)[..., ADJACENT]], axis=-1)
        return (scores + jax.random.uniform(key, scores.shape, jnp.float32) / 1000).argmax(axis=-1).astype(jnp.int32)


class Escorted(eqx.Module):
    """Rush until the clock shows `until`, and then hand over to `actor`."""

    actor: Actor
    until: Any

    def act(self, scene: Scene, key: Any) -> Array:
        early = _own_state(scene)["time"] < self.until
        return jnp.where(early, Rush().act(scene, key), self.actor.act(scene, key))


class Still(eqx.Module):
    def act(self, scene: Scene, key: Any) -> Array:
        return jnp.full(scene[0].present.shape, STAY, jnp.int32)
