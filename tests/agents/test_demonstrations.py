import numpy as np
import polars as pl
import pytest
from oracles.worlds import Corridor, Leavers

from populace import DataError, agents
from populace.agents.alignment import as_rollout


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_in_any_order_gives_back_the_recorded_play(tmp_path, suffix):
    world = agents.load_world(Leavers)
    (played,) = world.play(world.random_actors(), 5, 0)
    agents.record(world, "random", 5).save(tmp_path / f"shown.{suffix}")
    table = getattr(pl, f"read_{suffix}")(tmp_path / f"shown.{suffix}")
    for source in (tmp_path / f"shown.{suffix}", table.sort("episode", "step", descending=[False, True])):
        (read,) = as_rollout(agents.read_demonstrations(source), world)
        np.testing.assert_array_equal(read.acted, played.acted)
        np.testing.assert_array_equal(read.present, played.present)
        np.testing.assert_array_equal(read.actions[read.acted], played.actions[played.acted])
        np.testing.assert_array_equal(read.observations[read.present], played.observations[played.present])


def test_agents_of_different_sizes_share_a_table_and_columns_go_by_number():
    rows = [
        {"episode": "a", "step": step, "agent": name, "action": 1, **{f"obs_{k}": float(k) for k in range(size)}}
        for step in (1, 2)
        for name, size in (("listener_0", 11), ("speaker_0", 3))
    ]
    table = pl.DataFrame(rows)
    shown = agents.read_demonstrations(table[sorted(table.columns)])
    speaker, listener = as_rollout(shown, agents.load_world("communication"))
    np.testing.assert_array_equal(speaker.observations[0, 0, 0], range(3))
    np.testing.assert_array_equal(listener.observations[0, 0, 0], range(11))
    np.testing.assert_array_equal(listener.acted[:, 0, 0], [True, False])  # The last step has no outcome.


@pytest.mark.parametrize("places", [[0, 1, 2, 3], [0, 1, 2, 3, 4]])
@pytest.mark.parametrize("terminated", [True, False])
def test_arrays_with_or_without_the_last_observation_keep_how_the_episode_ended(places, terminated):
    shown = agents.Demonstrations.from_arrays([places], [[1, 1, 1, 1]], terminated=terminated)
    (steps,) = as_rollout(shown, agents.load_world(Corridor))
    assert steps.acted.sum() == (4 if terminated or len(places) == 5 else 3)
    assert (steps.acted & ~steps.present[1:]).sum() == terminated


@pytest.mark.parametrize(
    ("world", "observations", "actions", "message"),
    [
        ("CartPole-v1", np.zeros((1, 3, 5)), np.zeros((1, 2)), "observations of 'agent' have 5 numbers.* have 4"),
        ("CartPole-v1", np.zeros((1, 3, 4)), [[0, 2]], r"step 1 .* action \[2\].* from \[0\] to \[1\]"),
        ("CartPole-v1", np.zeros((1, 3, 4)), [[0, 0.5]], r"action \[0.5\].* whole numbers"),
        ("CartPole-v1", np.zeros((1, 3, 4)), np.zeros((1, 2, 2)), "actions of 'agent' have 2 numbers"),
        ("CartPole-v1", np.zeros((1, 3, 4)), [[0, 1]], "stops after 2 of 500 steps"),
        ("CartPole-v1", np.zeros((1, 5, 4)), [[0, 1]], "as many observations as actions"),
        ("CartPole-v1", np.full((1, 3, 4), np.nan), [[0, 1]], "missing or infinite observation"),
        ("Pendulum-v1", np.zeros((1, 3, 3)), [[0, 2.5]], r"action \[2.5\].* from \[-2\] to \[2\]"),
        (Corridor, [[0, 7]], [[1]], "observes 7"),
        ("keep-away", {"agent_0": [[0]], "bob": [[0]]}, {"agent_0": [[0]], "bob": [[0]]}, "'bob'.* lack 'adversary_0'"),
    ],
)
def test_demonstrations_that_do_not_fit_are_refused_with_the_mismatch_named(world, observations, actions, message):
    with pytest.raises(DataError, match=message):
        agents.fit(world, agents.Demonstrations.from_arrays(observations, actions))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": [0, 1, 1]}, "more than one row"),
        ({"step": [0, 1, 3]}, "gap"),
        ({"step": [0, 0.5, 1]}, "whole numbers"),
        ({"action": [1, None, 1]}, "has no action"),
        ({"place": ["0", "one", "2"]}, "'one' in data row 2"),
        ({"terminated": ["no", "maybe", "no"]}, "'maybe'"),
        ({"terminated": [True, False, False]}, "acts again"),
        ({"episode": [1, None, 1]}, "Every row needs one"),
    ],
)
def test_a_faulty_table_is_refused_with_its_place(change, message):
    with pytest.raises(DataError, match=message):
        agents.read_demonstrations(
            {"episode": [1, 1, 1], "step": [0, 1, 2], "place": [0, 1, 2], "action": [1, 1, 1]} | change
        )
