"""Rewards with no formula: `python benchmarks/free_form.py [--seeds N] [PART ...]`.

The default's priors were chosen on the five classic games with seeds below 100. Seeds here start at 5,000, and the
games of the part `others` played no part in that choice. `real` needs POPULACE_DATA.
"""

import argparse
import os
import sys
import time
from pathlib import Path

import numpy as np

from populace.runtime.process import cache_compiled_code

cache_compiled_code()
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import jax.numpy as jnp  # noqa: E402
from oracles.free_form import counted, random_world  # noqa: E402

import populace  # noqa: E402
from populace.games.classic import RPS_PAYOFF  # noqa: E402
from populace.runtime.display import Table, as_text  # noqa: E402

CLASSIC = ("invest", "malware", "virus", "rps", "left-right")
METHODS = ("averaging", "mf-airl", "mfirl", "plirl", "cloning")
FIRST_SEED = 5000
OTHERS = {
    "beach-bar": ({"size": 10, "horizon": 20}, {"still": 0.9}),
    "crowd-modelling": ({"horizon": 20}, {"discount": 0.7}),
    "equilibrium-price": ({"horizon": 20, "demand": 6.0}, {"discount": 0.7}),
    "linear-quadratic": ({"horizon": 20, "step": 0.5, "sigma": 1.0}, {"pull": 0.3}),
    "predator-prey": ({"size": 3}, {"discount": 0.7}),
}


def classic(name):
    return populace.load_game(name), populace.load_game(name, shifted=True)


def random_games(seed, crowding):
    start, table, effect, *moves = random_world(seed, crowding=crowding)
    arguments = {"initial": start, "actions": table.shape[1], "horizon": 30, "discount": 0.95}
    return [
        populace.Game(reward=lambda _, crowd: table + (effect @ crowd)[:, None], transition=each, **arguments)
        for each in moves
    ]


def deviations(pairs, methods):
    """The median policy deviation in each pair's second game, from 1,000 agents in its first; then uniform play's."""
    found = []
    for seed, (game, changed) in enumerate(pairs, FIRST_SEED):
        panel = populace.read_panel(populace.simulate(game, 1000, seed=seed))
        truth = populace.solve(changed, temperature=1.0)
        uniform = populace.deviation(truth.policy, populace.evaluate(changed, "uniform").policy)
        found.append([*(deviation_of(method, panel, game, truth) for method in methods), uniform])
    return [*np.median(found, 0), np.max(found, 0)[0]]


def deviation_of(method, panel, game, truth):
    try:
        model = populace.fit(panel, game=game, method=method)
        return populace.judge(model, truth.game, experts=truth).policy_deviation
    except populace.NotConverged:
        return np.inf


def shifted(seeds):
    rows = [[name, *deviations([classic(name)] * seeds, ["averaging", "cloning"])] for name in CLASSIC]
    return Table(["shifted", "averaging", "cloning", "uniform", "averaging, worst"], rows)


def twins(_):
    """Rewards that give rps's own panel, since its crowd never leaves one mix, but differ under shifted dynamics."""
    games, rows = classic("rps"), []
    truths = [populace.solve(game, temperature=1.0) for game in games]
    mix = truths[0].flow[1]
    for crowding in (0.0, 1.0, 2.0, 3.0, 5.0):

        def reward(_, crowd, crowding=crowding):
            return (RPS_PAYOFF @ mix - crowding * jnp.log(crowd / mix))[:, None]

        played = [populace.solve(game.replace(reward=reward), temperature=1.0) for game in games]
        rows.append([crowding, *(populace.deviation(a.policy, b.policy) for a, b in zip(truths, played, strict=True))])
    return Table(["rps with crowding alone", "policy deviation", "shifted"], rows)


def others(seeds):
    pairs = {
        name: [(populace.load_game(name, **base), populace.load_game(name, **base | change))] * seeds
        for name, (base, change) in OTHERS.items()
    }
    for name, crowding in (("random games", 1.0), ("random games with no crowd effect", 0.0)):
        pairs[name] = [random_games(FIRST_SEED + seed, crowding) for seed in range(seeds)]
    methods = ["averaging", "cloning"]
    rows = [[name, *deviations(games, methods)] for name, games in pairs.items()]
    return Table(["changed", *methods, "uniform", "averaging, worst"], rows)


def intervals(seeds):
    """How often a what-if's 95% interval holds the true change in a state's share, five periods after a bonus."""
    rows = []
    for name, crowding in (("random games", 1.0), ("random games with no crowd effect", 0.0)):
        held = []
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            game, (_, table, effect, *_) = random_games(seed, crowding)[0], random_world(seed, crowding=crowding)
            table = table + 0.5 * (np.arange(len(table)) == 0)[:, None]
            paid = game.replace(reward=lambda _, crowd, table=table, effect=effect: table + (effect @ crowd)[:, None])
            before, after = (populace.solve(each, temperature=1.0).flow[5] for each in (game, paid))
            model = populace.fit(populace.read_panel(populace.simulate(game, 1000, seed=seed)), game=game)
            low, high = model.predict(bonus="0.5 * (state == 0)").change_interval[:, 5]
            held.append((low <= after - before) & (after - before <= high))
        rows.append([name, np.mean(held)])
    return Table(["intervals", "that hold the truth"], rows)


def large(_):
    """Ten million agents a period. `best actions` is the share of states and periods with the true likeliest action."""
    rows = []
    for name in CLASSIC[:4]:
        game, changed = classic(name)
        experts = populace.solve(game, temperature=1.0)
        panel = populace.read_panel(counted(experts.policy, experts.flow, 10**7))
        for method in METHODS[:3]:
            model = populace.fit(panel, game=game, method=method)
            here, there = (populace.judge(model, each) for each in (game, changed))
            clear = np.ptp(experts.policy, axis=-1) > 0.01
            best = (model.predict().policy.argmax(-1) == experts.policy.argmax(-1))[clear].mean()
            rows.append([name, method, here.reward_distance, best, here.policy_deviation, there.policy_deviation])
    return Table(["large", "method", "reward distance", "best actions", "policy deviation", "shifted"], rows)


def real(_):
    folder = Path(os.environ["POPULACE_DATA"])
    careers = populace.read_panel(folder / "careers.csv", agent="Identifier", time="Age", state="Choice")
    columns = {"time": "year", "state": "origin", "next": "destination", "count": "households"}
    migration, rows = populace.read_panel(folder / "us_migration.csv", **columns), []
    for name, panel, formula, covariates in (
        ("careers", careers, "C(state) + move", None),
        ("migration", migration, "C(state) + move + log(1 + km)", folder / "us_distance.csv"),
    ):
        by_formula = populace.fit(panel, formula, covariates=covariates, checks=False).held_out["model"]
        scores = populace.fit(panel).held_out
        rows.append([name, scores["model"], by_formula, scores["cloning"], scores["uniform"]])
    return Table(["held-out loss", "averaging", "formula", "cloning", "uniform"], rows)


def speed(_):
    """Seconds for `fit`, with its second fit for the held-out choices, on a panel other than the one that warmed it."""
    rows = []
    for name in CLASSIC:
        game, row = populace.load_game(name), [name]
        first, second = (populace.read_panel(populace.simulate(game, 1000, seed=FIRST_SEED + k)) for k in range(2))
        for method in METHODS:
            populace.fit(first, game=game, method=method)
            began = time.perf_counter()
            populace.fit(second, game=game, method=method)
            row.append(time.perf_counter() - began)
        rows.append(row)
    return Table(["warm seconds", *METHODS], rows)


PARTS = {part.__name__: part for part in (shifted, twins, others, intervals, large, real, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seeds", type=int, default=15)
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        print(as_text(PARTS[part](arguments.seeds)), end="\n\n", flush=True)
