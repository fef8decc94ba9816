"""Random games with a known reward, the counts of a large crowd, and soft play by plain loops."""

import numpy as np
import polars as pl
from scipy.special import logsumexp, softmax


def random_world(seed, states=5, actions=3, crowding=1.0):
    """A start, rewards [S, A], the crowd's effect on each state [S, S], and two draws of transitions [S, A, S]."""
    rng = np.random.default_rng(seed)
    table = rng.normal(0, 0.6, (states, 1)) + rng.normal(0, 0.4, actions)
    effect = crowding * (rng.normal(0, 0.5, (states, states)) - rng.uniform(0, 4) * np.eye(states))
    moves = rng.dirichlet(np.full(states, 0.3), (2, states, actions))
    return rng.dirichlet(np.full(states, 2.0)), table, effect, *moves


def soft_play(start, table, effect, moves, horizon, discount):
    """The policy [T, S, A] and flow [T + 1, S] of the soft equilibrium, by damped iteration."""
    flow = np.tile(start, (horizon + 1, 1))
    for _ in range(2000):
        value, policy, reached = np.zeros(len(start)), [], [start]
        for crowd in flow[-2::-1]:
            q = table + (effect @ crowd)[:, None] + discount * moves @ value
            value = logsumexp(q, axis=1)
            policy.insert(0, softmax(q, axis=1))
        for step in policy:
            reached.append(np.einsum("s,sa,sat->t", reached[-1], step, moves))
        if np.abs(reached - flow).max() < 1e-11:
            return np.array(policy), flow
        flow = (flow + reached) / 2
    raise AssertionError("no equilibrium was found")


def counted(policy, flow, agents, seed=0):
    """Each period's choices of `agents` drawn afresh from the crowd, as a table of counts."""
    rng, shares = np.random.default_rng(seed), np.maximum(flow[:-1, :, None] * policy, 0)
    counts = np.array([rng.multinomial(agents, cell.ravel() / cell.sum()).reshape(cell.shape) for cell in shares])
    time, state, action = np.nonzero(counts)
    return pl.DataFrame({"time": time, "state": state, "action": action, "count": counts[time, state, action]})
