"""The three predictions of the thesis's chapter 4, with random, greedy and untrained play beside learned play."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from populace import networks
from populace.experiments.runner import Record, Run
from populace.networks.learners.features import FEATURES, describe_moves
from populace.networks.moves import Moves
from populace.networks.players import Player, Turn
from populace.runtime.saving import save_figure

ROUNDS = (2, 5, 8)
PLAYERS = ("random", "untrained", "greedy", "learned")

# Each prediction: the game's settings, and the measures that bear on it.
_CORE_MEASURES = ("core_periphery", "core_density_ratio", "core_betweenness_ratio")
_PREDICTIONS: dict[str, tuple[dict[str, Any], tuple[str, ...]]] = {
    "communities": ({"bonding": 1.0}, ("modularity", "capital")),
    "small world": ({"bonding": 0.0}, ("clustering", "path_length")),
    "core of 20": ({"core": 20}, _CORE_MEASURES),
    "core of 10": ({"core": 10, "core_weight": 1 / 600}, _CORE_MEASURES),
    "core of 30": ({"core": 30}, _CORE_MEASURES),
    **{f"core of 20 at weight {w}": ({"core": 20, "core_weight": w}, _CORE_MEASURES) for w in (0.5, 0.9, 0.99)},
}
_MAIN = ("communities", "small world", "core of 20")


class FewestWalkers(Player):
    """A scripted bridger with the two-hop view: it links to the target that its friends' random walks meet least."""

    tolerance = 1e-5

    def scores(self, turn: Turn, moves: Moves, rng: np.random.Generator) -> np.ndarray:
        return -describe_moves(turn.position.network, moves, turn.weights)[:, FEATURES.index("walkers_met")]


def runs(*, quick: bool) -> list[Run]:
    """Each run trains once, where its player learns, and then plays several games on fresh seeds."""
    seeds, plays, episodes = (range(1), 2, 25) if quick else (range(5), 6, None)
    effort = {"plays": plays, "episodes": episodes}
    cases = [(prediction, steps, player) for prediction in _MAIN for steps in ROUNDS for player in PLAYERS]
    if not quick:
        cases += [(prediction, 5, player) for prediction in ("core of 10", "core of 30") for player in PLAYERS]
        cases += [(prediction, 5, "greedy") for prediction in _PREDICTIONS if "weight" in prediction]
    listed = [
        Run(play, {"prediction": name, "steps": steps, "player": player, "seed": seed, **effort})
        for name, steps, player in cases
        for seed in seeds
    ]
    listed += [
        Run(five_bridgers, {"player": player, "seed": seed, "plays": 10 if quick else 400, "episodes": episodes})
        for player in (*PLAYERS, "scripted")
        for seed in seeds
    ]
    listed += [Run(compare, {"steps": steps, "graphs": 3 if quick else 100}) for steps in ROUNDS]
    listed += [Run(recover, {"weight": weight, "games": 1 if quick else 30}) for weight in (0.1, 0.5, 0.9, None)]
    # The thesis's learner takes half a minute a run, so it gets one task.
    dqn = {"prediction": "communities", "steps": 2 if quick else 5, **effort}
    return listed + [
        Run(play, {**dqn, "player": name, "seed": seed}) for name in ("untrained dqn", "dqn") for seed in seeds[:2]
    ]


def play(prediction: str, steps: int, player: str, seed: int, plays: int, episodes: int | None) -> list[Record]:
    settings, measures = _PREDICTIONS[prediction]
    game = networks.NetworkGame(steps=steps, seed=seed, **settings)
    policy, records = _policy(player, game, episodes, seed), []
    for number in range(plays):
        growth = networks.grow(game, policy, seed=1000 * (seed + 1) + number)
        found = growth.measures.figures | {"capital": growth.capital.mean()}
        records += [_record(prediction, steps, player, name, found[name]) for name in measures]
    return records


def five_bridgers(player: str, seed: int, plays: int, episodes: int | None) -> list[Record]:
    """Bridging is nearly zero-sum, so skill at it shows only among others. One game is noisy: a run gives its mean."""

    def game(core: Any, seed: int) -> networks.NetworkGame:
        return networks.NetworkGame(core=core, core_weight=0, seed=seed)

    policy, records = _policy(player, game(5, seed), episodes, seed, others="random"), []
    for place, core in (("evenly spaced", range(0, 100, 20)), ("placed by lot", 5)):
        games = {fresh: game(core, fresh) for fresh in range(1000 * (seed + 1), 1000 * (seed + 1) + plays)}
        earned = [
            networks.grow(one, policy, others="random", seed=fresh).capital[one.core] for fresh, one in games.items()
        ]
        records.append(_record(f"five bridgers {place}", 5, player, "capital", np.mean(earned)))
    return records


def compare(steps: int, graphs: int) -> list[Record]:
    """The baselines that the thesis pairs with this number of rounds, and a lattice as dense as the grown graphs."""
    lattices = {2: (4, 6), 5: (6, 12), 8: (10, 18)}[steps]
    cases = [("small world", "watts-strogatz", [size], f"watts-strogatz {size}") for size in lattices]
    if steps == 5:
        cases += [("communities", name, [5, 10, 20, 25], name) for name in ("caveman", "random-partition")]
        cases += [("core of 20", name, [20], name) for name in ("rich-club", "onion")]
    records = []
    for prediction, name, sizes, label in cases:
        for seed in range(graphs):
            size = sizes[seed % len(sizes)]
            found = networks.measure(networks.baseline(name, size=size, seed=seed), core=range(size), seed=seed).figures
            records += [
                _record(prediction, steps, label, key, found[key])
                for key in _PREDICTIONS[prediction][1]
                if key in found
            ]
    return records


def recover(weight: float | None, games: int) -> list[Record]:
    """Fit the links of noisy greedy agents who share a known `weight`, or who each have their own."""
    records = []
    for seed in range(games):
        weights = np.random.default_rng(seed).random(100) if weight is None else weight
        growth = networks.grow(networks.NetworkGame(bonding=weights), networks.Greedy(0.004), seed=seed)
        found = networks.fit(growth.history)
        if weight is None:
            values = {"correlation": np.corrcoef(weights, [person.weight for person in found.people])[0, 1]}
        else:
            assert found.weight is not None
            low, high = found.weight.interval or (np.nan, np.nan)
            values = {"estimate": found.weight.estimate, "coverage": float(low <= weight <= high)}
        task = "own weights" if weight is None else f"weight {weight}"
        records += [_record(f"recovery of {task}", 5, "fit", name, value) for name, value in values.items()]
    return records


def draw(records: list[Record], folder: Path) -> list[Path]:
    """Each measure against the number of rounds: medians, with a band between the extremes."""
    panels = [(prediction, measure) for prediction in _MAIN for measure in _PREDICTIONS[prediction][1]]
    figure = Figure(figsize=(18, 10), layout="constrained")
    for place, (prediction, measure) in enumerate(panels, start=1):
        axes, values = figure.add_subplot(2, 4, place), {}
        for record in records:
            if (record["prediction"], record["measure"]) == (prediction, measure) and record["value"] is not None:
                values.setdefault(record["method"], {}).setdefault(record["steps"], []).append(record["value"])
        for method, by_steps in values.items():
            low, middle, high = np.transpose([np.quantile(found, [0, 0.5, 1]) for found in by_steps.values()])
            (line,) = axes.plot(list(by_steps), middle, "o-" if method in PLAYERS else "D", label=method)
            extremes = axes.fill_between if method in PLAYERS else axes.vlines
            extremes(list(by_steps), low, high, color=line.get_color(), alpha=0.15 if method in PLAYERS else 0.6)
        axes.set(title=f"{prediction}: {measure.replace('_', ' ')}", xlabel="rounds", xticks=ROUNDS)
        axes.set_yscale("log" if measure.endswith("ratio") else "linear")
        axes.legend(fontsize="small", ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.15))
    return [save_figure(figure, folder / "predictions.png")]


def _policy(player: str, game: networks.NetworkGame, episodes: int | None, seed: int, **training: Any) -> Any:
    if player == "scripted":
        return FewestWalkers()
    if player == "untrained dqn":
        return networks.train(game, "dqn", episodes=0, seed=seed)
    if player in ("learned", "dqn"):
        return networks.train(game, player, episodes=episodes, seed=seed, **training)
    return player


def _record(prediction: str, steps: int, method: str, measure: str, value: float | None) -> Record:
    task = f"{prediction}, {steps} rounds"
    return {
        "task": task,
        "method": method,
        "measure": measure,
        "value": value,
        "prediction": prediction,
        "steps": steps,
    }
