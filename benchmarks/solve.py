"""`solve` against MFGLib, and a step of mirror descent against OpenSpiel's and BenchMFG's.

Run: python benchmarks/solve.py [--mfglib PYTHON] [--steps PYTHON] [--races FILE], with the interpreters that have the
peers of requirements-solve.txt. Every library gets one thread. Times are wall time, so keep the machine idle.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

os.environ.update(PJRT_NPROC="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import jax.numpy as jnp
import numpy as np
from timing import process, warm

import populace
from populace.runtime.display import Table, as_text

HERE = Path(__file__).parent
GAMES = [
    "beach-bar", "building-evacuation", "conservative-treasure-hunting", "crowd-motion", "equilibrium-price",
    "mfglib-left-right", "linear-quadratic", "random-linear", "rock-paper-scissors", "susceptible-infected",
]  # fmt: skip


def ask(*command):
    """What a peer's command prints, as JSON, and the seconds that it takes."""
    seconds, _, printed = process(*map(str, command))
    return json.loads(printed), seconds


def repeated(function):
    """The median seconds of calls that fill about half a second, as for the peer."""
    return warm(function, repeats(warm(function, 1)))


def repeats(seconds):
    return int(max(1, 0.5 / seconds))


def best_algorithm(race):
    """The first to reach the tolerance, or else the one that came closest."""
    finished = [run for run in race if "failed" not in run]
    return min(finished, key=lambda run: (0, run["seconds"]) if run["reached"] else (1, run["gap"]))["algorithm"]


def against_mfglib(python, races_file):
    peer = python, HERE / "solve_mfglib.py"
    races = json.loads(races_file.read_text()) if races_file and races_file.exists() else {}
    rows = []
    for name in GAMES:
        algorithm = best_algorithm(
            races[name] if name in races else races.setdefault(name, ask(*peer, "race", name)[0])
        )
        if races_file:
            races_file.write_text(json.dumps(races))
        game = populace.load_game(name)
        tolerance = 1e-3 + 1e-3 * populace.evaluate(game, "uniform").exploitability
        theirs, their_whole = ask(*peer, "solve", name, algorithm, 0)
        if theirs["seconds"] < 3:  # A first call can spend a second on loading.
            theirs, _ = ask(*peer, "solve", name, algorithm, repeats(theirs["seconds"]))
        ours = repeated(lambda game=game, tolerance=tolerance: populace.solve(game, tolerance=tolerance))
        with tempfile.TemporaryDirectory() as empty:
            command = Path(sys.executable).with_name("populace"), "solve", name, "--tolerance", tolerance, "--json"
            our_whole, *_ = process(*map(str, command), cache=empty)
        outcome = algorithm + ("" if theirs["reached"] else f" (stops at {theirs['gap']:.2g})")
        rows.append(
            [name, outcome, 1e3 * theirs["seconds"], 1e3 * ours, theirs["seconds"] / ours, their_whole, our_whole]
        )
    header = ["game", "MFGLib's best", "its ms", "our ms", "ratio", "its process, s", "ours, s"]
    print(as_text(Table(header, rows)))
    print(f"Geometric mean of the ratios: {statistics.geometric_mean(row[4] for row in rows):.0f}\n")


def scored_by_mfglib(python):
    solutions = {name: populace.solve(name) for name in GAMES}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "policies.npz", **{name: found.policy for name, found in solutions.items()})
        gaps, _ = ask(python, HERE / "solve_mfglib.py", "score", path)
    rows = [[name, found.exploitability, gaps[name]] for name, found in solutions.items()]
    print(as_text(Table(["game", "our exploitability", "MFGLib's, of the same policy"], rows)), "\n")


def lasry_lions_chain():
    """BenchMFG's default game."""
    line, steps = populace.Space(7), np.array([-1, 0, 1])
    return populace.Game(
        initial=line.uniform,
        actions=3,
        horizon=None,
        discount=0.9,
        reward=lambda t, crowd: (-3 * (np.arange(7) - 3) ** 2 - 40 * crowd)[:, None] - 2 * abs(steps),
        transition=line.walk(steps, noise=0.05),
    )


def sis_epidemic():
    """One of BenchMFG's in which the crowd moves the transitions."""
    contact = np.linspace(0, 1, 5)

    def transition(t, crowd):
        infected = jnp.stack([0.8 * contact * crowd[1], np.full(5, 0.9)])
        return jnp.stack([1 - infected, infected], -1)

    reward = contact - np.array([[0], [10]])
    return populace.Game(
        initial=[0.5, 0.5], actions=5, horizon=None, discount=0.9, reward=reward, transition=transition
    )


def steps(python):
    rows = []
    for peer, name, game, rate in [
        ("openspiel", "mfg_crowd_modelling", populace.load_game("crowd-modelling"), 0.01),
        ("openspiel", "mfg_crowd_modelling_2d", populace.load_game("crowd-modelling-2d"), 0.01),
        ("benchmfg", "lasry_lions_chain", lasry_lions_chain(), 0.025),
        ("benchmfg", "sis_epidemic", sis_epidemic(), 0.025),
    ]:
        theirs, _ = ask(python, HERE / "solve_steps.py", peer, name)

        def run(game=game, rate=rate):
            options = {"rate": rate, "max_steps": 300, "tolerance": 1e-300, "strict": False}
            return populace.solve(game, method="mirror-descent", **options)

        ours = repeated(run) / run().steps
        rows.append([peer, name, 1e6 * theirs, 1e6 * ours, theirs / ours])
    print(as_text(Table(["peer", "game", "its microseconds a step", "ours", "ratio"], rows)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mfglib", help="a Python with MFGLib")
    parser.add_argument("--steps", help="a Python with OpenSpiel and BenchMFG")
    parser.add_argument("--races", type=Path, help="keeps the races that pick MFGLib's best algorithm, which are slow")
    options = parser.parse_args()
    if not (options.mfglib or options.steps):
        parser.error("give --mfglib, --steps or both")
    if options.mfglib:
        against_mfglib(options.mfglib, options.races)
        scored_by_mfglib(options.mfglib)
    if options.steps:
        steps(options.steps)
