"""Train a policy, load a saved one, or find a player by name."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from populace.errors import InputError, NotConverged, suggestion
from populace.networks.game import NetworkGame
from populace.networks.learners import dqn, shared
from populace.networks.learners.dqn_training import train_dqn
from populace.networks.learners.shared_training import train_shared
from populace.networks.players import Greedy, Player, Random
from populace.runtime.arguments import checked_seed, one_of, spelled, whole
from populace.runtime.blas import one_blas_thread
from populace.runtime.saving import PathLike, load_archive

Policy = shared.SharedPolicy | dqn.IndependentDQN

LEARNERS = ("learned", "dqn")
PLAYERS = (*LEARNERS, "greedy", "random", "untrained")


def train(
    game: NetworkGame,
    method: str = "learned",
    *,
    episodes: int | None = None,
    others: PathLike | Player | None = None,
    clock: bool = False,
    seed: int = 0,
) -> Policy:
    """Learn to play `game`.

    Args:
        game: The game to train in.
        method: "learned" is one network shared by all agents; "dqn" is the thesis's network for each agent.
        episodes: How many games to play. By default, enough to learn in seconds, or for the DQN in half a minute.
            With 0 the policy keeps its random initial parameters.
        others: Train only the game's core, while the rest play in this way.
        clock: For the DQN, add the rounds left to each node's features.
        seed: The same seed gives the same policy.
    """
    method = one_of("learner", method, LEARNERS)
    if clock and method != "dqn":
        raise InputError("`clock` is for the DQN. The shared network looks one round ahead, and has no use for it.")
    whole("episodes", episodes or 0, 0)
    checked_seed(seed)
    others = None if others is None else find_player(others, game, seed=seed)
    rng = np.random.default_rng([seed, 1])
    with one_blas_thread():
        if method == "dqn":
            policy = train_dqn(game, episodes=episodes, others=others, rng=rng, clock=clock)
        else:
            policy = train_shared(game, episodes=episodes, others=others, rng=rng)
    if not all(np.isfinite(array).all() for array in policy.parameters.values()):
        raise NotConverged("Training diverged. Try another seed, or the shared network.")
    return policy


def find_player(player: PathLike | Player, game: NetworkGame, **training: Any) -> Player:
    """The player of that name, trained in `game` if it is a learner; or the one saved in that file."""
    if isinstance(player, Player):
        return player
    if not isinstance(player, str | os.PathLike):
        raise InputError(f"A policy is a name, a saved policy's file or a player such as Greedy(), not {player!r}.")
    name = spelled(player, PLAYERS)
    if name in LEARNERS:
        return train(game, name, **training)
    if name == "untrained":
        return train(game, episodes=0, seed=training["seed"])
    if name:
        return Greedy() if name == "greedy" else Random()
    if Path(player).suffix or Path(player).is_file():
        return load_policy(player)
    raise InputError(f"There is no policy {str(player)!r}, and no file of that name. {suggestion(player, PLAYERS)}")


def load_policy(path: PathLike) -> Policy:
    """Read a policy that `.save` wrote."""
    return load_archive(path, "network policy", _rebuild)


def _rebuild(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Policy:
    kind = {"shared": shared.SharedPolicy, "dqn": dqn.IndependentDQN}[fields["learner"]]
    shapes = shared.SHAPES
    if kind is dqn.IndependentDQN:
        agents, inputs, _ = arrays["node"].shape
        shapes = {name: (agents, *shape) for name, shape in dqn.shapes(3 if inputs == 3 else 2).items()}
    if any(arrays[name].shape != shape or not np.isfinite(arrays[name]).all() for name, shape in shapes.items()):
        raise ValueError("its parameters do not fit the network")
    return kind({name: arrays[name].astype("f4") for name in shapes}, int(fields["episodes"]))
