import jax
import numpy as np
import pytest

from populace.learning.discriminator import airl_logit, discriminator_loss


def test_the_logit_gives_the_papers_discriminator():
    reward, potential, following, chance = 0.3, -1.0, 2.0, 0.25
    f = reward + 0.9 * following - potential
    logit = airl_logit(reward, potential, following, np.log(chance), 0.9)
    assert 1 / (1 + np.exp(-logit)) == pytest.approx(np.exp(f) / (np.exp(f) + chance))


def test_the_loss_is_least_at_the_log_ratio_of_weights_and_ignores_steps_of_no_weight():
    expert, sampled = np.array([3.0, 1.0, 0.0]), np.array([1.0, 5.0, 0.0])
    best = np.array([np.log(3), np.log(1 / 5), np.inf], np.float32)
    slope = jax.jit(jax.grad(lambda logits: discriminator_loss(logits, logits, expert, sampled)))(best)
    np.testing.assert_allclose(slope, 0, atol=1e-7)
