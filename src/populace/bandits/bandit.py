"""`Bandit`: the one interface to every method. It checks all input before anything changes."""

import dataclasses
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from populace.bandits.arms import FEATURES, MAX_ARMS, Arm, Features, Roster, checked_name, checked_names, repeated
from populace.bandits.contexts import Context, Layout, in_form_of, read_row, read_rows
from populace.bandits.history import rows_that_fit
from populace.bandits.methods import METHODS, configured
from populace.bandits.pending import Decision, Pending, checked_reward
from populace.bandits.policy import Policy, Shape, pick
from populace.bandits.storage import join_state, split_state
from populace.errors import InputError
from populace.runtime.arguments import checked_seed, number, one_of, whole
from populace.runtime.display import Block, Result, Table
from populace.runtime.saving import PathLike, load_archive, save_archive


class _Layouts(NamedTuple):
    context: Layout | None
    features: Layout | None


class Bandit(Result):
    """Chooses an arm for each context, and learns from the rewards. It is safe to share between threads.

    Args:
        arms: A count, a list of names, or a dictionary from each name to the arm's features.
        method: One of `METHODS`.
        floor: The least probability of any arm on offer. Set it if the log is to be evaluated later.
        seed: The same seed and the same calls give the same decisions.
        retraining: "spread" does a small slice with each reward. With "manual", call `retrain` when there is time.
        patience: How many decisions may wait for their reward before the oldest is dropped.
        settings: The method's own, such as `alpha` or `memory`.
    """

    def __init__(
        self,
        arms: int | Iterable[Arm] | Mapping[Arm, Context],
        method: str = "inlucb",
        *,
        floor: float = 0.0,
        seed: int = 0,
        retraining: Literal["spread", "manual"] = "spread",
        patience: int = 100_000,
        **settings: Any,
    ) -> None:
        if retraining not in ("spread", "manual"):
            raise InputError(f"`retraining` must be 'spread' or 'manual', not {retraining!r}.")
        names = checked_names(arms)
        features, layout = read_rows([*arms.values()], None, FEATURES) if isinstance(arms, Mapping) else (None, None)
        self._name = one_of("method", method, METHODS)
        self._method = configured(self._name, settings)
        self._roster = Roster(names, range(len(names)), features)
        self._layouts = _Layouts(None, layout)
        self._floor = _checked_floor(floor, len(names))
        self._seed = checked_seed(seed)
        # Not the stream of `default_rng(seed)`, which a user's simulation may well draw its rewards from.
        self._rng = np.random.default_rng(self._seed).spawn(1)[0]
        self._retraining = retraining
        self._pending = Pending(whole("patience", patience))
        self._policy: Policy | None = None
        self._rewards = 0
        self._lock = threading.RLock()

    @property
    def arms(self) -> list[Arm]:
        """The arms that are not retired."""
        return list(self._roster.live)

    @property
    def columns(self) -> dict[str, str] | None:
        """If contexts have names: whether each holds "number" or "text", or is "missing" so far."""
        layout, words = self._layouts.context, {"n": "number", "t": "text", "?": "missing"}
        if layout is None or layout.names is None:
            return None
        return {name: words[kind] for name, kind in zip(layout.names, layout.kinds, strict=True)}

    @property
    def floor(self) -> float:
        """The least probability of any arm on offer. It may be changed at any time."""
        return self._floor

    @floor.setter
    def floor(self, floor: float) -> None:
        with self._lock:
            self._floor = _checked_floor(floor, len(self._roster.live))

    @property
    def retraining_due(self) -> bool:
        """Whether enough rewards have come for a retraining, which is not yet finished."""
        return self._policy is not None and self._policy.due

    def choose(
        self, context: Context = None, *, among: Iterable[Arm] | None = None, features: Features = None
    ) -> Decision:
        """Pick an arm.

        Args:
            context: A list, an array or a dictionary of numbers, text categories, and None or NaN where missing.
            among: The arms on offer this time; by default all.
            features: The arms' features this time: a row for each arm on offer, or a dictionary that names them.
        """
        with self._lock:
            rows, slots, layouts = self._read(context, among, features)
            probabilities, stage = self._accept(layouts).distribution(rows, slots, self._rng)
            index, probability = pick(probabilities, self._floor, self._rng.random())
            slot, row = slots.item(index), rows if len(rows) == 1 else rows[index : index + 1].copy()
            return Decision(self._roster.names[slot], probability, self._pending.add((row, slot, probability, stage)))

    def update(self, decision: Decision | int, reward: float) -> None:
        """Give the reward for a decision, or for its id. Rewards may come late and in any order, each once."""
        with self._lock:
            reward = checked_reward(reward)
            row, slot, probability, stage = self._pending.waiting.pop(self._pending.find(decision, self._roster.names))
            self._learn(row, slot, reward, probability, stage)

    def update_many(self, decisions: Iterable[Decision | int], rewards: Iterable[float]) -> None:
        """Give a batch of rewards. If one is refused, all are. Other threads can choose while the batch is learned."""
        with self._lock:
            numbers = [self._pending.find(decision, self._roster.names) for decision in decisions]
            rewards = [checked_reward(reward) for reward in rewards]
            if len(numbers) != len(rewards):
                raise InputError(f"There are {len(numbers)} decisions but {len(rewards)} rewards. Give one for each.")
            if len(set(numbers)) < len(numbers):
                raise InputError(f"Decision {repeated(numbers)} is in the batch twice. Give each reward once.")
        for decision, reward in zip(numbers, rewards, strict=True):
            self.update(decision, reward)
            _let_others_run()

    def observe(
        self, context: Context, arm: Arm, reward: float, *, probability: float = 1.0, features: Context = None
    ) -> None:
        """Learn from a decision that was made elsewhere, with `probability`; `features` are that one arm's."""
        with self._lock:
            reward, probability = checked_reward(reward), number("probability", probability, 1e-100, 1.0)
            row, slots, layouts = self._read(context, [arm], None if features is None else [features])
            self._accept(layouts)
            self._learn(row, slots.item(0), reward, probability, 0)

    def warm_start(self, log: Any, *, features: Sequence[str] = (), **columns: Any) -> None:
        """Learn from a table of past decisions, oldest first. If one row is refused, all are.

        Args:
            log: A path or a data frame, as `read_log` takes it.
            features: The columns, if any, that hold the played arm's features.
            columns: `arm=`, `reward=`, `probability=` and `ignore=`, as in `read_log`.
        """
        from populace.bandits.logs import read_log

        past = read_log(log, arms=self.arms, known=self.columns, features=features, **columns)
        with self._lock:
            read, layouts = [], self._layouts
            contexts, offers = map(in_form_of, (past.contexts, past.features), layouts)
            for context, arm, offered in zip(contexts, past.arms, offers, strict=True):
                row, slots, layouts = self._read(context, [arm], offered and [offered], layouts)
                read.append((row, slots.item(0)))
            policy = self._accept(layouts)
            for (row, slot), reward, probability in zip(read, past.rewards, past.probabilities, strict=True):
                policy.note(row, slot, float(reward), float(probability))
            self._rewards += len(read)
        self.retrain()

    def probabilities(
        self, context: Context = None, *, among: Iterable[Arm] | None = None, features: Features = None
    ) -> dict[Arm, float]:
        """How likely `choose` would be to pick each arm. Nothing changes."""
        with self._lock:
            rows, slots, layouts = self._read(context, among, features)
            seed = [self._seed, self._pending.issued, self._rewards]
            rng = np.random.default_rng(seed) if self._method.draws else self._rng
            probabilities, _ = (self._policy or self._new_policy(layouts)).distribution(rows, slots, rng)
            pick(probabilities, self._floor, 0.0)
            return self._by_name(slots, probabilities)

    def expected_rewards(
        self, context: Context = None, *, among: Iterable[Arm] | None = None, features: Features = None
    ) -> dict[Arm, float]:
        """Each arm's estimated reward, with no bonus for exploring; NaN while there is none. Nothing changes."""
        with self._lock:
            rows, slots, layouts = self._read(context, among, features)
            return self._by_name(slots, (self._policy or self._new_policy(layouts)).estimates(rows, slots))

    def remembers(self, contexts: Iterable[Context], arms: Iterable[Arm], rewards: Iterable[float]) -> bool:
        """Whether it is sure to have learned these decisions, one after the other. Nothing changes."""
        with self._lock:
            read = [self._read(context, [arm], None)[:2] for context, arm in zip(contexts, arms, strict=True)]
            if self._policy is None or not read:
                return False
            rows, slots = map(np.concatenate, zip(*read, strict=True))
            return self._policy.holds(rows, slots, np.fromiter(rewards, np.float64))

    def retrain(self) -> None:
        """Retrain on all rewards so far. Other threads go on choosing meanwhile."""
        rewards = self._rewards
        while self._policy is not None:
            with self._lock:
                if not self._policy.advance(wanted=rewards):
                    return
            _let_others_run()

    def add_arm(self, arm: Arm, features: Context = None) -> None:
        """Add an arm, with `features` if the others were given theirs so. A retired arm comes back as it was.

        A new arm without features waits for a retraining that is under way. Other threads go on choosing meanwhile.
        """
        arm = checked_name(arm)
        with self._lock:
            self._place_for(arm, features)
        while True:
            with self._lock:
                known = arm in self._roster.names
                if known or self._policy is None or not self._policy.make_way():
                    slot, row, layout = self._place_for(arm, features)
                    if self._policy is not None and not known:
                        self._policy.open_slot(slot)
                    self._roster.place(arm, slot, row)
                    self._layouts = self._layouts._replace(features=layout)
                    return
            _let_others_run()

    def retire_arm(self, arm: Arm) -> None:
        """Stop offering an arm. Rewards for its past decisions are still taken."""
        with self._lock:
            self._roster.retire(arm)

    def save(self, path: PathLike) -> None:
        """Write all that the bandit knows, waiting decisions and a retraining under way included."""
        with self._lock:
            roster = self._roster
            options = {"floor": self._floor, "seed": self._seed, "retraining": self._retraining}
            state = {
                "method": self._name,
                "options": {**options, "patience": self._pending.limit, **dataclasses.asdict(self._method)},
                "roster": {"names": [*roster.names], "live": list(roster.live.values()), "features": roster.features},
                "layouts": self._layouts,
                "rng": self._rng.bit_generator.state,
                "rewards": self._rewards,
                "pending": self._pending.state(),
                "policy": self._policy and self._policy.state(),
            }
            fields, arrays = split_state(state)
        save_archive(path, "bandit", fields, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Bandit":
        """Read a saved bandit. On the same machine it goes on exactly as the original would have."""
        return load_archive(path, "bandit", lambda fields, arrays: cls._restored(join_state(fields, arrays)))

    def to_dict(self) -> dict[str, Any]:
        return {
            "method": self._name, "settings": dataclasses.asdict(self._method), "arms": self.arms, "floor": self._floor,
            "decisions": self._pending.issued, "rewards": self._rewards, "waiting": len(self._pending.waiting),
        }  # fmt: skip

    def summary(self) -> Sequence[Block]:
        shown = {**self.to_dict(), "arms": len(self._roster.live)}
        del shown["settings"]
        return [Table(list(shown), [list(shown.values())])]

    @classmethod
    def _restored(cls, state: dict) -> "Bandit":
        roster = Roster(**state["roster"])
        bandit = cls(list(roster.live), state["method"], **state["options"])
        bandit._roster, bandit._rewards = roster, int(state["rewards"])
        bandit._rng.bit_generator.state = state["rng"]
        layouts = _Layouts(*(each and Layout(each[0] and tuple(each[0]), each[1]) for each in state["layouts"]))
        if roster.features is not None and roster.features.shape != (len(roster.names), _shape(layouts).features):
            raise ValueError("the features do not fit the arms")
        bandit._layouts = layouts
        if state["policy"]:
            bandit._accept(layouts).restore(state["policy"])
        bandit._pending.restore(state["pending"], sum(_shape(layouts)), len(roster.names))
        return bandit

    def _read(
        self, context: Context, among: Iterable[Arm] | None, features: Features, layouts: _Layouts | None = None
    ) -> tuple[np.ndarray, np.ndarray, _Layouts]:
        """The rows and slots on offer, and the layouts as they will be once the call is accepted."""
        layouts = layouts or self._layouts
        row, context_layout = read_row(context, layouts.context)
        if features is None and self._roster.features is None and layouts.features is None:
            same = context_layout is layouts.context
            return row, self._roster.slots(among), layouts if same else _Layouts(context_layout, None)
        if layouts.features is None and layouts.context is not None:
            raise InputError("The arms had no features at the first decision, and cannot get them now. Leave them out.")
        slots, offered, feature_layout = self._roster.offer(among, features, layouts.features)
        if row.size:
            offered = np.hstack([np.broadcast_to(row, (len(offered), row.shape[1])), offered])
        return offered, slots, _Layouts(context_layout, feature_layout)

    def _new_policy(self, layouts: _Layouts) -> Policy:
        shape, slots = _shape(layouts), len(self._roster.names)
        self._method.check_size(shape, slots)
        return self._method.start(shape, slots, self._seed)

    def _accept(self, layouts: _Layouts) -> Policy:
        """The first context settles the shape of the rest."""
        if self._policy is None:
            self._policy = self._new_policy(layouts)
            self._pending.limit = rows_that_fit(self._pending.limit, sum(_shape(layouts)))
        self._layouts = layouts
        return self._policy

    def _learn(self, row: np.ndarray, slot: int, reward: float, probability: float, stage: int) -> None:
        assert self._policy is not None
        self._policy.learn(row, slot, reward, probability, stage)
        self._rewards += 1
        if self._retraining == "spread" and self._policy.due:
            self._policy.advance()

    def _place_for(self, arm: Arm, features: Context) -> tuple[int, np.ndarray | None, Layout | None]:
        """The slot and the row of features that `arm` would get, and the features' layout then. Nothing changes."""
        roster = self._roster
        if arm in roster.live:
            raise InputError(f"There is already an arm {arm!r}. Give the new one another name.")
        _checked_floor(self._floor, len(roster.live) + 1)
        if features is not None and roster.features is None:
            raise InputError("The other arms were made without features. Leave them out, or give them to `choose`.")
        row, layout, retired = None, self._layouts.features, roster.retired()
        if features is not None or (roster.features is not None and arm not in retired):
            row, layout = read_row(features, layout, FEATURES)
        return retired[arm] if arm in retired else self._free_slot(set(retired.values())), row, layout

    def _free_slot(self, retired: set[int]) -> int:
        """A slot for a new arm: a retired arm's, if nothing refers to it any more, or else a new one."""
        if retired and self._policy is not None:
            retired -= self._policy.remembered() | {waiting[1] for waiting in self._pending.waiting.values()}
        slot = min(retired, default=len(self._roster.names))
        if slot >= MAX_ARMS:
            raise InputError(f"There are already {MAX_ARMS:,} arms, which is the limit. Retire some first.")
        if self._policy is not None:
            self._method.check_size(_shape(self._layouts), slot + 1)
        return slot

    def _by_name(self, slots: np.ndarray, values: np.ndarray) -> dict[Arm, float]:
        return {self._roster.names[slot]: value for slot, value in zip(slots.tolist(), values.tolist(), strict=True)}


def _shape(layouts: _Layouts) -> Shape:
    return Shape(*(len(layout.kinds) if layout else 0 for layout in layouts))


def _checked_floor(floor: float, arms: int) -> float:
    floor = number("floor", floor, 0.0, 1.0)
    if floor * arms > 1 + 1e-12:
        raise InputError(f"{arms:,} arms cannot each have a probability of {floor:g}. Lower `floor` to {1 / arms:.3g}.")
    return floor


def _let_others_run() -> None:
    """Locks are not fair: without a pause, a thread that lets go of one takes it again before any that waits."""
    if threading.active_count() > 1:
        time.sleep(1e-6)
