"""The thesis's figures 5.4 and 6.3 and its table 5.2: every method, on five games and four kinds of expert."""

import functools
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from populace.errors import NotConverged
from populace.experiments.runner import Record, Run
from populace.games.loading import load_game
from populace.inverse.evidence.gathering import gather
from populace.inverse.free_form.fitting import fit_by_method
from populace.inverse.judging import Scores, judge, scores_of
from populace.inverse.methods import Training
from populace.runtime.blas import one_blas_thread
from populace.runtime.precision import in_float64
from populace.runtime.saving import save_figure
from populace.solvers.results import Solution
from populace.solvers.simulation import simulate
from populace.solvers.solving import solve
from populace.tables.read_panel import read_panel
from populace.tables.writing import write_table

GAMES = ("invest", "malware", "virus", "rps", "left-right")
METHODS = ("averaging", "mf-airl", "mfirl", "plirl", "cloning")
EXPERTS: dict[str, dict[str, Any]] = {
    "soft-1": {"temperature": 1.0},
    "soft-0.2": {"temperature": 0.2},
    "nash": {},
    "social": {"social": True},
}
AGENTS = 100

_MEASURES = ("policy_deviation", "flow_deviation", "expected_return")
_CHAPTER_5 = dict.fromkeys(GAMES, "nash") | {"virus": "social", "left-right": "social"}


def runs(*, quick: bool) -> list[Run]:
    kinds, sizes, seeds = (["soft-1"], (1, 10), 2) if quick else (EXPERTS, (1, 3, 10), 10)
    return [
        Run(one_size, {"game": game, "experts": experts, "plays": plays, "seeds": seeds})
        for game in GAMES
        for experts in kinds
        for plays in sizes
    ]


@in_float64
@one_blas_thread()
def one_size(game: str, experts: str, plays: int, seeds: int) -> list[Record]:
    """Each method learns under the original dynamics, from the plays pooled into one crowd as in equation 5.10."""
    truths = {dynamics: _play(game, experts, dynamics == "shifted") for dynamics in ("original", "shifted")}
    shown, records = truths["original"], []

    def note(dynamics: str, method: str, values: dict[str, Any]) -> None:
        task = f"{game}, {experts} experts, {plays} {'play' if plays == 1 else 'plays'}, {dynamics}"
        about = {"task": task, "game": game, "experts": experts, "plays": plays, "dynamics": dynamics, "method": method}
        records.extend(about | {"measure": measure, "value": value} for measure, value in values.items())

    for seed in range(1000 * plays, 1000 * plays + seeds):
        table = simulate(shown.game, AGENTS, markets=plays, policy=shown, seed=seed).drop("market", strict=False)
        evidence = gather(read_panel(table), game=shown.game)
        for method in METHODS:
            model = _unless_it_fails(fit_by_method, method, evidence, (), Training(seed), hold_out=False)
            for dynamics, truth in truths.items():
                judged = model and _unless_it_fails(judge, model, truth.game, experts=truth)
                names = _MEASURES if method == "cloning" else [item.name for item in fields(Scores)]
                note(dynamics, method, {name: judged and getattr(judged, name) for name in names})
    for dynamics, truth in truths.items():
        uniform = asdict(scores_of("uniform", truth))
        note(dynamics, "uniform", {name: uniform[name] for name in _MEASURES})
        note(dynamics, "experts", {"expected_return": truth.expected_return, "residual": truth.residual})
    return records


@functools.cache
def _play(game: str, experts: str, shifted: bool) -> Solution:
    """Where no exact solution is found, the best one plays; its `residual` is among the rows."""
    return solve(load_game(game, shifted=shifted), tolerance=1e-6, strict=False, **EXPERTS[experts])


def _unless_it_fails(function: Any, *arguments: Any, **options: Any) -> Any:
    try:
        return function(*arguments, **options)
    except NotConverged:
        return None


def draw(records: list[Record], folder: Path) -> list[Path]:
    table = pl.DataFrame(records, schema_overrides={"value": pl.Float64})
    original, shifted = (table.filter(dynamics=dynamics) for dynamics in ("original", "shifted"))
    as_in_chapter_5 = pl.col("experts") == pl.col("game").replace(_CHAPTER_5)
    shown = {
        "figure-5.4": (original.filter(as_in_chapter_5), "Nash or social experts, original dynamics"),
        "figure-6.3": (original.filter(experts="soft-1"), "Soft experts, original dynamics"),
        "table-5.2": (shifted.filter(as_in_chapter_5), "Nash or social experts, shifted dynamics"),
        "soft-1-shifted": (shifted.filter(experts="soft-1"), "Soft experts, shifted dynamics"),
        "soft-0.2-shifted": (shifted.filter(experts="soft-0.2"), "Soft experts at 0.2, shifted dynamics"),
    }
    figures = [_curves(part, title, folder / f"{name}.png") for name, (part, title) in shown.items() if part.height]
    value, keys = pl.col("value"), ("experts", "measure", "method", "game")
    summed = shifted.filter(plays=table["plays"].max()).group_by(keys, maintain_order=True)
    write_table(
        summed.agg(mean=value.mean(), sd=value.std(), median=value.median(), runs=value.count()),
        folder / "table-5.2.csv",
    )
    return [*figures, folder / "table-5.2.csv"]


def _curves(table: pl.DataFrame, title: str, path: Path) -> Path:
    """A column for each game and a row for each measure. Lines are medians, and bands the middle half of the seeds."""
    from matplotlib.figure import Figure

    games: Sequence[str] = table["game"].unique(maintain_order=True).to_list()
    figure = Figure(figsize=(3.1 * len(games), 7.5), layout="constrained")
    grid = figure.subplots(len(_MEASURES), len(games), sharex=True, squeeze=False)
    quartiles = {
        name: pl.col("value").quantile(at, "linear") for name, at in (("low", 0.25), ("mid", 0.5), ("high", 0.75))
    }
    for (row, column), axes in np.ndenumerate(grid):
        part = table.filter(game=games[column], measure=_MEASURES[row])
        for colour, method in enumerate([*METHODS, "uniform", "experts"]):
            plays, *levels = part.filter(method=method).group_by("plays").agg(**quartiles).sort("plays").to_numpy().T
            low, middle, high = np.maximum(levels, 1e-4 if row < 2 else -np.inf)
            axes.plot(
                plays, middle, "o-" if method in METHODS else "--", color=f"C{colour}", label=method, markersize=3
            )
            axes.fill_between(plays, low, high, color=f"C{colour}", alpha=0.15, linewidth=0)
        axes.set(title=games[column] if row == 0 else "", xlabel=f"plays of {AGENTS} agents" if row == 2 else "")
        axes.set(yscale="log" if row < 2 else "linear", ylabel=_MEASURES[row].replace("_", " ") if column == 0 else "")
    figure.suptitle(title)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    return save_figure(figure, path)
