import networkx as nx
import numpy as np
import pytest

from populace import DataError, InputError, networks
from populace.networks import NetworkGame, grow, train
from populace.networks.learners import dqn, shared, shared_training
from populace.networks.learners.features import describe_moves
from populace.networks.moves import legal_moves
from populace.networks.players import Turn
from populace.runtime.saving import save_archive

GRAPH = nx.connected_watts_strogatz_graph(40, 4, 0.2, seed=0)


@pytest.fixture(scope="module")
def trained():
    return train(NetworkGame(core=20), episodes=80)


def turn_and_moves(graph, weights, agents):
    game = NetworkGame(graph, bonding=weights)
    return Turn(game.start(), game.weights, 1), legal_moves(game.network, np.array(agents))


def scores_by_target(policy, graph, weights, agent):
    turn, moves = turn_and_moves(graph, weights, [agent])
    return dict(zip(moves.targets, policy.scores(turn, moves, None), strict=True))


def assert_is_gradient(found, loss, parameters):
    rng = np.random.default_rng(0)
    for name, array in parameters.items():
        step = 1e-7 * rng.normal(size=array.shape)
        slope = (loss(parameters | {name: array + step}) - loss(parameters | {name: array - step})) / 2
        assert (found[name] * step).sum() == pytest.approx(slope, rel=1e-4), name


def test_the_shared_network_meets_the_three_predictions(trained):
    def mean(measure, **settings):
        games = [grow(NetworkGame(seed=seed, **settings), trained, seed=seed) for seed in range(4)]
        return np.mean([growth.measures.figures[measure] for growth in games])

    assert mean("modularity", bonding=1) > 0.77  # Random play gives 0.63.
    assert mean("path_length", bonding=0) < 3.2  # Random play gives 3.7.
    assert mean("core_betweenness_ratio", core=20) > 3


def test_trained_bridgers_beat_random_players(trained):
    game = NetworkGame(core=range(0, 100, 20))
    earned = np.mean([grow(game, trained, others="random", seed=seed).capital[game.core] for seed in range(30)])
    assert earned > 0.042  # Random play earns 0.027.


@pytest.mark.parametrize("method", ["learned", "dqn"])
def test_a_policy_is_blind_beyond_two_hops(method):
    policy, weights = train(NetworkGame(GRAPH), method, episodes=0), np.linspace(0, 1, 40)
    view = nx.ego_graph(GRAPH, 7, radius=2)
    bare = nx.compose(nx.empty_graph(40), view)
    hidden = np.where(np.isin(np.arange(40), list(view)), weights, 0.5)
    assert scores_by_target(policy, bare, hidden, 7) == pytest.approx(scores_by_target(policy, GRAPH, weights, 7))


def test_the_shared_network_ignores_node_numbers_even_round_a_hub(trained):
    graph = nx.barabasi_albert_graph(400, 8, seed=0)
    hub, renumber = max(graph, key=graph.degree), np.random.default_rng(0).permutation(400).tolist()
    assert graph.degree[hub] > 64
    before = scores_by_target(trained, graph, 0.3, hub)
    after = scores_by_target(trained, nx.relabel_nodes(graph, dict(enumerate(renumber))), 0.3, renumber[hub])
    assert {renumber[node]: score for node, score in before.items()} == pytest.approx(after, abs=1e-3)


def test_training_on_parts_of_a_large_graph_serves_the_whole():
    game = NetworkGame(600, steps=4)
    assert grow(game, episodes=30).capital.mean() > grow(game, "random").capital.mean() + 0.08


def test_a_mixed_weight_means_the_same_in_a_part_as_in_the_whole():
    graph = nx.connected_watts_strogatz_graph(1200, 4, 0.1, seed=0)
    policy = train(NetworkGame(graph, steps=2, bonding=0.5), episodes=60)
    turn, moves = turn_and_moves(grow(NetworkGame(graph, steps=1), "random").network, 0.5, range(0, 1200, 8))
    gains = moves.centred(turn.position.gains(moves, turn.weights))
    taken = moves.best(policy.scores(turn, moves, None), np.random.default_rng(0))
    assert gains[taken].mean() > 0.7 * moves.highest(gains).mean()


def test_the_shared_gradient_is_that_of_the_expected_gain():
    rng, (_, moves) = np.random.default_rng(0), turn_and_moves(GRAPH, 1, range(6))
    parameters = {name: rng.normal(0, 0.2, shape) for name, shape in shared.SHAPES.items()}
    inputs, gains = rng.normal(size=(len(moves.targets), 41)), rng.normal(size=len(moves.targets))

    def loss(p):
        hidden = np.maximum(np.maximum(inputs @ p["first"] + p["first_bias"], 0) @ p["second"] + p["second_bias"], 0)
        odds = np.exp(hidden @ p["last"])
        chance = odds / np.bincount(moves.movers, odds)[moves.movers]
        return -chance @ (gains - shared_training._ENTROPY * np.log(chance)) / 6

    assert_is_gradient(shared_training.gradient(parameters, inputs, moves, gains), loss, parameters)


def thesis_q(p, agent, target, weights):
    """Equations 4.8 and 4.9, on a dense ego graph."""
    distance = nx.single_source_shortest_path_length(GRAPH, agent, 2)
    adjacency = nx.to_numpy_array(GRAPH, nodelist=list(distance))
    features, mu = np.array([[weights[node], distance[node]] for node in distance]), np.zeros((len(distance), 32))
    for _ in range(4):
        mu = np.maximum(features @ p["node"] + adjacency @ mu @ (0.25 * p["neighbours"]), 0)
    joined = np.r_[mu.sum(0) @ (0.05 * p["pool"]), mu[list(distance).index(target)] @ p["target"]]
    return np.maximum(joined, 0) @ np.r_[p["pool_out"], p["target_out"]]


def test_the_dqn_follows_the_thesis_equations():
    weights, policy = np.arange(40) / 64, train(NetworkGame(GRAPH), "dqn", episodes=0)
    own = {name: array.astype(float) for name, array in policy.of(0).items()}
    assert sum(array.size for array in own.values()) == 3200
    turn, moves = turn_and_moves(GRAPH, weights, [3, 9, 20])
    batch = dqn.side_by_side(policy.observe(turn, moves))
    expected = [thesis_q(own, i, j, weights) for i, j in zip(moves.movers, moves.targets, strict=True)]
    np.testing.assert_allclose(dqn.q_values(own, batch), expected, 1e-9)

    actions, aims = np.array([0, 2, 1]), np.array([0.5, -1, 2])
    taken = list(zip(moves.agents, moves.targets[moves.offsets[:-1] + actions], strict=True))

    def loss(p):
        return np.mean((np.array([thesis_q(p, i, j, weights) for i, j in taken]) - aims) ** 2) / 2

    assert_is_gradient(dqn.gradient(own, batch, actions, aims), loss, own)


def test_the_dqn_learns_to_bond():
    game = NetworkGame(60, core=range(0, 60, 5), core_weight=1)
    policy = train(game, "dqn", episodes=50, others="random", clock=True)

    def earned(player):
        return np.mean([grow(game, player, others="random", seed=seed).capital[game.core] for seed in range(15)])

    assert earned(policy) > earned("random") + 0.01


@pytest.mark.parametrize("method", ["learned", "dqn"])
def test_a_saved_policy_plays_alike_on_another_graph(method, tmp_path):
    policy = train(NetworkGame(40, steps=2), method, episodes=2)
    policy.save(tmp_path / "policy")
    expected = grow(NetworkGame(GRAPH), policy).edges.tolist()
    for again in (networks.load_policy(tmp_path / "policy"), tmp_path / "policy", str(tmp_path / "policy")):
        assert grow(NetworkGame(GRAPH), again).edges.tolist() == expected


def test_a_policy_is_a_name_a_file_or_a_player():
    assert grow(NetworkGame(10), "DQN", episodes=0).player.name == "dqn"
    with pytest.raises(InputError, match="A policy is a name"):
        grow(NetworkGame(10), networks.Greedy)


def test_the_features_match_their_definitions():
    weights, agent = np.linspace(0, 1, 40), 7
    turn, moves = turn_and_moves(GRAPH, weights, [agent])
    view, friends, targets = nx.ego_graph(GRAPH, agent, 2, center=False), set(GRAPH[agent]), set(moves.targets)
    walkers = [{node: float(node in friends) for node in view}]
    for _ in range(4):
        leaving = {node: count / (view.degree[node] + (node in friends)) for node, count in walkers[-1].items()}
        walkers.append({node: sum(leaving[other] for other in view[node]) for node in view})
    met = {node: sum(step[node] for step in walkers[1:]) for node in view}
    inner, outer = ({node: len(group & set(view[node])) for node in view} for group in (friends, targets))
    for target, row in zip(moves.targets, describe_moves(turn.position.network, moves, weights), strict=True):
        via, near = (list(group & set(view[target])) for group in (friends, targets))
        expected = [
            len(friends), len(targets), len(via), len(near), weights[target],
            sum(1 / GRAPH.degree[node] for node in via), np.mean([inner[node] for node in via]),
            np.mean([outer[node] for node in via]), weights[via].mean(), min(inner[node] for node in via),
            max(outer[node] for node in via), min(met[node] for node in via),
            sum(inner[node] for node in near), sum(1 / view.degree[node] for node in near),
            sum(outer[node] for node in near), met[target], 10 * walkers[-1][target] / view.degree[target],
            *(len(friends - set(nx.ego_graph(view, target, steps))) for steps in (2, 3, 4)),
        ]  # fmt: skip
        np.testing.assert_allclose(np.exp(row) - 0.05, expected, 1e-4, 1e-5)


def test_a_dqn_needs_as_many_nodes_as_it_has_networks():
    with pytest.raises(InputError, match="each of 10 agents"):
        grow(NetworkGame(12), train(NetworkGame(10), "dqn", episodes=0))


def test_a_policy_file_with_wrong_shapes_is_refused(tmp_path):
    arrays = {name: np.zeros(3) for name in shared.SHAPES}
    save_archive(tmp_path / "policy", "network policy", {"learner": "shared", "episodes": 1}, arrays)
    with pytest.raises(DataError, match="damaged"):
        networks.load_policy(tmp_path / "policy")
