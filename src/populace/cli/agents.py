"""`populace agents`: train experts, record them, learn their rewards and score the result."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from populace.cli.options import JsonFlag, Seed, Settings, Tuning, parse_settings
from populace.cli.output import check_outputs, show
from populace.errors import InputError

app = App(name="agents", help="Train experts and learn rewards in simulated worlds.")

WorldName = Annotated[
    str,
    Parameter(
        help="navigation, communication, keep-away, battle or linear-quadratic-continuous; a Gymnasium id; "
        "a PettingZoo module such as mpe2.simple_spread_v4; or file.py:name."
    ),
]
GameName = Annotated[str, Parameter(help="matching-pennies, prisoners-dilemma, stag-hunt, or a JSON file.")]
Rounds = Annotated[int | None, Parameter(help="How long to train. Each world has its own default.")]
Checkpoint = Annotated[Path | None, Parameter(help="A file that keeps the run's state. Repeat the command to resume.")]
ViewName = Annotated[str | None, Parameter(help="joint or crowd, in place of the world's own view.")]


@app.command(sort_key=0)
def train(
    world: WorldName,
    /,
    *,
    out: Path,
    reward: Path | None = None,
    rounds: Rounds = None,
    settings: Settings = None,
    tuning: Tuning = None,
    view: ViewName = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train a team from scratch: experts on the world's own reward, or newcomers on a learned one.

    Args:
        out: Where to save the team.
        reward: A saved reward to train on.
    """
    from populace import agents

    def compute() -> agents.Team:
        check_outputs([out, checkpoint], [reward])
        tuned, place = _tuned(tuning, rounds), _world(world, settings)
        team = agents.train(place, reward=reward, view=view, seed=seed, checkpoint=checkpoint, **tuned)
        team.save(out)
        return team

    show(compute, as_json)


@app.command(sort_key=1)
def record(
    world: WorldName,
    team: str,
    /,
    *,
    out: Path,
    episodes: int = 200,
    settings: Settings = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write a table of demonstrations.

    Args:
        team: A saved team, random, or one of the world's scripts.
        out: A CSV or Parquet file.
    """
    from populace import agents

    def compute() -> agents.Demonstrations:
        check_outputs([out], [Path(team)])
        demonstrations = agents.record(_world(world, settings), team, episodes, seed=seed)
        demonstrations.save(out)
        return demonstrations

    show(compute, as_json)


@app.command(sort_key=2)
def fit(
    world: WorldName,
    demonstrations: Path,
    /,
    *,
    method: str | None = None,
    out: Path | None = None,
    out_team: Path | None = None,
    sees: str | None = None,
    partners: str = "cloned",
    observation: list[str] | None = None,
    action: list[str] | None = None,
    rounds: Rounds = None,
    settings: Settings = None,
    tuning: Tuning = None,
    view: ViewName = None,
    checkpoint: Checkpoint = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Learn a reward, and a team that imitates the experts, from demonstrations.

    Args:
        demonstrations: A table with the columns episode, step, agent, obs_0, obs_1, ... and action.
        method: ma-airl (or airl), ma-gail (or gail), cloning, mf-airl, mfirl or plirl.
        out: Where to save the reward.
        out_team: Where to save the imitating team.
        sees: What the reward depends on: state, next-state, state-action or transition.
        partners: Whom each role learns among: cloned or learning.
        observation: A column that is observed. Repeat it, in the environment's order.
        action: A column of the action. May be repeated.
    """
    from populace import agents

    def compute() -> agents.Imitation:
        if out and method and method.casefold() == "cloning":
            raise InputError("Cloning learns no reward for --out. Save its policies with --out-team.")
        check_outputs([out, out_team, checkpoint], [demonstrations])
        shown = agents.read_demonstrations(demonstrations, observations=observation, actions=action)
        place, tuned = _world(world, settings), _tuned(tuning, rounds)
        result = agents.fit(
            place, shown, method, sees=sees, view=view, partners=partners, seed=seed, checkpoint=checkpoint, **tuned
        )
        if out:
            result.reward.save(out)
        if out_team:
            result.team.save(out_team)
        return result

    show(compute, as_json)


@app.command(sort_key=3)
def evaluate(
    world: WorldName,
    team: str | None = None,
    /,
    *,
    expert: str | None = None,
    reward: Path | None = None,
    against: str | None = None,
    episodes: int | None = None,
    settings: Settings = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Score a team, or a learned reward, by the world's true reward.

    Args:
        team: A saved team, random, or one of the world's scripts.
        expert: The same. Returns are normalised between random play and this team's.
        reward: A saved reward, to correlate with the true one.
        against: Whom each role or side meets. In a competitive world the default is the expert.
    """
    from populace import agents

    def compute() -> agents.Evaluation:
        place = _world(world, settings)
        return agents.evaluate(place, team, expert=expert, reward=reward, against=against, episodes=episodes, seed=seed)

    show(compute, as_json)


@app.command(sort_key=4)
def lsbre(
    game: GameName,
    /,
    *,
    rationality: float = 1.0,
    out: Path | None = None,
    episodes: int = 200,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Solve a small Markov game for its logistic stochastic best response equilibrium.

    Args:
        rationality: How sharply agents prefer better actions.
        out: Write this many episodes of the equilibrium's play to a table.
    """
    from populace import agents

    def compute() -> agents.Lsbre:
        check_outputs([out], [Path(game)])
        equilibrium = agents.solve_lsbre(game, rationality=rationality)
        if out:
            equilibrium.sample(episodes, seed=seed).save(out)
        return equilibrium

    show(compute, as_json)


@app.command(sort_key=5)
def lsbre_fit(game: GameName, demonstrations: Path, /, *, likelihood: str = "exact", as_json: JsonFlag = False) -> None:
    """Recover a small Markov game's rewards from its play. The game's own rewards are not read.

    Args:
        demonstrations: A table with the columns episode, step, agent, state and action.
        likelihood: exact or pseudo.
    """
    from populace import agents

    show(lambda: agents.fit_lsbre(game, demonstrations, likelihood=likelihood), as_json)


def _world(name: str, settings: list[str] | None) -> Any:
    from populace.worlds import load_world

    return load_world(name, **parse_settings(settings))


def _tuned(tuning: list[str] | None, rounds: int | None) -> dict[str, Any]:
    from populace.agents.options import require_settings

    settings = {"rounds": rounds, **parse_settings(tuning)}
    require_settings(settings)
    return settings
