"""Worlds to learn in: built-in simulators, and adaptors for Gymnasium and PettingZoo."""

from populace.learning.simulator import Simulator
from populace.learning.steps import Box, Role, Sight
from populace.learning.world import World
from populace.worlds.loading import load_world

__all__ = ["Box", "Role", "Sight", "Simulator", "World", "load_world"]
