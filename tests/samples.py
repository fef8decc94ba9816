"""Samples that the package itself simulates, in the form of those in `oracles/studies.py`."""

import functools

import populace


@functools.cache
def malware_play():
    game = populace.load_game("malware")
    return game, populace.solve(game, temperature=1.0)


def malware(seed, agents, markets=1):
    game, solution = malware_play()
    table = populace.simulate(game, agents, markets=markets, seed=seed, policy=solution)
    return table, {"reward": "state + state*mean(state) + action", "game": game}, {"state*mean(state)": -0.1}
