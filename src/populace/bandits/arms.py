"""The arms by name, each in a numbered slot, with its features if it has them."""

import numbers
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from populace.bandits.contexts import Context, Layout, read_rows
from populace.errors import InputError, listing, suggestion

MAX_ARMS = 100_000

FEATURES = "row of features"

Arm = str | int
Features = Mapping[Arm, Context] | Sequence[Context] | np.ndarray | None


def repeated(items: Iterable[Any]) -> Any:
    return Counter(items).most_common(1)[0][0]


def checked_name(arm: Any) -> Arm:
    if isinstance(arm, str):
        return str(arm)
    if isinstance(arm, numbers.Integral | np.bool_):
        return int(arm)
    raise InputError(f"An arm is named by text or a whole number, not by {arm!r:.60}.")


def checked_names(arms: Any) -> list[Arm]:
    """The names in a count, a list or a mapping. A set is sorted, since its order changes from run to run."""
    if isinstance(arms, numbers.Integral):
        arms = range(min(int(arms), MAX_ARMS + 1))
    if isinstance(arms, str) or not isinstance(arms, Iterable):
        raise InputError(f"Give the arms as a count, a list of names or a dictionary of features, not as {arms!r:.60}.")
    names = [checked_name(arm) for arm in (sorted(arms, key=str) if isinstance(arms, set | frozenset) else arms)]
    if not 0 < len(names) <= MAX_ARMS:
        raise InputError(f"There must be from 1 to {MAX_ARMS:,} arms.")
    if len(set(names)) < len(names):
        raise InputError(f"The arm {repeated(names)!r} is given twice. Give each once.")
    return names


class Roster:
    """A retired arm keeps its slot, and can come back to it, until a new arm takes it over.

    Attributes:
        names: The arm in each slot.
        live: The slot of each arm that is not retired.
        features: Each slot's row of features, if arms were given them for good.
    """

    def __init__(self, names: list[Arm], live: Iterable[int], features: np.ndarray | None) -> None:
        self.names, self.features = names, features
        self.live = {names[slot]: slot for slot in live}
        self._refresh()

    def slots(self, among: Iterable[Any] | None) -> np.ndarray:
        """The slots of the arms in `among`, or else of all live arms."""
        if among is None:
            return self._all
        if isinstance(among, str) or not isinstance(among, Iterable):
            raise InputError(f"`among` must be a list of arms, not {among!r:.60}.")
        slots = [self.slot(arm) for arm in among]
        if not slots:
            raise InputError("No arm is on offer. Give at least one.")
        if len(set(slots)) < len(slots):
            raise InputError(f"The arm {self.names[repeated(slots)]!r} is offered twice. Offer each once.")
        return np.array(sorted(slots) if isinstance(among, set | frozenset) else slots, np.int64)

    def offer(
        self, among: Iterable[Any] | None, features: Any, layout: Layout | None
    ) -> tuple[np.ndarray, np.ndarray, Layout | None]:
        """The slots on offer, their rows of features, and the layout that takes those into account."""
        by_name = isinstance(features, Mapping)
        slots = self.slots(features if by_name and among is None else among)
        if features is None:
            if self.features is None:
                raise InputError("The arms had features at the first decision. Give `features=` every time.")
            return slots, self.features[slots], layout
        if by_name:
            names = [self.names[slot] for slot in slots]
            if absent := [name for name in names if name not in features]:
                raise InputError(f"`features` lacks {listing(absent)}. Give a row for each arm on offer.")
            features = [features[name] for name in names]
        elif isinstance(among, set | frozenset):
            raise InputError("A set has no order to match the rows of `features`. Give `among` as a list.")
        if not (isinstance(features, list | tuple) or getattr(features, "ndim", 0) == 2) or len(features) != len(slots):
            raise InputError(f"`features` must have one row for each of the {len(slots):,} arms on offer, in order.")
        rows, layout = read_rows(
            features if isinstance(features, list | tuple) else np.asarray(features), layout, FEATURES
        )
        return slots, rows, layout

    def slot(self, arm: Any) -> int:
        slot = self.live.get(checked_name(arm))
        if slot is None and arm in self.names:
            raise InputError(f"The arm {arm!r} is retired. Bring it back with `add_arm`, or leave it out.")
        if slot is None:
            raise InputError(f"There is no arm {arm!r}. {suggestion(arm, self.live)}")
        return slot

    def retired(self) -> Mapping[Arm, int]:
        return {name: slot for slot, name in enumerate(self.names) if name not in self.live}

    def place(self, arm: Arm, slot: int, features: np.ndarray | None) -> None:
        """Put `arm` in `slot`, which may be one past the last."""
        self.names[slot : slot + 1] = [arm]
        if self.features is not None and features is not None:
            self.features = np.concatenate([self.features[:slot], features, self.features[slot + 1 :]])
        self.live[arm] = slot
        self._refresh()

    def retire(self, arm: Any) -> None:
        slot = self.slot(arm)
        if len(self.live) == 1:
            raise InputError(f"{arm!r} is the only arm left. Add another before retiring it.")
        del self.live[self.names[slot]]
        self._refresh()

    def _refresh(self) -> None:
        self._all = np.array(list(self.live.values()), np.int64)
