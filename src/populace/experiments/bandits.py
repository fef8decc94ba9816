"""Chapter 3 of the thesis: regret (figure 3.2), time a round (3.3), and NeuralUCB on 100 features (3.4)."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from populace import bandits
from populace.bandits.logs import read_labelled
from populace.bandits.synthetic import TASKS
from populace.errors import InputError
from populace.experiments.runner import Record, Run
from populace.runtime.saving import save_figure

DIGITS = "digits"
_SUBSET = 100
_COMPARED = [name for name in bandits.METHODS if name not in ("base-inlucb", "sup-inlucb", "neuralucb")]
_TIMED = ["inlucb", "inlucb-thesis", "linucb", "neural-linear", "kernelucb", "neuralucb"]
_ON_SUBSET = ["inlucb", "inlucb-thesis", "neuralucb"]


def runs(*, quick: bool, data: Sequence[str] = ()) -> list[Run]:
    """Methods keep their defaults. `data` are tables with a `label` column; without any, scikit-learn's digits."""
    if not data and find_spec("sklearn") is None:
        raise InputError(
            'The digits need scikit-learn. Give --data, or in the Populace folder: pip install ".[examples]"'
        )
    for path in data:
        read_labelled(path, "label", ())  # A bad file should stop the experiment at once, not after the other runs.
    # The stamp tells a changed file from the one whose runs are already kept.
    tables = [{"table": path, "stamp": Path(path).stat().st_mtime_ns} for path in data] or [{"table": DIGITS}]
    rounds, arms, dimension, seeds = (400, 10, 10, [0]) if quick else (10_000, 200, 500, [0, 1, 2])
    planned = []
    for seed in seeds:
        for subset, methods in [(None, _COMPARED), (8 if quick else _SUBSET, _ON_SUBSET)]:
            for method in methods:
                common = {"method": method, "rounds": rounds, "seed": seed, "subset": subset}
                planned += [
                    Run(synthetic, {**common, "task": task, "arms": arms, "dimension": dimension}) for task in TASKS
                ]
                planned += [Run(labelled, {**common, **table}) for table in tables]
    sizes = [("dimension", size, 100 if quick else 1000) for size in ([10, 40] if quick else [25, 50, 100, 200, 500])]
    sizes += [("rounds", 10 if quick else 100, length) for length in ([100, 300] if quick else [250, 500, 1000, 2000])]
    for axis, size, length in sizes:
        common = {"axis": axis, "dimension": size, "rounds": length, "arms": arms}
        planned += [Run(timing, {**common, "method": method}) for method in _TIMED]
    return planned


def synthetic(
    task: str, method: str, rounds: int, arms: int, dimension: int, subset: int | None, seed: int
) -> list[Record]:
    """With `subset`, the task has only that many features: a method that saw a fifth of them could learn little."""
    play = bandits.run_synthetic(task, method, rounds=rounds, arms=arms, dimension=subset or dimension, seed=seed)
    return _records(task.upper(), method, subset, play)


def labelled(table: str, method: str, rounds: int, subset: int | None, seed: int, stamp: int = 0) -> list[Record]:
    """With `subset`, the context is that many columns, drawn at random."""
    if table == DIGITS and not stamp:
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        frame = pl.DataFrame(pixels)
    else:
        contexts, labels = read_labelled(table, "label", ())
        frame = contexts.frame
    if subset is not None and frame.width > subset:
        frame = frame[:, np.sort(np.random.default_rng(seed).permutation(frame.width)[:subset]).tolist()]
    play = bandits.run(frame.with_columns(pl.Series("label", labels)), method=method, rounds=rounds, seed=seed)
    return _records(table if table == DIGITS else Path(table).name, method, subset, play)


def timing(axis: str, method: str, dimension: int, rounds: int, arms: int) -> list[Record]:
    settings: dict[str, Any] = {"points": max(rounds, 16)} if method == "kernelucb" else {}
    play = bandits.run_synthetic("cos", method, rounds=rounds, arms=arms, dimension=dimension, **settings)
    return [{
        "task": f"COS, {dimension} features, {rounds} rounds", "method": method, "measure": "ms a round",
        "value": 1000 * play.seconds / rounds, "axis": axis, "at": dimension if axis == "dimension" else rounds,
    }]  # fmt: skip


def _records(task: str, method: str, subset: int | None, play: bandits.Play) -> list[Record]:
    common = {"task": task if subset is None else f"{task}, up to {subset} features", "subset": subset is not None}
    records = [
        {**common, "method": method, "measure": "regret", "value": play.regret, "curve": play.to_dict()["curve"]},
        {**common, "method": method, "measure": "ms a round", "value": 1000 * play.seconds / play.rounds},
    ]
    if method == "inlucb":
        uniform = play.baselines["uniform"]
        curve = {"rounds": [0, play.rounds], "regret": [0, uniform]}
        records.append({**common, "method": "uniform", "measure": "regret", "value": uniform, "curve": curve})
    return records


def draw(records: list[Record], folder: Path) -> list[Path]:
    """Each figure is a row of panels, each panel a line a method, each line a mean over seeds."""
    figures: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(lambda: defaultdict(list))))
    for record in records:
        if "curve" in record:
            line = figures["neuralucb" if record["subset"] else "regret"][record["task"]][record["method"]]
            for rounds, regret in zip(record["curve"]["rounds"], record["curve"]["regret"], strict=True):
                line[rounds].append(regret)
        elif "axis" in record:
            figures["time"][record["axis"]][record["method"]][record["at"]].append(record["value"])
    return [_draw_panels(panels, folder / f"{name}.png", timed=name == "time") for name, panels in figures.items()]


def _draw_panels(panels: dict[str, Any], path: Path, *, timed: bool) -> Path:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    colours = dict(zip([*_COMPARED, "neuralucb"], colormaps["tab10"](range(10)), strict=True))
    figure = Figure(figsize=(2 + 3.6 * len(panels), 3.6), layout="constrained")
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for method, points in lines.items():
            style = {"color": colours[method]} if method in colours else {"color": "black", "linestyle": ":"}
            means = [np.mean(values) for values in points.values()]
            axes.plot(list(points), means, label=method, linewidth=2.5 if method == "inlucb" else 1.2, **style)
        if timed:
            axes.set(xlabel=title, ylabel="ms a round", yscale="log")
        else:
            axes.set(xlabel="round", ylabel="cumulative regret")
            axes.set_title(title, parse_math=False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return save_figure(figure, path)
