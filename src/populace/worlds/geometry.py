"""Views of the particle worlds that know where things are, and nothing of what is rewarded.

Each reads the positions of all agents and landmarks out of the observations. Critics and rewards then get every
distance between two things, in an order that does not depend on their numbering. A policy attends to the things
that its own agent observes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.learning.networks import Attention
from populace.learning.steps import Rollout, Scene
from populace.learning.views import View, joined

LOOK_AHEAD = 0.3


class Kind(NamedTuple):
    """Things that are alike, and their velocities if they move."""

    positions: Float[Array, "... K 2"]
    velocities: Float[Array, "... K 2"] | None = None


def length(vectors: Array) -> Array:
    return jnp.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)


def points(coordinates: Array) -> Float[Array, "... K 2"]:
    return coordinates.reshape(*coordinates.shape[:-1], -1, 2)


def pick(things: Float[Array, "... K 2"], index: Array) -> Float[Array, "... 2"]:
    return reduce(jnp.add, (jnp.where(index[..., None] == k, things[..., k, :], 0) for k in range(things.shape[-2])))


def in_order(values: Sequence[Array]) -> list[Array]:
    """Sort a few arrays elementwise, by exchanges: XLA's own sort is far slower on short axes."""
    values = list(values)
    for end in range(len(values) - 1, 0, -1):
        for i in range(end):
            values[i], values[i + 1] = jnp.minimum(values[i], values[i + 1]), jnp.maximum(values[i], values[i + 1])
    return values


def neighbour_distances(kinds: Sequence[Kind], ahead: float = 0.0) -> list[list[Array]]:
    """For each two kinds and each k, the distances from the things of one to their k-th nearest of the other."""
    places = [kind.positions if kind.velocities is None else kind.positions + ahead * kind.velocities for kind in kinds]
    things = [[place[..., k, :] for k in range(place.shape[-2])] for place in places]
    found = []
    for i, sources in enumerate(things):
        for j, targets in enumerate(things):
            fixed = kinds[i].velocities is None and kinds[j].velocities is None
            repeated = len(targets) == 1 and (len(sources) > 1 or j < i)
            if not (fixed or repeated):
                ranked = [in_order([length(a - b) for b in targets if b is not a]) for a in sources]
                found += map(list, zip(*ranked, strict=True))
    return found


class GeometryView(View):
    """What the three views share. `items` gives, for each role, how many things its policy attends to."""

    items: ClassVar[tuple[int, ...]]

    @abstractmethod
    def locate(self, scene: Scene) -> list[Kind]:
        """Everything in the world, in any one frame."""

    def standardised(self, rollouts: Sequence[Rollout]) -> Self:
        return self

    def policy_network(self, role: int, inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> Any:
        if not self.items[role]:
            return super().policy_network(role, inputs, hidden, rng)
        return Attention(inputs, hidden, self.roles[role].action_size, rng, context=2, items=self.items[role], value=4)

    def state_input(self, role: int, scene: Scene) -> Array:
        kinds = self.locate(scene)
        groups = neighbour_distances(kinds) + neighbour_distances(kinds, LOOK_AHEAD)
        return self._for_each_agent(role, [distance - 0.7 for group in groups for distance in in_order(group)])

    def reward_state(self, role: int, scene: Scene) -> Array:
        groups = neighbour_distances(self.locate(scene))
        return self._for_each_agent(role, [sum(group) / len(group) for group in groups])

    def _for_each_agent(self, role: int, features: Sequence[Any]) -> Array:
        stacked = jnp.stack(features, axis=-1)[..., None, :]
        return jnp.broadcast_to(stacked, (*stacked.shape[:-2], len(self.roles[role].agents), len(features)))


def attended(velocity: Array, offsets: Float[Array, "... K 2"], *descriptions: Any) -> Array:
    """The input of `Attention`: a thing's value is its offset and its direction, and its distance describes it."""
    distance = length(offsets)[..., None]
    items = joined(offsets, offsets / (distance + 0.15), distance, *descriptions)
    return joined(velocity, items.reshape(*items.shape[:-2], -1))


class NavigationView(GeometryView):
    kind: ClassVar[str] = "navigation"
    items: ClassVar = (5,)

    def locate(self, scene: Scene) -> list[Kind]:
        seen = scene[0].observations
        return [Kind(seen[..., 2:4], seen[..., :2]), Kind(points(seen[..., 0, 4:10]) + seen[..., :1, 2:4])]

    def policy_input(self, role: int, scene: Scene) -> Array:
        seen = scene[0].observations
        things = points(seen[..., 4:14])
        distances = [length(things - origin) for origin in (0, things[..., 3:4, :], things[..., 4:, :])]
        # How much further a thing is from each agent than that agent's nearest landmark.
        own, *fellows = (each - reduce(jnp.minimum, (each[..., k : k + 1] for k in range(3))) for each in distances)
        described = jnp.stack([*in_order(distances[1:]), own, *in_order(fellows)], axis=-1)
        return attended(seen[..., :2], things, described, np.array([[0], [0], [0], [1], [1]], np.float32))


class CommunicationView(GeometryView):
    kind: ClassVar[str] = "communication"
    items: ClassVar = (0, 3)

    def locate(self, scene: Scene) -> list[Kind]:
        goal, seen = scene[0].observations[..., 0, :].argmax(axis=-1), scene[1].observations
        landmarks = points(seen[..., 0, 2:8])
        others = jnp.stack([pick(landmarks, (goal + shift) % 3) for shift in (1, 2)], axis=-2)
        return [Kind(0 * seen[..., :2], seen[..., :2]), Kind(pick(landmarks, goal)[..., None, :]), Kind(others)]

    def policy_input(self, role: int, scene: Scene) -> Array:
        seen = scene[role].observations
        if role == 0:
            return 4 * (seen - 0.3)
        # Which landmark it is, crossed with what was said: the agents must still agree on a meaning.
        crossed = seen[..., None, None, 8:] * np.eye(3, dtype=np.float32)[..., None]
        return attended(seen[..., :2], points(seen[..., 2:8]), crossed.reshape(*seen.shape[:-1], 3, 9))


class KeepAwayView(GeometryView):
    kind: ClassVar[str] = "keep-away"
    items: ClassVar = (3, 3)

    def locate(self, scene: Scene) -> list[Kind]:
        adversary, agent = scene[0].observations, scene[1].observations
        goal, decoy = agent[..., 2:4], agent[..., 7:9] + agent[..., 9:11] - agent[..., 2:4]
        return [Kind(agent[..., 17:], adversary[..., :2]), Kind(0 * goal, agent[..., :2]), Kind(goal), Kind(decoy)]

    def policy_input(self, role: int, scene: Scene) -> Array:
        seen = scene[role].observations
        if role == 0:
            things, labels = points(seen[..., 2:]), np.array([[0], [0], [1]], np.float32)
        else:
            opponent, _, goal, decoy = self.locate(scene)
            things, labels = jnp.stack([goal[0], decoy[0], opponent[0]], axis=-2), np.eye(3, dtype=np.float32)
        return attended(seen[..., :2], things, length(things - things[..., 2:, :])[..., None], labels)
