import numpy as np
import pytest

from populace.learning.evidence import Evidence, blurred, remember

FRESH = 1000


def filled(rows, value):
    return Evidence(*(np.full((rows, 1), value, np.float32) for _ in Evidence._fields))


@pytest.mark.parametrize("lasting", [0, 2 * FRESH])
def test_the_memory_holds_the_latest_rounds_and_an_even_sample_of_all(lasting):
    memory, rng = filled(8 * FRESH, -1), np.random.default_rng(0)
    for number in range(100):
        remember(memory, filled(FRESH, number), number, lasting, rng)
    assert set(memory.state[lasting:, 0]) == set(range(92 + lasting // FRESH, 100))
    by_quarter = np.bincount(memory.state[:lasting, 0].astype(int) // 25, minlength=4)
    assert by_quarter == pytest.approx([lasting / 4] * 4, rel=0.15)
    np.testing.assert_array_equal(memory.action, memory.state)


def test_blur_moves_both_ends_of_a_step_together_and_leaves_the_choice_alone():
    steps = blurred(filled(10_000, 1), 0.3, np.random.default_rng(0))
    assert (steps.state.std(), steps.reward_input.std()) == pytest.approx((0.3, 0.3), rel=0.05)
    np.testing.assert_array_equal(steps.state, steps.next_state)
    assert np.ptp(steps.action) == np.ptp(steps.policy_input) == 0
