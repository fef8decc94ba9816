"""The fit beside its peers: `python benchmarks/fit.py [--econirl PYTHON] [--imitation PYTHON] [PART ...]`.

Times are wall-clock seconds. POPULACE_DATA must name the folder of real data. requirements-fit.txt names the peers.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import process, warm

import populace
from populace.expressions import parse_terms
from populace.inverse.evidence.gathering import gather
from populace.inverse.formula.likelihood import Likelihood, Problem
from populace.inverse.terms import expand
from populace.runtime.blas import one_blas_thread
from populace.runtime.display import Table, as_text
from populace.runtime.precision import in_float64

DATA = Path(os.environ["POPULACE_DATA"]).resolve()
PEERS = Path(__file__).with_name("fit_peers.py")
POPULACE = Path(sys.executable).with_name("populace")


def real_fit(file, columns, **model):
    """Warm seconds with the checks and without."""
    panel = populace.read_panel(DATA / file, **columns)
    return [warm(lambda on=on: populace.fit(panel, **model, checks=on), 5) for on in (True, False)]


def bus(options):
    columns = {"agent": "bus", "time": "period", "state": "mileage_bin", "action": "replace"}
    file, model = DATA / "bus_engines.csv", {"reward": "action + state*(1 - action)", "game": "bus-engine"}
    flags = [f"--{name}={value}" for name, value in (columns | model).items()]
    with tempfile.TemporaryDirectory() as cache:
        whole = process(POPULACE, "fit", file, *flags, cache=cache)[0]
    checked, bare = real_fit(file, columns, **model)
    rows = [["bus engines, a first process", whole], ["bus engines, warm", checked], ["... with no checks", bare]]
    if options.econirl:
        once, twice = (process(options.econirl, PEERS, "econirl", file, repeats) for repeats in "12")
        theirs = json.loads(twice[2])
        print(f"econirl's log-likelihood is {theirs['log_likelihood']:.3f}.", file=sys.stderr)
        for row, seconds in zip(rows, [once[0], theirs["seconds"], theirs["seconds"]], strict=True):
            row.append(seconds)
    return rows


def checks(_):
    """Here the other time is that of the same fit with its checks."""
    migration = real_fit(
        "us_migration.csv", {"time": "year", "state": "origin", "next": "destination", "count": "households"},
        reward="C(state) + move + log(1 + km) + log(income) + log(share)",
        covariates=[DATA / "us_distance.csv", DATA / "us_income.csv"],
    )  # fmt: skip
    careers = real_fit(
        "careers.csv", {"agent": "Identifier", "time": "Age", "state": "Choice"}, horizon=20,
        reward="C(action) + move + (action == 1)*(time >= 17) + (action == 1)*(Experience_School >= 12)"
        " + (action == 3)*Experience_School + (action == 3)*experience(3) + (action == 4)*experience(4)",
    )  # fmt: skip
    leavers = real_fit(
        "mvad.csv", {"periods": "Jul.93:Jun.99"}, available="action != 'HE' or time >= '1995-06'",
        reward="C(state) + move + move*log(duration) + move*(time % 12 == 1) + move*(time % 12 == 11)",
    )  # fmt: skip
    timed = {"migration": migration, "careers": careers, "school leavers": leavers}
    return [[f"{name}: no checks, against checks", bare, checked] for name, (checked, bare) in timed.items()]


def agents(_):
    game, rows = populace.load_game("malware"), []
    for size in (1000, 1_000_000):
        panel = populace.read_panel(populace.simulate(game, size, steps=10))
        seconds = warm(lambda panel=panel: populace.fit(panel, "state + action", game), 41)
        rows.append([f"a counted panel of {size:,} agents", seconds])
    return rows


@in_float64
@one_blas_thread()
def grid(options):
    """A slippery 32 x 32 grid over 50 periods, with a reward that is linear in four features of the state."""
    side, horizon, steps = 32, 50, np.array([[0, 0], [0, 1], [0, -1], [1, 0], [-1, 0]])
    cells = np.indices((side, side)).reshape(2, -1).T
    ends = np.clip(cells[:, None] + steps, 0, side - 1) @ [side, 1]
    transition = 0.8 * np.eye(side**2)[ends] + 0.2 * np.eye(side**2)[ends].mean(1, keepdims=True)
    features = np.hstack([cells / side, (cells / side) ** 2])
    initial = np.full(side**2, 1 / side**2)
    reward = np.repeat(features @ [[2], [1], [-2], [-1]], len(steps), 1)
    game = populace.Game(initial=initial, actions=len(steps), reward=reward, transition=transition, horizon=horizon)
    table = populace.simulate(game, 2000)
    panel, formula = populace.read_panel(table), "x + y + xx + yy"
    covariates = pl.DataFrame(features, formula.split(" + ")).with_row_index("state")

    terms = parse_terms(formula)
    evidence = gather(panel, terms, game=game, covariates=covariates)
    likelihood = Likelihood(Problem(evidence, expand(terms, evidence.setting), "equilibrium", 1.0))
    counts, at = likelihood.counts(evidence.choices), np.ones(4)
    visits = counts.sum((0, 1, 2, 4)) / 2000

    def gradient():
        return (visits - likelihood.solve(at).mass[0, :-1, 0].sum(0)) @ features

    def scoring_step():
        return likelihood.choices(at, likelihood.solve(at)).curvature(counts)

    whole = warm(lambda: populace.fit(panel, formula, game, covariates=covariates, checks=False), 1)
    rows = [
        ["1,024 states: a gradient by the two passes", warm(gradient, 51)],
        ["1,024 states: a step of Fisher scoring", warm(scoring_step, 21)],
        ["1,024 states: the whole fit, warm, no checks", whole],
    ]
    if options.imitation:
        with tempfile.TemporaryDirectory() as folder:
            world = {"transition": transition, "features": features, "horizon": horizon, "initial": initial}
            np.savez(f"{folder}/grid", visits=visits, **world)
            theirs = json.loads(process(options.imitation, PEERS, "imitation", f"{folder}/grid.npz")[2])
        for row in rows[:2]:
            row.append(theirs["seconds"])
    return rows


PARTS = {part.__name__: part for part in (bus, grid, checks, agents)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--econirl", help="a Python that has econirl")
    parser.add_argument("--imitation", help="a Python that has imitation")
    options = parser.parse_args()
    rows = [row for name in options.parts for row in PARTS[name](options)]
    rows = [[*row, row[2] / row[1]] if len(row) > 2 else [*row, None, None] for row in rows]
    print(as_text(Table(["what", "seconds", "the other's seconds", "ratio"], rows)))
