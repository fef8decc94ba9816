"""Files that a released version saved still open, and give the answers that they gave then. Their data are simulated.

Running this file writes the folder of a new format. A folder that has been released is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import populace
from populace import agents, bandits, networks
from populace.runtime.saving import FORMAT_VERSION

HERE = Path(__file__).parent


def fitted(reward=None, **options):
    game = populace.load_game("virus", horizon=6)
    return populace.fit(populace.read_panel(populace.simulate(game, 500)), reward, game, **options)


def towns():
    examples = HERE.parents[1] / "examples"
    panel = populace.read_panel(examples / "simulated_towns.csv", where="agent % 7 != time % 7 or time < 2022")
    return populace.fit(panel, "C(state) + move + log(wage) + log(share)", covariates=examples / "simulated_wages.csv")


def estimated():
    table = populace.simulate(populace.load_game("virus", horizon=6), 500)
    return populace.fit(populace.read_panel(table), "C(state) + C(action)")


def bandit():
    learner, rng = bandits.Bandit(["left", "right"]), np.random.default_rng(0)
    for context in rng.normal(size=(200, 2)):
        decision = learner.choose(context)
        learner.update(decision, (decision.arm == "left") == (context[0] < 0))
    return learner


def imitation():
    shown = agents.record("communication", "scripted", 10)
    return agents.fit("communication", shown, rounds=2, hidden=(8,), strict=False)


def observations(roles):
    return {name: np.linspace(-1, 1, role.observation_size) for role in roles for name in role.agents}


def shifted(path):
    return populace.load_model(path).predict(parameters={"shifted": True}).flow


def subsidised(path):
    forecast = populace.load_model(path).predict(bonus="0.2 * move", steps=3)
    return [forecast.flow, *forecast.change_interval, *forecast.change_range]


def distanced(path):
    return populace.load_model(path).predict(bonus="action == 'distance'", steps=3).change_interval


def rewarded(path):
    reward = agents.load_reward(path)
    return list(reward(observations(reward.roles), None, observations(reward.roles)).values())


def acted(path):
    team = agents.load_team(path)
    return list(team.act(observations(team.roles)).values())


KINDS = {
    "formula": (towns, subsidised),
    "estimated-transitions": (estimated, distanced),
    "averaging": (fitted, shifted),
    "mf-airl": (lambda: fitted(method="mf-airl"), shifted),
    "plirl": (lambda: fitted("state + action", method="plirl"), shifted),
    "cloning": (lambda: fitted(method="cloning"), shifted),
    "bandit": (bandit, lambda path: list(bandits.Bandit.load(path).expected_rewards([0.5, -1]).values())),
    "reward": (lambda: imitation().reward, rewarded),
    "team": (lambda: imitation().team, acted),
    "network-policy": (
        lambda: networks.train(networks.NetworkGame(20), episodes=2),
        lambda path: networks.load_policy(path).parameters["last"],
    ),
}


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("format-*/*.npz")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_file_gives_the_same_answers(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    np.testing.assert_allclose(KINDS[path.stem][1](path), expected, rtol=1e-3, atol=1e-5)


def test_every_kind_is_kept_in_the_current_format():
    assert {path.stem for path in HERE.glob(f"format-{FORMAT_VERSION}/*.npz")} == set(KINDS)


if __name__ == "__main__":
    folder = HERE / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    for name, (make, use) in KINDS.items():
        make().save(folder / f"{name}.npz")
        (folder / f"{name}.json").write_text(json.dumps(np.asarray(use(folder / f"{name}.npz")).tolist()) + "\n")
