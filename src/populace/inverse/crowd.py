"""What agents see of the crowd, as one vector a period, and the expressions that read it.

Everything here runs on NumPy, with leading axes of markets and periods, and on `jax.numpy`, without them.
"""

import ast
import copy
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from populace.errors import FormulaError
from populace.expressions import Expression, Scope, evaluate, parse
from populace.expressions.evaluation import Operation
from populace.expressions.parsing import name_of
from populace.inverse.scope import CROWD_FUNCTIONS, CROWD_NAMES, SettingScope, apply, position_of
from populace.inverse.setting import Setting

_NEEDS_FLOOR = (ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_NOBODY = 1e-100
_parsed = functools.lru_cache(maxsize=4096)(parse)


def reads_crowd(expression: Expression) -> bool:
    return not (expression.names.isdisjoint(CROWD_NAMES) and expression.functions.isdisjoint(CROWD_FUNCTIONS))


def observed_policy(counts: Float[np.ndarray, "M T G S A"]) -> Float[np.ndarray, "M T G S A"]:
    """The choices as seen. Where nobody chose, as in a last period, the latest choices seen there stand in."""
    policy, latest = np.empty_like(counts), counts.sum(1) + 1e-9
    for period in range(counts.shape[1]):
        latest = np.where(counts[:, period].any(-1, keepdims=True), counts[:, period], latest)
        policy[:, period] = latest / latest.sum(-1, keepdims=True)
    return policy


def template(expression: Expression, scope: SettingScope, inputs: list[np.ndarray]) -> str:
    """Rewrite a crowd term so that all in it but the crowd is a ready array, added to `inputs` and named `x0`, `x1`...

    Compiled code then sees no labels. Under a logarithm, root, power or division, a share becomes its floored form.
    """

    def rewrite(node: ast.expr, floored: bool) -> ast.expr:
        part = Expression(expression.text, node)
        if not reads_crowd(part):
            inputs.append(scope.finite(part, scope.value(part)))
            return ast.Name(f"x{len(inputs) - 1}")
        prefix = "floored_" if floored else ""
        if isinstance(node, ast.Name):
            return ast.Name(prefix + node.id)
        if isinstance(node, ast.Call) and name_of(node) == "share_of":
            if not isinstance(node.args[0], ast.Constant):
                raise FormulaError(f"In {expression.text!r}, share_of() takes a type's label, as in share_of('prey').")
            return ast.Name(f"{prefix}share_of_{position_of(node.args[0].value, scope.setting.types)}")
        if isinstance(node, ast.Call) and name_of(node) == "C":
            raise FormulaError(f"In {expression.text!r}, C() cannot take the crowd: it has no levels.")
        function = name_of(node) if isinstance(node, ast.Call) else None
        floored |= function in ("log", "sqrt") or isinstance(getattr(node, "op", None), _NEEDS_FLOOR)
        node = copy.copy(node)
        for name, child in ast.iter_fields(node):
            if isinstance(child, ast.expr) and name != "func":
                setattr(node, name, rewrite(child, floored))
            elif isinstance(child, list) and name != "ops":
                setattr(node, name, [rewrite(item, floored) for item in child])
        return node

    return ast.unparse(rewrite(expression.tree, False))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class View:
    """Which figures about the crowd are followed, and how to measure them.

    `slots` lays them out in the crowd vector. Each has a leading axis `V` of viewers: one, unless types meet each
    other unevenly. Floored shares are kept as logarithms, in which the usual log(share) is linear.
    """

    place_of: Any
    type_of: Any
    meets: Any
    floor: Any
    places: int = field(metadata={"static": True})
    types: int = field(metadata={"static": True})
    slots: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, setting: Setting, templates: Sequence[str], also: Sequence[str] = ()) -> "View":
        """The view that `templates` and the setting's game need. `also` names more: `share`, `joint` and so on."""
        expressions = [_parsed(text) for text in templates]
        names = sorted({name for item in expressions for name in item.names if "share" in name} | set(also))
        means = dict.fromkeys(f"mean({inner.text})" for item in expressions for inner in item.calls("mean"))
        viewers = 1 if setting.meets is None else len(setting.types)
        places, actions, types = len(setting.places), len(setting.actions), len(setting.types)
        game = setting.game
        kinds = 1 if game is not None and not game.types else types
        shapes = {"joint": (kinds, places, actions), "by_type": (kinds, places)}
        if game is not None and game.transition_reads_crowd:
            names = sorted({*names, "joint" if game.crowd == "choices" else "by_type"})
        slots = [(name, shapes.get(name, (viewers, actions if "action" in name else places))) for name in names]
        slots += [(name, (viewers,)) for name in means]
        floor = np.float64(setting.share_floor)
        return cls(setting.place_of, setting.type_of, setting.meets, floor, places, types, tuple(slots))

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.slots)

    def unpack(self, crowd: Any) -> dict[str, Any]:
        figures, start = {}, 0
        for name, shape in self.slots:
            figures[name] = crowd[..., start : start + math.prod(shape)].reshape(*crowd.shape[:-1], *shape)
            start += math.prod(shape)
        return figures

    def measure(self, numerics: Any, mass: Any, policy: Any, inputs: Sequence[Any]) -> Any:
        """The crowd vector of `mass` [..., G, S] acting by `policy` [..., G, S, A]."""
        member = (self.type_of == numerics.arange(self.types)[:, None]).astype(mass.dtype)
        totals = mass.sum(-1)
        within_type = member / numerics.maximum(totals @ member.T, _NOBODY)[..., None]
        pooled = numerics.ones_like(totals)[..., None, :] / numerics.maximum(totals.sum(-1), _NOBODY)[..., None, None]
        seen = pooled if self.meets is None else self.meets @ within_type

        def by_place(values: Any) -> Any:
            if len(self.place_of) == self.places:
                return values
            return values @ (self.place_of[:, None] == numerics.arange(self.places)).astype(mass.dtype)

        figures: dict[str, Any] = {}
        for name, shape in self.slots:
            plain, by_kind = name.removeprefix("floored_"), pooled if shape[0] == 1 else within_type
            if plain == "share":
                figure = by_place(seen @ mass)
            elif plain == "action_share":
                figure = seen @ numerics.einsum("...gs,...gsa->...ga", mass, policy)
            elif plain.startswith("share_of_"):
                own = by_place(within_type @ mass)[..., int(plain.removeprefix("share_of_")), None, :]
                figure = numerics.broadcast_to(own, (*own.shape[:-2], *shape))
            elif plain == "by_type":
                figure = by_place(by_kind @ mass)
            elif plain == "joint":
                joint = numerics.einsum("...yg,...gs,...gsa->...yas", by_kind, mass, policy)
                figure = numerics.swapaxes(by_place(joint), -1, -2)
            else:
                inner = self.read(numerics, name.removeprefix("mean"), figures, inputs)
                each = inner[..., 0] if inner.shape[-1] == 1 else (policy * inner).sum(-1)
                figure = (seen @ (mass * each).sum(-1)[..., None])[..., 0]
            figures[name] = figure if plain == name else numerics.log(numerics.maximum(figure, self.floor))
        flat = [figures[name].reshape(*mass.shape[:-2], math.prod(shape)) for name, shape in self.slots]
        return numerics.concatenate([numerics.zeros((*mass.shape[:-2], 0), mass.dtype), *flat], axis=-1)

    def read(self, numerics: Any, text: str, figures: dict[str, Any], inputs: Sequence[Any]) -> Any:
        """A template's value, broadcastable to [..., G, S, A]."""
        scope = _CrowdScope(numerics, self, figures, inputs)
        return scope.number(evaluate(_parsed(text), scope))


@dataclass
class _CrowdScope(Scope):
    numerics: Any
    view: View
    figures: dict[str, Any]
    inputs: Sequence[Any]

    def lookup(self, name: str) -> Any:
        if name not in self.figures:
            return self.inputs[int(name.removeprefix("x"))]
        figure = self.figures[name]
        if name.startswith("floored_"):
            figure = self.numerics.exp(figure)
        if "action" in name:
            return self._for_groups(figure[..., None, :])
        spread = figure if len(self.view.place_of) == self.view.places else figure[..., self.view.place_of]
        return self._for_groups(spread[..., None])

    def number(self, value: Any) -> Any:
        return self.numerics.asarray(value, float)

    def compare(self, operation: Operation, left: Any, right: Any) -> Any:
        return operation(left, right)

    def call(self, function: str, arguments: list[Expression]) -> Any:
        if function == "mean":
            return self._for_groups(self.figures[f"mean({arguments[0].text})"][..., None, None])
        return apply(self.numerics, function, [self.number(evaluate(argument, self)) for argument in arguments])

    def _for_groups(self, by_viewer: Any) -> Any:
        return by_viewer if by_viewer.shape[-3] == 1 else by_viewer[..., self.view.type_of, :, :]
