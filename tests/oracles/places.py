"""Crowds that move between places, in plain NumPy: value iteration, damped equilibria and simulated panels."""

import numpy as np
import polars as pl
from scipy.special import logsumexp, softmax


def lasting_value(reward, discount):
    value = np.zeros(len(reward))
    for _ in range(100_000):
        value, before = logsumexp(reward + discount * value, axis=1), value
        if np.ptp(value - before) < 1e-13:
            return value + (value - before).mean() * discount / (1 - discount)
    raise AssertionError("value iteration did not converge")


def policies(rewards, discount, today=False):
    """For rewards [T, S, S] whose last period lasts; with `today`, each period is expected to."""
    value, found = lasting_value(rewards[-1], discount), []
    for reward in rewards[::-1]:
        q = reward + discount * (lasting_value(reward, discount) if today else value)
        value = logsumexp(q, axis=1)
        found.append(softmax(q, axis=1))
    return np.array(found[::-1])


def flow(start, policy):
    shares = [start]
    for step in policy:
        shares.append(shares[-1] @ step)
    return np.array(shares)


def equilibrium(rewards, start, crowding, discount, tolerance=1e-10):
    """The policy when being in a place also earns `crowding` times the log of its share."""
    logs, rate, gap = np.log(np.tile(start, (len(rewards), 1))), 0.5, np.inf
    for _ in range(20_000):
        policy = policies(rewards + crowding * logs[:, :, None], discount)
        change = np.log(flow(start, policy)[:-1]) - logs
        if not crowding or np.abs(change).max() < tolerance:
            return policy
        rate, gap = rate * (0.7 if np.abs(change).max() > gap else 1), np.abs(change).max()
        logs += rate * change
    raise AssertionError("no equilibrium was found")


def counts(rng, policy, start, agents, market=0):
    """A closed crowd's moves as a table of counts."""
    heads, moves = rng.multinomial(agents, start), []
    for step in policy:
        moves.append(rng.multinomial(heads, step))
        heads = moves[-1].sum(0)
    time, state, after = np.nonzero(moves)
    table = {"time": time, "state": state, "next": after, "count": np.array(moves)[time, state, after]}
    return pl.DataFrame(table).with_columns(market=market)


def draw(rng, chances):
    return (rng.random((len(chances), 1)) > chances.cumsum(1)).sum(1).clip(max=chances.shape[1] - 1)


def histories(rng, policy, start, agents, first_agent=0):
    """A row for each agent and period."""
    states = [draw(rng, np.tile(start, (agents, 1)))]
    for step in policy:
        states.append(draw(rng, step[states[-1]]))
    time, agent = np.indices(np.shape(states))
    return pl.DataFrame({"agent": agent.ravel() + first_agent, "time": time.ravel(), "state": np.ravel(states)})


def table(values, *keys, name):
    """An array as a covariate table."""
    return pl.DataFrame(
        dict(zip(keys, np.indices(values.shape).reshape(len(keys), -1), strict=True)) | {name: values.ravel()}
    )


def plain_rewards(appeal, move, periods):
    """[periods + 1, S, S] from each place's appeal, [S] or [periods + 1, S], and the reward for moving."""
    places = np.shape(appeal)[-1]
    return np.broadcast_to(appeal, (periods + 1, places))[:, :, None] + move * (1 - np.eye(places))
