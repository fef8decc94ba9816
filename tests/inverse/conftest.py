from types import SimpleNamespace

import numpy as np
import pytest
from oracles import places

import populace


@pytest.fixture(scope="session")
def town():
    """Five places with wages that change, a cost of moving and crowding, and the panel of a very large crowd."""
    rng, periods = np.random.default_rng(0), 6
    appeal, wage = np.array([0, 0.2, -0.1, 0.1, -0.2]), rng.normal(1, 0.3, (periods + 1, 5))
    start, rewards = np.array([0.4, 0.1, 0.25, 0.05, 0.2]), places.plain_rewards(appeal + 0.5 * wage, -2, periods)
    policy = places.equilibrium(rewards, start, -0.3, 0.95)
    town = SimpleNamespace(appeal=appeal, wage=wage, start=start, rewards=rewards, policy=policy[:-1])
    town.counts = places.counts(rng, town.policy, start, 10**12).drop("market")
    town.wages = places.table(wage, "time", "state", name="wage")
    town.formula = "C(state) + move + wage + log(share)"
    town.truth = [*appeal[1:], -2, 0.5, -0.3]
    town.model = populace.fit(populace.read_panel(town.counts), town.formula, covariates=town.wages)
    return town
