"""Adam for compiled code. The rate is an argument of each step, so a new value does not recompile."""

from typing import Any

import jax
import numpy as np
import optax

ADAM = optax.flatten(optax.scale_by_adam(b2=0.99, eps=1e-6))


def new_moments(parameters: Any) -> Any:
    """Adam's first state, made without compiling."""
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(ADAM.init, parameters))


def descend(parameters: Any, gradient: Any, moments: Any, rate: Any) -> tuple[Any, Any]:
    """One step of Adam."""
    direction, moments = ADAM.update(gradient, moments)
    return jax.tree.map(lambda value, change: value - rate * change, parameters, direction), moments
