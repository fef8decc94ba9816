"""A simple undirected graph, in the arrays that the kernels read."""

import random
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from populace.errors import InputError, suggestion
from populace.runtime.arguments import checked_seed, whole

if TYPE_CHECKING:
    import igraph

MOST_NODES = 50_000


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Nodes numbered from 0, with names. Make one with `read_network` or `ring`.

    Attributes:
        names: What the user calls each node.
        starts: Node v's neighbours are `neighbours[starts[v]:starts[v + 1]]`, in rising order.
        neighbours: Each link appears twice, once from each end.
        notes: What was changed to make the user's graph simple and undirected.
    """

    names: Sequence[Hashable]
    starts: np.ndarray
    neighbours: np.ndarray
    notes: tuple[str, ...] = ()

    @classmethod
    def from_pairs(cls, names: Sequence[Hashable], pairs: ArrayLike, notes: tuple[str, ...] = ()) -> "Network":
        """The graph of `pairs` [links, 2] of different node numbers, in which a repeated pair counts once."""
        size = len(names)
        first, second = np.asarray(pairs, np.int64).reshape(-1, 2).T
        codes = np.sort(np.concatenate([first * size + second, second * size + first]))
        codes = codes[np.diff(codes, prepend=-1) > 0]
        starts = np.searchsorted(codes, np.arange(size + 1) * size)
        # Unsigned numbers spare the kernels a check for negative indices.
        return cls(names, starts.astype(np.uint32), (codes % size).astype(np.uint32), notes)

    @property
    def size(self) -> int:
        return len(self.names)

    @cached_property
    def degrees(self) -> np.ndarray:
        return np.diff(self.starts).astype(np.int64)

    @cached_property
    def owners(self) -> np.ndarray:
        """For each entry of `neighbours`, the node whose neighbour it is."""
        return np.repeat(np.arange(self.size), self.degrees)

    @cached_property
    def edges(self) -> np.ndarray:
        """Each link once, as [links, 2] node numbers with the lower one first."""
        return np.column_stack([self.owners, self.neighbours])[self.owners < self.neighbours]

    def with_links(self, pairs: np.ndarray) -> "Network":
        return Network.from_pairs(self.names, np.concatenate([self.edges, pairs]), self.notes)

    def among(self, nodes: np.ndarray) -> "Network":
        """The subgraph induced on `nodes`, numbered in their order."""
        number = np.full(self.size, -1)
        number[nodes] = np.arange(len(nodes))
        pairs = number[self.edges]
        return Network.from_pairs([self.names[node] for node in nodes], pairs[(pairs >= 0).all(axis=1)])

    def numbers(self, names: Iterable[Any]) -> np.ndarray:
        """The numbers of the nodes with these names. A name may be given as text, as files give it."""
        known: dict[Any, int] = {str(name): number for number, name in enumerate(self.names)}
        known |= {name: number for number, name in enumerate(self.names)}
        numbers = []
        for name in names:
            if name not in known and str(name) not in known:
                raise InputError(f"The graph has no node {name!r}. {suggestion(name, self.names)}")
            numbers.append(known[name if name in known else str(name)])
        return np.array(numbers, np.int64)

    def to_igraph(self) -> "igraph.Graph":
        import igraph

        return igraph.Graph(n=self.size, edges=self.edges.tolist())

    def __repr__(self) -> str:
        return " ".join([f"A network of {self.size:,} nodes and {len(self.edges):,} links.", *self.notes])


def ring(nodes: int) -> Network:
    """The thesis's starting graph: each node is linked to one neighbour on either side."""
    whole("nodes", nodes, 3)
    check_size(nodes)
    around = np.arange(nodes)
    return Network.from_pairs(range(nodes), np.column_stack([around, np.roll(around, -1)]))


def check_size(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise InputError(
            f"The graph has {nodes:,} nodes, and the limit is {MOST_NODES:,}: exact capitals take time in proportion "
            "to nodes times links. Take a part of it."
        )


@contextmanager
def seeded_igraph(seed: int) -> Generator[None]:
    """igraph has one generator for the whole process: lend it a seeded one, then put back its default."""
    import igraph

    checked_seed(seed)
    igraph.set_random_number_generator(random.Random(int(seed)))
    try:
        yield
    finally:
        igraph.set_random_number_generator(random)
