"""Reading large panels, against the bare Polars queries that count them.

    python benchmarks/panels.py [--rows 1000000 10000000] [--fit] [--ids text] [--order shuffled] [--polars sort]

Each measurement is a process of its own, so that its peak memory is its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

PERIODS, STATES, ACTIONS, FILE_ROWS = 20, 20, 3, 5_000_000
REWARDS = {"moves": "C(state) + move", "choices": "C(action) + state * action"}


def write_panel(folder, rows, order, ids):
    """Agents who drift up and down a ladder of states, in files of whole agents."""
    random = np.random.default_rng(0)
    for start in range(0, rows // PERIODS, FILE_ROWS // PERIODS):
        agents = np.arange(start, min(start + FILE_ROWS // PERIODS, rows // PERIODS))
        action = random.integers(ACTIONS, size=(len(agents), PERIODS))
        steps = np.where(random.random(action.shape) < 0.3, action - 1, 0)
        state = (random.integers(STATES, size=(len(agents), 1)) + steps.cumsum(axis=1) - steps) % STATES
        frame = pl.DataFrame({
            "agent": agents.repeat(PERIODS), "time": np.tile(np.arange(PERIODS), len(agents)),
            "state": state.ravel(), "action": action.ravel(),
        })  # fmt: skip
        if ids == "text":
            frame = frame.with_columns(agent=pl.format("person-{}", "agent"), state=pl.col("state").cast(pl.String))
        frame = frame[random.permutation(frame.height)] if order == "shuffled" else frame
        frame.rename({"action": "choice"}).write_parquet(Path(folder) / f"{start:09}.parquet")


def bare_polars(folder, shape, how):
    """Who was where, and what followed what: by a sort and a shift, or by a join with the next period.

    A `group` alone counts choices but not what followed them, so it serves only where a game gives the transitions.
    """
    rows = pl.scan_parquet(folder / "*.parquet")
    keys = ["time", "state", *(["choice"] if shape == "choices" else [])]
    present = rows.group_by(keys).len().collect(engine="streaming")
    if how == "group":
        return present["len"].sum()
    if how == "join":
        after = rows.select("agent", pl.col("time") - 1, next="state")
        pairs = rows.join(after, on=["agent", "time"])
    else:
        follows = (pl.col("agent").shift(-1) == pl.col("agent")) & (pl.col("time").shift(-1) == pl.col("time") + 1)
        pairs = rows.sort("agent", "time").with_columns(next=pl.col("state").shift(-1)).filter(follows)
    moved = pairs.group_by(*keys, "next").len().collect(engine="streaming")
    return (present if shape == "choices" else moved)["len"].sum()


def measure(folder, shape, method):
    started, cpu = time.perf_counter(), time.process_time()
    if method.startswith("polars"):
        choices = bare_polars(Path(folder), shape, method.split()[1])
    else:
        import populace

        panel = populace.read_panel(folder, action="choice" if shape == "choices" else None)
        choices = panel.sample_size
        if method == "read and fit":
            populace.fit(panel, REWARDS[shape])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(json.dumps([int(choices), time.perf_counter() - started, time.process_time() - cpu, peak]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--order", choices=["sorted", "shuffled"], default="sorted")
    parser.add_argument("--ids", choices=["integer", "text"], default="integer")
    parser.add_argument("--fit", action="store_true", help="also time a whole fit, with its imports")
    parser.add_argument("--polars", nargs="*", choices=["group", "sort", "join"], default=["group", "sort", "join"])
    options = parser.parse_args()
    methods = [*(f"polars {how}" for how in options.polars), "read_panel", *(["read and fit"] if options.fit else [])]
    print(f"{'rows':>12}  {'shape':8}{'method':14}{'choices':>12}{'wall s':>9}{'CPU s':>8}{'peak GiB':>10}")
    for rows in options.rows:
        with tempfile.TemporaryDirectory() as folder:
            call(write_panel, folder, rows, options.order, options.ids)
            for shape in REWARDS:
                for method in (method for method in methods if (shape, method) != ("moves", "polars group")):
                    outcome = call(measure, folder, shape, method)
                    figures = "{:12,}{:9.2f}{:8.2f}{:10.2f}".format(*json.loads(outcome)) if outcome else "      failed"
                    print(f"{rows:12,}  {shape:8}{method:14}{figures}", flush=True)


def call(function, *arguments):
    command = [sys.executable, __file__, "--call", function.__name__, json.dumps(arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        {"measure": measure, "write_panel": write_panel}[sys.argv[2]](*json.loads(sys.argv[3]))
    else:
        main()
