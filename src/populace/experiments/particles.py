"""The MA-AIRL paper's three tasks, and the test that it lacks: training afresh on the reward in a changed world."""

from pathlib import Path
from typing import Any

from populace import agents
from populace.experiments.runner import Record, Run
from populace.experiments.scores import draw_runs, records_of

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


def draw(records: list[Record], folder: Path) -> list[Path]:
    return [draw_runs(records, METHODS, ("normalised_return", "transfer_return", "pearson"), folder / "particles.png")]
