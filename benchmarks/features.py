"""Every feature's time and peak memory: `python benchmarks/features.py [WORD ...]`, for the rows that hold a word.

"First" is the command with no compiled code on disk, "again" the command with it, and "warm" a second call of the same
work from a running Python, files read and written included. POPULACE_DATA must name the folder of real data.
"""

import contextlib
import io
import os
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import process, warm

from populace.cli.app import run

POPULACE = Path(sys.executable).with_name("populace")
TOWNS = "simulated_towns.csv --covariates simulated_wages.csv"
TOWNS_FORMULA = f"{TOWNS} --reward 'C(state) + move + log(wage) + log(share)'"
MIGRATION = "us_migration.csv --time year --state origin --next destination --count households"
CAREERS = "careers.csv --agent Identifier --time Age --state Choice"

# Each group runs in order, since a later command may read what an earlier one wrote.
GROUPS = [
    {"help": "--help"},
    {
        "fit, 5 towns": f"fit {TOWNS_FORMULA} --out towns.model",
        "predict, 5 towns": "predict towns.model --bonus move",
        "predict with a report": "predict towns.model --bonus move --report towns.html",
    },
    {
        "fit, migration": f"fit {MIGRATION} --covariates us_distance.csv --covariates us_income.csv --out us.model"
        " --reward 'C(state) + move + log(1 + km) + log(income) + log(share)'",
        "predict, migration": "predict us.model --bonus \"0.02 * (state == 'TX')\"",
    },
    {"fit, 500 places": "fit places.parquet --covariates km.parquet --reward 'C(state) + move + km'"},
    {
        "fit, life cycle of 6,435 states": f"fit {CAREERS} --horizon 20 --reward 'C(action) + move"
        " + (action == 1)*(time >= 17) + (action == 1)*(Experience_School >= 12) + (action == 3)*Experience_School"
        " + (action == 3)*experience(3) + (action == 4)*experience(4)'"
    },
    {"fit, durations": "fit mvad.csv --periods Jul.93:Jun.99 --reward 'C(state) + move + move*log(duration)'"},
    {"fit, 2 hidden types": f"fit {CAREERS} --reward 'C(state) + move' --hidden-types 2"},
    {"fit, bootstrap of 200": f"fit {TOWNS_FORMULA} --errors bootstrap"},
    {
        "simulate, 1,000 agents": "simulate malware --agents 1000 --out malware.csv",
        "fit with no formula, malware": "fit malware.csv --game malware",
        "fit by MF-AIRL, malware": "fit malware.csv --game malware --method mf-airl",
        "fit by MFIRL, malware": "fit malware.csv --game malware --method mfirl",
    },
    {"fit with no formula, migration": f"fit {MIGRATION}"},
    {"simulate, 200,000 agents": "simulate malware --agents 200000 --out many.parquet"},
    {"solve, malware": "solve malware"},
    {"solve, social optimum": "solve invest --social"},
    {"solve, soft, 10,000 states": "solve crowd-modelling-2d --set size=100 --temperature 1"},
    {
        "agents train, 20 rounds": "agents train navigation --rounds 20 --out expert.team",
        "agents record, 200 episodes": "agents record navigation expert.team --out shown.parquet",
        "agents evaluate": "agents evaluate navigation expert.team",
    },
    {
        "bandit run, Letter": "bandit run letter.csv.gz --rounds 10000 --floor 0.002 --log log.parquet",
        "bandit evaluate": "bandit evaluate log.parquet",
    },
    {"bandit run, MNIST": "bandit run mnist.csv.gz --rounds 10000"},
    {"network grow, 100 nodes": "network grow"},
    {
        "network grow, 3,000 nodes at random": "network grow --nodes 3000 --policy random --out graph.csv",
        "network measure, 3,000 nodes": "network measure graph.csv",
    },
    {"network fit, Enron": "network fit enron.csv.gz"},
]


def write_places(size=500):
    """Counts of moves over ten years, with a cost of distance."""
    rng = np.random.default_rng(0)
    places, appeal = rng.random((size, 2)), rng.normal(0, 0.3, size)
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    chances = np.exp(appeal - 6 * (distance > 0) - 3 * distance)
    origin, destination = np.indices(distance.shape).reshape(2, -1)
    people, tables = np.full(size, 20_000), []
    for year in range(10):
        moves = rng.multinomial(people, chances / chances.sum(1, keepdims=True))
        people = moves.sum(0)
        tables.append(pl.DataFrame({"time": year, "state": origin, "next": destination, "count": moves.ravel()}))
    pl.concat(tables).filter(pl.col("count") > 0).write_parquet("places.parquet")
    pl.DataFrame({"state": origin, "next": destination, "km": distance.ravel()}).write_parquet("km.parquet")


def measure(arguments):
    def call():
        with contextlib.redirect_stdout(io.StringIO()):
            run(arguments)

    with tempfile.TemporaryDirectory() as cache:
        (first, peak, _), (again, *_) = (process(POPULACE, *arguments, cache=cache) for _ in range(2))
    return f"{first:.2f} | {again:.2f} | {warm(call, 1):.3f} | {peak:.2f}"


if __name__ == "__main__":
    inputs = [*Path(os.environ["POPULACE_DATA"]).resolve().iterdir(), *Path(__file__).parents[1].glob("examples/*.csv")]
    print("| Feature | First, s | Again, s | Warm, s | Peak, GiB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for file in inputs:
            Path(file.name).symlink_to(file)
        write_places()
        for group in GROUPS:
            if any(word in name for name in group for word in sys.argv[1:] or [""]):
                for name, command in group.items():
                    print(f"| {name} | {measure(shlex.split(command))} |", flush=True)
