"""Hand-written play for the particle worlds, to show that trained experts are good."""

from itertools import permutations
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.learning.steps import Scene
from populace.worlds.geometry import length, pick, points

# Left alone an agent coasts for 0.4 times its velocity, and one push adds 0.15 to that.
COAST = 0.4
PUSHES = 0.15 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]], np.float32)


def steer(observations: Array, target: Array) -> Array:
    """The push after which an agent would come to rest nearest to `target`, given relative to it."""
    miss = target - COAST * observations[..., :2]
    return length(miss[..., None, :] - PUSHES).argmin(axis=-1).astype(jnp.int32)


class Assigner(eqx.Module):
    """Navigation: match agents to landmarks by least total distance, and steer there."""

    def act(self, scene: Scene, key: Any) -> Array:
        observations = scene[0].observations
        landmarks = points(observations[..., 4:10])
        matchings = np.array(list(permutations(range(3))))
        best = length(landmarks)[..., np.arange(3), matchings].sum(axis=-1).argmin(axis=-1)
        return steer(observations, pick(landmarks, jnp.asarray(matchings)[best]))


class Speaker(eqx.Module):
    """Communication: say the goal's number."""

    def act(self, scene: Scene, key: Any) -> Array:
        return scene[0].observations.argmax(axis=-1).astype(jnp.int32)


class Listener(eqx.Module):
    """Communication: steer to the landmark named, or to the middle of them all before anything is said."""

    def act(self, scene: Scene, key: Any) -> Array:
        observations = scene[1].observations
        belief = observations[..., 8:, None] + 1e-6
        return steer(observations, (belief * points(observations[..., 2:8])).sum(axis=-2) / belief.sum(axis=-2))


class Shadow(eqx.Module):
    """Keep-away's adversary: steer to the landmark nearest to the agent."""

    def act(self, scene: Scene, key: Any) -> Array:
        observations = scene[0].observations
        landmarks = points(observations[..., 2:6])
        return steer(observations, pick(landmarks, length(landmarks - observations[..., None, 6:]).argmin(axis=-1)))


class Seeker(eqx.Module):
    """Keep-away's agent: steer to the goal."""

    def act(self, scene: Scene, key: Any) -> Array:
        return steer(scene[1].observations, scene[1].observations[..., 2:4])
