"""Where the data never went."""

from typing import Any

import numpy as np

from populace.errors import listing
from populace.inverse.free_form.figures import Counts
from populace.inverse.scope import SettingScope
from populace.inverse.setting import Setting

_MOST_LISTED = 1000


def unseen(setting: Setting, counts: Counts) -> tuple[dict[str, Any], list[str]]:
    """The states in which nobody chose, and the open options that nobody took in the others; and notes on both."""
    allowed = SettingScope.of_choices(setting).allowed
    is_open = setting.by_place(np.broadcast_to(allowed, counts.shape).sum((0, 1, 2)), 0) > 0
    taken = setting.by_place(counts.sum((0, 1, 2)), 0) > 0
    states = [setting.places[place] for place in np.flatnonzero(~taken.any(1))]
    cells = np.argwhere(is_open & ~taken & taken.any(1, keepdims=True))
    pairs = [(setting.places[place], setting.actions[action]) for place, action in cells[:_MOST_LISTED]]
    notes = []
    if states:
        notes.append(f"Nobody chose in {len(states):,} of {len(taken):,} states: {listing(states, 6)}.")
    if pairs:
        notes.append(f"In states where others were, {len(cells):,} options were never taken: {listing(pairs[:4])}.")
    if notes:
        notes[-1] += " What the model says there is carried over from elsewhere."
    return {"states": states, "pairs": pairs, "pair_count": len(cells)}, notes
