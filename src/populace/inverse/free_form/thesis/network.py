"""The thesis's reward: a network that reads the state, the action and the crowd."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from populace.core.passes import Time
from populace.expressions import Expression
from populace.inverse.design import Design
from populace.inverse.free_form.figures import as_vector, share_figures
from populace.inverse.scope import Window
from populace.inverse.setting import Setting
from populace.learning.networks import Mlp

HIDDEN = (64, 64)


class Network(eqx.Module):
    """Its input is the group, state and action, each one-hot, and then the named figures about the crowd."""

    layers: Mlp
    shape: tuple[int, int, int] = eqx.field(static=True)
    figures: tuple[str, ...] = eqx.field(static=True)

    @classmethod
    def untrained(cls, setting: Setting, rng: np.random.Generator) -> Self:
        figures, width = share_figures(setting), len(setting.types) * len(setting.places)
        if setting.game is not None and setting.game.crowd == "choices":
            figures, width = (*figures, "action_share"), width + len(setting.actions)
        return cls(Mlp([sum(setting.shape) + width, *HIDDEN, 1], rng, gain=0.01), setting.shape, figures)

    def __call__(self, _: Time, figures: Mapping[str, Array]) -> Float[Array, "G S A"]:
        crowd = as_vector(jnp, figures, self.figures)
        (first, *weights), (bias, *biases) = self.layers.weights, self.layers.biases
        # A one-hot input only picks a row, so the first layer is a sum of four small parts.
        groups, states, actions, shares = jnp.split(first, np.cumsum(self.shape))
        hidden = (crowd.astype(first.dtype) @ shares + bias + groups)[:, None, None] + states[:, None] + actions
        rest = eqx.tree_at(lambda net: (net.weights, net.biases), self.layers, (weights, biases))
        return rest(jax.nn.leaky_relu(hidden))[..., 0].astype(crowd.dtype)


@dataclass(frozen=True, eq=False)
class NetworkReward:
    kind: ClassVar[str] = "network"
    coefficients: ClassVar[np.ndarray] = np.zeros(0)

    network: Network

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        # It is trained in single precision, but an equilibrium is sought to eleven digits.
        exact = jax.tree.map(lambda weight: np.asarray(weight, float), self.network)
        return Design.of(setting, window, [], bonus=bonus, extra=exact, figures=exact.figures)

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(self.network))}
        return {"shape": self.network.shape, "figures": self.network.figures}, arrays

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        groups, states, actions = map(int, fields["shape"])
        layers = Mlp([len(arrays["0"]), *HIDDEN, 1], np.random.default_rng(0))
        blanks, structure = jax.tree.flatten(layers)
        leaves = [arrays[str(index)].reshape(blank.shape) for index, blank in enumerate(blanks)]
        return cls(Network(structure.unflatten(leaves), (groups, states, actions), tuple(map(str, fields["figures"]))))
