"""`populace network`."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from populace.cli.options import JsonFlag, Seed, at_most_one
from populace.cli.output import check_outputs, show
from populace.errors import InputError
from populace.runtime.arguments import spelled

app = App(name="network", help="Grow, measure and explain social networks.")

Source = Annotated[str | None, Parameter(help="The edge list's column of sources, if its name does not say so.")]
Target = Annotated[str | None, Parameter(help="The edge list's column of targets.")]
Restart = Annotated[float, Parameter(help="The chance at each step that bonding's random walk starts again.")]
Raw = Annotated[bool, Parameter(help="Count bridging in pairs of nodes, not as a share of all pairs.")]


@app.command(sort_key=0)
def grow(
    *,
    nodes: int | None = None,
    steps: int = 5,
    bonding: float | None = None,
    core: int = 0,
    policy: str = "learned",
    seed: Seed = 0,
    out: Path | None = None,
    picture: Path | None = None,
    history: Path | None = None,
    graph: Path | None = None,
    source: Source = None,
    target: Target = None,
    weights: Path | None = None,
    others: str | None = None,
    episodes: int | None = None,
    out_policy: Path | None = None,
    temperature: float | None = None,
    sequential: bool = False,
    passing: bool = False,
    restart: Restart = 0.15,
    raw: Raw = False,
    as_json: JsonFlag = False,
) -> None:
    """Grow a network whose members each make one link a round, for bonding or bridging capital.

    Args:
        nodes: The size of the starting ring, 100 unless given.
        steps: The number of rounds.
        bonding: Everyone's weight on bonding, from 0 (bridgers) to 1 (bonders, the default).
        core: Give this many random agents the weight 1/700.
        policy: learned (one shared network), greedy, random, untrained, dqn (the thesis's), or the
            file of a saved one.
        out: Write the final graph, as an edge list (.csv) or as .graphml.
        picture: Draw every round to this .png, .svg or .pdf file.
        history: Write each choice with its time, as `network fit` reads them.
        graph: Start from this edge list or GraphML file instead of a ring.
        weights: A table with each node's weight on bonding, in the columns node and weight.
        others: The policy of the agents outside the core, if it is another.
        episodes: How many games a learner trains for.
        out_policy: Save the trained policy.
        temperature: For greedy play, add this much logit noise to the gains.
        sequential: Agents move one at a time, not all at once.
        passing: Greedy agents make no link that would cost them capital.
    """
    from populace import networks

    _import_igraph_alone()
    at_most_one({"--nodes": nodes, "--graph": graph})
    at_most_one({"--bonding": bonding, "--weights": weights})
    untaught = spelled(policy, ("greedy", "random"))
    if temperature is not None and untaught != "greedy":
        raise InputError("--temperature is for --policy greedy.")
    if out_policy and untaught:
        raise InputError(f"A {untaught} player learns nothing, so there is nothing to save. Leave out --out-policy.")
    check_outputs([out, picture, history, out_policy], [graph, weights, policy, others])
    if picture:
        from populace.networks.pictures import check_picture_name

        check_picture_name(picture)

    def compute() -> networks.Growth:
        ring_size, weight = 100 if nodes is None else nodes, 1.0 if bonding is None else bonding
        game = networks.NetworkGame(
            networks.read_network(graph, source=source, target=target) if graph else ring_size,
            steps=steps, bonding=weights or weight, core=core, restart=restart, normalised=not raw,
            sequential=sequential, passing=passing, seed=seed,
        )  # fmt: skip
        player = networks.Greedy(temperature) if temperature else policy
        growth = networks.grow(game, player, others=others, episodes=episodes, seed=seed)
        if out_policy:
            growth.player.save(out_policy)  # ty: ignore[missing-attribute]
        for path, write in ((out, growth.write), (history, growth.write_history), (picture, growth.draw)):
            if path:
                write(path)
        return growth

    show(compute, as_json)


@app.command(sort_key=1)
def measure(
    file: Path,
    /,
    *,
    source: Source = None,
    target: Target = None,
    core_node: list[str] | None = None,
    out: Path | None = None,
    gains: Path | None = None,
    restart: Restart = 0.15,
    raw: Raw = False,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Measure a graph's structure, and its members' bonding and bridging capital.

    Args:
        file: An edge list or a GraphML file.
        core_node: A member of the core; may be repeated. By default the core is the most central k-core.
        out: Write a table of each node's capitals and community.
        gains: Write a table of the exact gains of every link between nodes two steps apart.
    """
    from populace import networks

    _import_igraph_alone()
    check_outputs([out, gains], [file])

    def compute() -> networks.Measures:
        network = networks.read_network(file, source=source, target=target)
        exact = networks.link_gains(network, restart=restart, normalised=not raw) if gains else None
        measures = networks.measure(network, core=core_node, restart=restart, normalised=not raw, seed=seed)
        if gains and exact:
            exact.write(gains)
        if out:
            measures.write(out)
        return measures

    show(compute, as_json)


@app.command(sort_key=2)
def fit(
    file: Path,
    /,
    *,
    source: Source = None,
    target: Target = None,
    time: str | None = None,
    time_format: str | None = None,
    restart: Restart = 0.15,
    raw: Raw = False,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Infer from time-stamped links how much people weigh bonding against bridging.

    Args:
        file: A table of source, target and time, where the source chose the link.
        time: The column of times, if its name does not say so.
        time_format: How dates are spelled, such as %d/%m/%Y, where that is ambiguous.
    """
    from populace import networks

    columns: dict[str, Any] = {"source": source, "target": target, "time": time, "time_format": time_format}
    show(lambda: networks.fit(file, **columns, restart=restart, normalised=not raw, seed=seed), as_json)


def _import_igraph_alone() -> None:
    """igraph imports pyplot if it can, which takes a third of a second. No command uses igraph's own drawing."""
    if "matplotlib" not in sys.modules:
        sys.modules["matplotlib"] = None  # ty: ignore[invalid-assignment]
        try:
            import_module("igraph")
        finally:
            del sys.modules["matplotlib"]
