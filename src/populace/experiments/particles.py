"""The MA-AIRL paper's three tasks, and the test that it lacks: training afresh on the reward in a changed world."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from populace import agents
from populace.experiments.runner import Record, Run
from populace.runtime.saving import save_figure

TASKS = ("navigation", "communication", "keep-away")
METHODS = ("ma-airl", "ma-gail", "cloning")
CHANGED = {"damping": 0.1, "force": 3.0, "extent": 1.5}
"""A larger and more slippery world, with weaker agents."""


def runs(*, quick: bool) -> list[Run]:
    seeds, rounds = ([1], 25) if quick else (range(1, 4), None)
    return [Run(one_task, {"task": task, "seed": seed, "rounds": rounds}) for seed in seeds for task in TASKS]


def one_task(task: str, seed: int, rounds: int | None) -> list[Record]:
    """`normalised_return` is of a team trained afresh on the learned reward, `transfer_return` the same in the changed
    world, and `imitation_return` of the method's own policies. A clone has no reward, and plays as it is in each."""
    world, changed = agents.load_world(task), agents.load_world(task, **CHANGED)
    seeds = iter(range(100 * seed, 100 * seed + 100))
    expert, changed_expert = (agents.train(each, seed=next(seeds), rounds=rounds) for each in (world, changed))
    demonstrations = agents.record(world, expert, 200, seed=next(seeds))
    trial = next(seeds)

    scripted = agents.evaluate(world, "scripted", expert=expert, seed=trial)
    found: dict[str, dict[str, Any]] = {
        "expert": {"return": scripted["expert_return"]},
        "random": {"return": scripted["random_return"]},
        "scripted": {"return": scripted["return"], "normalised_return": scripted["normalised_return"]},
    }
    for method in METHODS:
        fit = agents.fit(world, demonstrations, method, seed=next(seeds), strict=False, rounds=rounds)
        here, there = (
            fit.team if fit.learned is None else agents.train(each, reward=fit.reward, seed=next(seeds), rounds=rounds)
            for each in (world, changed)
        )
        scores = agents.evaluate(world, here, expert=expert, reward=fit.learned, seed=trial)
        measures = {
            "normalised_return": scores["normalised_return"],
            "transfer_return": agents.evaluate(changed, there, expert=changed_expert, seed=trial)["normalised_return"],
            "imitation_return": agents.evaluate(world, fit.team, expert=expert, seed=trial)["normalised_return"],
        }
        if fit.learned is not None:
            measures |= {name: scores[name] for name in ("pearson", "spearman", "pearson_to_go", "constant_to_go")}
        if world.competitive:
            shown = [name for name in ("normalised_return", "pearson") if name in measures]
            measures |= {f"{name}_{role['role']}": role[name] for name in shown for role in scores.roles}
        found[method] = measures if fit.converged else dict.fromkeys(measures)
    return records_of(task, found)


def records_of(task: str, found: dict[str, dict[str, Any]]) -> list[Record]:
    return [
        {"task": task, "method": method, "measure": measure, "value": value}
        for method, measures in found.items()
        for measure, value in measures.items()
    ]


def draw(records: list[Record], folder: Path) -> list[Path]:
    return [draw_runs(records, METHODS, ("normalised_return", "transfer_return", "pearson"), folder / "particles.png")]


def draw_runs(records: list[Record], methods: Sequence[str], measures: Sequence[str], path: Path) -> Path:
    """One panel a measure, and one dot a run."""
    from matplotlib.figure import Figure

    tasks = list(dict.fromkeys(record["task"] for record in records))
    figure = Figure(figsize=(4 * len(measures), 3.4), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        for offset, method in zip(np.linspace(-0.2, 0.2, len(methods)), methods, strict=True):
            runs = [each for each in records if (each["method"], each["measure"]) == (method, measure)]
            values = np.array([each["value"] for each in runs], float)
            axes.plot([tasks.index(each["task"]) + offset for each in runs], values, "o", alpha=0.7, label=method)
        axes.set_xticks(range(len(tasks)), tasks)
        axes.set_title(measure.replace("_", " "))
    figure.axes[0].legend()
    return save_figure(figure, path)
