"""Inverse reinforcement learning from samples: for one agent, a few, or a crowd."""

from populace.agents.demonstrations import Demonstrations
from populace.agents.estimators import Imitation, fit
from populace.agents.evaluation import Evaluation, evaluate
from populace.agents.lsbre import Lsbre, solve_lsbre
from populace.agents.lsbre_fit import LsbreFit, fit_lsbre
from populace.agents.recording import record
from populace.agents.reward import Reward, load_reward
from populace.agents.tables import read_demonstrations
from populace.agents.team import Team, load_team
from populace.agents.training import train
from populace.games.markov import MarkovGame, load_markov_game
from populace.worlds import load_world

__all__ = [
    "Demonstrations", "Evaluation", "Imitation", "Lsbre", "LsbreFit", "MarkovGame", "Reward", "Team", "evaluate", "fit",
    "fit_lsbre", "load_markov_game", "load_reward", "load_team", "load_world", "read_demonstrations", "record",
    "solve_lsbre", "train",
]  # fmt: skip
