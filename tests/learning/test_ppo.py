import jax
import numpy as np
import pytest
from scipy import special, stats

from populace.learning.policies import Chooser
from populace.learning.ppo import advantages
from populace.learning.steps import Box


def test_advantages_with_a_full_trace_are_returns_less_values_and_stop_between_episodes():
    rewards, values = np.float32([1, 2, 99, 4]), np.float32([10, 20, 30, 40, 0])
    acted = np.array([True, True, False, True])  # A time limit after two steps; then an episode that ends at once.
    found = jax.jit(advantages)(rewards, values, acted, 0.5, 1.0)
    np.testing.assert_allclose(found, [1 + 2 / 2 + 30 / 4 - 10, 2 + 30 / 2 - 20, 0, 4 - 40])


def test_discrete_draws_follow_the_softmax():
    logits = np.float32([0.5, -200, 2, 0])
    drawn = jax.jit(Chooser(lambda x: x, None, 4).sample.__call__)(np.tile(logits, (20_000, 1)), jax.random.key(0))
    np.testing.assert_allclose(np.bincount(drawn) / 20_000, special.softmax(logits), atol=0.01)


def test_a_continuous_policy_is_gaussian_in_units_of_its_box():
    chooser = Chooser(lambda x: x, np.log(np.float32([0.5, 2])), Box((0, -np.inf), (4, np.inf)))
    log_policy, entropy = jax.jit(lambda *given: chooser.assess(*given))(np.float32([0.2, 1]), np.float32([3, -1]))
    gaussian = stats.norm([0.2, 1], [0.5, 2])
    assert log_policy == pytest.approx(gaussian.logpdf([0.5, -1]).sum())
    assert entropy == pytest.approx(gaussian.entropy().sum())
