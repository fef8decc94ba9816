"""The loop that all contextual methods share: decide from a model, log the reward, and retrain now and then.

A retraining depends only on the model before it and on rows already logged. It runs a slice at a time while the old
model goes on deciding, and a saved bandit picks it up again by repeating the slices done.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from populace.bandits.encoding import Encoder, add_projection, encode_in_slices, fit_encoder
from populace.bandits.history import FIRST_LESSON, History, Lesson, rows_that_fit
from populace.bandits.model import Before, Model, View, reward_range
from populace.bandits.policy import Policy, Shape
from populace.bandits.slices import Slices
from populace.runtime.blas import one_blas_thread

if TYPE_CHECKING:
    from populace.bandits.methods.contextual import Contextual

_SLICE = 256
_CATCH_UP = 24
_ENCODER_SAMPLE = 1024
_FARTHEST_REWARD = 1e6


@dataclass
class _Retraining:
    """A retraining on the rows before number `end`, `done` slices along."""

    slices: Slices[None]
    end: int
    done: int = 0


class RetrainingPolicy(Policy):
    def __init__(self, method: "Contextual", shape: Shape, slots: int, seed: int) -> None:
        self.method, self.shape, self.seed = method, shape, seed
        self.heads = 1 if shape.features else slots
        self.history = History(rows_that_fit(method.memory, sum(shape)), sum(shape))
        self.model: Model | None = None
        self._inputs = np.zeros((0, 0), np.float32)
        self._next_lesson = FIRST_LESSON
        self._retraining: _Retraining | None = None
        self._last: tuple[np.ndarray, View] | None = None

    def distribution(self, rows: np.ndarray, slots: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        if self.model is None:
            return np.full(len(slots), 1 / len(slots)), 0
        return self.method.distribution(self.model, self._view(self.model, rows), self._heads_of(slots), rng)

    def estimates(self, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
        if self.model is None:
            return super().estimates(rows, slots)
        means = self.method.means(self.model, self._view(self.model, rows), self._heads_of(slots))
        return self.model.low + self.model.span * means

    def learn(self, row: np.ndarray, slot: int, reward: float, probability: float, stage: int) -> None:
        head = self._log(row, slot, reward, stage)
        if (model := self.model) is not None:
            self.method.learn(model, self._view(model, row), 0, head, _in_units(model, reward), stage)

    def note(self, row: np.ndarray, slot: int, reward: float, probability: float) -> None:
        self._log(row, slot, reward, 0)

    def open_slot(self, slot: int) -> None:
        if self.shape.features:
            return
        self.heads = max(self.heads, slot + 1)
        self._last = None
        if self.model is not None:
            self.model.heads = self.heads
            self.method.open_head(self.model, slot)

    def make_way(self) -> bool:
        return not self.shape.features and self._retraining is not None and self.advance()

    def remembered(self) -> set[int]:
        return set() if self.shape.features else set(np.unique(self.history.heads[: self.history.count]).tolist())

    def holds(self, rows: np.ndarray, slots: np.ndarray, rewards: np.ndarray) -> bool:
        return self.history.holds(rows, self._heads_of(slots), rewards)

    @property
    def due(self) -> bool:
        return self.history.count >= self._next_lesson or self._retraining is not None

    def advance(self, *, wanted: int = 0) -> bool:
        count = self.history.count
        if self._retraining is None:
            if not (self.model.end < wanted if wanted and self.model else self.due):
                return False
            self._retraining = _Retraining(self._retrain(count), count)
        # Should a slice be interrupted, the retraining starts over rather than going on from a broken state.
        retraining, self._retraining = self._retraining, None
        work = 0
        with one_blas_thread():
            for cost in retraining.slices:
                retraining.done += 1
                work += cost
                if work >= _SLICE * self.method.haste(count) and not self.method.offline:
                    self._retraining = retraining
                    break
        return True

    def state(self) -> dict:
        return {
            "history": self.history.state(),
            "model": self.model and self.model.state(),
            "retraining": self._retraining and [self._retraining.end, self._retraining.done],
        }

    def restore(self, state: dict) -> None:
        history = self.history
        history.restore(state["history"])
        if history.heads.min() < 0 or history.heads.max() >= self.heads:
            raise ValueError("a logged arm is unknown")
        if state["model"]:
            model = Model.restored(state["model"], self.method.notes)
            model.encoder.check(sum(self.shape))
            model.notes.check(model)
            if model.heads != self.heads or model.network.sizes[3] not in (0, self.heads):
                raise ValueError("the model does not fit the arms")
            inputs = np.zeros((history.capacity, model.encoder.width), np.float32)
            inputs[: history.count] = model.encoder(history.rows[: history.count])
            self._install(model, inputs)
        if state["retraining"]:
            end, done = state["retraining"]
            self._retraining = _Retraining(self._retrain(end), end, done)
            with one_blas_thread():
                if sum(1 for _ in zip(range(done), self._retraining.slices, strict=False)) < done:
                    self._retraining = None

    def _heads_of(self, slots: np.ndarray) -> np.ndarray:
        return np.zeros_like(slots) if self.shape.features else slots

    def _view(self, model: Model, rows: np.ndarray) -> View:
        """A reward often follows its decision, or a look at its context, at once. It then finds the view ready."""
        if self._last is None or not _same(self._last[0], rows):
            self._last = rows, self.method.view(model, model.encoder(rows))
        return self._last[1]

    def _log(self, row: np.ndarray, slot: int, reward: float, stage: int) -> int:
        while self._retraining is not None and self.history.count - self._retraining.end >= self.history.slack:
            self.advance()  # The ring is about to overwrite rows that the retraining reads.
        head = 0 if self.shape.features else slot
        self.history.append(row, head, reward, stage)
        return head

    def _install(self, model: Model, inputs: np.ndarray) -> None:
        self.model, self._inputs, self._last = model, inputs, None
        self._next_lesson = model.end + self.method.interval(min(model.end, self.history.window))

    def _retrain(self, target: int) -> Slices[None]:
        """A backlog is learned in the steps that it would have come in, so each step is judged on unseen rows."""
        model, inputs = self.model, self._inputs
        start = max(0, target - self.history.window)
        end = max(start, model.end if model else 0)
        while model is None or end < target:
            step = self.method.interval(end - start) if end > start else FIRST_LESSON
            fresh = step if target - end >= 2 * step else target - end
            end += fresh
            model, inputs = yield from self._fit(model, inputs, start, end, fresh)
        # Rewards that came meanwhile. Whole chunks only, so that a repeat after loading does the very same sums.
        while self.history.count - end >= _CATCH_UP:
            self._catch_up(model, end, end + _CATCH_UP)
            end += _CATCH_UP
            yield _SLICE
        self._catch_up(model, end, self.history.count)
        self._install(model, inputs)

    def _catch_up(self, model: Model, start: int, end: int) -> None:
        history = self.history
        if end > start:
            positions = history.positions(start, end)
            view = self.method.view(model, model.encoder(history.rows[positions]))
            logged = (column[positions].tolist() for column in (history.heads, history.rewards, history.stages))
            for row, (head, reward, stage) in enumerate(zip(*logged, strict=True)):
                self.method.learn(model, view, row, head, _in_units(model, reward), stage)

    def _fit(
        self, old: Model | None, inputs: np.ndarray, start: int, end: int, fresh: int
    ) -> Slices[tuple[Model, np.ndarray]]:
        history, rng = self.history, np.random.default_rng([self.seed, end])
        positions = history.positions(start, end)
        heads, rewards = history.heads[positions], history.rewards[positions]
        yield len(positions) // 128
        low, span = reward_range(rewards) if self.method.scales() else (0.0, 1.0)
        rewards = ((rewards - low).clip(-_FARTHEST_REWARD * span, _FARTHEST_REWARD * span)) / span
        yield 64 + len(positions) // 128
        before = None
        if old is not None:
            yield from encode_in_slices(old.encoder, history.rows, positions[-fresh:], inputs)
            before = Before(old, inputs[positions[-fresh:]], None)
        if old is None or self._outgrown(old, positions, end, fresh):
            sample = slice(None, None, -(-len(positions) // _ENCODER_SAMPLE))
            encoder = yield from self._fit_encoder(history.rows[positions[sample]], heads[sample], rewards[sample], rng)
            old_inputs, inputs = inputs, np.zeros((history.capacity, encoder.width), np.float32)
            yield from encode_in_slices(encoder, history.rows, positions, inputs)
            if before is not None:
                before = before._replace(pairs=(old_inputs[positions[sample]], inputs[positions[sample]]))
            model = Model(encoder, self.heads, end, end, low, span)
        else:
            model = Model(old.encoder, self.heads, end, old.encoded_at, low, span)
        lesson = Lesson(inputs, positions, heads, history.stages[positions], rewards, fresh, rng)
        yield from self.method.fit(model, lesson, before)
        return model, inputs

    def _outgrown(self, old: Model, positions: np.ndarray, end: int, fresh: int) -> bool:
        """Whether half the rows are newer than the encoder, or the newest hold something that it drops."""
        newest = self.history.rows[positions[-min(fresh, 128) :]]
        return 2 * (end - old.encoded_at) >= len(positions) or old.encoder.overlooks(newest)

    def _fit_encoder(
        self, rows: np.ndarray, heads: np.ndarray, rewards: np.ndarray, rng: np.random.Generator
    ) -> Slices[Encoder]:
        yield rows.size // 1024
        encoder = yield from fit_encoder(rows, self.shape.context, scale=self.method.scales())
        return (yield from add_projection(encoder, rows, heads, rewards, rng)) if self.method.projects else encoder


def _same(rows: np.ndarray, others: np.ndarray) -> bool:
    return rows is others or (len(rows) == 1 == len(others) and rows.tobytes() == others.tobytes())


def _in_units(model: Model, reward: float) -> float:
    return min(max((reward - model.low) / model.span, -_FARTHEST_REWARD), _FARTHEST_REWARD)
