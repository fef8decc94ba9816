import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from oracles import places, studies

import populace
from populace.core.fixed_point import anderson
from populace.expressions import parse_terms
from populace.inverse import echo
from populace.inverse.evidence.gathering import gather
from populace.inverse.formula.likelihood import Likelihood, Problem
from populace.inverse.terms import expand


def estimates(model):
    return [item.estimate for item in model.coefficients]


def test_a_known_reward_is_recovered_through_the_equilibrium(town):
    np.testing.assert_allclose(estimates(town.model), town.truth, atol=1e-4)
    assert town.model.converged and town.model.choices == 6 * 10**12
    assert town.model.coefficient("log(share)").robust and not town.model.details["other_crowd"]["disagree"]
    assert not jax.config.jax_enable_x64


def test_held_out_losses_are_the_true_entropy_and_that_of_uniform_choice(town):
    shares = places.flow(town.start, town.policy)[-2]
    entropy = -shares @ (town.policy[-1] * np.log(town.policy[-1])).sum(1)
    held = town.model.held_out
    assert held["uniform"] == pytest.approx(np.log(5))
    assert entropy - 1e-5 < held["model"] < held["cloning"] < held["uniform"]


def test_agents_and_their_counts_give_one_fit_in_any_order(town):
    rows = places.histories(np.random.default_rng(1), town.policy, town.start, 3000)
    moves = rows.sort("agent", "time").with_columns(next=pl.col("state").shift(-1).over("agent")).drop_nulls()
    tables = rows.sample(fraction=1, shuffle=True, seed=0), moves.group_by("time", "state", "next").len("count")
    first, second = (
        populace.fit(populace.read_panel(t), town.formula, covariates=town.wages, checks=False) for t in tables
    )
    np.testing.assert_allclose(estimates(first), estimates(second), atol=1e-5)
    assert "agent" in first.details["errors"] and first.held_out["split"] == "a fifth of the agents"


def test_terms_that_choices_cannot_reveal_are_named(town):
    formula = "move + wage + mean(state) + time + 2*wage + C(state)"
    model = populace.fit(populace.read_panel(town.counts), formula, covariates=town.wages, checks=False)
    assert [item.identified for item in model.coefficients[:6]] == [True, False, False, False, False, True]
    assert model.coefficient("wage").estimate is None and "2*wage" in model.coefficient("wage").note
    assert "cannot reveal" in str(model)


def test_a_place_that_nobody_enters_runs_off_to_infinity(town):
    counts = town.counts.filter(pl.col("next") != 3).with_columns(pl.col("count") // 10**9)
    model = populace.fit(populace.read_panel(counts), "C(action) + move + log(share)", crowd="observed")
    assert "minus infinity" in model.coefficient("C(action)[3]").note
    assert model.coefficient("C(action)[3]").estimate is None and model.coefficient("move").identified


def test_entry_and_exit_are_in_the_flow_and_gaps_are_neither(town):
    rng, policy = np.random.default_rng(2), places.policies(town.rewards, 0.95)[:-1]
    old = places.histories(rng, policy, town.start, 60_000)
    new = places.histories(rng, policy[3:], np.eye(5)[3], 30_000, 10**6).with_columns(pl.col("time") + 3)
    gone = (
        pl.col("time") > pl.col("time").filter((pl.col("state") == 0) & (pl.col("time") == 4)).min().over("agent")
    ).fill_null(False)
    rows = pl.concat([old, new]).filter(~gone)
    gappy = rows.filter(pl.col("time").is_in([0, 3, 4, 6]) | pl.Series(rng.random(rows.height) > 0.3))
    model = populace.fit(populace.read_panel(gappy), "C(state) + move + wage", covariates=town.wages, checks=False)
    seen = rows.pivot("state", index="time", values="agent", aggregate_function="len", sort_columns=True).sort("time")
    heads = seen.drop("time").to_numpy()
    np.testing.assert_allclose(model.replay, heads / heads.sum(1, keepdims=True), atol=0.01)
    np.testing.assert_allclose(model.setting.turnover.staying[0, :3], 1)


def test_types_have_their_own_rewards(town):
    rng, tables = np.random.default_rng(3), []
    for label, cost in (("old", -3), ("young", -1)):
        policy = places.policies(places.plain_rewards(town.appeal, cost, 6), 0.95)[:-1]
        tables.append(places.counts(rng, policy, town.start, 10**9).with_columns(type=pl.lit(label)))
    model = populace.fit(populace.read_panel(pl.concat(tables)), "move + C(state)", checks=False)
    assert [item.term for item in model.coefficients[:2]] == ["move[type=old]", "move[type=young]"]
    np.testing.assert_allclose(estimates(model), [-3, -1, *town.appeal[1:], *town.appeal[1:]], atol=1e-3)


def contagion():
    """Two types who meet unevenly, with transitions that see the crowd's actions, and a forbidden action."""
    kernels = np.random.default_rng(4).dirichlet(np.ones(3), (2, 3, 2))
    return populace.Game(
        initial=[[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], actions=2, horizon=5, discount=0.9, crowd="choices",
        types=["a", "b"],
        meets=[[0.7, 0.3], [0.4, 0.6]], allowed=np.array([[1, 1], [1, 1], [1, 0]], bool), reward=np.zeros((3, 2)),
        transition=lambda t, crowd: kernels[0] + (kernels[1] - kernels[0]) * crowd[:, :, 1].sum(1)[:, None, None, None],
    )  # fmt: skip


@pytest.mark.parametrize("case", ["moves", "today", "game"])
def test_slopes_match_finite_differences(case, town):
    options = {"covariates": town.wages, "expectations": "today" if case == "today" else "foresight"}
    table, formula = (
        town.counts.with_columns(pl.col("count") * (1 + (pl.col("time") * pl.col("state")) % 3)),
        "move + wage + log(share) + move*mean(move*wage) + action_share",
    )
    if case == "game":
        options, formula = {"game": contagion()}, "action + state*mean(action) + share_of('a')"
        table = populace.simulate(options["game"], 500, markets=2, starts="random")
    with jax.enable_x64(True):
        evidence = gather(populace.read_panel(table), parse_terms(formula), **options)
        problem = Problem(
            evidence, expand(parse_terms(formula), evidence.setting), "equilibrium", 0.9, learn_discount=True
        )
        likelihood, rng = Likelihood(problem), np.random.default_rng(5)
        here, direction = np.append(-rng.random(problem.size - 1), 1.5), rng.normal(size=problem.size)
        model = likelihood.choices(here, likelihood.solve(here))
        cells = np.flatnonzero(np.isfinite(model.log_policy))
        up, down = (likelihood.log_policy(likelihood.solve(here + h * direction)).ravel()[cells] for h in (1e-4, -1e-4))
    np.testing.assert_allclose(model.centred(cells) @ direction, (up - down) / 2e-4, atol=2e-6)


def test_a_game_with_the_crowd_in_its_transitions_gives_back_its_reward():
    game = populace.load_game("virus")
    model = populace.fit(populace.read_panel(populace.simulate(game, 40_000)), "state + action", game, checks=False)
    for item, truth in zip(model.coefficients, (-1, -0.5), strict=True):
        assert abs(item.estimate - truth) < 3 * item.std_error < 0.05
    shifted = populace.load_game("virus", shifted=True)
    forecast = model.predict(game=shifted)
    np.testing.assert_allclose(forecast.policy, populace.solve(shifted, temperature=1.0).policy, atol=0.01)
    np.testing.assert_allclose(forecast.baseline_flow, populace.solve(game, temperature=1.0).flow, atol=0.01)


def test_transitions_are_estimated_without_a_game_and_thin_cells_reported():
    steps = np.zeros((6, 2, 6))
    steps[np.arange(6), 0, np.minimum(np.arange(6) + 1, 5)] += 0.6
    steps[np.arange(6), 0, np.arange(6)] += 0.4
    steps[:, 1, 0] = 1
    reward = jnp.stack([-0.4 * jnp.arange(6), jnp.full(6, -3.0)], 1)
    game = populace.Game(initial=np.eye(6)[0], actions=2, horizon=None, discount=0.95, reward=reward, transition=steps)
    table, formula = populace.simulate(game, 3000, steps=30), "action + state*(1 - action)"
    np.testing.assert_allclose(estimates(populace.fit(populace.read_panel(table), formula)), [-3, -0.4], rtol=0.04)
    few = populace.fit(populace.read_panel(table.filter(pl.col("agent") < 3)), formula, checks=False)
    assert any("thin" in note for note in few.notes)


def test_a_constant_is_named_as_unlearnable_even_at_a_discount_near_one():
    game = populace.load_game("bus-engine")
    panel = populace.read_panel(populace.simulate(game, 200, steps=200))
    plain, padded = (
        populace.fit(panel, f"{more}action + state*(1 - action)", game, checks=False) for more in ("", "1 + ")
    )
    assert not padded.coefficients[0].identified
    assert padded.coefficient("action").estimate == pytest.approx(plain.coefficient("action").estimate, rel=1e-4)


def test_elimination_and_iteration_give_the_same_errors(monkeypatch):
    table, arguments, _ = studies.true_crowding(0)
    panel = populace.read_panel(table)
    iterated = populace.fit(panel, **arguments, checks=False)
    monkeypatch.setattr(echo, "_SMALL", 0)
    monkeypatch.setattr(echo, "_PROMISING", 0)
    monkeypatch.setattr(echo, "anderson", lambda *given, **options: anderson(*given, **options | {"max_steps": 1}))
    eliminated = populace.fit(panel, **arguments, checks=False)
    for found, expected in zip(eliminated.coefficients, iterated.coefficients, strict=True):
        assert (found.estimate, found.std_error) == pytest.approx((expected.estimate, expected.std_error), rel=1e-4)
