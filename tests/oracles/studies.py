"""Simulated samples with a known truth. Each gives a table, the arguments of `fit`, and the true coefficients."""

import functools

import numpy as np
import polars as pl
from oracles import places

DISCOUNT, PERIODS, PLACES = 0.95, 12, 10


def _world(rng):
    appeal = np.append(0, rng.normal(0, 0.1, PLACES - 1))
    spots = rng.random((PLACES, 2))
    return appeal, np.linalg.norm(spots[:, None] - spots, axis=-1), rng.dirichlet(np.full(PLACES, 5.0))


def shocked_counts(seed, *, passing=0.0, lasting=0.0, symmetric=False, by_year=0.0, agents=200_000):
    """Shocks to the logits: to each cell, to each pair of places for good, and to each year's cost of moving."""
    rng = np.random.default_rng(seed)
    appeal, distance, start = _world(rng)
    pairs = rng.normal(0, lasting, (PLACES, PLACES))
    pairs = (pairs + pairs.T) / np.sqrt(2) if symmetric else pairs
    policy = places.policies(places.plain_rewards(appeal, -2, PERIODS) - distance + pairs, DISCOUNT)[:-1]
    shocks = rng.normal(0, passing, policy.shape) + rng.normal(0, by_year, (PERIODS, 1, 1)) * (1 - np.eye(PLACES))
    policy = policy * np.exp(shocks)
    table = places.counts(rng, policy / policy.sum(-1, keepdims=True), start, agents)
    arguments = {"reward": "C(state) + move + far", "covariates": places.table(distance, "state", "next", name="far")}
    return table, arguments, {"move": -2, "far": -1}


@functools.cache
def _crowded_markets(crowding, markets):
    rng = np.random.default_rng(0)
    rewards = places.plain_rewards(_world(rng)[0], -3, PERIODS)
    starts = rng.dirichlet(np.full(PLACES, 3.0), markets)
    return [(places.equilibrium(rewards, start, crowding, DISCOUNT, 1e-7)[:-1], start) for start in starts]


def true_crowding(seed, *, crowding=-0.2, markets=4, agents=20_000):
    """Markets that start from different crowds under one reward."""
    rng = np.random.default_rng(seed)
    tables = [
        places.counts(rng, *market, agents, code) for code, market in enumerate(_crowded_markets(crowding, markets))
    ]
    return pl.concat(tables), {"reward": "C(state) + move + log(share)"}, {"log(share)": crowding, "move": -3}


def _drift(rng, kind):
    if kind == "linear":
        return np.arange(PERIODS + 1)[:, None] * rng.normal(0, 0.01, PLACES)
    return rng.normal(0, 0.03, (PERIODS + 1, PLACES)).cumsum(0)


def drifting_appeal(seed, *, kind="linear", markets=1, agents=100_000):
    """No crowd effect at all, but appeal that drifts unseen."""
    rng = np.random.default_rng(seed)
    appeal, tables = _world(rng)[0], []
    for market in range(markets):
        policy = places.policies(places.plain_rewards(appeal + _drift(rng, kind), -3, PERIODS), DISCOUNT)[:-1]
        tables.append(places.counts(rng, policy, rng.dirichlet(np.full(PLACES, 5.0)), agents, market))
    return pl.concat(tables), {"reward": "C(state) + move + log(share)"}, {"log(share)": 0}


def instrumented_crowding(seed, *, crowding=-0.1, markets=4, agents=100_000):
    """A true crowd effect under unseen drift. Each market starts with a surplus that is random, and fades."""
    rng = np.random.default_rng(seed)
    appeal, tables, surpluses = _world(rng)[0], [], rng.normal(0, 0.5, (markets, PLACES))
    for market, surplus in enumerate(surpluses):
        start = np.exp(surplus) / np.exp(surplus).sum()
        rewards = places.plain_rewards(appeal + _drift(rng, "walk"), -3, PERIODS)
        tables.append(
            places.counts(rng, places.equilibrium(rewards, start, crowding, DISCOUNT, 1e-4)[:-1], start, agents, market)
        )
    instrument = places.table(
        surpluses[:, None] * 0.6 ** np.arange(PERIODS + 1)[:, None], "market", "time", "state", name="z"
    )
    arguments = {"reward": "C(state) + move + log(share)", "instruments": "z", "covariates": instrument}
    return pl.concat(tables), arguments, {"log(share)": crowding}


def instrumented_wage(seed, *, agents=100_000):
    """Wages that rise with unseen drift in appeal, and with an outside shock."""
    rng = np.random.default_rng(seed)
    (appeal, _, start), drift, shock = _world(rng), _drift(rng, "walk"), 3 * _drift(rng, "walk")
    wage = shock + 3 * drift
    policy = places.policies(places.plain_rewards(appeal + drift + 0.3 * wage, -3, PERIODS), DISCOUNT)[:-1]
    tables = [places.table(values, "time", "state", name=name) for name, values in (("wage", wage), ("z", shock))]
    arguments = {"reward": "C(state) + move + wage", "instruments": "z", "endogenous": "wage", "covariates": tables}
    return places.counts(rng, policy, start, agents), arguments, {"wage": 0.3}


def hidden_tastes(seed, *, agents=2000):
    """Two kinds of agent who like different places, and no cost of moving."""
    rng = np.random.default_rng(seed)
    tables = []
    for first, share, appeal in ((0, 0.6, [0, 1.5, -1, 0]), (agents, 0.4, [0, -1, 1.5, 0.5])):
        policy = places.policies(places.plain_rewards(np.array(appeal, float), 0, 8), DISCOUNT)[:-1]
        tables.append(places.histories(rng, policy, policy[0, 0], round(share * agents), first))
    truth = {"move": 0, "C(state)[1][hidden_type=1]": 1.5, "C(state)[2][hidden_type=2]": 1.5}
    return pl.concat(tables), {"reward": "C(state) + move", "hidden_types": 2}, truth


def skill_world(bonus=0.0, rise=0.25):
    """Effort makes a rise in skill likelier. Gives the transition, and the policy and flow of agents who know it."""
    levels, periods = np.arange(6), 20
    up, down = (np.eye(6)[np.clip(levels + step, 0, 5)][:, None] for step in (1, -1))
    rise = np.array([0.05, rise])[:, None]
    transition = rise * up + 0.12 * down + (0.88 - rise) * np.eye(6)[:, None]
    value, policy = np.zeros(6), []
    for _ in range(periods):
        q = levels[:, None] + np.array([0, bonus - 1.5]) + DISCOUNT * transition @ value
        value = np.logaddexp(*q.T)
        policy.insert(0, np.exp(q - value[:, None]))
    flow = [np.full(6, 1 / 6)]
    for chances in policy:
        flow.append(np.einsum("s,sa,sat->t", flow[-1], chances, transition))
    return transition, np.array(policy), np.array(flow)


def skills(seed, agents=500, rise=0.25):
    """Choices whose transitions the fit has to estimate."""
    rng, (transition, policy, _), frames = np.random.default_rng(seed), skill_world(rise=rise), []
    state = np.arange(agents) % 6
    for time, chances in enumerate(policy):
        action = (rng.random(agents) < chances[state, 1]).astype(int)
        frames.append(pl.DataFrame({"agent": np.arange(agents), "time": time, "state": state, "action": action}))
        state = (transition[state, action].cumsum(1)[:, :-1] <= rng.random((agents, 1))).sum(1)
    return pl.concat(frames), {"reward": "state + action", "horizon": len(policy)}, {"state": 1, "action": -1.5}
