"""Adam (Kingma and Ba, 2015) on NumPy arrays: views change shape at every step, which would keep XLA compiling."""

import numpy as np

Parameters = dict[str, np.ndarray]


class Adam:
    """Updates `parameters` in place."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters
        self.means = {name: np.zeros_like(array) for name, array in parameters.items()}
        self.squares = {name: np.zeros_like(array) for name, array in parameters.items()}
        self.steps = 0

    def step(self, gradients: Parameters, rate: float) -> None:
        self.steps += 1
        corrected = rate * (1 - 0.999**self.steps) ** 0.5 / (1 - 0.9**self.steps)
        for name, gradient in gradients.items():
            # The tiny constants keep the moments of dead units out of the slow subnormal range.
            self.means[name] += 0.1 * (gradient - self.means[name]) + 1e-20
            self.squares[name] += 0.001 * (gradient**2 - self.squares[name]) + 1e-20
            self.parameters[name] -= corrected * self.means[name] / (np.sqrt(self.squares[name]) + 1e-8)
