"""Small networks that act on the last axis of a batch of any shape.

Weights are drawn with NumPy, which compiles nothing.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import DTypeLike


class Mlp(eqx.Module):
    """Dense layers with leaky ReLU between them. `sizes` runs from input to output, so two sizes give a linear map.

    `gain` scales the last layer's first weights: a small one starts a policy near uniform, or a reward near zero.
    """

    weights: list[Array]
    biases: list[Array]

    def __init__(
        self, sizes: Sequence[int], rng: np.random.Generator, *, gain: float = 1.0, dtype: DTypeLike = np.float32
    ) -> None:
        weights = [rng.normal(size=shape) * np.sqrt(2 / max(shape[0], 1)) for shape in pairwise(sizes)]
        weights[-1] *= gain / np.sqrt(2)
        self.weights = [jax.device_put(weight.astype(dtype)) for weight in weights]
        self.biases = [jax.device_put(np.zeros(size, dtype)) for size in sizes[1:]]

    def __call__(self, inputs: Float[Array, "... I"]) -> Float[Array, "... O"]:
        hidden = inputs.reshape(-1, inputs.shape[-1])
        for weight, bias in zip(self.weights[:-1], self.biases, strict=False):
            hidden = jax.nn.leaky_relu(hidden @ weight + bias)
        return (hidden @ self.weights[-1] + self.biases[-1]).reshape(*inputs.shape[:-1], -1)

    def squared_weights(self) -> Float[Array, ""]:
        """The sum that an L2 penalty multiplies. Biases go free."""
        return jnp.stack([jnp.sum(weight**2) for weight in self.weights]).sum()


class Attention(eqx.Module):
    """A network over a set of items, whose order does not matter.

    Its input is some context followed by `items` blocks, each a value and then a description. Every head weighs the
    items by their descriptions, and the output depends on the context and on the weighted values.
    """

    scorer: Mlp
    head: Mlp
    shape: tuple[int, int, int] = eqx.field(static=True)

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        rng: np.random.Generator,
        *,
        context: int,
        items: int,
        value: int,
        heads: int = 3,
    ) -> None:
        self.shape = (context, items, value)
        self.scorer = Mlp([(inputs - context) // items - value, 16, heads], rng, gain=2.0)
        self.head = Mlp([context + heads * value, *hidden, outputs], rng, gain=0.01)

    def __call__(self, inputs: Float[Array, "... I"]) -> Float[Array, "... O"]:
        context, count, value = self.shape
        # With the batch on the last axis, the CPU's vector units are not wasted on axes of three or four.
        columns = inputs.reshape(-1, inputs.shape[-1]).T
        items = columns[context:].reshape(count, -1, columns.shape[-1])
        (first, second), bias = self.scorer.weights, self.scorer.biases[0]
        scores = [second.T @ jax.nn.leaky_relu(first.T @ item[value:] + bias[:, None]) for item in items]
        top = jax.lax.stop_gradient(reduce(jnp.maximum, scores))
        weights = [jnp.exp(score - top) for score in scores]
        pooled = sum(weight[:, None] * item[:value] for weight, item in zip(weights, items, strict=True))
        pooled = pooled / reduce(jnp.add, weights)[:, None]
        features = jnp.concatenate([columns[:context], pooled.reshape(-1, columns.shape[-1])]).T
        return self.head(features).reshape(*inputs.shape[:-1], -1)
