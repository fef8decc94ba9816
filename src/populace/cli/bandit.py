"""`populace bandit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from populace.cli.options import JsonFlag, Seed, Tuning, at_most_one, parse_settings
from populace.cli.output import check_outputs, show
from populace.runtime.arguments import one_of

if TYPE_CHECKING:
    from populace.bandits import Play

app = App(name="bandit", help="Run and evaluate contextual bandits.")


@app.command
def run(
    file: Path,
    /,
    *,
    label: str = "label",
    method: str = "inlucb",
    rounds: int | None = None,
    seed: Seed = 0,
    floor: float | None = None,
    ignore: list[str] | None = None,
    tuning: Tuning = None,
    log: Path | None = None,
    out: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Play a bandit on a labelled table: each label is an arm, and the right one earns 1.

    Args:
        file: The table. All other columns are the context.
        label: The column with the right arm.
        method: inlucb, inlucb-thesis, base-inlucb, sup-inlucb, linucb, lints, cbrap, kernelucb, neuralucb,
            neural-linear, exp3 or epsilon-greedy.
        rounds: Stop after this many rows; by default, one pass over all.
        seed: Shuffles the rows and seeds the method.
        floor: The least probability of any arm. By default 0; with --log, a tenth of the play is spread over all arms,
            so that the log can be evaluated.
        ignore: A column to leave out. May be repeated.
        log: Write the decisions to this table.
        out: Save the trained bandit to this file.
    """
    from populace import bandits
    from populace.tables.writing import write_table

    check_outputs([log, out], [file])

    def play() -> "Play":
        options = {**_tuned(method, tuning), "floor": 0.0 if floor is None and log is None else floor}
        result = bandits.run(file, label, method, rounds=rounds, seed=seed, ignore=ignore or (), **options)
        if log is not None:
            write_table(result.log(), log)
        if out is not None:
            result.bandit.save(out)
        return result

    show(play, as_json)


@app.command
def evaluate(
    file: Path,
    /,
    *,
    method: str | None = None,
    policy: Path | None = None,
    target: str | None = None,
    arm: str | None = None,
    reward: str = "reward",
    probability: str | None = None,
    ignore: list[str] | None = None,
    online: bool = False,
    confidence: float = 0.95,
    seed: Seed = 0,
    tuning: Tuning = None,
    as_json: JsonFlag = False,
) -> None:
    """Estimate what another policy would have earned, from a log of decisions.

    Args:
        file: The log, oldest first: the arm, its probability, its reward, and the context in the other columns.
        method: Judge this method, learning as the log goes by. The default is inlucb.
        policy: Judge the bandit saved in this file, as it stands.
        target: Judge the policy whose arms are in this column.
        arm: The column with the arm played, if not `arm` or `action`.
        reward: The column with the reward.
        probability: The column with the played arm's probability, if not `probability` or `propensity`.
        ignore: A column to leave out. May be repeated.
        online: Let the method learn only from the rows that replay keeps.
        confidence: The level of the intervals.
        seed: Seeds replay and the method.
    """
    from populace import bandits

    at_most_one({"--method": method, "--policy": policy, "--target": target})
    judged = method if policy is None else bandits.Bandit.load(policy)
    options = _tuned(method or "inlucb", tuning)
    options.update(arm=arm, reward=reward, probability=probability)
    show(
        lambda: bandits.evaluate(
            file, judged, target=target, ignore=ignore or (), online=online, confidence=confidence, seed=seed, **options
        ),
        as_json,
    )


def _tuned(method: str, tuning: list[str] | None) -> dict[str, Any]:
    """The `--tune` items, checked before any file is read."""
    from populace.bandits.methods import METHODS, configured

    settings = parse_settings(tuning)
    configured(one_of("method", method, METHODS), settings)
    return settings
