import numpy as np
from scipy.spatial import KDTree

from populace import bandits
from populace.bandits import Bandit
from populace.bandits.history import Lesson
from populace.bandits.methods.neighbours import Neighbours


def neighbours_of(inputs, heads, rewards, arms):
    """All rows but the last, which is the lesson's fresh one."""
    rows = np.arange(len(inputs))
    slices = Neighbours.of(Lesson(inputs, rows, heads, 0 * rows, 1.0 * rewards, 1, np.random.default_rng(0)), arms)
    try:
        while True:
            next(slices)
    except StopIteration as end:
        return end.value


def clusters(rows, arms, idle_columns):
    rng = np.random.default_rng(0)
    labels = rng.integers(arms, size=rows)
    telling = rng.normal(size=(arms, 6))[labels] + 0.25 * rng.normal(size=(rows, 6))
    return np.hstack([telling, rng.normal(size=(rows, idle_columns))]).astype(np.float32), labels


def test_the_voters_are_the_nearest_of_the_latest_rows_in_order():
    """Each row has an arm of its own, so the votes show the ranks. The ring has wrapped."""
    rng = np.random.default_rng(0)
    inputs, asked = rng.normal(size=(300, 5)).astype(np.float32), rng.normal(size=(7, 5)).astype(np.float32)
    neighbours = neighbours_of(inputs[:101], np.arange(101), np.ones(101), 300)
    neighbours.add(inputs[100:], np.arange(100, 300), np.ones(200))
    oldest = 300 - len(neighbours.heads)
    tree = KDTree(inputs[oldest:, neighbours.columns] * neighbours.scales)
    nearest = tree.query(asked[:, neighbours.columns] * neighbours.scales, 16)[1]
    votes = neighbours.vote(asked)
    np.testing.assert_array_equal(np.argsort(-votes[:, oldest:])[:, :16], nearest)
    np.testing.assert_allclose(votes.sum(axis=1), 1)
    np.testing.assert_array_equal(neighbours.wins, np.arange(300) >= oldest)


def test_columns_that_tell_nothing_hardly_count():
    inputs, labels = clusters(600, 8, idle_columns=100)
    neighbours = neighbours_of(inputs[:400], labels[:400], np.ones(400), 8)
    assert sorted(neighbours.columns[:6]) == list(range(6))
    assert (neighbours.vote(inputs[400:]).argmax(axis=1) == labels[400:]).mean() > 0.95


def test_the_vote_saves_mistakes_among_many_arms(monkeypatch):
    inputs, labels = clusters(1200, 15, idle_columns=40)
    table = {"label": labels, **{str(column): cells for column, cells in enumerate(inputs.T)}}
    with_vote = bandits.run(table).regret
    monkeypatch.setattr("populace.bandits.methods.inlucb._LEAST_VOTE", 1.0)
    assert with_vote < 0.8 * bandits.run(table).regret


def test_the_vote_drops_out_where_most_arms_pay():
    bandit, rng = Bandit(4), np.random.default_rng(0)
    for context in rng.normal(size=(2000, 3)):
        bandit.update(bandit.choose(context), rng.random() < 0.8)
    assert bandit._policy.model.notes.neighbours is None


def test_a_bandit_from_before_the_vote_goes_on(request):
    bandit = Bandit.load(request.config.rootpath / "tests/saved/format-1/bandit.npz")
    hits = []
    for context in np.random.default_rng(1).normal(size=(300, 2)):
        decision = bandit.choose(context)
        hits.append((decision.arm == "right") == (context[0] > 0))
        bandit.update(decision, hits[-1])
    assert np.mean(hits) > 0.9
    assert bandit._policy.model.notes.vote_trust.spread > 0
