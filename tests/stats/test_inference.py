import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import t

from populace.stats.choices import Choices, Slopes, log_likelihood
from populace.stats.clusters import Z95, Clustering, Uncertainty, clustered, sandwich
from populace.stats.coefficients import coefficients
from populace.stats.scoring import maximise


def logit(features, weights):
    return Choices(log_softmax(features @ weights, axis=-1), [Slopes(features, np.arange(len(weights)))], len(weights))


def fitted(features, counts):
    def evaluate(weights):
        model = logit(features, weights)
        return log_likelihood(model.log_policy, counts), lambda: model.curvature(counts)

    size = features.shape[-1]
    return maximise(evaluate, np.zeros(size), np.maximum(np.abs(features).max((0, 1)), 1e-9))


def sample(seed=0, rows=60):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, 4, 3))
    return features, rng.multinomial(20, logit(features, np.array([1, -0.5, 0.2])).policy).astype(float)


def test_the_maximum_is_scipys_whatever_the_units():
    features, counts = sample()
    expected = minimize(lambda w: -(counts * log_softmax(features @ w, axis=1)).sum(), np.zeros(3), tol=1e-10).x
    units = np.array([1e6, 1, 1e-6])
    found = fitted(features * units, counts)
    assert found.converged and found.identified.all()
    np.testing.assert_allclose(found.estimate * units, expected, atol=1e-5)


def test_slopes_in_parts_give_the_curvature_of_their_sum():
    rng = np.random.default_rng(1)
    parts = [
        Slopes(rng.normal(size=(1, 5, 4, 2)), np.array([0, 2])),
        Slopes(rng.normal(size=(3, 1, 4, 3)), np.arange(3)),
    ]
    whole = np.zeros((3, 5, 4, 3))
    for values, columns in parts:
        whole[..., columns] += values
    log_policy, counts = log_softmax(rng.normal(size=(3, 5, 4)), axis=-1), rng.poisson(3, (3, 5, 4)).astype(float)
    centred = whole - np.einsum("tsa,tsak->tsk", np.exp(log_policy), whole)[:, :, None]

    found = Choices(log_policy, parts, 3).curvature(counts)

    expected = counts.sum(-1, keepdims=True) * np.exp(log_policy)
    np.testing.assert_allclose(found.score, np.einsum("tsa,tsak->k", counts, centred))
    np.testing.assert_allclose(found.information, np.einsum("tsa,tsak,tsal->kl", expected, centred, centred))


def test_twins_constants_and_runaways_get_no_number():
    features, counts = sample()
    never_taken = (counts == 0)[..., None].astype(float)
    features = np.concatenate([features, 2 * features[..., 2:], np.ones_like(never_taken), never_taken], -1)
    maximum = fitted(features, counts)
    terms = ["a", "b", "c", "twice c", "one", "never"]
    found = coefficients(terms, maximum, Uncertainty.of(maximum.identification.covariance, "textbook"))
    assert [item.identified for item in found] == [True, True, False, False, False, False]
    assert [item.estimate for item in found[2:]] == [None] * 4
    assert "apart from twice c" in found[2].note and "any choice" in found[4].note and "minus infinity" in found[5].note


def test_equal_clusters_give_students_interval_for_a_mean():
    """With one coefficient and like clusters, the corrected sandwich is the t interval of the clusters' log-odds."""
    rng, clusters, size = np.random.default_rng(2), 5, 1000
    ones = rng.binomial(size, rng.uniform(0.3, 0.5, clusters))
    counts, features = np.stack([size - ones, ones], 1).astype(float), np.tile([[0.0], [1.0]], (clusters, 1, 1))
    maximum = fitted(features, counts)
    model, cells = logit(features, maximum.estimate), np.arange(2 * clusters)
    clustering = Clustering(cells // 2, cells, counts.ravel(), size * model.policy.ravel())

    found = clustered({"row": sandwich(model, maximum.identification.whitener, clustering)})

    share = ones.mean() / size
    half_width = t.ppf(0.975, clusters - 1) * np.std(ones / size, ddof=1) / clusters**0.5 / (share * (1 - share))
    assert Z95 * found.std_error[0] == pytest.approx(half_width, rel=1e-4)
