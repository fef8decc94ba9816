"""Bonding capital, the personalised PageRank on a node's neighbours (thesis, Definition 4.8), and its exact change.

With restart probability b, degrees D, adjacency A and the Green's matrix G = (D - (1 - b) A)^-1,
node i's capital is b * sum_j A_ij d_j G_ij. The walk divides by the sender's degree, as the thesis's prose says.
"""

import math

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from populace.networks.graph import Network
from populace.networks.kernels import Array, in_parts, inner_kernel, kernel
from populace.networks.moves import Moves
from populace.runtime.blas import one_blas_thread

# With these limits, the matrix and the copies of its dense block stay within 1.4 GB.
_MOST_TO_ELIMINATE, _MOST_TO_INVERT = 11_000, 5_000
_SMALL_GRAPH = 200
_MOST_DEGREE = 300
_GONE = 2**40
_SERIES_ERROR = 1e-12
_LANES = 32

_multiply_add = get_blas_funcs("gemm", dtype=float)
_factorise, _invert_factor = get_lapack_funcs(("potrf", "potri"), dtype=float)


def bonding_capital(network: Network, restart: float) -> np.ndarray:
    with one_blas_thread():
        green = green_matrix(network, restart) if network.size <= _SMALL_GRAPH else _green_on_links(network, restart)
    if green is None:
        return capital_by_series(network, restart)
    on_links = green[network.owners, network.neighbours]
    return restart * np.bincount(network.owners, on_links * network.degrees[network.neighbours], network.size)


def _green_on_links(network: Network, restart: float) -> np.ndarray | None:
    """A matrix that equals G on the links, or None if that would take too much memory.

    Eliminating the least linked nodes one by one leaves a small dense block to invert, and the other entries follow
    on the way back (Takahashi's equations).
    """
    if network.size > _MOST_TO_ELIMINATE:
        return None
    matrix, degrees = _walk_matrix(network, restart), network.degrees.copy()
    order, scratch = np.empty(network.size, np.int64), (np.empty(network.size, np.uint32), np.empty(network.size))
    eliminated = _eliminate(matrix, degrees, order, *scratch)
    rest = np.flatnonzero(degrees != _GONE)
    if len(rest) > _MOST_TO_INVERT:
        return None
    matrix[np.ix_(rest, rest)] = _inverse(matrix[np.ix_(rest, rest)])
    _recover(matrix, degrees, order[:eliminated], *scratch)
    return matrix


def green_matrix(network: Network, restart: float) -> np.ndarray:
    return _inverse(_walk_matrix(network, restart))


def link_green(green: np.ndarray, first: int, second: int, degrees: np.ndarray, restart: float) -> None:
    """Bring G up to date, in place, for a new link between nodes of these two `degrees` (Woodbury's identity)."""
    change = np.array([[degrees[0] > 0, restart - 1], [restart - 1, degrees[1] > 0]])
    rows = green[[first, second]]
    weighted = np.linalg.solve(np.eye(2) + change @ rows[:, [first, second]], change) @ rows
    _multiply_add(-1.0, rows.T, weighted, beta=1.0, c=green.T, overwrite_c=True)


def bonding_gains(network: Network, green: np.ndarray, moves: Moves, restart: float) -> np.ndarray:
    """The change in each mover's bonding if that link alone were added, by Woodbury's identity on a 2 x 2 block."""
    i, j, stay = moves.movers, moves.targets, 1 - restart
    toward_friends = np.zeros((len(moves.agents), network.size))
    _sum_friends_rows(network.starts, network.neighbours, green, moves.agents, toward_friends)
    row = moves.spread(np.arange(len(moves.agents)))
    from_i, from_j = toward_friends[row, i], toward_friends[row, j]
    ii, ij, jj = green[i, i], green[i, j], green[j, j]

    # The new row i of G is the old one less x times row i and y times row j.
    own, cross, other = ii + 1 / (1 - stay**2), ij + stay / (1 - stay**2), jj + 1 / (1 - stay**2)
    determinant = own * other - cross**2
    x, y = (other * ii - cross * ij) / determinant, (own * ij - cross * ii) / determinant
    return restart * ((network.degrees[j] + 1) * (ij - x * ij - y * jj) - x * from_i - y * from_j)


def capital_by_series(network: Network, restart: float) -> np.ndarray:
    """Bonding from a Chebyshev series in the walk's matrix, which needs memory only in proportion to the graph."""
    stay = 1 - restart
    root = math.sqrt(1 - stay**2)
    coefficients = 2 * restart / root * (stay / (1 + root)) ** np.arange(_series_terms(restart))
    coefficients[0] /= 2
    capital = np.zeros(network.size)

    def from_sources(firsts: np.ndarray) -> None:
        walks, total = np.empty((2, network.size, _LANES)), np.empty(_LANES)
        _sum_series(network.starts, network.neighbours, firsts, coefficients, *walks, total, capital)

    work = network.size * len(network.neighbours) * len(coefficients) / 8
    in_parts(from_sources, np.arange(0, network.size, _LANES), work=work)
    return capital


def _series_terms(restart: float) -> int:
    stay = 1 - restart
    return 2 + math.ceil(math.log(_SERIES_ERROR) / math.log(stay / (1 + math.sqrt(1 - stay**2))))


def _walk_matrix(network: Network, restart: float) -> np.ndarray:
    """G's inverse. A node without links counts as having degree 1, which touches no other entry."""
    matrix = np.diag(np.maximum(network.degrees, 1.0))
    matrix[network.owners, network.neighbours] = restart - 1
    return matrix


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """The inverse of a symmetric positive definite matrix, which is overwritten."""
    factor, _ = _factorise(matrix.T, lower=True, overwrite_a=True)
    lower, _ = _invert_factor(factor, lower=True, overwrite_c=True)
    inverse = np.add(lower, lower.T, order="C")
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


@inner_kernel
def _remaining_neighbours(row: Array, degrees: Array, node: int, others: Array, ratios: Array) -> int:
    count = 0
    for other in range(len(row)):
        if row[other] != 0 and degrees[other] != _GONE:
            others[count], ratios[count] = other, row[other] / row[node]
            count += 1
    return count


@kernel
def _eliminate(matrix: Array, degrees: Array, order: Array, others: Array, ratios: Array) -> int:
    """Gaussian elimination by least degree, while it is cheaper than dense inversion. Returns how many nodes went."""
    for done in range(len(order)):
        least = _GONE
        for node in range(len(degrees)):
            least = min(least, degrees[node])
        if least >= min((len(order) - done) // 7, _MOST_DEGREE):
            return done
        node = 0
        while degrees[node] != least:
            node += 1
        order[done], degrees[node] = node, _GONE
        count = _remaining_neighbours(matrix[node], degrees, node, others, ratios)
        for one in range(count):
            row, factor, filled = others[one], ratios[one] * matrix[node, node], 0
            for other in range(count):
                filled += matrix[row, others[other]] == 0
                matrix[row, others[other]] -= factor * ratios[other]
            degrees[row] += filled - 1
    return len(order)


@kernel
def _recover(matrix: Array, degrees: Array, order: Array, others: Array, ratios: Array) -> None:
    """Bring the eliminated nodes back, last first, and overwrite their entries with G's."""
    for place in range(len(order) - 1, -1, -1):
        node = order[place]
        count = _remaining_neighbours(matrix[node], degrees, node, others, ratios)
        diagonal = 1 / matrix[node, node]
        for one in range(count):
            entry = 0.0
            for other in range(count):
                entry -= ratios[other] * matrix[others[one], others[other]]
            matrix[node, others[one]] = matrix[others[one], node] = entry
            diagonal -= ratios[one] * entry
        matrix[node, node], degrees[node] = diagonal, 0


@kernel
def _sum_friends_rows(starts: Array, neighbours: Array, green: Array, agents: Array, sums: Array) -> None:
    for mover in range(len(agents)):
        for entry in range(starts[agents[mover]], starts[agents[mover] + 1]):
            friend = neighbours[entry]
            degree = float(starts[friend + 1] - starts[friend])
            for node in range(len(green)):
                sums[mover, node] += degree * green[friend, node]


@kernel
def _sum_series(
    starts: Array,
    neighbours: Array,
    firsts: Array,
    coefficients: Array,
    now: Array,
    before: Array,
    total: Array,
    capital: Array,
) -> None:
    """Each lane carries, for one source, the chance of standing among its friends after the walk, from every node."""
    size, lanes = len(now), _LANES
    for first in firsts:
        sources = min(lanes, size - first)
        now[:], before[:] = 0.0, 0.0
        for lane in range(sources):
            for entry in range(starts[first + lane], starts[first + lane + 1]):
                now[neighbours[entry], lane] = 1.0
        for term in range(1, len(coefficients)):
            for node in range(size):
                for lane in range(lanes):
                    total[lane] = 0.0
                for entry in range(starts[node], starts[node + 1]):
                    for lane in range(lanes):
                        total[lane] += now[neighbours[entry], lane]
                scale = min(term, 2) / max(float(starts[node + 1] - starts[node]), 1.0)
                for lane in range(lanes):
                    before[node, lane] = scale * total[lane] - before[node, lane]
            now, before = before, now
            for lane in range(sources):
                capital[first + lane] += coefficients[term] * now[first + lane, lane]
