"""A mean-field game, checked on entry."""

from collections.abc import Hashable, Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from populace.errors import GameError, suggestion
from populace.games import checks, intake, probing
from populace.games.arena import GameArena
from populace.games.room import require_room_for_game
from populace.runtime.arguments import require_known
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.precision import in_float64


class Game(Result):
    """Many small agents, each of whom earns and moves according to their own choice and to the crowd.

    Functions are written with `jax.numpy`. With types, `crowd` and what the functions return gain a leading axis of
    types, which a result that is the same for all types may leave out. A game does not change: see `replace`.

    Args:
        initial: The share of the crowd that starts in each state: [S], or [Y, S] with types.
        actions: A count, or labels.
        reward: `(t, crowd) -> [S, A]`, or a fixed array. Minus infinity forbids an action.
        transition: `(t, crowd) -> [S, A, S]` or an operator (`Sparse`, `Moves`, `Grid`), or one of these fixed, or a
            SciPy sparse matrix of shape [S * A, S].
        horizon: Decisions are made at t = 0 .. horizon - 1. None asks for the stationary game.
        discount: What a reward one period later is worth now.
        states: Labels for the states.
        terminal: The value of each state at t = horizon: [S], or a function of the crowd's final states.
        crowd: What the functions receive: "states" gives shares [S], "choices" gives shares [S, A].
        allowed: Which actions may be taken, broadcastable to [T, *Y, S, A].
        types: A count, labels, or a mapping from label to share of the population.
        type_shares: The share of each type in the population; equal by default.
        meets: [Y, Y] weights. With them `crowd[y]` is the sum over z of `meets[y, z]` times type z's distribution;
            without, it is type y's own distribution.
        coordinates: [S] or [S, D], where each state lies, for plots.
    """

    source: dict[str, Any] | None = None
    """For a built-in game, `{"name": ..., "parameters": {...}}` in plain JSON."""

    _trusted = False

    @in_float64
    def __init__(
        self,
        *,
        initial: ArrayLike,
        actions: Any,
        reward: Any,
        transition: Any,
        horizon: int | None,
        discount: float = 1.0,
        states: Any = None,
        terminal: Any = None,
        crowd: str = "states",
        allowed: ArrayLike | None = None,
        types: Any = None,
        type_shares: ArrayLike | None = None,
        meets: ArrayLike | None = None,
        coordinates: ArrayLike | None = None,
    ) -> None:
        if crowd not in ("states", "choices"):
            raise GameError(f"`crowd` cannot be {crowd!r}. {suggestion(crowd, ('states', 'choices'))}")
        self.crowd = crowd
        self.horizon, self.discount = checks.timing(horizon, discount)
        self._set_population(checks.distributions(initial, "initial"), types, type_shares, meets)
        self.states = checks.labels(states, "states", self.initial.shape[-1])
        self.actions = checks.labels(actions, "actions")
        require_room_for_game(self.horizon, self.initial.size, len(self.actions))
        self.coordinates = self._checked_coordinates(coordinates)
        shape = self.policy_shape[1:]
        self.allowed = None if allowed is None else checks.mask(allowed, self.policy_shape)

        sizes = checks.Sizes(shape, shape if crowd == "choices" else shape[:-1], self.horizon)
        self._given = {"reward": reward, "transition": transition, "terminal": terminal}
        self._reward = intake.reward_rule(reward, sizes)
        self._transition = intake.transition_rule(transition, sizes)
        self._terminal = None if terminal is None else intake.terminal_rule(terminal, sizes)
        self.reward_reads_crowd, self.reward_reads_time = self._reward.reads_crowd, self._reward.reads_time
        self.transition_reads_crowd = self._transition.reads_crowd
        self.transition_reads_time = self._transition.reads_time
        self.terminal_reads_crowd = self._terminal is not None and self._terminal.reads_crowd
        self._arena: GameArena | None = None
        self._check_values()

    @property
    def policy_shape(self) -> tuple[int, ...]:
        """[T, *Y, S, A], with T = 1 for a stationary game."""
        return (self.horizon or 1, *self.initial.shape, len(self.actions))

    @property
    def reads_crowd(self) -> bool:
        """Whether the crowd matters at all. If not, this is one agent's problem."""
        return self.reward_reads_crowd or self.transition_reads_crowd or self.terminal_reads_crowd

    @property
    def transition_shapes(self) -> Any:
        """The transition's array or operator, holding only shapes."""
        return self._transition.returns

    def arena(self) -> GameArena:
        """The game as a pytree of float64 arrays, for compiled code. Use it inside `jax.enable_x64`."""
        if self._arena is None:
            shares, terminal = self.type_shares.reshape(self.initial.shape[:-1]), self._terminal and self._terminal.rule
            tables = self.initial, np.float64(self.discount), shares, self.meets, self.allowed
            with jax.enable_x64(True), jax.ensure_compile_time_eval():
                self._arena = GameArena(
                    *jax.device_put((*tables, self._reward.rule, self._transition.rule, terminal)),
                    actions=len(self.actions),
                    horizon=self.horizon,
                    sees_choices=self.crowd == "choices",
                    crowd_moves_agents=self.transition_reads_crowd,
                )
        return self._arena

    def replace(self, **changes: Any) -> "Game":
        """A copy with other arguments, such as `reward=`. Forbidden actions stay so unless `allowed=` is given.

        New numbers in a function (arrays and floats that it closes over, or the leaves of a callable pytree such as
        `jax.tree_util.Partial`) reuse the code compiled for the old ones.
        """
        arguments: dict[str, Any] = {
            "initial": self.initial, "actions": self.actions, "horizon": self.horizon, "discount": self.discount,
            "states": self.states, "crowd": self.crowd, "allowed": self.allowed, "types": self.types or None,
            "type_shares": self.type_shares if self.types else None, "meets": self.meets,
            "coordinates": self.coordinates, **self._given,
        }  # fmt: skip
        require_known("A game", "argument", changes, arguments, GameError)
        if not changes.keys() & {"horizon", "crowd", "types", "actions", "states"}:
            # Keep the functions as they were traced, whatever has since become of the variables that they read.
            arguments |= {"reward": self._reward.rule, "transition": self._transition.rule}
        game = Game(**arguments | changes)
        game._given = {name: changes.get(name, given) for name, given in self._given.items()}
        return game

    def to_dict(self) -> dict[str, Any]:
        names = ("states", "actions", "types", "horizon", "discount", "crowd", "initial", "source")
        return plain({name: getattr(self, name) for name in names})

    def summary(self) -> list[Block]:
        name = self.source["name"] if self.source else "custom"
        header = ["game", "states", "actions", "types", "horizon", "discount"]
        sizes = len(self.states), len(self.actions), len(self.type_shares)
        return [Table(header, [[name, *sizes, self.horizon or "none", self.discount]])]

    def _set_population(self, initial: np.ndarray, types: Any, shares: Any, meets: Any) -> None:
        if isinstance(types, Mapping):
            types, shares = list(types), list(types.values()) if shares is None else shares
        if initial.ndim > (1 if types is None else 2):
            raise GameError(
                f"`initial` has shape {list(initial.shape)}, but must be [S], or [Y, S] together with `types=`. "
                "Flatten a grid with `.ravel()`."
            )
        if types is None and (shares is not None or meets is not None):
            raise GameError("`type_shares` and `meets` need `types=`. Add it, or leave them out.")
        rows = len(initial) if initial.ndim == 2 else None
        self.types: tuple[Hashable, ...] = () if types is None else checks.labels(types, "types", rows)
        count = len(self.types) or 1
        self.initial = np.broadcast_to(initial, (count, initial.shape[-1])).copy() if self.types else initial
        self.type_shares = np.full(count, 1 / count) if shares is None else checks.distributions(shares, "type_shares")
        if self.type_shares.shape != (count,) or not self.type_shares.all():
            raise GameError(f"`type_shares` must give each of the {count} types a share above 0.")
        self.meets = None if meets is None else checks.numbers(meets, "meets")
        if self.meets is not None and (self.meets.shape != (count, count) or (self.meets < 0).any()):
            raise GameError(f"`meets` must be a {count} by {count} table of weights, none of them negative.")

    def _checked_coordinates(self, coordinates: ArrayLike | None) -> np.ndarray | None:
        if coordinates is None:
            return None
        places = checks.numbers(coordinates, "coordinates")
        if places.ndim not in (1, 2) or len(places) != len(self.states):
            raise GameError(f"`coordinates` has shape {list(places.shape)}, but needs one row for each state.")
        return places.reshape(len(places), -1)

    def _check_values(self) -> None:
        reads_time = self.reward_reads_time or self.transition_reads_time
        if self.horizon is None and reads_time:
            raise GameError("A game with no horizon is the same at all times, but this one reads `t`. Give a horizon.")
        if not self._trusted:
            varies = reads_time or (self.allowed is not None and len(self.allowed) > 1)
            forbidden = probing.forbidden_actions(self, self.arena(), self.policy_shape[0] if varies else 1)
            if forbidden.any():
                allowed = ~forbidden if self.allowed is None else ~forbidden & self.allowed
                self.allowed, self._arena = checks.mask(allowed, self.policy_shape), None
        if self.allowed is not None and (stuck := ~self.allowed.any(-1)).any():
            time, *_, state = checks.first_place(stuck)
            raise GameError(f"Every action is forbidden in state {self.states[state]!r} at t = {time}. Allow one.")


class BuiltinGame(Game):
    """A game whose parameters were checked, so that its functions need no trial run (and no compilation) on entry."""

    _trusted = True
