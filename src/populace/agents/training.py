"""Train a team on the world's reward or on a learned one."""

from collections.abc import Callable
from typing import Any

import jax

from populace.agents.options import settings_for, view_for, world_seed
from populace.agents.reward import Reward, as_reward
from populace.agents.roster import moved_to
from populace.agents.team import Team, watching
from populace.learning.pytrees import digest
from populace.learning.rounds import Course
from populace.learning.training import train_policies, world_reward
from populace.runtime.saving import PathLike
from populace.worlds import load_world


def train(
    world: Any,
    *,
    reward: Reward | PathLike | None = None,
    view: str | None = None,
    seed: int = 0,
    checkpoint: PathLike | None = None,
    watch: Callable[[Team], bool | None] | None = None,
    **settings: Any,
) -> Team:
    """Train policies from scratch, by PPO with a central critic.

    Args:
        world: Anything that `load_world` takes.
        reward: A learned reward, or its file, to train on in place of the world's own.
        view: `joint` or `crowd`, in place of the world's own view.
        seed: The same seed gives the same team.
        checkpoint: A file that keeps the run's state. Repeating the call resumes from it.
        watch: Called with the team after each round. Returning True stops the training.
        **settings: Fields of `Settings`, such as `rounds`.
    """
    world, seed = load_world(world), world_seed(seed)
    chosen, lens = settings_for(world.settings(), settings), view_for(world, view)
    networks = None if reward is None else moved_to(as_reward(reward).networks, world.roles, "reward")

    lens = lens.standardised([world.sample(world.random_actors(), chosen.copies, seed, restart=True)])
    identity = digest(world.identity(), repr(chosen), lens.kind, networks)
    course = Course(seed, checkpoint, identity, watching(watch, chosen.hidden))
    paid = world_reward if networks is None else lambda rollout, index: networks[index](rollout)
    trained = train_policies(world, lens, chosen, course, reward=paid)
    return Team(jax.device_get([learner.policy for learner in trained.learners]), chosen.hidden, trained.curve)
