"""Small Markov games as tables, in which a few agents act at once."""

import inspect
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from populace.errors import GameError, suggestion
from populace.games.checks import distributions, numbers
from populace.games.parameters import Chance, Count, checked
from populace.runtime.arguments import require_known

MOST_JOINT_ACTIONS = 256
MOST_WORK = 2**31

_BUILTINS = {
    "matching-pennies": [[[1, -1], [-1, 1]], [[-1, 1], [1, -1]]],
    "prisoners-dilemma": [[[3, 0], [5, 1]], [[3, 5], [0, 1]]],
    "stag-hunt": [[[4, 0], [3, 3]], [[4, 3], [0, 3]]],
}


class MarkovGame:
    """A game of N agents on S states. Without a transition it is in normal form, and arrays have no axis of states.

    Args:
        rewards: `[N, S, A1, ..., AN]`: what each agent earns in each state, for each joint action.
        transition: `[S, A1, ..., AN, S]`.
        initial: `[S]`. Uniform by default.
        horizon: Decisions are taken at t = 0 .. horizon - 1.
        discount: The weight of the next period.
        features: For fitting: arrays shaped like `rewards`, by name, whose weighted sum is the reward.
    """

    def __init__(
        self, rewards: Any, transition: Any = None, *, initial: Any = None, horizon: int = 1, discount: float = 1.0,
        features: Mapping[str, Any] | None = None,
    ) -> None:  # fmt: skip
        given = numbers(rewards, "rewards")
        self.rewards = given[:, None] if transition is None and given.ndim else given
        if self.rewards.ndim < 3 or self.rewards.ndim != len(self.rewards) + 2 or not self.rewards.size:
            axes = "agents, then" if transition is None else "agents, states, then"
            raise GameError(f"`rewards` has the shape {given.shape}. Its axes must be {axes} each agent's actions.")
        self.agents, self.states, *actions = self.rewards.shape
        self.actions = tuple(actions)
        self.horizon = checked("the game", "horizon", horizon, Count)
        self.discount = checked("the game", "discount", discount, Chance)
        joint = math.prod(self.actions)
        if joint > MOST_JOINT_ACTIONS or self.horizon * self.states * (joint**3 + 1000) > MOST_WORK:
            raise GameError(
                f"{joint} joint actions in {self.states} states over {self.horizon} periods are too many to solve "
                "exactly. Make the game smaller, or write it as a world and use `populace.agents.fit`."
            )
        shape = (self.states, *self.actions, self.states)
        self.transition = np.ones(shape) if transition is None else distributions(transition, "transition")
        self.initial = np.full(self.states, 1 / self.states) if initial is None else distributions(initial, "initial")
        if not isinstance(features, Mapping | None):
            raise GameError("`features` must map each name to an array shaped like `rewards`.")
        terms = {str(name): numbers(values, name) for name, values in (features or {}).items()}
        wanted = [("transition", self.transition, shape), ("initial", self.initial, (self.states,))]
        for name, array, expected in wanted + [(name, array, given.shape) for name, array in terms.items()]:
            if array.shape != expected:
                raise GameError(f"`{name}` has the shape {array.shape}, but `rewards` calls for {expected}.")
        self.features = {name: array.reshape(self.rewards.shape) for name, array in terms.items()}

    def __repr__(self) -> str:
        return f"MarkovGame(actions={self.actions}, states={self.states}, horizon={self.horizon})"


def load_markov_game(source: MarkovGame | str | os.PathLike[str]) -> MarkovGame:
    """A built-in normal-form game by name, or a JSON file that holds the arguments of `MarkovGame`."""
    if isinstance(source, MarkovGame):
        return source
    if not isinstance(source, str | os.PathLike):
        raise GameError(f"Expected a MarkovGame, its name or its file, not a {type(source).__name__}.")
    if source in _BUILTINS:
        return MarkovGame(_BUILTINS[str(source)])
    if not Path(source).is_file():
        raise GameError(f"There is no game or file {str(source)!r}. {suggestion(source, _BUILTINS)}")
    try:
        arguments = json.loads(Path(source).read_bytes())
    except (ValueError, RecursionError) as error:
        raise GameError(f"{str(source)!r} is not valid JSON: {error}.") from error
    if not isinstance(arguments, dict) or "rewards" not in arguments:
        raise GameError(f"{str(source)!r} must hold a JSON object with the entry 'rewards'.")
    require_known(repr(str(source)), "entry", arguments, inspect.signature(MarkovGame).parameters, GameError)
    return MarkovGame(**arguments)
