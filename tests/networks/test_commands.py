import subprocess
import sys

import networkx as nx
import polars as pl
import pytest

from populace import networks
from populace.experiments import networks as experiment


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_grow_prints_the_graph_that_python_grows(cli):
    found = cli("network", "grow", "--nodes", 40, "--core", 5, "--policy", "greedy", "--seed", 3, "--json").json
    assert found == networks.grow(networks.NetworkGame(40, core=5, seed=3), "greedy", seed=3).to_dict()
    graph = nx.Graph(found["edges"])
    assert found["path_length"] == pytest.approx(nx.average_shortest_path_length(graph))
    assert found["clustering"] == pytest.approx(nx.average_clustering(graph))
    assert found["weights"] == [1 / 700 if node in found["core"] else 1 for node in range(40)]
    assert len(found["core"]) == 5


@pytest.mark.parametrize("out", ["grown.csv", "grown.graphml"])
def test_a_saved_policy_grows_a_users_graph_and_the_result_can_be_measured(cli, tmp_path, out):
    nx.write_graphml(nx.relabel_nodes(nx.florentine_families_graph(), {"Medici": "=Medici & <co>"}), "families.graphml")
    assert cli("network", "grow", "--nodes", 20, "--episodes", 2, "--out-policy", "policy.npz").code == 0
    grown = cli(
        "network", "grow", "--graph", "families.graphml", "--policy", "policy.npz", "--steps", 2, "--out", out, "--json"
    )
    measured = cli("network", "measure", out, "--out", "nodes.csv", "--gains", "gains.csv", "--json").json
    assert dict(zip(measured["names"], measured["bonding"], strict=True)) == pytest.approx(
        dict(zip(grown.json["names"], grown.json["bonding"], strict=True))
    )
    assert "=Medici & <co>" in measured["names"]
    assert pl.read_csv("nodes.csv")["bridging"].to_list() == pytest.approx(measured["bridging"])
    assert pl.read_csv("gains.csv").columns == ["agent", "target", "bonding", "bridging"]


def test_every_round_is_drawn(cli, tmp_path):
    assert cli("network", "grow", "--nodes", 20, "--steps", 3, "--policy", "random", "--picture", "a.svg").code == 0
    assert all(title in (tmp_path / "a.svg").read_text() for title in ("Start: 20 links", "Round 1", "Round 3"))


def test_fit_reads_the_history_that_grow_writes(cli):
    cli("network", "grow", "--policy", "greedy", "--temperature", 0.004, "--bonding", 0.6, "--history", "links.csv")
    found = cli("network", "fit", "links.csv", "--json").json
    assert found["converged"]
    assert found["weight"]["estimate"] == pytest.approx(0.6, abs=3 * found["weight"]["std_error"])
    assert found["choices"] == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("grow --policy gredy", "Did you mean 'greedy'"),
        ("grow --policy runs/mine", "no policy 'runs/mine', and no file of that name"),
        ("grow --policy absent.npz", "Could not open 'absent.npz'"),
        ("grow --core 5 --others absent.npz", "Could not open 'absent.npz'"),
        ("grow --bonding 2", "between 0"),
        ("grow --nodes 0", "from 3 up"),
        ("grow --seed -1", "seed"),
        ("grow --nodes 10 --graph links.csv", "not both"),
        ("grow --others random", "no core"),
        ("grow --picture a.txt", ".png"),
        ("grow --out missing/a.csv", "no folder"),
        ("grow --policy Greedy --out-policy a", "nothing to save"),
        ("grow --policy links.csv", "not a saved network policy"),
        ("measure absent.csv", "no file"),
        ("measure absent.graphml", "Could not open"),
        ("measure links.csv --out links.csv", "already an input"),
        ("measure links.csv --core-node anne", "Did you mean 'ann'"),
        ("fit links.csv", "--time"),
    ],
)
def test_bad_input_exits_with_2(cli, tmp_path, arguments, message):
    (tmp_path / "links.csv").write_text("source,target\nann,bob\nbob,cy\n")
    outcome = cli("network", *arguments.split())
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err


def test_a_refused_measure_writes_nothing(cli, tmp_path):
    (tmp_path / "links.csv").write_text("source,target\nann,bob\nbob,cy\n")
    assert cli("network", "measure", "links.csv", "--gains", "gains.csv", "--core-node", "anne").code == 2
    assert not (tmp_path / "gains.csv").exists()


def test_a_fresh_process_draws_though_igraph_loads_without_matplotlib(tmp_path):
    program = "from populace.cli.app import main; main()"
    arguments = ["network", "grow", "--nodes", "10", "--policy", "random", "--picture", "a.svg"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    assert "Round 5" in (tmp_path / "a.svg").read_text()


def test_the_experiment_sets_four_players_side_by_side(tmp_path):
    runs = experiment.runs(quick=True)
    cases = {tuple(run.arguments.get(key) for key in ("prediction", "steps", "player")) for run in runs}
    assert cases >= {
        (prediction, steps, player)
        for prediction in ("communities", "small world", "core of 20")
        for steps in (2, 5, 8)
        for player in ("random", "untrained", "greedy", "learned")
    }
    some = [run for run in runs if run.arguments.get("steps", 5) == 5 and run.arguments.get("player") != "untrained"]
    records = [record for run in some for record in run.function(**run.arguments)]
    modularity = {record["method"]: record["value"] for record in records if record["measure"] == "modularity"}
    assert modularity["learned"] > modularity["random"] + 0.05
    assert experiment.draw(records, tmp_path)[0].stat().st_size > 0
