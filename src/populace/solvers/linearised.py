"""The equilibrium conditions, linearised and solved.

The unknowns are the policy p, the values V and the crowd m. With a prior w and a barrier e, the conditions are

    Q(m, V') - V - temperature log p + e (w / p - 1) = 0,    m' = push(m, p).

For a large barrier the only solution is p = w; at e = 0 a solution is an equilibrium. Each period's policy is
eliminated on the spot, which leaves a banded system in V and m. Only the game's own derivatives are compiled.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from populace.core.compiling import quick_jit
from populace.games.arena import GameArena

_RESTART = 0.01
"""Without a horizon, this times the relative barrier is the part of the crowd that starts afresh each period."""


class Point(NamedTuple):
    """Types and states share one axis, N. A stationary game has one row of values and of masses."""

    policy: np.ndarray  # [T, N, A]
    value: np.ndarray  # [T + 1, N]
    mass: np.ndarray  # [T + 1, N]


class Directions(NamedTuple):
    """The last axis holds Newton's step, and its change for a unit rise in the log of the barrier."""

    policy: np.ndarray  # Relative to the policy.
    value: np.ndarray
    mass: np.ndarray
    orientation: float  # The sign of the Jacobian's determinant, which flips at each fold of the path.


def work_per_step(arena: GameArena) -> float:
    """Roughly the arithmetic in one Newton step."""
    size, actions = arena.initial.size, arena.actions
    banded = 32 if arena.horizon else 6
    return arena.periods * float(size) ** 3 * (banded + 6 * actions + (2 * actions**3 if arena.sees_choices else 0))


def numbers_per_step(arena: GameArena) -> float:
    """Roughly the numbers that one Newton step holds at once."""
    size, actions = arena.initial.size, arena.actions
    return arena.periods * float(size) ** 2 * (24 + 14 * actions + (4 * actions**2 if arena.sees_choices else 0))


class Conditions:
    """The conditions of one game at one temperature, around one prior."""

    def __init__(self, arena: GameArena, temperature: float, prior: np.ndarray) -> None:
        self.arena, self.temperature = arena, temperature
        self.shape = prior.shape
        self.prior = prior.reshape(len(prior), -1, prior.shape[-1])
        self.allowed = self.prior > 0
        self.initial = np.asarray(arena.initial).ravel()
        self.scale = 1.0  # Of the game's rewards; the barrier is measured against it.

    def start(self, policy: np.ndarray, mass: np.ndarray) -> tuple[Point, np.ndarray]:
        """The point of a policy whose flow is `mass`, and what each action loses to the best. Sets the scale."""
        mass = mass.reshape(len(mass), -1)[: None if self.arena.horizon else 1]
        point = Point(np.where(self.allowed, policy.reshape(self.prior.shape), 1e-300), np.zeros_like(mass), mass)
        # Under so stiff a policy the conditions are linear in the values, and one step solves them.
        point = point._replace(value=self.directions(point, 0.0, slack=1e100).value[..., 0])
        q = np.where(self.allowed, np.asarray(_derivatives(self.arena, *point)[0])[..., -1], np.nan)
        loss = np.nan_to_num(np.fmax.reduce(q, -1, keepdims=True) - q)
        self.scale = float(loss.max()) or 1.0
        return point, loss

    def directions(self, point: Point, barrier: Any, *, slack: Any = None, lean: Any = 1.0) -> Directions:
        """Newton's step at this barrier, which is one number or [T, 1, 1].

        `slack` is the dual of the policy, and is e w / p on the path. `lean` is how far the log of each period's
        barrier rises in the second direction.
        """
        policy, value, _ = point
        periods, size, actions = policy.shape
        q_parts, moved, moved_by_policy, q_by_policy, ending = _derivatives(self.arena, *point)
        q_parts, moved, moved_by_policy = np.asarray(q_parts), np.asarray(moved), np.asarray(moved_by_policy)
        pull = barrier * self.prior / policy
        residual = q_parts[..., -1] - value[:periods, :, None] + pull - barrier
        if self.temperature:
            residual -= self.temperature * np.log(policy)
        causes = np.concatenate([q_parts[..., :-1], residual[..., None], (lean * (pull - barrier))[..., None]], -1)
        stiffness = np.where(self.allowed, self.temperature + (pull if slack is None else slack), 1)

        # From here on the last axis is: this period's crowd, the next one's values, the residual, the barrier.
        relative, value_parts, sign = _choose(policy, stiffness, causes, q_by_policy)
        mass_parts = moved_by_policy @ relative.reshape(periods, size * actions, -1)
        mass_parts[..., :size] += moved[..., :-1]
        mass_parts[..., -2] += moved[..., -1]
        if self.arena.horizon:
            d_value, d_mass, flips = _through_time(point, value_parts, mass_parts, np.asarray(ending))
        else:
            d_value, d_mass, flips = self._standing_still(point, value_parts[0], mass_parts[0], np.max(barrier))
        own = np.broadcast_to(np.eye(2), (periods, 2, 2))
        known = np.concatenate([d_mass[:periods], d_value[-periods:], own], 1)
        d_policy = (relative.reshape(periods, size * actions, -1) @ known).reshape(periods, size, actions, 2)
        return Directions(d_policy * self.allowed[..., None], d_value, d_mass, sign * flips)

    def moved(self, point: Point, policy: np.ndarray, d_value: np.ndarray, d_mass: np.ndarray) -> Point:
        """The point after a step, with chances that sum to 1 and a crowd that stays positive."""
        policy = np.maximum(policy / policy.sum(-1, keepdims=True), 1e-300)
        return Point(policy, point.value + d_value, np.maximum(point.mass + d_mass, 0.01 * point.mass))

    def _standing_still(
        self, point: Point, value_parts: np.ndarray, mass_parts: np.ndarray, barrier: float
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """A few restarts make the crowd unique even where states cannot reach each other."""
        mass, size = point.mass[0], point.mass.size
        restart = _RESTART * barrier / (barrier + self.scale)
        restart_slope = restart * self.scale / (barrier + self.scale)
        arrived = mass_parts[:, -2].copy()
        mass_parts *= 1 - restart
        # Pushing keeps each type's total, so that total is pinned here.
        same_type = np.kron(np.eye(self.arena.shares.size), np.ones((self.shape[-2],) * 2))
        mass_parts[:, :size] -= self.initial[:, None] * same_type
        mass_parts[:, -2] += self.initial * (restart + 1 - same_type @ mass) - mass
        mass_parts[:, -1] += restart_slope * (self.initial - arrived)
        parts = np.concatenate([mass_parts, value_parts])
        factors, pivots, solved, _ = _lapack("dgesv")(np.eye(2 * size) - parts[:, :-2], parts[:, -2:])
        return solved[None, size:], solved[None, :size], _sign(factors.diagonal(), pivots)


def _choose(policy: np.ndarray, stiffness: np.ndarray, causes: np.ndarray, q_by_policy: Any) -> tuple:
    """How the policy (relatively) and the values answer each cause of a change in Q, and the sign of that system."""
    if q_by_policy is None:
        weight = policy / stiffness
        weight = (weight / weight.sum(-1, keepdims=True))[..., None, :]
        level = weight @ causes
        causes -= level
        causes -= weight @ causes  # Once more: what rounding left is about to be divided by almost nothing.
        return causes / stiffness[..., None], level[..., 0, :], 1.0
    periods, size, actions = policy.shape
    choices, owner = np.arange(size * actions), size * actions + np.arange(size * actions) // actions
    system = np.zeros((periods, size * (actions + 1), size * (actions + 1)))
    system[:, : len(choices), : len(choices)] = -np.asarray(q_by_policy)
    system[:, choices, choices] += stiffness.reshape(periods, -1)
    system[:, choices, owner], system[:, owner, choices] = 1, -policy.reshape(periods, -1)
    solved, sign = np.zeros((periods, system.shape[1], causes.shape[-1])), 1.0
    solved[:, : len(choices)] = causes.reshape(periods, len(choices), -1)
    for time in range(periods):
        factors, pivots, solved[time], _ = _lapack("dgesv")(system[time], solved[time])
        sign *= _sign(factors.diagonal(), pivots)
    return solved[:, : len(choices)], solved[:, len(choices) :], sign


def _through_time(
    point: Point, value_parts: np.ndarray, mass_parts: np.ndarray, ending: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Solve for m_0, V_0, m_1, V_1, ... by banded LU, whose pivoting copes with unstable dynamics."""
    periods, size = value_parts.shape[:2]
    count, width = 2 * size * (periods + 1), 2 * size - 1
    band = np.zeros((count, 3 * width + 1))
    # LAPACK's band storage, seen through strides as the square matrix with unknowns in the order V_0, m_0, V_1, ...
    matrix = np.lib.stride_tricks.as_strided(band[0, 2 * width :], (count, count), (8, 8 * 3 * width))
    down, across = matrix.strides
    blocks = np.lib.stride_tricks.as_strided(
        matrix[size:], (periods, 2 * size, 4 * size), (2 * size * (down + across), down, across)
    )
    blocks[:, :size, size : 3 * size] = -value_parts[..., :-2]
    blocks[:, size:, size : 3 * size] = -mass_parts[..., :-2]
    matrix[-size:, -size:] = -ending[:, :-1]
    band.reshape(periods + 1, 2, size, -1)[:, 0, :, 2 * width + size] = 1
    band.reshape(periods + 1, 2, size, -1)[:, 1, :, 2 * width - size] = 1

    sides = np.zeros((periods + 1, 2, size, 2))
    sides[1:, 0], sides[:-1, 1] = mass_parts[..., -2:], value_parts[..., -2:]
    sides[1:, 0, :, 0] -= point.mass[1:]
    sides[-1, 1, :, 0] = ending[:, -1] - point.value[-1]
    factors, pivots, solved, _ = _lapack("dgbsv")(width, width, band.T, sides.reshape(count, 2), overwrite_ab=True)
    solved = solved.reshape(periods + 1, 2, size, 2)
    return solved[:, 0], solved[:, 1], _sign(factors[2 * width], pivots)


def _lapack(name: str) -> Any:
    from scipy.linalg import lapack  # Slow to import, and most games never need it.

    return getattr(lapack, name)


def _sign(diagonal: np.ndarray, pivots: np.ndarray) -> float:
    return -1.0 if (np.count_nonzero(diagonal < 0) + np.count_nonzero(pivots != np.arange(len(pivots)))) % 2 else 1.0


@quick_jit
def _derivatives(arena: GameArena, policy: Array, value: Array, mass: Array) -> tuple:
    """Each period's Q and next crowd, after their derivatives on the last axis. Those in the policy are relative."""
    shape, size = arena.choice_shape, mass.shape[-1]

    def clean(slope: Array) -> Array:
        return jnp.where(jnp.isfinite(slope), slope, 0)  # As for a root of an empty state's share.

    def period(now: tuple[Array, Array, Array, Array]) -> tuple:
        time, policy, later, mass = now

        def outcome(mass: Array, policy: Array, later: Array) -> tuple[Array, Array]:
            mass, policy = mass.reshape(shape[:-1]), policy.reshape(shape)
            crowd = arena.observe(time, mass, policy)
            moves = arena.transition(time, crowd)
            q = arena.reward(time, crowd) + arena.discount * moves.expect(later.reshape(shape[:-1]))
            return jnp.where(jnp.isneginf(q), 0, q).reshape(size, -1), moves.push(mass[..., None] * policy).ravel()

        q, moved = outcome(mass, policy, later)
        q_by_mass, moved_by_mass = map(clean, jax.jacfwd(outcome)(mass, policy, later))
        q_by_value = jax.jacfwd(lambda later: outcome(mass, policy, later)[0])(later)
        moved_by_policy = clean(jax.jacrev(lambda policy: outcome(mass, policy, later)[1])(policy)) * policy
        q_by_policy = None
        if arena.sees_choices:
            q_by_policy = clean(jax.jacfwd(lambda policy: outcome(mass, policy, later)[0])(policy)) * policy
            q_by_policy = q_by_policy.reshape(policy.size, -1)
        q_parts = jnp.concatenate([q_by_mass, q_by_value, q[..., None]], -1)
        return q_parts, jnp.column_stack([moved_by_mass, moved]), moved_by_policy.reshape(size, -1), q_by_policy

    def ending(mass: Array) -> Array:
        return arena.terminal(mass.reshape(shape[:-1])).ravel()

    periods = len(policy)
    path = jnp.arange(periods), policy, value[-periods:], mass[:periods]
    is_small = work_per_step(arena) < 1e7
    parts = jax.vmap(period)(path) if is_small else jax.lax.map(period, path)
    return *parts, jnp.column_stack([clean(jax.jacfwd(ending)(mass[-1])), ending(mass[-1])])
