"""A network with two hidden layers and a head an arm. One row is too small a job for XLA, so it runs on numba."""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from populace.bandits import network_kernels as kernels
from populace.bandits.history import Lesson
from populace.bandits.ridge import with_row
from populace.bandits.slices import Slices
from populace.learning.adam import adam_step

LOGISTIC, UNIT_FEATURES, FROZEN_HEADS, SQUARED = range(4)
"""The losses: cross entropy of `chance`; squared error on unit features, with heads trained or not; on raw ones."""

BATCH = 32
_STEPS_A_SLICE = 4

# Input noise is read off this tape, since drawing it anew would take as long as the training.
_NOISE = np.random.default_rng(0).standard_normal(2**16 + 2**14, np.float32)

# Now, like the other kernels, so that no reward waits for it.
adam_step.compile("(f4[::1], f4[::1], f4[::1], f4[::1], i8, f8, f8, f8, f8, f8)")


class Training(NamedTuple):
    """`recent` rows of each batch come from the fresh ones; `noise` is the standard deviation added to inputs."""

    loss: int
    steps: int
    rate: float
    decay: float = 0.0
    noise: float = 0.0
    recent: int = 0


class Network:
    """All weights in one vector, and the `sizes` of the input, the hidden layer, the features and the heads.

    Attributes:
        parts: Views of that vector: the two hidden layers, each with its bias as a last row; the heads; their biases.
    """

    def __init__(self, parameters: np.ndarray, sizes: np.ndarray) -> None:
        self.parameters, self.sizes = parameters, sizes
        inputs, hidden, features, heads = sizes.tolist()
        self._widths = hidden, features, heads
        shapes = (inputs + 1, hidden), (hidden + 1, features), (heads, features), (heads,)
        pieces = np.split(parameters, list(accumulate(map(math.prod, shapes[:-1]))))
        self.parts = tuple(map(np.reshape, pieces, shapes))

    @classmethod
    def random(cls, sizes: tuple[int, int, int, int], rng: np.random.Generator, *, gain: float = 1.0) -> "Network":
        """Heads start at zero. `gain` scales the first layer."""
        inputs, hidden, features, heads = sizes
        first = rng.normal(0, gain / math.sqrt(max(inputs, 1)), (inputs + 1, hidden))
        second = rng.normal(0, math.sqrt(2 / hidden), (hidden + 1, features))
        first[-1] = second[-1] = 0
        return cls.of(first, second, np.zeros((heads, features + 1)))

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, heads: np.ndarray) -> "Network":
        """From what `layers` gives."""
        parts = [first.ravel(), second.ravel(), heads[:, :-1].ravel(), heads[:, -1]]
        sizes = np.array([len(first) - 1, first.shape[1], second.shape[1], len(heads)], np.int64)
        return cls(np.concatenate(parts, dtype=np.float32), sizes)

    def layers(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two hidden layers, each with its bias as a last row, and the heads with theirs as a last column."""
        first, second, heads, biases = self.parts
        return first, second, np.column_stack([heads, biases])

    def state(self) -> dict[str, np.ndarray]:
        return {"parameters": self.parameters, "sizes": self.sizes}

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The hidden layer, the features and the heads' outputs."""
        activations = self.room_for(len(inputs))
        kernels.forward(*self.parts, inputs, *activations, False)
        return activations

    def room_for(self, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Empty arrays in the shapes that a call gives."""
        hidden, features, heads = self._widths
        return np.empty((rows, hidden), "f"), np.empty((rows, features), "f"), np.empty((rows, heads), "f")

    def with_fresh_head(self, head: int) -> "Network":
        """Start `head` afresh, as modest as the lowest. It may be one past the last."""
        first, second, heads = self.layers()
        return Network.of(first, second, with_row(heads, head, np.append(0 * heads[0, :-1], heads[:, -1].min())))

    def carried_over(self, old_inputs: np.ndarray, new_inputs: np.ndarray) -> Slices["Network"]:
        """The network that does on rows newly encoded what this one did on the same rows encoded the old way."""
        first, second, heads = self.layers()
        design = np.column_stack([new_inputs, np.ones(len(new_inputs))])
        gram = design.T @ design + np.eye(design.shape[1])
        yield 256
        moments = design.T @ (old_inputs @ first[:-1] + first[-1])
        yield 256
        return Network.of(np.linalg.solve(gram, moments), second, heads)

    def trained(self, lesson: Lesson, training: Training) -> Slices["Network"]:
        """A copy after `training.steps` steps of AdamW, at a rate that falls to zero over their second half."""
        network = Network(self.parameters.copy(), self.sizes)
        batch, (mean, square) = Batch(network, BATCH), np.zeros((2, len(self.parameters)), np.float32)
        frozen = self.parts[2].size + self.parts[3].size if training.loss == FROZEN_HEADS else 0
        moving, decay = network.parameters[: len(self.parameters) - frozen], float(training.decay)
        for done in range(0, training.steps, _STEPS_A_SLICE):
            draws = lesson.rng.random((min(_STEPS_A_SLICE, training.steps - done), BATCH))
            for step, draw in enumerate(draws, start=done + 1):
                kernels.fill_batch(
                    lesson.inputs, lesson.positions, lesson.heads, lesson.rewards, draw, _NOISE, lesson.fresh,
                    training.recent, training.noise, batch.inputs, batch.chosen, batch.targets,
                )  # fmt: skip
                rate = training.rate * min(1, step / 4, 2 - 2 * (step - 1) / training.steps)
                adam_step(moving, batch.gradient(training.loss), mean, square, step, rate, decay, 0.8, 0.99, 1e-6)
            yield draws.size
        return network


class Batch:
    """Room for some rows, their chosen heads and their targets, and for taking them through `network` and back."""

    def __init__(self, network: Network, rows: int) -> None:
        self.inputs = np.empty((rows, network.sizes[0]), np.float32)
        self.chosen, self.targets = np.empty(rows, np.int64), np.empty(rows)
        self._gradient = Network(np.empty_like(network.parameters), network.sizes)
        activations = network.room_for(rows)
        self._forward = *network.parts, self.inputs, *activations
        self._backward = (
            *network.parts[1:3], self.inputs, *activations, self.chosen, self.targets, *network.room_for(rows),
            *self._gradient.parts,
        )  # fmt: skip

    def gradient(self, loss: int) -> np.ndarray:
        """The gradient of the rows' mean loss (for squared error, of half of it). The next call overwrites it."""
        unit = loss in (UNIT_FEATURES, FROZEN_HEADS)
        kernels.forward(*self._forward, unit)
        kernels.backward(*self._backward, unit, loss == LOGISTIC)
        return self._gradient.parameters
