import math
from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, logsumexp
from sklearn.datasets import load_digits
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from populace import bandits
from populace.bandits import Bandit, network
from populace.bandits.methods.neural_ucb import NeuralUcb
from populace.bandits.network_kernels import INHIBITION
from populace.bandits.ridge import Ridge


def regret(bandit, contexts, means, rewards):
    total = 0.0
    for context, mean, reward in zip(contexts, means, rewards, strict=True):
        decision = bandit.choose(context)
        bandit.update(decision, reward[decision.arm])
        total += mean.max() - mean[decision.arm]
    return total


def outputs_of(layers, inputs, unit):
    first, second, heads = layers
    features = np.maximum(np.maximum(inputs @ first[:-1] + first[-1], 0) @ second[:-1] + second[-1], 0)
    features = features / np.linalg.norm(features, axis=1, keepdims=True) if unit else features
    return features @ heads[:, :-1].T + heads[:, -1]


def slopes_by_differences(function, layers):
    slopes = [np.zeros(layer.shape) for layer in layers]
    for layer, slope in zip(layers, slopes, strict=True):
        for index in np.ndindex(layer.shape):
            base, layer[index] = function(), layer[index] + 1e-6
            slope[index] = (function() - base) / 1e-6
            layer[index] -= 1e-6
    return slopes


def test_the_posterior_matches_a_direct_solve_after_many_collinear_updates():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50_000, 6)) @ (rng.normal(size=(6, 6)) * np.logspace(1, -5, 6)[:, None])
    targets, ridge = features[:, 0] + rng.normal(size=50_000), Ridge.empty(2, 6, 0.5)
    for row, target in enumerate(targets.tolist()):
        ridge.update(features, row, 1, target)
    inverse, asked = np.linalg.inv(0.5 * np.eye(6) + features.T @ features), rng.normal(size=6)
    expected = [[0, asked @ inverse @ features.T @ targets], np.sqrt([2 * asked @ asked, asked @ inverse @ asked])]
    np.testing.assert_allclose(ridge.predict(asked[None], np.arange(2)), expected, rtol=1e-6)


def test_unscaled_linucb_makes_the_textbook_choices():
    rng, bandit = np.random.default_rng(0), Bandit(3, "linucb", scale=False, alpha=0.7, ridge=2.0)
    grams, moments = np.tile(2 * np.eye(5), (3, 1, 1)), np.zeros((3, 5))
    for step, context in enumerate(rng.normal(3, 2, size=(400, 4))):
        row, decision = np.append(context, 1), bandit.choose(context)
        solved = np.linalg.solve(grams, row[:, None])[..., 0]
        assert step < 20 or decision.arm == ((solved * moments).sum(axis=1) + 0.7 * np.sqrt(solved @ row)).argmax()
        reward = context[decision.arm] + rng.normal()
        bandit.update(decision, reward)
        grams[decision.arm] += np.outer(row, row)
        moments[decision.arm] += reward * row


def test_kernelucb_is_a_gaussian_process_on_its_last_points():
    rng, bandit = np.random.default_rng(0), Bandit(2, "kernelucb", points=40, gamma=1.5, ridge=0.2)
    contexts, arms, rewards = rng.normal(size=(100, 3)), rng.integers(2, size=100), rng.integers(2, size=100)
    for context, arm, reward in zip(contexts[:-1], arms, rewards, strict=False):
        bandit.observe(context, arm, reward)
    model = bandit._policy.model
    inputs = model.encoder(contexts).astype(float)
    predicted = bandit._method.predict(model, inputs[-1:], np.arange(2))
    for arm in range(2):
        rows = 59 + np.flatnonzero(arms[59:99] == arm)
        process = GaussianProcessRegressor(RBF(1.0), alpha=0.2, optimizer=None).fit(inputs[rows], rewards[rows])
        np.testing.assert_allclose(predicted[:, arm], np.ravel(process.predict(inputs[-1:], return_std=True)), 1e-6)


@pytest.mark.parametrize("loss", [network.LOGISTIC, network.UNIT_FEATURES, network.SQUARED])
def test_gradients_match_finite_differences(loss):
    rng = np.random.default_rng(1)
    layers = [rng.normal(0.1, 0.5, size) for size in [(4, 6), (7, 5), (3, 6)]]
    inputs, chosen, targets = rng.normal(size=(8, 3)).astype(np.float32), rng.integers(3, size=8), rng.random(8)

    def mean_loss():
        outputs = outputs_of(layers, inputs, unit=loss == network.UNIT_FEATURES)
        own = outputs[np.arange(8), chosen]
        if loss != network.LOGISTIC:
            return np.mean((own - targets) ** 2) / 2
        chance = expit(own - INHIBITION * logsumexp(outputs, axis=1, b=np.arange(3) != chosen[:, None]))
        return -np.mean(targets * np.log(chance) + (1 - targets) * np.log(1 - chance))

    batch = network.Batch(network.Network.of(*layers), 8)
    batch.inputs[:], batch.chosen[:], batch.targets[:] = inputs, chosen, targets
    expected = network.Network.of(*slopes_by_differences(mean_loss, layers)).parameters
    np.testing.assert_allclose(batch.gradient(loss), expected, atol=1e-4)


def test_the_width_of_neuralucb_is_the_weighted_length_of_the_gradient():
    rng, bandit = np.random.default_rng(0), Bandit(2, "neuralucb", hidden=5, features=4, rate=0.02)
    for context in rng.normal(size=(30, 3)):
        bandit.observe(context, int(context[0] > 0), context[1])
    model, inputs = bandit._policy.model, rng.normal(size=(1, 3)).astype(np.float32)
    layers = [layer.astype(float) for layer in model.network.layers()]
    slopes = slopes_by_differences(lambda: outputs_of(layers, inputs, unit=False)[0, 1], layers)
    variance = sum((slope**2 / each).sum() for slope, each in zip(slopes, astuple(model.notes), strict=True))
    assert NeuralUcb().predict(model, inputs, np.arange(2))[1, 1] == pytest.approx(math.sqrt(variance), rel=1e-3)


def test_the_thesis_trains_its_features_with_the_heads_frozen():
    rng, bandit = np.random.default_rng(0), Bandit(2, "inlucb-thesis", block=50, retraining="manual")
    for rows in (16, 50):
        for context in rng.normal(size=(rows, 3)):
            bandit.observe(context, int(context[0] > 0), context[1] > 0)
        old = bandit._policy.model
        bandit.retrain()
    new = bandit._policy.model
    np.testing.assert_allclose(new.network.layers()[2][:, :-1], old.ridge.weights, rtol=1e-6)
    assert not np.allclose(new.network.layers()[1], old.network.layers()[1])


def test_supinlucb_follows_algorithm_3_3():
    """With no context a head's features are one unit vector, so that after n plays its width is 1 / sqrt(1 + n)."""
    bandit, rewards = Bandit(3, "sup-inlucb", block=10_000, alpha=0.1), np.array([0.0, 0.9, 1.0])
    plays = np.zeros((10, 3))
    for arm in np.arange(16) % 3:
        bandit.observe([1.0], arm, rewards[arm])
    bandit._policy.model.network.layers()[1][-1] = 1.0
    bandit._policy.model.ridge = Ridge.empty(3 * 11, 50, 1.0)
    for _ in range(1500):
        alive = np.ones(3, bool)
        for stage in range(10):
            widths = 1.1 / np.sqrt(1 + plays[stage])
            if (widths[alive] > 2.0 ** -(stage + 1)).any():
                break
            bounds = rewards * plays[stage] / (1 + plays[stage]) + widths
            alive &= bounds >= bounds[alive].max() - 2.0**-stage
        decision = bandit.choose([2.0])
        assert alive[decision.arm] and widths[decision.arm] > 2.0 ** -(stage + 1)
        bandit.update(decision, rewards[decision.arm])
        plays[stage, decision.arm] += 1
    assert plays[3, 0] == 0 < plays[3, 1]


def test_the_default_needs_no_scaling():
    """Powers of two change no digit, so not one decision may differ, once two rewards have shown their scale."""
    rng = np.random.default_rng(0)
    contexts = rng.integers(-999, 999, size=(500, 4)).astype(float)
    means = np.eye(4)[contexts.argmax(axis=1)]
    means[0], means[1] = 0, 1
    plain = regret(Bandit(4), contexts, means, means)
    assert (
        regret(Bandit(4), contexts * 2.0 ** np.array([-30, 0, 9, 40]) + [0, 1.7e9, 0, 0], means, means * 512 - 7)
        == plain
    )
    assert plain < 130


def test_outliers_do_not_derail_the_default():
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(1500, 3))
    means = np.eye(3)[contexts.argmax(axis=1)]
    rewards = means.copy()
    contexts[::100, 0], rewards[300] = 1e99, 50 * means[300]
    assert regret(Bandit(3), contexts, means, rewards) < 220


def test_on_noisy_linear_rewards_the_default_keeps_up_with_linucb():
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(3000, 8))
    means = contexts @ rng.normal(size=(8, 5)) / 3
    rewards = means + rng.normal(size=means.shape)
    tuned = min(regret(Bandit(5, "linucb", alpha=alpha), contexts, means, rewards) for alpha in (0.1, 0.5))
    assert regret(Bandit(5), contexts, means, rewards) < 1.8 * tuned


def test_the_default_shrinks_columns_that_tell_nothing():
    rng, spreads = np.random.default_rng(0), []
    log = pl.DataFrame(rng.normal(size=(2000, 30))).with_columns(arm=np.arange(2000) % 3, reward=rng.random(2000) < 0.4)
    for method in ("inlucb", "linucb"):
        bandit = Bandit(3, method)
        bandit.warm_start(log)
        spreads.append(np.std([list(bandit.expected_rewards(row).values()) for row in rng.normal(size=(100, 30))]))
    assert spreads[0] < 0.6 * spreads[1]


def test_a_lone_column_beside_a_wide_embedding_is_not_projected_away():
    rng = np.random.default_rng(0)
    contexts = rng.normal(size=(1500, 60)) @ (rng.normal(size=(60, 300)) * np.linspace(1, 0.3, 60)[:, None])
    contexts[:, 7] = rng.normal(size=1500)
    means = np.eye(2)[1 * (contexts[:, 7] > 0)]
    bandit = Bandit(2)
    assert regret(bandit, contexts, means, means) < 250
    assert bandit._policy.model.encoder.width < 64


def test_no_decision_depends_on_rows_still_to_come():
    contexts, labels = load_digits(return_X_y=True)
    table = {"label": labels, **{str(column): cells for column, cells in enumerate(contexts.T)}}
    short, whole = bandits.run(table, rounds=300), bandits.run(table)
    assert whole.decisions.head(300).equals(short.decisions)
    assert whole.regret < 0.9 * bandits.run(table, method="linucb").regret


def test_a_synthetic_task_is_learned():
    play = bandits.run_synthetic("cos", rounds=1000, dimension=20, arms=20)
    assert play.regret < 0.35 * play.baselines["uniform"]


@pytest.mark.parametrize(("name", "most"), [("mnist", 2085 / 2), ("letter", 7332 / 2), ("shuttle", 672 / 2)])
def test_half_the_mistakes_of_vowpal_wabbit(name, most, real_data):
    assert bandits.run(real_data / f"{name}.csv.gz", rounds=10_000).regret <= most
