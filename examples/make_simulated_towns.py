"""Write the bundled example. Its towns, wages and households are all simulated.

The true reward: 0.8 x log(wage), -2 for a move, -0.3 x log(share), and a fixed appeal for each town. Discount 0.95.
"""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import polars as pl

import populace

TOWNS, FIRST_YEAR, YEARS, HORIZON = ["east", "harbour", "hills", "north", "plain"], 2015, 10, 200
APPEAL = np.array([0.0, 0.3, -0.2, 0.1, -0.1])

wages = np.round(40 * np.exp(np.random.default_rng(0).normal(0, 0.15, (YEARS, len(TOWNS))).cumsum(0)), 1)


def reward(t, crowd):
    living = APPEAL + 0.8 * jnp.log(jnp.asarray(wages)[jnp.minimum(t, YEARS - 1)]) - 0.3 * jnp.log(crowd)
    return living[:, None] - 2 * (1 - jnp.eye(len(TOWNS)))


game = populace.Game(
    initial=[0.5, 0.04, 0.3, 0.06, 0.1], states=TOWNS, actions=TOWNS, reward=reward, transition=populace.Moves(),
    horizon=HORIZON, discount=0.95,
)  # fmt: skip
here = Path(__file__).parent
panel = populace.simulate(game, 3000, periods=YEARS)
panel.select("agent", pl.col("time") + FIRST_YEAR, "state").write_csv(here / "simulated_towns.csv")
rows = [(FIRST_YEAR + year, town, wages[year, code]) for year in range(YEARS) for code, town in enumerate(TOWNS)]
pl.DataFrame(rows, ["time", "state", "wage"], orient="row").write_csv(here / "simulated_wages.csv")
