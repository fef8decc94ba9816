"""The legal moves: an agent may link to any node exactly two steps away."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from populace.networks.graph import Network
from populace.networks.kernels import Array, kernel

_MOVES_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Moves:
    """`agents[k]` may link to any of `targets[offsets[k]:offsets[k + 1]]`, which are never none."""

    agents: np.ndarray
    offsets: np.ndarray
    targets: np.ndarray

    @cached_property
    def counts(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def movers(self) -> np.ndarray:
        """The agent of each move."""
        return self.spread(self.agents)

    def of(self, chosen: np.ndarray) -> "Moves":
        """The moves of the agents that the mask `chosen` keeps."""
        return Moves(self.agents[chosen], np.append(0, self.counts[chosen].cumsum()), self.targets[self.spread(chosen)])

    def spread(self, per_agent: np.ndarray) -> np.ndarray:
        return per_agent.repeat(self.counts, axis=0)

    def total(self, per_move: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_move, self.offsets[:-1])

    def highest(self, per_move: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(per_move, self.offsets[:-1])

    def centred(self, per_move: np.ndarray) -> np.ndarray:
        """Each move's values less the mean over its agent's moves."""
        return per_move - self.spread((self.total(per_move).T / self.counts.astype(per_move.dtype)).T)

    def log_softmax(self, scores: np.ndarray) -> np.ndarray:
        shifted = scores - self.spread(self.highest(scores))
        return shifted - self.spread(np.log(self.total(np.exp(shifted))))

    def best(self, scores: np.ndarray, rng: np.random.Generator, *, tolerance: float = 0.0) -> np.ndarray:
        """The place of each agent's best move. Ties, within a relative `tolerance`, are broken by lot."""
        floor = self.highest(scores) - tolerance * (self.highest(np.abs(scores)) + 1e-6)
        tied = np.flatnonzero(scores >= self.spread(floor))
        bounds = np.searchsorted(tied, self.offsets)
        return tied[rng.integers(bounds[:-1], bounds[1:])]


def legal_moves(network: Network, agents: np.ndarray) -> Moves:
    """The moves of those `agents` that have any."""
    offsets, targets = np.zeros(len(agents) + 1, np.int64), np.empty(_most_moves(network)[agents].sum() + 1, np.int64)
    _two_steps_away(network.starts, network.neighbours, agents, np.full(network.size, -1), offsets, targets)
    able = np.diff(offsets) > 0
    return Moves(agents[able], np.append(0, offsets[1:][able]), targets[: offsets[-1]])


def moves_in_batches(network: Network, agents: np.ndarray) -> Iterator[Moves]:
    """`legal_moves`, for a few agents at a time: round a hub, nearly every pair of nodes is a move."""
    batch = np.cumsum(_most_moves(network)[agents]) // _MOVES_AT_ONCE
    for part in np.split(agents, np.flatnonzero(np.diff(batch)) + 1):
        moves = legal_moves(network, part)
        if len(moves.agents):
            yield moves


def _most_moves(network: Network) -> np.ndarray:
    walks = np.bincount(network.owners, network.degrees[network.neighbours], network.size)
    return np.minimum(walks, network.size).astype(np.int64)


@kernel
def _two_steps_away(
    starts: Array, neighbours: Array, agents: Array, seen_by: Array, offsets: Array, targets: Array
) -> None:
    found = 0
    for mover in range(len(agents)):
        agent = agents[mover]
        seen_by[agent] = mover
        for entry in range(starts[agent], starts[agent + 1]):
            seen_by[neighbours[entry]] = mover
        for entry in range(starts[agent], starts[agent + 1]):
            friend = neighbours[entry]
            for onward in range(starts[friend], starts[friend + 1]):
                targets[found] = neighbours[onward]
                found += seen_by[neighbours[onward]] != mover
                seen_by[neighbours[onward]] = mover
        offsets[mover + 1] = found
