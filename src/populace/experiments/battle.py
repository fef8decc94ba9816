"""The thesis's battles: learn a soldier's reward from expert armies, and train a new army on it alone."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from populace import agents
from populace.experiments.particles import draw_runs, records_of
from populace.experiments.runner import Record, Run
from populace.runtime.saving import replacing

TASKS: dict[str, dict[str, Any]] = {
    "64-mixed": {"map_size": 40},
    "64-cooperative": {"map_size": 40, "cooperative": True},
    "81-mixed": {"map_size": 45},
}
METHODS = ("mf-airl", "mfirl", "plirl", "cloning")
DEMONSTRATIONS = 20


def runs(*, quick: bool) -> list[Run]:
    agents.load_world("battle")  # Without MAgent2, say so before any work.
    tasks, seeds, rounds, battles = (list(TASKS)[:1], [1], 10, 4) if quick else (TASKS, range(1, 4), None, 40)
    return [
        Run(one_method, {"task": task, "seed": seed, "method": method, "rounds": rounds, "battles": battles})
        for seed in seeds
        for task in tasks
        for method in ("expert", *METHODS)
    ]


@cache
def _expert(task: str, seed: int, rounds: int | None) -> agents.Team:
    return agents.train(agents.load_world("battle", **TASKS[task]), seed=100 * seed, rounds=rounds)


def one_method(task: str, seed: int, method: str, rounds: int | None, battles: int) -> list[Record]:
    """`normalised_return` and `win_rate` are of an army trained afresh on the learned reward, against the expert."""
    world, expert, trial = agents.load_world("battle", **TASKS[task]), _expert(task, seed, rounds), 100 * seed + 10
    if method == "expert":
        measures = {}
        for rival in ("random", "rush", "still"):
            scores = agents.evaluate(world, expert, against=rival, episodes=battles, seed=trial)
            measures |= {f"win_rate_against_{rival}": scores["win_rate"], f"return_against_{rival}": scores["return"]}
        still = agents.evaluate(world, "still", expert=expert, episodes=battles, seed=trial)
        found = {name: {"return": still[f"{name}_return"]} for name in ("expert", "random")}
        records = records_of(task, found | {"expert": found["expert"] | measures, "still": {"return": still["return"]}})
        return [records[0] | {"battle": _positions(world, expert)}, *records[1:]]

    shown = agents.record(world, expert, min(DEMONSTRATIONS, battles), seed=100 * seed + 1)
    fit = agents.fit(world, shown, method, seed=100 * seed + 2, strict=False, rounds=rounds)
    army = (
        fit.team if fit.learned is None else agents.train(world, reward=fit.reward, seed=100 * seed + 3, rounds=rounds)
    )
    scores = agents.evaluate(world, army, expert=expert, reward=fit.learned, episodes=battles, seed=trial)
    names = ["normalised_return", "win_rate", *(["pearson"] if fit.learned else [])]
    measures = {name: scores[name] if fit.converged else None for name in names}
    return records_of(task, {method: measures | {"converged": float(fit.converged)}})


def _positions(world: Any, army: agents.Team) -> dict[str, Any]:
    """Each soldier's place and health through one battle."""
    env, frames = world.environment(), []
    seen, _ = env.reset(seed=0)
    while env.agents:
        frames.append(np.column_stack([env.places, env.health.astype(float).round(3)]))
        seen, *_ = env.step(army.act({name: seen[name] for name in env.agents}, seed=len(frames)))
    return {"width": env.map_size, "frames": frames}


def draw(records: list[Record], folder: Path) -> list[Path]:
    battle = next(record["battle"] for record in records if "battle" in record)
    scores = draw_runs(records, METHODS, ("normalised_return", "pearson", "win_rate"), folder / "battle.png")
    return [scores, _animate(np.array(battle["frames"]), battle["width"], folder / "battle.gif")]


def _animate(frames: np.ndarray, width: int, path: Path) -> Path:
    """Red against blue; a soldier fades with its health."""
    from matplotlib.animation import FuncAnimation, PillowWriter
    from matplotlib.figure import Figure

    colours = np.array([[0.8, 0.15, 0.15], [0.15, 0.3, 0.8]]).repeat(frames.shape[1] // 2, axis=0)
    figure = Figure(figsize=(4, 4.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xticks": [], "yticks": []})
    image = axes.imshow(np.ones((width, width, 3)))

    def show(step: int) -> list[Any]:
        alive, field = frames[step, :, 2] > 0, np.ones((width, width, 3))
        x, y, health = frames[step, alive].T
        field[y.astype(int), x.astype(int)] = 1 - (0.3 + 0.7 * health[:, None]) * (1 - colours[alive])
        image.set_data(field)
        axes.set_title("Step {}: {} red, {} blue".format(step, *alive.reshape(2, -1).sum(axis=1)))
        return [image]

    with replacing(path) as scratch:
        FuncAnimation(figure, show, len(frames)).save(scratch, PillowWriter(fps=5))
    return path
