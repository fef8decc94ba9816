"""The protocol between the learners and a world."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from populace.learning.policies import Actor, RandomActor
from populace.learning.settings import Settings
from populace.learning.steps import Role, Rollout
from populace.learning.views import CrowdView, View

MOST_FOR_JOINT_VIEW = 8


class World(ABC):
    """Anything that agents can play in."""

    @property
    @abstractmethod
    def roles(self) -> tuple[Role, ...]:
        """Who plays here."""

    @property
    def competitive(self) -> bool:
        """Whether a policy should be scored against the expert, and not among its own kind."""
        return any(role.sides > 1 for role in self.roles)

    @property
    def cooperative(self) -> bool:
        """Whether every agent is paid its side's mean reward."""
        return False

    def identity(self) -> Any:
        """A pytree that tells this world from others, for checkpoints."""
        return repr(self.roles)

    @abstractmethod
    def play(self, actors: Sequence[Actor], episodes: int, seed: int) -> Rollout:
        """Whole episodes, one in each copy, with one actor for each role."""

    def sample(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool) -> Rollout:
        """A round of play for training, always of one shape. It may go on from the last, unless `restart` is set."""
        return self.play(actors, copies, seed)

    def practise(self, actors: Sequence[Actor], copies: int, seed: int, *, restart: bool, progress: float) -> Rollout:
        """A round for training on a given reward, `progress` of the way through. It need not look like real play.

        Experts are taken to be at their best in this play, at a `progress` of 1.
        """
        return self.sample(actors, copies, seed, restart=restart)

    def view(self) -> View:
        """How networks see this world."""
        many = sum(len(role.agents) for role in self.roles) > MOST_FOR_JOINT_VIEW
        return (CrowdView if many else View)(self.roles)

    def settings(self) -> Settings:
        return Settings()

    def fit_settings(self) -> Settings:
        """The defaults for learning from demonstrations."""
        return self.settings()

    def random_actors(self) -> list[Actor]:
        return [RandomActor(role) for role in self.roles]

    def scripted_actors(self) -> dict[str, list[Actor]]:
        """Hand-written play to compare with, by name."""
        return {}
