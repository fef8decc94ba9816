"""The compiled loops of `Network`. A hidden layer has its bias as a last row; `at_x` is the loss's slope at x."""

import math

import numpy as np

from populace.runtime.kernels import in_place, multiply

INHIBITION = 0.8

_MATRIX = "f4[:, ::1], "


@in_place()
def inverse_length(features: np.ndarray) -> np.float32:
    total = np.float32(1e-12)
    for j in range(len(features)):
        total += features[j] * features[j]
    return np.float32(1) / np.sqrt(total)


@in_place()
def chance(outputs: np.ndarray, head: int, slopes: np.ndarray) -> float:
    """sigmoid(z[head] - INHIBITION * logsumexp(the other z)), writing that logit's derivatives to `slopes`.

    At INHIBITION = 1 this is a softmax, and at 0 the heads are independent. In between, any rewards can still be
    fitted, but good news for one arm counts against its rivals until their own rewards say otherwise.
    """
    logit = outputs[head]
    if len(outputs) > 1:
        top, total = np.float32(-1e30), np.float32(0)
        for k in range(len(outputs)):
            top = outputs[k] if (k != head) & (outputs[k] > top) else top
        for k in range(len(outputs)):
            slopes[k] = np.exp(outputs[k] - top) if (k != head) & (outputs[k] - top > -8) else 0
            total += slopes[k]
        for k in range(len(outputs)):
            slopes[k] *= np.float32(-INHIBITION) / total
        logit -= np.float32(INHIBITION) * (top + np.log(total))
    slopes[head] = 1
    return 1 / (1 + math.exp(-math.copysign(15.0, logit) if abs(logit) > 15 else -np.float64(logit)))


@in_place(f"void({3 * _MATRIX} f4[::1], {4 * _MATRIX} b1)")
def forward(
    first: np.ndarray, second: np.ndarray, heads: np.ndarray, biases: np.ndarray, inputs: np.ndarray,
    hidden: np.ndarray, features: np.ndarray, outputs: np.ndarray, unit: bool,
) -> None:  # fmt: skip
    """Write `hidden`, `features` and `outputs`; with `unit`, the outputs are for features of length 1."""
    for depth in range(2):
        below, layer, above = (hidden, second, features) if depth else (inputs, first, hidden)
        multiply(below, layer[:-1], above)
        for i in range(above.shape[0]):
            for j in range(above.shape[1]):
                total = above[i, j] + layer[-1, j]
                above[i, j] = total if total > 0 else np.float32(0)
    multiply(features, heads.T, outputs)
    for i in range(outputs.shape[0]):
        scale = inverse_length(features[i]) if unit else np.float32(1)
        for k in range(outputs.shape[1]):
            outputs[i, k] = outputs[i, k] * scale + biases[k]


@in_place(f"void({6 * _MATRIX} i8[::1], f8[::1], {6 * _MATRIX} f4[::1], b1, b1)")
def backward(
    second: np.ndarray, heads: np.ndarray, inputs: np.ndarray, hidden: np.ndarray, features: np.ndarray,
    outputs: np.ndarray, chosen: np.ndarray, targets: np.ndarray,
    at_hidden: np.ndarray, at_features: np.ndarray, at_outputs: np.ndarray,
    at_first: np.ndarray, at_second: np.ndarray, at_heads: np.ndarray, at_biases: np.ndarray,
    unit: bool, logistic: bool,
) -> None:  # fmt: skip
    """After `forward`, write the slopes of the mean cross entropy, or else of half the mean squared error."""
    for k in range(len(at_biases)):
        at_biases[k] = 0
    for i in range(len(inputs)):
        if logistic:
            target = 0.0 if targets[i] < 0 else 1.0 if targets[i] > 1 else targets[i]
            error = chance(outputs[i], chosen[i], at_outputs[i]) - target
        else:
            error = outputs[i, chosen[i]] - targets[i]
            for k in range(len(at_biases)):
                at_outputs[i, k] = k == chosen[i]
        scale = inverse_length(features[i]) if unit else np.float32(1)
        for k in range(len(at_biases)):
            slope = at_outputs[i, k] * np.float32(error / len(inputs))
            at_biases[k] += slope
            at_outputs[i, k] = slope * scale
    multiply(at_outputs.T, features, at_heads)
    multiply(at_outputs, heads, at_features)
    for i in range(len(inputs) if unit else 0):
        along, square = np.float32(0), np.float32(1e-12)
        for j in range(features.shape[1]):
            along += at_features[i, j] * features[i, j]
            square += features[i, j] * features[i, j]
        for j in range(features.shape[1]):
            at_features[i, j] -= along / square * features[i, j]
    for depth in range(2):
        below, above, at_above, at_layer = (
            (inputs, hidden, at_hidden, at_first) if depth else (hidden, features, at_features, at_second)
        )
        if depth:
            multiply(at_features, second[:-1].T, at_hidden)
        for j in range(above.shape[1]):
            at_layer[-1, j] = 0
        for i in range(above.shape[0]):
            for j in range(above.shape[1]):
                slope = at_above[i, j] if above[i, j] > 0 else np.float32(0)
                at_above[i, j] = slope
                at_layer[-1, j] += slope
        multiply(below.T, at_above, at_layer[:-1])


@in_place(f"void({_MATRIX} i8[::1], i8[::1], f8[::1], f8[::1], f4[::1], i8, i8, f4, {_MATRIX} i8[::1], f8[::1])")
def fill_batch(
    inputs: np.ndarray, positions: np.ndarray, heads: np.ndarray, rewards: np.ndarray, draws: np.ndarray,
    tape: np.ndarray, fresh: int, recent: int, noise: float, batch: np.ndarray, chosen: np.ndarray, targets: np.ndarray,
) -> None:  # fmt: skip
    """A draw's high bits pick a row of the lesson, and its low bits a stretch of the `tape` of noise."""
    for i in range(len(draws)):
        row = len(positions) - 1 - np.int64(draws[i] * (fresh if i < recent else len(positions)))
        position, start = positions[row], np.int64(draws[i] * 2.0**48) & 0xFFFF
        chosen[i], targets[i] = heads[row], rewards[row]
        for j in range(inputs.shape[1]):
            batch[i, j] = inputs[position, j] + noise * tape[start + j]
