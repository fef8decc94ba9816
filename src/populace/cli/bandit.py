"""`populace bandit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from populace.cli.output import JsonFlag, check_outputs, show
from populace.errors import InputError

if TYPE_CHECKING:
    from populace.bandits import Play

app = App(name="bandit", help="Run and evaluate contextual bandits.")

Settings = Annotated[list[str] | None, Parameter(name="--set", help="A setting of the method, as NAME=VALUE.")]


@app.command
def run(
    file: Path,
    /,
    *,
    label: str = "label",
    method: str = "inlucb",
    rounds: int | None = None,
    seed: int = 0,
    floor: float = 0.0,
    ignore: list[str] | None = None,
    settings: Settings = None,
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
        floor: The least probability of any arm. Set it for a log that will be evaluated.
        ignore: A column to leave out. May be repeated.
        log: Write the decisions to this table.
        out: Save the trained bandit to this file.
    """
    from populace import bandits
    from populace.tables.writing import write_table

    check_outputs([log, out], [file])

    def play() -> "Play":
        options = _parsed(method, settings)
        result = bandits.run(file, label, method, rounds=rounds, seed=seed, ignore=ignore or (), floor=floor, **options)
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
    seed: int = 0,
    settings: Settings = None,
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

    if sum(choice is not None for choice in (method, policy, target)) > 1:
        raise InputError("Give only one of --method, --policy and --target.")
    judged = method if policy is None else bandits.Bandit.load(policy)
    options = _parsed(method or "inlucb", settings)
    options.update(arm=arm, reward=reward, probability=probability)
    show(
        lambda: bandits.evaluate(
            file, judged, target=target, ignore=ignore or (), online=online, confidence=confidence, seed=seed, **options
        ),
        as_json,
    )


def _parsed(method: str, settings: list[str] | None) -> dict[str, Any]:
    """The `--set` items, checked before any file is read."""
    if not settings:
        return {}
    from populace.bandits.methods import configured, find_method
    from populace.games.loading import parse_settings

    parsed = parse_settings(settings)
    configured(find_method(method), parsed)
    return parsed
