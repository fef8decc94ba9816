from functools import cache
from types import SimpleNamespace

import pytest
from oracles import free_form

import populace

HORIZON, DISCOUNT = 12, 0.9


@pytest.fixture(scope="session")
def world():
    """A random game with a crowd effect, its oracle's play under two dynamics, and a very large crowd's counts."""
    start, table, effect, moves, other = free_form.random_world(1, states=4, actions=2)

    def game(transition, table=table):
        return populace.Game(
            initial=start, actions=2, horizon=HORIZON, discount=DISCOUNT, transition=transition,
            reward=lambda _, crowd: table + (effect @ crowd)[:, None],
        )  # fmt: skip

    def play(transition=moves, table=table):
        return free_form.soft_play(start, table, effect, transition, HORIZON, DISCOUNT)

    policy, flow = play()
    world = SimpleNamespace(start=start, table=table, effect=effect, moves=moves, other=other, play=play, make=game)
    world.game, world.policy, world.flow = game(moves), policy, flow
    world.counts = free_form.counted(policy, flow, 10**8)
    world.panel = populace.read_panel(world.counts)
    world.model = cache(lambda method: populace.fit(world.panel, game=world.game, method=method))
    return world
