"""The thesis's battles: learn a soldier's reward from expert armies, and train a new army on it alone."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from populace import agents
from populace.experiments.runner import Record, Run
from populace.experiments.scores import draw_runs, records_of
from populace.runtime.saving import replacing

TASKS = {40: {"64-mixed": False, "64-cooperative": True}, 45: {"81-mixed": False}}
"""For each map, its tasks and whether they are cooperative. Both forms train alike, so they share their runs."""
METHODS: dict[str, dict[str, Any]] = {
    "mf-airl": {"method": "mf-airl"},
    "mf-airl-sampled": {"method": "mf-airl", "averaged": False},
    "mfirl": {"method": "mfirl"},
    "plirl": {"method": "plirl"},
    "cloning": {"method": "cloning"},
}
DEMONSTRATIONS = 20


def runs(*, quick: bool) -> list[Run]:
    agents.load_world("battle")  # Without MAgent2, say so before any work.
    maps, seeds, rounds, battles = ([40], [1], 12, 4) if quick else (TASKS, range(10, 13), None, 40)
    return [
        Run(one_method, {"map_size": size, "seed": seed, "method": method, "rounds": rounds, "battles": battles})
        for seed in seeds
        for size in maps
        for method in ("expert", *METHODS)
    ]


@cache
def _expert(map_size: int, seed: int, rounds: int | None) -> agents.Team:
    rounds = rounds and 8 * rounds  # Even a quick run needs an expert that fights.
    return agents.train(agents.load_world("battle", map_size=map_size), seed=100 * seed + map_size, rounds=rounds)


def one_method(map_size: int, seed: int, method: str, rounds: int | None, battles: int) -> list[Record]:
    """`normalised_return` and `win_rate` are of an army trained afresh on the learned reward, against the expert.

    An army's total is the same in both forms, so only `pearson` tells them apart.
    """
    world, expert = agents.load_world("battle", map_size=map_size), _expert(map_size, seed, rounds)
    trial: dict[str, Any] = {"episodes": battles, "seed": 100 * seed + 10}
    if method == "expert":
        found = _yardsticks(world, expert, trial)
        records = [record for task in TASKS[map_size] for record in records_of(task, found)]
        return [records[0] | {"battle": _positions(world, expert)}, *records[1:]]

    shown = agents.record(world, expert, min(DEMONSTRATIONS, battles), seed=100 * seed + 1)
    fit_rounds = rounds and (8 * rounds if method == "mf-airl" else rounds)  # Its eight clones share the rounds.
    fit = agents.fit(world, shown, seed=100 * seed + 2, strict=False, rounds=fit_rounds, **METHODS[method])
    measures: dict[str, Any] = {"converged": float(fit.converged), "normalised_return": None, "win_rate": None}
    if fit.converged:
        army = agents.train(world, reward=fit.learned, seed=100 * seed + 3, rounds=rounds) if fit.learned else fit.team
        scores = agents.evaluate(world, army, expert=expert, **trial)
        measures |= {name: scores[name] for name in ("normalised_return", "win_rate")}
    if fit.learned:
        measures["closure"] = fit.checks[0]["closure"]
        weights = fit.learned.coefficients().items()
        measures |= {f"weight_of_{term}": weight if fit.converged else None for term, weight in weights}
    records = []
    for task, cooperative in TASKS[map_size].items():
        if fit.learned:
            form = agents.load_world("battle", map_size=map_size, cooperative=cooperative)
            scores = agents.evaluate(form, expert=expert, reward=fit.learned, **trial)
            measures["pearson"] = scores["pearson"] if fit.converged else None
        records += records_of(task, {method: measures})
    return records


def _yardsticks(world: Any, expert: agents.Team, trial: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """How scripted armies fare against the expert, and the expert against them and against itself."""
    rush = agents.evaluate(world, "rush", expert=expert, **trial)
    found = {name: {"return": rush[f"{name}_return"]} for name in ("expert", "random")}
    found["rush"] = {name: rush[name] for name in ("return", "normalised_return", "win_rate")}
    found["still"] = {"return": agents.evaluate(world, "still", against=expert, **trial)["return"]}
    for rival in ("random", "rush"):
        scores = agents.evaluate(world, expert, against=rival, **trial)
        found["expert"][f"win_rate_against_{rival}"] = scores["win_rate"]
    return found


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
    scores = draw_runs(records, list(METHODS), ("normalised_return", "pearson", "win_rate"), folder / "battle.png")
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
