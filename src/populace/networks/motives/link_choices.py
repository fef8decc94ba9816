"""Time-stamped links as choices: replay the graph, and describe the options that each new link was chosen from."""

from typing import NamedTuple

import numpy as np

from populace.errors import DataError
from populace.networks.edge_lists import Links
from populace.networks.graph import Network
from populace.networks.moves import Moves, legal_moves
from populace.networks.position import Position, Scales, check_size_for_gains
from populace.runtime.blas import one_blas_thread
from populace.runtime.progress import track

TERMS = ("bonding", "bridging", "log(common neighbours)", "log(degree)")

_MOST_CELLS = 3_000_000
_FEWEST_OPTIONS = 20


class LinkChoices(NamedTuple):
    """One row for each link that was a legal move with an alternative. The option chosen comes first.

    Attributes:
        features: [choices, options, TERMS], with zeros where `available` is false.
    """

    agents: np.ndarray
    features: np.ndarray
    available: np.ndarray
    notes: tuple[str, ...]


def link_choices(links: Links, scales: Scales, rng: np.random.Generator) -> LinkChoices:
    """A link's options are the nodes two steps from its source, in the graph of all strictly earlier links."""
    check_size_for_gains(len(links.names))
    new = _first_contacts(links)
    most_options = max(_MOST_CELLS // max(len(new), 1), _FEWEST_OPTIONS)
    position = Position(Network.from_pairs(links.names, []), scales)
    agents, rows, sampled = [], [], 0
    with one_blas_thread():
        for made in track(np.split(new[:, 1:], np.flatnonzero(np.diff(new[:, 0])) + 1), "Replaying links"):
            moves = legal_moves(position.network, np.unique(made[:, 0]))
            codes = moves.movers * len(links.names) + moves.targets
            chosen = np.flatnonzero(np.isin(codes, made @ [len(links.names), 1]) & moves.spread(moves.counts > 1))
            features = _describe(position, moves) if len(chosen) else np.empty(0)
            for move, mover in zip(chosen, np.searchsorted(moves.offsets, chosen, side="right") - 1, strict=True):
                rest = np.delete(np.arange(*moves.offsets[mover : mover + 2]), move - moves.offsets[mover])
                if len(rest) >= most_options:  # A logit fitted on a uniform sample of the options stays consistent.
                    rest, sampled = rng.choice(rest, most_options - 1, replace=False), sampled + 1
                agents.append(moves.agents[mover])
                rows.append(features[np.append(move, rest)])
            position.add(made)
    if not rows:
        raise DataError(
            f"None of the {len(new):,} new links joins nodes that were two steps apart before it, with another such "
            "node to choose, so there is no choice to learn from. Check that the times tell earlier links from later."
        )
    counts = np.array([len(row) for row in rows])
    available = np.arange(counts.max()) < counts[:, None]
    features = np.zeros((*available.shape, len(TERMS)))
    features[available] = np.concatenate(rows)
    notes = _notes(links, len(new), len(rows))
    if sampled:
        notes += (f"For {sampled:,} choices, the fit and the losses use a random {most_options} of the options.",)
    return LinkChoices(np.array(agents), features, available, notes)


def _first_contacts(links: Links) -> np.ndarray:
    """Rows of (time, source, target), in order, for each pair's earliest time. Both ends may have chosen at once."""
    rows = np.column_stack([links.times.astype(np.int64), links.pairs])
    rows = rows[rows[:, 1] != rows[:, 2]]
    pairs, pair = np.unique(np.sort(rows[:, 1:], axis=1) @ [len(links.names), 1], return_inverse=True)
    earliest = np.full(len(pairs), np.iinfo(np.int64).max)
    np.minimum.at(earliest, pair, rows[:, 0])
    return np.unique(rows[rows[:, 0] == earliest[pair]], axis=0)


def _describe(position: Position, moves: Moves) -> np.ndarray:
    network = position.network
    common = np.empty(len(moves.targets))
    for agent, first, end in zip(moves.agents, moves.offsets, moves.offsets[1:], strict=False):
        is_friend = np.zeros(network.size, bool)
        is_friend[network.neighbours[network.starts[agent] : network.starts[agent + 1]]] = True
        counts = np.bincount(network.neighbours[is_friend[network.owners]], minlength=network.size)
        common[first:end] = counts[moves.targets[first:end]]
    gains = position.bonding_gains(moves), position.bridging_gains(moves)
    return np.column_stack([*gains, np.log(common), np.log(network.degrees[moves.targets])])


def _notes(links: Links, new: int, used: int) -> tuple[str, ...]:
    loops = int((links.pairs[:, 0] == links.pairs[:, 1]).sum())
    note = (
        f"Of {len(links.pairs):,} rows, {loops:,} are self-links and {len(links.pairs) - loops - new:,} repeat a link. "
        f"Another {new - used:,} build the graph but are not choices: the target was not two steps away, or was the "
        "only such node."
    )
    return (*links.notes, note)
