"""Contextual bandits: choose an arm for each context, learn from the rewards, and judge policies from a log."""

from populace.bandits.bandit import Bandit
from populace.bandits.evaluation import Estimate, Evaluation, evaluate
from populace.bandits.methods import METHODS
from populace.bandits.pending import Decision
from populace.bandits.playing import Play, run
from populace.bandits.synthetic import run_synthetic

__all__ = ["METHODS", "Bandit", "Decision", "Estimate", "Evaluation", "Play", "evaluate", "run", "run_synthetic"]
