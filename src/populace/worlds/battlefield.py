"""What a soldier observes, computed from everyone's place and health in time linear in the map's area."""

import numpy as np

from populace.runtime.kernels import compiled

# MAgent2's actions: a move to one of 13 cells, row by row, then an attack on one of the 8 adjacent cells.
CELLS = np.array([(x, y) for y in range(-2, 3) for x in range(-2, 3) if x * x + y * y <= 4])
ADJACENT = np.flatnonzero(np.abs(CELLS).max(axis=1) == 1)
CELL_OF_ACTION = np.concatenate([np.arange(len(CELLS)), ADJACENT])
STAY = len(CELLS) // 2

OWN = (
    "health", "enemy_distance", "friends_distance", "enemies_distance", "friends_left", "enemies_left", "time",
    "landed", "felled",
)  # fmt: skip
"""Own health; how far the nearest enemy and each side's centre are; the share of each side alive; the clock; and
whether the soldier's last action landed a blow, and felled an enemy."""
CELL = (
    "blocked",
    "enemy",
    "enemy_health",
    "enemies_beside",
    "friends_beside",
    "enemy_density",
    "friend_density",
    "advance",
    "gather",
    "wounds_beside",
)
"""For each cell in reach: what is in it; each side's density within 1 and 3 cells of it; how much nearer it is than
the soldier to the nearest enemy, and to its own side's centre; and the health lost by the weakest enemy beside it."""
SIZE = len(OWN) + len(CELLS) * len(CELL)
_MARGIN = 6


@compiled()
def observe(
    places: np.ndarray, health: np.ndarray, alive: np.ndarray, blows: np.ndarray, width: int, clock: float
) -> np.ndarray:
    """Observations `[N, SIZE]`, zero for the dead. The first half of the soldiers is one side.

    `blows` is 1 for a soldier that has just landed one, and 2 if it felled the enemy.
    """
    half, span = len(alive) // 2, width + 2 * _MARGIN
    grids, centres, counts = np.zeros((2, span, span), np.float32), np.zeros((2, 2)), np.zeros(2)
    wounds = np.zeros_like(grids)
    for i in np.flatnonzero(alive):
        grids[i // half, places[i, 0] + _MARGIN, places[i, 1] + _MARGIN] = health[i]
        centres[i // half] += places[i] + _MARGIN
        counts[i // half] += 1
        for k in ADJACENT:
            beside = i // half, places[i, 0] + _MARGIN + CELLS[k, 0], places[i, 1] + _MARGIN + CELLS[k, 1]
            wounds[beside] = max(wounds[beside], 1 - health[i])
    centres /= np.maximum(counts, 1).reshape(2, 1)
    totals = (_running_counts(grids[0]), _running_counts(grids[1]))
    distances = (_distances(grids[0]), _distances(grids[1]))
    seen = np.zeros((len(alive), SIZE), np.float32)
    for i in np.flatnonzero(alive):
        us, them, row = i // half, 1 - i // half, seen[i]
        x, y = places[i, 0] + _MARGIN, places[i, 1] + _MARGIN
        friends, enemies, far = totals[us], totals[them], distances[them]
        apart = abs(x - centres[us, 0]) + abs(y - centres[us, 1])
        row[0], row[1], row[2] = health[i], min(far[x, y], 12) / 6, apart / 10
        row[3] = (abs(x - centres[them, 0]) + abs(y - centres[them, 1])) / 20 if counts[them] else 0
        row[4], row[5], row[6] = counts[us] / half, counts[them] / half, clock
        row[7], row[8] = blows[i] > 0, blows[i] > 1
        for k in range(len(CELLS)):
            a, b, at = x + CELLS[k, 0], y + CELLS[k, 1], len(OWN) + k * len(CELL)
            inside = _MARGIN < a < span - _MARGIN - 1 and _MARGIN < b < span - _MARGIN - 1
            enemy, friend = grids[them, a, b] > 0, grids[us, a, b] > 0
            row[at], row[at + 1], row[at + 2] = friend or not inside, enemy, grids[them, a, b]
            row[at + 3] = (_within(enemies, a, b, 1) - enemy) / 2
            row[at + 4] = (_within(friends, a, b, 1) - (max(abs(a - x), abs(b - y)) <= 1)) / 2
            row[at + 5], row[at + 6] = _within(enemies, a, b, 3) / 10, _within(friends, a, b, 3) / 10
            row[at + 7] = (far[x, y] - far[a, b]) / 2
            row[at + 8] = (apart - abs(a - centres[us, 0]) - abs(b - centres[us, 1])) / 2
            row[at + 9] = wounds[them, a, b]
    return seen


@compiled()
def distance_to_friends(places: np.ndarray, alive: np.ndarray, width: int) -> np.ndarray:
    """Each soldier's mean Manhattan distance to the others of its side, through the side's density on each axis."""
    half, mean = len(alive) // 2, np.zeros(len(alive))
    for side in range(2):
        members = np.flatnonzero(alive[side * half : (side + 1) * half]) + side * half
        for axis in range(2):
            density = np.bincount(places[members, axis], minlength=width)
            totals = np.array([np.sum(density * np.abs(np.arange(width) - line)) for line in range(width)])
            mean[members] += totals[places[members, axis]] / max(len(members) - 1, 1)
    return mean


@compiled()
def _running_counts(grid: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(grid) + 1, len(grid) + 1), np.int32)
    for x in range(len(grid)):
        column = 0
        for y in range(len(grid)):
            column += grid[x, y] > 0
            totals[x + 1, y + 1] = totals[x, y + 1] + column
    return totals


@compiled(inline="always")
def _within(totals: np.ndarray, x: int, y: int, reach: int) -> int:
    left, right, low, high = x - reach, x + reach + 1, y - reach, y + reach + 1
    return totals[right, high] - totals[left, high] - totals[right, low] + totals[left, low]


@compiled()
def _distances(grid: np.ndarray) -> np.ndarray:
    """The Manhattan distance from each cell to the nearest occupied one, in two sweeps."""
    span = len(grid)
    far = np.where(grid > 0, 0, 2 * span)
    for x in range(1, span):
        for y in range(1, span):
            far[x, y] = min(far[x, y], far[x - 1, y] + 1, far[x, y - 1] + 1)
    for x in range(span - 2, -1, -1):
        for y in range(span - 2, -1, -1):
            far[x, y] = min(far[x, y], far[x + 1, y] + 1, far[x, y + 1] + 1)
    return far
