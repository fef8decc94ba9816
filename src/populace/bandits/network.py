"""A network with two hidden layers and a head an arm, compiled by numba: one row is too small a job for XLA."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from populace.bandits.compiled import Slices, kernel
from populace.bandits.history import Lesson
from populace.bandits.ridge import with_row
from populace.learning.adam import adam_step

LOGISTIC, UNIT_FEATURES, FROZEN_HEADS, SQUARED = range(4)
"""The losses: cross entropy of `chances`; squared error on unit features, with heads trained or not; on raw ones."""

BATCH = 32
INHIBITION = 0.8

# Input noise is read off this tape, since drawing it anew would take as long as the training.
_NOISE = np.random.default_rng(0).standard_normal(2**16 + 2**14, np.float32)


class Training(NamedTuple):
    """`recent` rows of each batch come from the fresh ones; `noise` is the standard deviation added to inputs."""

    loss: int
    steps: int
    rate: float
    decay: float = 0.0
    noise: float = 0.0
    recent: int = 0


@dataclass(frozen=True)
class Network:
    """All weights in one vector, and the `sizes` of the input, the hidden layer, the features and the heads."""

    parameters: np.ndarray
    sizes: np.ndarray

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
        first, second, heads, biases = _layers(self.parameters, self.sizes)
        return first, second, np.column_stack([heads, biases])

    def __call__(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The hidden layer, the features and the heads' outputs."""
        return forward(self.parameters, self.sizes, inputs, False)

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
        parameters = self.parameters.copy()
        moments = np.zeros((3, len(parameters)), np.float32)
        steps = np.arange(1, training.steps + 1)
        rates = training.rate * np.minimum(np.minimum(1, steps / 4), 2 - 2 * (steps - 1) / training.steps)
        for done in range(0, training.steps, 4):
            draws = lesson.rng.random((min(4, training.steps - done), BATCH))
            _train(
                parameters, self.sizes, moments, lesson.inputs, lesson.positions, lesson.heads, lesson.rewards, draws,
                _NOISE, rates, done, lesson.fresh, training.recent, training.loss, training.decay, training.noise,
            )  # fmt: skip
            yield draws.size
        return Network(parameters, self.sizes)


@kernel("Tuple((f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1]))(f4[::1], i8[::1])")
def _layers(parameters: np.ndarray, sizes: np.ndarray) -> tuple:
    inputs, hidden, features, heads = sizes
    first = (inputs + 1) * hidden
    second = first + (hidden + 1) * features
    third = second + heads * features
    if len(parameters) != third + heads:
        raise ValueError("the network's weights do not fit its sizes")
    return (
        parameters[:first].reshape(inputs + 1, hidden),
        parameters[first:second].reshape(hidden + 1, features),
        parameters[second:third].reshape(heads, features),
        parameters[third:],
    )


@kernel()
def _dense(inputs: np.ndarray, layer: np.ndarray) -> np.ndarray:
    outputs = np.empty((len(inputs), layer.shape[1]), np.float32)
    if len(inputs) == 1:
        np.dot(inputs[0], layer[:-1], outputs[0])  # For one row, a matrix product would spend its time on packing.
    else:
        np.dot(inputs, layer[:-1], outputs)
    bias = layer[-1]
    for i in range(outputs.shape[0]):
        for j in range(outputs.shape[1]):
            total = outputs[i, j] + bias[j]
            outputs[i, j] = total if total > 0 else np.float32(0)
    return outputs


@kernel("f4(f4[::1])")
def inverse_length(features: np.ndarray) -> np.float32:
    total = np.float32(1e-12)
    for j in range(len(features)):
        total += features[j] * features[j]
    return np.float32(1) / np.sqrt(total)


@kernel("UniTuple(f4[:, ::1], 3)(f4[::1], i8[::1], f4[:, ::1], b1)")
def forward(parameters: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, unit: bool) -> tuple:
    """The hidden layer, the features and the outputs; with `unit`, the outputs are for features of length 1."""
    first, second, heads, biases = _layers(parameters, sizes)
    hidden = _dense(inputs, first)
    features = _dense(hidden, second)
    outputs = np.dot(features, heads.T)
    for i in range(outputs.shape[0]):
        scale = inverse_length(features[i]) if unit else np.float32(1)
        for k in range(outputs.shape[1]):
            outputs[i, k] = outputs[i, k] * scale + biases[k]
    return hidden, features, outputs


@kernel("f8(f4[::1], i8, f4[::1])")
def chance(outputs: np.ndarray, head: int, slopes: np.ndarray) -> float:
    """sigmoid(z[head] - INHIBITION * logsumexp(the other z)), writing that logit's derivatives to `slopes`.

    At INHIBITION = 1 this is a softmax, and at 0 the heads are independent. In between, any rewards can still be
    fitted, but good news for one arm counts against its rivals until their own rewards say otherwise.
    """
    logit = outputs[head]
    if len(outputs) > 1:
        top, total = np.float32(-1e30), np.float32(0)
        for k in range(len(outputs)):
            top = outputs[k] if k != head and outputs[k] > top else top
        for k in range(len(outputs)):
            slopes[k] = np.exp(outputs[k] - top) if k != head and outputs[k] - top > -8 else 0
            total += slopes[k]
        for k in range(len(outputs)):
            slopes[k] *= np.float32(-INHIBITION) / total
        logit -= np.float32(INHIBITION) * (top + np.log(total))
    slopes[head] = 1
    return 1 / (1 + math.exp(-min(max(logit, -15), 15)))


@kernel()
def _back(slopes: np.ndarray, outputs: np.ndarray, inputs: np.ndarray, gradient: np.ndarray) -> None:
    """Take `slopes` back through a layer's rectifier, in place, and write the layer's gradient."""
    bias = gradient[-1]
    for j in range(len(bias)):
        bias[j] = 0
    for i in range(outputs.shape[0]):
        for j in range(outputs.shape[1]):
            slope = slopes[i, j] if outputs[i, j] > 0 else np.float32(0)
            slopes[i, j] = slope
            bias[j] += slope
    np.dot(inputs.T, slopes, gradient[:-1])


@kernel("void(f4[::1], i8[::1], f4[:, ::1], i8[::1], f8[::1], i8, f4[::1])")
def gradient_of(
    parameters: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, chosen: np.ndarray, targets: np.ndarray, loss: int,
    gradient: np.ndarray,
) -> None:  # fmt: skip
    """Write the gradient of the batch's mean loss (for squared error, of half of it)."""
    unit = loss in (UNIT_FEATURES, FROZEN_HEADS)
    _, second, heads, _ = _layers(parameters, sizes)
    of_first, of_second, of_heads, of_biases = _layers(gradient, sizes)
    hidden, features, outputs = forward(parameters, sizes, inputs, unit)
    slopes = np.zeros(outputs.shape, np.float32)
    for k in range(len(of_biases)):
        of_biases[k] = 0
    for i in range(len(inputs)):
        if loss == LOGISTIC:
            error = chance(outputs[i], chosen[i], slopes[i]) - min(max(targets[i], 0), 1)
        else:
            error, slopes[i, chosen[i]] = outputs[i, chosen[i]] - targets[i], 1
        scale = inverse_length(features[i]) if unit else np.float32(1)
        for k in range(slopes.shape[1]):
            slopes[i, k] *= np.float32(error / len(inputs))
            of_biases[k] += slopes[i, k]
            slopes[i, k] *= scale
    np.dot(slopes.T, features, of_heads)
    at_features = np.dot(slopes, heads)
    for i in range(len(inputs) if unit else 0):
        along = np.dot(at_features[i], features[i]) * inverse_length(features[i]) ** 2
        for j in range(features.shape[1]):
            at_features[i, j] -= along * features[i, j]
    _back(at_features, features, hidden, of_second)
    _back(np.dot(at_features, second[:-1].T), hidden, inputs, of_first)


@kernel(
    "void(f4[::1], i8[::1], f4[:, ::1], f4[:, ::1], i8[::1], i8[::1], f8[::1], f8[:, ::1], f4[::1], f8[::1],"
    " i8, i8, i8, i8, f8, f4)"
)
def _train(
    parameters: np.ndarray, sizes: np.ndarray, moments: np.ndarray, inputs: np.ndarray, positions: np.ndarray,
    heads: np.ndarray, rewards: np.ndarray, draws: np.ndarray, tape: np.ndarray, rates: np.ndarray,
    done: int, fresh: int, recent: int, loss: int, decay: float, noise: float,
) -> None:  # fmt: skip
    """A step for each row of `draws`. A draw's high bits pick a row of the lesson, and its low bits the noise."""
    batch = np.empty((BATCH, inputs.shape[1]), np.float32)
    chosen, targets = np.empty(BATCH, np.int64), np.empty(BATCH)
    moving = parameters[: len(parameters) - (sizes[3] * (sizes[2] + 1) if loss == FROZEN_HEADS else 0)]
    for step in range(len(draws)):
        for i in range(BATCH):
            row = len(positions) - 1 - int(draws[step, i] * (fresh if i < recent else len(positions)))
            source, jitter = inputs[positions[row]], tape[int(draws[step, i] * 2.0**48) & 0xFFFF :]
            chosen[i], targets[i] = heads[row], rewards[row]
            for j in range(len(source)):
                batch[i, j] = source[j] + noise * jitter[j]
        gradient_of(parameters, sizes, batch, chosen, targets, loss, moments[0])
        count = done + step
        adam_step(moving, moments[0], moments[1], moments[2], count + 1, rates[count], decay, 0.8, 0.99, 1e-6)
