"""The default's reward, a weighted sum of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from populace.core.passes import Time
from populace.expressions import Expression
from populace.inverse.design import Design
from populace.inverse.free_form.figures import as_vector
from populace.inverse.scope import Window
from populace.inverse.setting import Setting
from populace.stats.choices import Slopes, Vector


class Block(NamedTuple):
    """Features of one shape. Each is `values`, times the crowd's signal at `reads` less `centre` if it reads one."""

    values: Float[np.ndarray, "#T #S #A J"]
    columns: Int[np.ndarray, "G J"]
    reads: Int[np.ndarray, "#S #A J"] | None = None
    centre: Float[np.ndarray, "#S #A J"] | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CrowdEffect:
    """The part of the reward that reads the crowd. Its signals are the named figures, and then `gauges` of them."""

    blocks: Sequence[Block]
    gauges: Float[np.ndarray, "C Q"]
    coefficients: Vector
    figures: tuple[str, ...] = field(metadata={"static": True})

    def __call__(self, _: Time, figures: Mapping[str, Array]) -> Float[Array, "G S A"]:
        pairs = zip(self.features(jnp, figures), self.blocks, strict=True)
        parts = [(values * self.coefficients[block.columns][:, None, None]).sum(-1) for values, block in pairs]
        return sum(parts, start=jnp.zeros((1, 1, 1)))

    def features(self, numerics: Any, figures: Mapping[str, Any]) -> list[Any]:
        """[..., #S, #A, J] for each block."""
        crowd = as_vector(numerics, figures, self.figures)
        signals = numerics.concatenate([crowd, crowd @ self.gauges], -1)
        return [block.values[0] * (signals[..., block.reads] - block.centre) for block in self.blocks]


@dataclass(frozen=True, eq=False)
class AveragedReward:
    """The last period of its features goes on for ever.

    Attributes:
        deviations: Draws from the posterior, less its mean. They are the terms of its design, so that a what-if finds
            its intervals as it does for a formula: with `coefficients` of zero and a covariance of I / N.
    """

    kind: ClassVar[str] = "averaged"

    offset: Float[np.ndarray, "1 1 #G #S #A"]
    blocks: Sequence[Block]
    crowd: CrowdEffect
    deviations: Float[np.ndarray, "K N"]

    @property
    def coefficients(self) -> Vector:
        return np.zeros(self.deviations.shape[1])

    def design(self, setting: Setting, window: Window, bonus: Expression | None = None) -> Design:
        plain = Design.of(setting, window, [], bonus=bonus, extra=self.crowd, figures=self.crowd.figures)
        weights = self.crowd.coefficients[:, None]
        tables = [_weighted(_during(window, block), block, weights)[..., 0] for block in self.blocks]
        offset = sum(sorted([*tables, self.offset, plain.offset], key=np.size))
        fields: dict[str, Any] = vars(plain) | {"offset": offset}
        return _UncertainDesign(**fields, reward=self)

    def slopes(self, design: Design, crowds: Float[np.ndarray, "M T C"]) -> list[Slopes]:
        """Of the reward, in each of its features' coefficients."""
        found = []
        for values, block in self.features(design, crowds):
            own = np.eye(len(block.columns))[:, None, None, :, None]
            values = values[:, :, None, :, :, None, :] * own
            found.append(Slopes(values.reshape(*values.shape[:5], -1), block.columns.ravel()))
        return found

    def features(self, design: Design, crowds: Float[np.ndarray, "M T C"]) -> list[tuple[np.ndarray, Block]]:
        """[#M, #T, #S, #A, J] for each block, but for those of the crowd in a design that leaves it out."""
        values = [_during(design.window, block) for block in self.blocks]
        values += [] if design.extra is None else self.crowd.features(np, design.view.unpack(crowds))
        return list(zip(values, [*self.blocks, *self.crowd.blocks], strict=False))

    def pack(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        blocks, crowd = [*self.blocks, *self.crowd.blocks], self.crowd
        arrays = {f"{name}{at}": array for at, block in enumerate(blocks) for name, array in block._asdict().items()}
        arrays |= {"offset": self.offset, "deviations": self.deviations}
        arrays |= {"gauges": crowd.gauges, "coefficients": crowd.coefficients}
        return {"figures": crowd.figures, "blocks": len(blocks)}, arrays

    @classmethod
    def unpack(cls, fields: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        blocks = [
            Block(arrays[f"values{at}"], arrays[f"columns{at}"], arrays.get(f"reads{at}"), arrays.get(f"centre{at}"))
            for at in range(fields["blocks"])
        ]
        reading = [block for block in blocks if block.reads is not None]
        crowd = CrowdEffect(reading, arrays["gauges"], arrays["coefficients"], tuple(map(str, fields["figures"])))
        return cls(arrays["offset"], [block for block in blocks if block.reads is None], crowd, arrays["deviations"])


@dataclass(frozen=True, eq=False, kw_only=True)
class _UncertainDesign(Design):
    reward: AveragedReward

    def features(self, crowds: Float[np.ndarray, "M T C"]) -> list[Slopes]:
        deviations = self.reward.deviations
        parts = [_weighted(values, block, deviations) for values, block in self.reward.features(self, crowds)]
        return [Slopes(np.asarray(sum(sorted(parts, key=np.size))), np.arange(deviations.shape[1]))]


def _during(window: Window, block: Block) -> Float[np.ndarray, "1 #T #S #A J"]:
    return (block.values if len(block.values) == 1 else block.values.take(window.periods, 0, mode="clip"))[None]


def _weighted(values: np.ndarray, block: Block, weights: Float[np.ndarray, "K N"]) -> np.ndarray:
    """[#M, #T, G, #S, #A, N]."""
    return np.moveaxis(np.tensordot(values, weights[block.columns], (-1, 1)), -2, 2)
