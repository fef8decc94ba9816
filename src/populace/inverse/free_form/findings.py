"""The words and tables in which a model that is not a formula's likelihood fit shows itself."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from populace.errors import listing
from populace.runtime.display import Block, Table

_SURE, _SHOWN = 0.9, 0.2
_MOST_ROWS = 30


def of_method(method: str, choices: float, details: Mapping[str, Any]) -> str:
    if method == "cloning":
        return f"Copied {choices:,.0f} choices. There is no reward."
    if method != "averaging":
        reward = "the formula" if "formula" in details else "a network"
        return f"Fitted {reward} to {choices:,.0f} choices by {method.upper()}, in {details['steps']:,} steps."
    sure = [part["part"] for part in details["parts"] if part["chance"] >= _SURE]
    found = f"The reward clearly depends on {listing(sure, 6)}." if sure else "No part of a reward stands out clearly."
    return f"Fitted to {choices:,.0f} choices with no formula. {found}"


def tables(details: Mapping[str, Any], types: Sequence, states: Sequence, actions: Sequence) -> list[Block]:
    """The default's likelier parts, and its reward for the commonest choices."""
    if "parts" not in details:
        return []
    likelier = [part for part in details["parts"] if part["chance"] >= _SHOWN]
    parts = [[part["part"], round(part["chance"], 2), part["prior_chance"]] for part in likelier]
    figures = [np.array(details["reward"][name], float) for name in ("mean", "std_error", "choices")]
    cells = np.sort(np.argsort(-figures[-1], axis=None, kind="stable")[:_MOST_ROWS])
    rows = [
        [str(types[kind]), str(states[state]), str(actions[action]), *(x[kind, state, action] for x in figures)]
        for kind, state, action in zip(*np.unravel_index(cells, figures[0].shape), strict=True)
    ]
    first, header = int(len(types) == 1), ["type", "state", "action", "reward", "std error", "choices"]
    blocks: list[Block] = [Table(["part of the reward", "chance", "before the data"], parts)] if parts else []
    blocks.append(Table(header[first:], [row[first:] for row in rows]))
    some = (
        f"These are the {len(rows)} commonest of {figures[0].size:,} choices. " if len(rows) < figures[0].size else ""
    )
    return [*blocks, f"{some}Rewards are means over the panel's periods, less their level; --table writes them all."]
