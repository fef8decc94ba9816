"""Line a panel up with a game: its labels, its clock and what it forbids."""

from dataclasses import replace

import jax
import numpy as np
import polars as pl

from populace.core.transitions import Dense, Moves, Sparse, Transition
from populace.errors import DataError, listing, suggestion
from populace.games.arena import GameArena
from populace.games.game import Game
from populace.inverse.setting import FixedTransition
from populace.tables.labels import match_labels
from populace.tables.panel import Label, Panel

_LABELLED = {
    "state": "state", "next": "state", "previous_state": "state", "action": "action", "previous_action": "action",
    "type": "type",
}  # fmt: skip
_TABLES = ("choices", "present", "joining", "leaving", "transitions", "lagged")


def fixed_transition(game: Game) -> FixedTransition | None:
    """The game's transition as plain arrays, if it is the same for every crowd and time and can be saved."""
    if game.transition_reads_crowd or game.transition_reads_time:
        return None
    arena = game.arena()
    crowd = np.zeros(arena.choice_shape if arena.sees_choices else arena.initial.shape)
    operator = _transition(arena, crowd)
    if type(operator) not in (Dense, Sparse, Moves):
        return None
    operator = jax.tree.map(np.asarray, operator)
    if isinstance(operator, Sparse):
        return Sparse(operator.successors, operator.probabilities)
    return operator.thinned() if isinstance(operator, Dense) else operator


@jax.jit
def _transition(arena: GameArena, crowd: np.ndarray) -> Transition:
    return arena.transition(jax.numpy.array(0), crowd)


def game_allows(game: Game, first_step: int) -> np.ndarray | None:
    """The game's open actions as [T, Y, S, A], from `first_step` on."""
    if game.allowed is None:
        return None
    allowed = game.allowed if game.types else game.allowed[:, None]
    return allowed[first_step:] if len(allowed) > 1 else allowed


def first_step(panel: Panel, game: Game) -> int:
    """The game's time in the panel's first period: its label, if the labels can be the game's own times, else 0."""
    if game.horizon is None:
        return 0
    choosing = len(panel.times) - panel.moves
    if choosing > game.horizon:
        raise DataError(
            f"The panel has choices in {choosing} periods ({panel.times[0]!r} to {panel.times[choosing - 1]!r}), but "
            f"the game ends after {game.horizon}. Lengthen it with --set horizon={choosing}, or use --where."
        )
    first = panel.times[0]
    in_range = isinstance(first, int) and 0 <= first <= game.horizon - choosing
    return first if in_range and panel.times == tuple(range(first, first + len(panel.times))) else 0


def align(panel: Panel, game: Game, transition: FixedTransition | None) -> tuple[Panel, dict[str, tuple[Label, ...]]]:
    """The panel in the game's own codes and labels, and those labels as the panel spells them."""
    wanted = {"state": game.states, "action": game.actions, "type": game.types or panel.types}
    wanted = {role: tuple(_as_label(label) for label in labels) for role, labels in wanted.items()}
    if game.types and "type" not in panel.columns:
        raise DataError(f"The game has the types {listing(game.types)}, but the panel has none. Name them with --type.")
    codes, spelling = {}, {}
    for role, given in (("state", panel.states), ("action", panel.actions), ("type", panel.types)):
        if role == "action" and panel.moves:
            codes[role], spelling[role] = codes["state"], wanted[role]
        else:
            codes[role], spelling[role] = _codes(panel, role, given, wanted[role])

    def recode(table: pl.DataFrame) -> pl.DataFrame:
        for name, role in _LABELLED.items():
            if name in table.columns and codes[role] != list(range(len(codes[role]))):
                table = table.with_columns(pl.Series(name, codes[role], pl.Int64).gather(table[name]))
        return _moves_as_actions(table, panel, game, transition) if panel.moves and "action" in table.columns else table

    tables = {name: None if getattr(panel, name) is None else recode(getattr(panel, name)) for name in _TABLES}
    aligned = replace(
        panel, states=wanted["state"], actions=wanted["action"], types=wanted["type"], state_parts={},
        rows=lambda others: recode(panel.rows(others)), **tables,
    )  # fmt: skip
    _refuse_impossible_steps(aligned, transition)
    return aligned, spelling


def destinations(transition: FixedTransition | None, states: int) -> np.ndarray | None:
    """The one state that each state and action lead to, or None if chance has a part."""
    if isinstance(transition, Moves):
        return np.broadcast_to(np.arange(states), (states, states))
    if transition is None or transition.probabilities.ndim > 3:
        return None
    if isinstance(transition, Dense):
        chances = np.asarray(transition.probabilities)
        return chances.argmax(-1) if (chances.max(-1) > 1 - 1e-9).all() else None
    successors, chances = np.broadcast_arrays(transition.successors, transition.probabilities)
    likeliest = np.take_along_axis(successors, chances.argmax(-1)[..., None], -1)
    return likeliest[..., 0] if ((successors == likeliest) | (chances == 0)).all() else None


def _as_label(label: object) -> Label:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, int | float | str) else str(label)


def _codes(panel: Panel, role: str, given: tuple, wanted: tuple) -> tuple[list[int], tuple[Label, ...]]:
    by_label = match_labels([str(label) for label in given], wanted)
    if None not in by_label:
        return [code for code in by_label if code is not None], wanted
    by_position = [label if isinstance(label, int) and 0 <= label < len(wanted) else None for label in given]
    if None not in by_position:
        return list(given), tuple(range(len(wanted)))
    closer = min(by_label, by_position, key=lambda codes: codes.count(None))
    unknown = [code for code, found in enumerate(closer) if found is None]
    table = panel.choices if role == "action" else panel.present
    rows = table.filter(pl.col(role).is_in(unknown)).sort("time")
    when = f" at time {panel.times[rows['time'][0]]!r}" if rows.height else ""
    label = given[rows[role][0] if rows.height else unknown[0]]
    raise DataError(
        f"The panel has the {role} {label!r}{when}, which the game does not have (rows affected: "
        f"{rows['count'].sum():,.0f}). {suggestion(label, wanted)} Positions from 0 to {len(wanted) - 1} work too. "
        "Recode those rows, or leave them out with --where."
    )


def _moves_as_actions(
    table: pl.DataFrame, panel: Panel, game: Game, transition: FixedTransition | None
) -> pl.DataFrame:
    leads_to = destinations(transition, len(game.states))
    if leads_to is None:
        raise DataError(
            "The panel shows only where agents went, but in this game an action does not fix the next state, so the "
            "choices are unknown. Name the column of actions with --action, or fit without --game."
        )
    allowed = True if game.allowed is None else game.allowed.reshape(-1, *leads_to.shape).any(0)
    states, actions = np.nonzero(np.broadcast_to(allowed, leads_to.shape))
    ways = pl.DataFrame({"state": states, "action": leads_to[states, actions], "way": actions}).cast(pl.Int64)
    ways = ways.group_by("state", "action").agg(pl.col("way").first(), ways=pl.len())
    joined = table.join(ways, ["state", "action"], how="left", maintain_order="left")
    unclear = joined.filter(pl.col("action").is_not_null() & (pl.col("ways").fill_null(0) != 1))
    if unclear.height:
        row = unclear.sort("time").row(0, named=True)
        cause, way_out = "the game forbids that move", "Correct those rows, or fit without --game."
        if row["ways"]:
            cause, way_out = "several of the game's actions lead there", "Name the column of actions with --action."
        raise DataError(
            f"At time {panel.times[row['time']]!r} an agent goes from {game.states[row['state']]!r} to "
            f"{game.states[row['action']]!r}, but {cause} (rows affected: {unclear['count'].sum():,.0f}). {way_out}"
        )
    return joined.with_columns(action="way").drop("way", "ways")


def _refuse_impossible_steps(panel: Panel, transition: FixedTransition | None) -> None:
    if panel.transitions is None or transition is None:
        return
    kind, state, action, after = (panel.transitions[name].to_numpy() for name in ("type", "state", "action", "next"))
    if isinstance(transition, Moves):
        possible = action == after
    else:
        chances = np.asarray(transition.probabilities)
        own = (kind if len(chances) > 1 else 0,) if chances.ndim > 3 else ()
        if isinstance(transition, Dense):
            possible = chances[*own, state, action, after] > 0
        else:
            successors, chances = np.broadcast_arrays(transition.successors, chances)
            is_listed = successors[*own, state, action] == after[:, None]
            possible = (is_listed & (chances[*own, state, action] > 0)).any(-1)
    impossible = panel.transitions.filter(~possible).sort("time")
    if impossible.height:
        row = impossible.row(0, named=True)
        raise DataError(
            f"At time {panel.times[row['time']]!r} an agent goes from state {panel.states[row['state']]!r} to "
            f"{panel.states[row['next']]!r} by the action {panel.actions[row['action']]!r}, a move that the game "
            f"forbids (rows affected: {impossible['count'].sum():,.0f}). Check the game and its --set parameters, "
            "correct those rows, or leave out --game to estimate the transitions from the file."
        )
