"""The main job's speed: `python benchmarks/fit.py [--econirl PYTHON] [--imitation PYTHON] [PART ...]`.

Times are wall-clock seconds. "Cold" is a whole process with an empty compilation cache, "again" the same process with
the cache filled, and "warm" the median of repeated calls from Python. POPULACE_DATA must name the folder of real data.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import populace
from populace.expressions import parse_terms
from populace.inverse.evidence import gather
from populace.inverse.likelihood import Likelihood, Problem
from populace.inverse.terms import expand
from populace.runtime.display import Table, as_text
from populace.runtime.precision import in_float64, on_one_blas_thread

DATA = Path(os.environ.get("POPULACE_DATA", "."))
PEERS = Path(__file__).with_name("fit_peers.py")
POPULACE = Path(sys.executable).with_name("populace")

# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
"""

BUS = {"agent": "bus", "time": "period", "state": "mileage_bin", "action": "replace"}
BUS_MODEL = {"reward": "action + state*(1 - action)", "game": "bus-engine"}
MIGRATION = {"time": "year", "state": "origin", "next": "destination", "count": "households"}
MIGRATION_MODEL = {
    "reward": "C(state) + move + log(1 + km) + log(income) + log(share)",
    "covariates": [DATA / "us_distance.csv", DATA / "us_income.csv"],
}
CAREERS = {"agent": "Identifier", "time": "Age", "state": "Choice"}
CAREERS_MODEL = {
    "reward": "C(action) + move + (action == 1)*(time >= 17) + (action == 1)*(Experience_School >= 12)"
    " + (action == 3)*Experience_School + (action == 3)*experience(3) + (action == 4)*experience(4)",
    "horizon": 20,
}
MVAD = {"periods": "Jul.93:Jun.99"}
MVAD_MODEL = {"reward": "C(state) + move + move*log(duration)"}


def warm(function, repeats=5):
    function()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def process(*command, cache=None):
    """Seconds, peak GiB and the output of one process, which inherits none of our settings for JAX."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"JAX_COMPILATION_CACHE_DIR": cache} if cache else {}
    finished = subprocess.run(
        [sys.executable, "-c", METER, *command], stdout=subprocess.PIPE, env=environment, check=True
    )
    *output, figures = finished.stdout.splitlines()
    return *map(float, figures.split()), output[-1]


def through_the_command(name, *arguments, **options):
    for option, values in options.items():
        arguments += tuple(f"--{option}={value}" for value in (values if isinstance(values, list) else [values]))
    with tempfile.TemporaryDirectory() as cache:
        (cold, peak, _), (again, *_) = (process(POPULACE, *arguments, cache=cache) for _ in range(2))
    return [[f"{name}, cold", cold, peak], [f"{name}, again", again, None]]


def fits(name, file, columns, model):
    panel = populace.read_panel(file, **columns)
    return [
        *through_the_command(name, "fit", file, **columns, **model),
        [f"{name}, warm", warm(lambda: populace.fit(panel, **model), 3), None],
        [f"{name}, warm, no checks", warm(lambda: populace.fit(panel, **model, checks=False), 3), None],
    ]


def bus(options):
    rows = fits("bus engines", DATA / "bus_engines.csv", BUS, BUS_MODEL)
    if options.econirl:
        whole, *_ = process(options.econirl, PEERS, "econirl", DATA / "bus_engines.csv", "1")
        theirs = json.loads(process(options.econirl, PEERS, "econirl", DATA / "bus_engines.csv", "2")[2])
        print(f"econirl's log-likelihood is {theirs['log_likelihood']:.3f}.", file=sys.stderr)
        for row, seconds in zip(rows, [whole, whole, theirs["seconds"], theirs["seconds"]], strict=True):
            row.append(seconds)
    return rows


def migration(_):
    rows = fits("migration", DATA / "us_migration.csv", MIGRATION, MIGRATION_MODEL)
    model = populace.fit(populace.read_panel(DATA / "us_migration.csv", **MIGRATION), **MIGRATION_MODEL)
    bonus = "0.02 * (state == 'TX')"
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/migration.model")
        rows += through_the_command("its what-if", "predict", f"{folder}/migration.model", bonus=bonus)
    return [*rows, ["its what-if, warm", warm(lambda: model.predict(bonus=bonus), 1), None]]


def lives(_):
    careers = fits("careers", DATA / "careers.csv", CAREERS, CAREERS_MODEL)
    return careers + fits("school leavers", DATA / "mvad.csv", MVAD, MVAD_MODEL)


def agents(_):
    game, rows = populace.load_game("malware"), []
    for size in (1000, 1_000_000):
        panel = populace.read_panel(populace.simulate(game, size, periods=10))
        seconds = warm(lambda panel=panel: populace.fit(panel, "state + action", game), 3)
        rows.append([f"a counted panel of {size:,} agents, warm", seconds, None])
    return rows


def states(_):
    """Counts of moves between 500 places over ten years, with a cost of distance."""
    rng, size = np.random.default_rng(0), 500
    places, appeal = rng.random((size, 2)), rng.normal(0, 0.3, size)
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    chances = np.exp(appeal - 6 * (distance > 0) - 3 * distance)
    chances /= chances.sum(1, keepdims=True)
    origin, destination = np.indices(distance.shape).reshape(2, -1)
    people, tables = np.full(size, 20_000), []
    for year in range(10):
        moves = rng.multinomial(people, chances)
        people = moves.sum(0)
        tables.append(pl.DataFrame({"time": year, "state": origin, "next": destination, "count": moves.ravel()}))
    with tempfile.TemporaryDirectory() as folder:
        panel, distances = Path(folder, "moves.parquet"), Path(folder, "km.parquet")
        pl.concat(tables).filter(pl.col("count") > 0).write_parquet(panel)
        pl.DataFrame({"state": origin, "next": destination, "km": distance.ravel()}).write_parquet(distances)
        return through_the_command("500 places", "fit", panel, reward="C(state) + move + km", covariates=distances)


@in_float64
@on_one_blas_thread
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
        ["1,024 states: a gradient by the two passes", warm(gradient, 51), None],
        ["1,024 states: a step of Fisher scoring", warm(scoring_step, 21), None],
        ["1,024 states: the whole fit, warm, no checks", whole, None],
    ]
    if options.imitation:
        with tempfile.TemporaryDirectory() as folder:
            world = {"transition": transition, "features": features, "horizon": horizon, "initial": initial}
            np.savez(f"{folder}/grid", visits=visits, **world)
            theirs = json.loads(process(options.imitation, PEERS, "imitation", f"{folder}/grid.npz")[2])
        for row in rows[:2]:
            row.append(theirs["seconds"])
    return rows


def start(_):
    return [["populace --help", min(process(POPULACE, "--help")[0] for _ in range(5)), None]]


PARTS = {part.__name__: part for part in (start, bus, grid, migration, lives, agents, states)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--econirl", help="a Python that has econirl")
    parser.add_argument("--imitation", help="a Python that has imitation")
    options = parser.parse_args()
    rows = [row for name in options.parts for row in PARTS[name](options)]
    rows = [[*row, row[3] / row[1]] if len(row) > 3 else [*row, None, None] for row in rows]
    print(as_text(Table(["what", "seconds", "peak GiB", "the peer's seconds", "ratio"], rows)))
