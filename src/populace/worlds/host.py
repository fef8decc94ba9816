"""Worlds that run outside JAX: several copies stepped in Python, with one compiled call choosing for them all."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from populace.errors import InputError
from populace.learning.policies import Actor
from populace.learning.settings import Settings
from populace.learning.steps import Role, Rollout, Scene, Sight, Steps
from populace.learning.world import World

LONGEST_EPISODE = 1000
MOST_COPIES = 64
ROUND_STEPS = 32


class Outcome(NamedTuple):
    """One role after a reset or a step. An agent that is present but not playing has just run out of time."""

    observations: Any  # [N, D]
    present: Any  # [N]
    playing: Any  # [N]
    rewards: Any  # [N]


def blank_outcome(role: Role, *copies: int) -> Outcome:
    """Arrays to fill, in which nobody is present."""
    shape = (*copies, len(role.agents))
    observations = np.zeros((*shape, role.observation_size), np.float32)
    return Outcome(observations, np.zeros(shape, bool), np.zeros(shape, bool), np.zeros(shape, np.float32))


class Copy(Protocol):
    """One environment, with arrays in and out, and one entry for each role."""

    def reset(self, seed: int) -> Sequence[Outcome]: ...

    def step(self, actions: Sequence[np.ndarray]) -> Sequence[Outcome]: ...


class HostWorld(World):
    """A world made of `Copy` objects. `limit` is the environment's own time limit or the user's, where known."""

    def __init__(self, make: Callable[[], Copy], roles: Sequence[Role], limit: int | None, label: str) -> None:
        self._roles, self.limit, self.make, self.label = tuple(roles), limit, make, label
        self.round_steps = ROUND_STEPS
        self._training: _Batch | None = None
        self._spare: list[Copy] = []

    @property
    def roles(self) -> tuple[Role, ...]:
        return self._roles

    def identity(self) -> Any:
        return self.label, repr(self.roles), self.limit

    def fit_settings(self) -> Settings:
        # A learned reward is dense, so a short view ahead is enough. With a long one the sampler lags, and both cycle.
        return Settings(discount=0.95, rate=3e-3)

    def training_copy(self) -> Copy:
        return self.make()

    def sample(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool) -> Rollout:
        if self._training is None or len(self._training.copies) != copies:
            self._training, restart = _Batch(self, [self.training_copy() for _ in range(copies)]), True
        return self._training.run(actors, self.round_steps, seed, restart=restart, endless=True)

    def play(self, actors: Sequence[Actor], episodes: int, seed: int) -> Rollout:
        batches = -(-episodes // MOST_COPIES)
        size = -(-episodes // batches)
        self._spare += [self.make() for _ in range(size - len(self._spare))]
        batch, seeds = _Batch(self, self._spare[:size]), np.random.default_rng(seed).integers(2**31, size=batches)
        parts = [batch.run(actors, self.limit or LONGEST_EPISODE, each, restart=True, endless=False) for each in seeds]

        def join(*arrays: np.ndarray) -> np.ndarray:
            rows = max(map(len, arrays))
            padded = [np.pad(each, [(0, rows - len(each))] + [(0, 0)] * (each.ndim - 1)) for each in arrays]
            return np.concatenate(padded, axis=1)[:, :episodes]

        return jax.tree.map(join, *parts)


class _Batch:
    """Copies in mid-episode. A copy whose episode is over spends one row on starting the next."""

    def __init__(self, world: HostWorld, copies: list[Copy]) -> None:
        self.roles, self.limit, self.copies = world.roles, world.limit or LONGEST_EPISODE, copies
        self.now = [blank_outcome(role, len(copies)) for role in world.roles]
        self.ages = np.zeros(len(copies), int)

    def run(self, actors: Sequence[Actor], steps: int, seed: int, *, restart: bool, endless: bool) -> Rollout:
        rng = np.random.default_rng(seed)
        if restart:
            for index in range(len(self.copies)):
                self._reset(index, rng)
            if endless and steps < self.limit:
                # First episodes are cut short at different times, or every round would see one phase of an episode.
                self.ages = np.arange(len(self.copies)) * self.limit // len(self.copies)
        leaves, structure = jax.tree.flatten(jax.device_put(tuple(actors)))
        seen, done = [self._scene()], []
        for number in range(steps):
            acted = [now.playing & (self.ages < self.limit)[:, None] for now in self.now]
            running = np.any([each.any(axis=1) for each in acted], axis=0)
            if not (endless or running.any()):
                break
            key = np.array([seed, number], np.uint32)
            actions = [np.asarray(each) for each in _act(structure, leaves, seen[-1], key)]
            bounded = [role.within_bounds(each) for role, each in zip(self.roles, actions, strict=True)]
            self.ages += running
            for index, copy in enumerate(self.copies):
                if running[index]:
                    self._store(index, copy.step([each[index] for each in bounded]))
                elif endless:
                    self._reset(index, rng)
            seen.append(self._scene())
            paid = [np.where(each, now.rewards, 0) for each, now in zip(acted, self.now, strict=True)]
            done.append(list(zip(actions, acted, paid, strict=True)))
        return tuple(self._steps(role, seen, done) for role in range(len(self.roles)))

    def _steps(self, role: int, seen: list[Scene], done: list[Any]) -> Steps:
        columns = [*zip(*(scene[role] for scene in seen), strict=True), *zip(*(row[role] for row in done), strict=True)]
        steps = Steps(*map(np.stack, columns))
        if not (np.isfinite(steps.observations).all() and np.isfinite(steps.rewards).all()):
            raise InputError(
                f"The environment gave {self.roles[role].name!r} an observation or reward that is not a finite number. "
                "Correct it in the environment, or in a wrapper."
            )
        return steps

    def _scene(self) -> Scene:
        return tuple(Sight(now.observations.copy(), now.present.copy()) for now in self.now)

    def _reset(self, index: int, rng: np.random.Generator) -> None:
        self.ages[index] = 0
        self._store(index, self.copies[index].reset(int(rng.integers(2**31))))

    def _store(self, index: int, outcomes: Sequence[Outcome]) -> None:
        for now, new in zip(self.now, outcomes, strict=True):
            now.observations[index], now.present[index], now.playing[index], now.rewards[index] = new


@partial(jax.jit, static_argnums=0)
def _act(structure: Any, leaves: list[Any], scene: Scene, numbers: Any) -> list[Any]:
    actors = jax.tree.unflatten(structure, leaves)
    keys = jax.random.split(jax.random.wrap_key_data(numbers, impl="threefry2x32"), len(actors))
    return [actor.act(scene, key) for actor, key in zip(actors, keys, strict=True)]
