import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from populace import DataError
from populace.networks import NetworkGame, read_network

NAMED = [("ann", "bob"), ("bob", "cy"), ("cy", "ann"), ("cy", "dee")]


def links(network):
    return {frozenset(network.names[node] for node in link) for link in network.edges}


@pytest.mark.parametrize(
    "text",
    [
        "source,target\nann,bob\nbob,cy\ncy,ann\ncy,dee\n",
        "Weight;To;From\n1;ann;bob\n2;bob;cy\n1;cy;ann\n1;cy;dee\n",
        "ann,bob\nbob,cy\ncy,ann\ncy,dee\n",
        "ann bob\nbob cy\ncy  ann\ncy dee\n",
        "# friends\n% of 2020\nann bob {}\nbob cy {'weight': 2}\ncy ann {}\ncy dee {}\n",
        "# Directed graph\n# FromNodeId\tToNodeId\nann\tbob\nbob\tcy\ncy\tann\ncy\tdee\n",
        "id,person,friend\n1,ann,bob\n2,bob,cy\n3,cy,ann\n4,cy,dee\n",
        ",person,friend\n1,ann,bob\n2,bob,cy\n3,cy,ann\n4,cy,dee\n",
    ],
)
def test_edge_lists_as_people_write_them(text, tmp_path):
    (tmp_path / "links.txt").write_text(text)
    assert links(read_network(tmp_path / "links.txt")) == set(map(frozenset, NAMED))


@pytest.mark.parametrize(
    "graph",
    [NAMED, nx.Graph(NAMED), nx.MultiDiGraph(NAMED * 2), igraph.Graph.TupleList(NAMED), pd.DataFrame(NAMED)],
)
def test_graph_objects(graph):
    assert links(read_network(graph)) == set(map(frozenset, NAMED))


def test_graphml_from_networkx_and_igraph(tmp_path):
    nx.write_graphml(nx.Graph(NAMED), tmp_path / "a.graphml")
    igraph.Graph.TupleList(NAMED).write_graphml(str(tmp_path / "b.graphml"))
    assert links(read_network(tmp_path / "a.graphml")) == links(read_network(tmp_path / "b.graphml"))
    assert links(read_network(tmp_path / "a.graphml")) == set(map(frozenset, NAMED))


def test_nodes_named_from_zero_keep_their_numbers(tmp_path):
    pairs = [(10, 0), *((node, node + 1) for node in range(9, -1, -1))]
    nx.write_edgelist(nx.Graph(pairs), tmp_path / "links.edges")
    np.savetxt(tmp_path / "links.txt", pairs)
    for graph in (tmp_path / "links.edges", tmp_path / "links.txt", nx.Graph(pairs)):
        assert read_network(graph).edges.tolist() == sorted(map(sorted, pairs))


def test_names_stay_as_typed(tmp_path):
    (tmp_path / "links.csv").write_text("source,target\n007,7\n7,NA\n7,a b\n007,a\u00a0b\n", "utf-8")
    assert read_network(tmp_path / "links.csv").names == ["007", "7", "NA", "a b"]


def test_a_number_is_one_node_however_it_is_written():
    assert read_network([("1e+05", "7"), ("100000", "8"), ("7.0", "8")]).names == [7, 8, 100000]
    assert read_network([("007", "7"), ("7", "8")]).names == ["007", "7", "8"]
    with pytest.raises(DataError, match="ambiguous"):
        read_network([("1,000", "1"), ("1", "2")])


def test_other_spellings_of_a_name_are_one_node():
    network = read_network([("Ann", "Bob"), ("bob", "Dee"), ("Dee.", "Ann"), ("a1", "A1")])
    assert network.names == ["A1", "Ann", "Bob", "Dee", "a1"]
    assert "read as one node: 2" in repr(network)


def test_a_top_row_of_codes_is_a_link_though_its_nodes_have_no_other(tmp_path):
    (tmp_path / "links.csv").write_text("u8,u9\nu1,u2\nu2,u10\n")
    assert len(read_network(tmp_path / "links.csv").edges) == 3


def test_a_stray_word_among_numbered_nodes_is_named():
    assert "nodes too: 'l2'" in repr(read_network([*((node, node + 1) for node in range(20)), (3, "l2")]))


def test_self_links_and_repeats_are_dropped_and_named():
    network = read_network([*NAMED, ("bob", "ann"), ("dee", "dee")])
    assert len(network.edges) == 4
    assert "Self-links dropped: 1 (the first at node 'dee')" in repr(network)
    assert "counted once: 1" in repr(network)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("links.csv", "source,target\nann,bob\ncy,\n", "no 'target'"),
        ("links.csv", "source,target\nann,ann\n", "no link between two different"),
        ("links.csv", "source,target\n1,2\n2,NA\n", "'NA' among numbered nodes"),
        ("links.csv", "source,target\n1,2\n2,#REF!\n", "'#REF!' among numbered nodes"),
        ("links.csv", "name\nann\nbob\n", "two ends"),
        ("links.csv", "kind,person,friend\nmail,ann,bob\n", "Cannot tell"),
        ("links.csv", "0,1,1,0\n1,0,1,0\n1,1,0,1\n0,0,1,0\n", "adjacency matrix"),
        ("links.txt", "ann bob\nbob van cy\n", "3 cells"),
        ("links.graphml", "<graphml><graph>", "not readable GraphML"),
    ],
)
def test_bad_files_name_the_cause(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(DataError, match=message):
        read_network(tmp_path / name)


def test_weights_follow_names(tmp_path):
    (tmp_path / "weights.csv").write_text("node,weight\ndee,0\ncy,0.25\nbob,0.5\nann,1\n")
    mapping = {"dee": 0, "cy": 0.25, "bob": 0.5, "ann": 1}
    for weights in (tmp_path / "weights.csv", mapping, pd.Series(mapping)):
        assert NetworkGame(NAMED, bonding=weights).weights.tolist() == [1, 0.5, 0.25, 0]


def test_a_weight_table_may_spell_a_name_in_another_way():
    table = pd.DataFrame({"node": ["Dee", "cy", "bob.", "ANN"], "weight": [0, 0.25, 0.5, 1]})
    assert NetworkGame(NAMED, bonding=table).weights.tolist() == [1, 0.5, 0.25, 0]
    with pytest.raises(DataError, match="'dee' has more than one weight"):
        NetworkGame(NAMED, bonding=table.replace("cy", "dee"))
