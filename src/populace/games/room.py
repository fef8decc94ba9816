"""Refuse a game that cannot fit, before anything is allocated for it."""

import functools
import os
from pathlib import Path

from populace.errors import GameError

POLICY_COPIES = 20
"""How many arrays the size of a policy and its flow a search holds at its peak."""


@functools.cache
def installed_bytes() -> float:
    """The memory of this machine, or of its container if that is less. Infinite where it cannot be read."""
    limits = [float("inf")]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in map(Path, ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if os.access(path, os.R_OK) and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limits)


def require_room(numbers: float, what: str, remedy: str) -> None:
    """Raise unless this many float64 numbers fit in memory."""
    if 8 * numbers > installed_bytes():
        raise GameError(
            f"{what} needs about {8 * numbers / 2**30:,.1f} GiB of memory, and this machine has "
            f"{installed_bytes() / 2**30:,.1f} GiB. {remedy}"
        )


def require_room_for_game(periods: int | None, states: int, actions: int) -> None:
    """Raise unless the game could be solved. With types, `states` counts each type's."""
    what = f"A game with {states:,} states, {actions:,} actions and {periods or 1:,} periods"
    require_room(
        POLICY_COPIES * (periods or 1) * states * (actions + 1), what, "Use fewer states or a shorter horizon."
    )
