"""Adam (Kingma and Ba, 2015) without JAX, for networks whose batches are tiny or change shape at every step."""

import math

import numpy as np

from populace.runtime.kernels import compiled

Parameters = dict[str, np.ndarray]


@compiled(nogil=True, fastmath=True, _nrt=False)
def adam_step(
    parameters: np.ndarray, gradient: np.ndarray, mean: np.ndarray, square: np.ndarray, step: int, rate: float,
    decay: float, momentum: float, memory: float, epsilon: float,
) -> None:  # fmt: skip
    """Step number `step`, from 1, in place on flat float32 arrays. `decay` is decoupled, as in AdamW."""
    size = np.float32(rate * math.sqrt(1 - memory ** float(step)) / (1 - momentum ** float(step)))
    kept = np.float32(1 - rate * decay)
    for j in range(len(parameters)):
        # The tiny constant keeps the moments of dead units out of the slow subnormal range.
        slope = gradient[j] + np.float32(1e-15)
        mean[j] = np.float32(momentum) * mean[j] + np.float32(1 - momentum) * slope
        square[j] = np.float32(memory) * square[j] + np.float32(1 - memory) * slope * slope
        parameters[j] = kept * parameters[j] - size * mean[j] / (np.sqrt(square[j]) + np.float32(epsilon))


class Adam:
    """Updates contiguous float32 `parameters` in place, with the paper's settings."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.moments = {name: np.zeros((2, array.size), np.float32) for name, array in parameters.items()}
        self.steps = 0

    def step(self, gradients: Parameters, rate: float) -> None:
        self.steps += 1
        for name, gradient in gradients.items():
            flat, slopes = self.parameters[name].reshape(-1), gradient.astype(np.float32, copy=False).ravel()
            adam_step(flat, slopes, *self.moments[name], self.steps, rate, 0.0, 0.9, 0.999, 1e-8)
