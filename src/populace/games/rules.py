"""A user's reward or transition, split into numbers and structure, so that new numbers need no new compilation."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend import core as jaxpr_core
from jax.interpreters import partial_eval


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """A function whose numbers are the leaves of a pytree. Rules with equal `structure` share compiled code."""

    numbers: tuple[Any, ...]
    structure: Callable[..., Any] = field(metadata={"static": True})

    def __call__(self, *arguments: Any) -> Any:
        return self.structure(self.numbers, *arguments)


def as_rule(function: Callable[..., Any], *examples: Any) -> Rule:
    """Split `function`: a callable pytree by its leaves, and a plain function by tracing it on `examples`."""
    if isinstance(function, Rule):
        return function
    leaves, tree = jax.tree.flatten(function)
    if len(leaves) == 1 and leaves[0] is function:
        return _traced(function, examples)
    is_number = [isinstance(leaf, float | np.ndarray | np.generic | jax.Array) for leaf in leaves]
    numbers = tuple(np.array(leaf) for leaf, number in zip(leaves, is_number, strict=True) if number)
    others = tuple(_NUMBER if number else leaf for leaf, number in zip(leaves, is_number, strict=True))
    return Rule(numbers, _Tree(tree, others))


def constant(value: Any) -> Rule:
    """The rule that gives `value`, a tree of arrays, whatever it is asked."""
    return as_rule(jax.tree_util.Partial(_first, value))


def by_period(table: np.ndarray) -> Rule:
    """The rule that gives `table[t]`."""
    return as_rule(jax.tree_util.Partial(_in_period, table))


def trace(rule: Rule, *examples: Any) -> tuple[Any, list[bool]]:
    """The shapes that `rule` returns, and for each argument whether the result depends on it."""
    closed, shapes = jax.make_jaxpr(lambda *arguments: rule(*arguments), return_shape=True)(*examples)
    _, used = partial_eval.dce_jaxpr(closed.jaxpr, [True] * len(closed.out_avals))
    return shapes, list(used)[-len(examples) :]


def _first(value: Any, *_: Any) -> Any:
    return value


def _in_period(table: Any, time: Any, _: Any) -> Any:
    return table[time]


_NUMBER = object()


@dataclass(frozen=True)
class _Tree:
    tree: Any
    others: tuple[Hashable, ...]

    def __call__(self, numbers: tuple[Any, ...], *arguments: Any) -> Any:
        filling = map(jnp.asarray, numbers)
        leaves = [next(filling) if leaf is _NUMBER else leaf for leaf in self.others]
        return jax.tree.unflatten(self.tree, leaves)(*arguments)


class _Program:
    """A traced function. Two are equal when they apply the same operations to the same shapes."""

    def __init__(self, jaxpr: Any, returns: Any) -> None:
        self.jaxpr, self.returns = jaxpr, returns
        self.key = (_fingerprint(jaxpr), returns)
        self.hash = hash(self.key)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, _Program) and self.key == other.key)

    def __call__(self, numbers: tuple[Any, ...], *arguments: Any) -> Any:
        *arrays, scalars = map(jnp.asarray, numbers)
        values = [*arrays, *scalars, *arguments]
        inputs = [jnp.asarray(value, var.aval.dtype) for value, var in zip(values, self.jaxpr.invars, strict=True)]
        return jax.tree.unflatten(self.returns, jax.core.eval_jaxpr(self.jaxpr, (), *inputs))


def _traced(function: Callable[..., Any], examples: tuple[Any, ...]) -> Rule:
    """Turn the arrays and the floats that `function` closes over into inputs of its trace."""
    # JAX remembers a function's trace, and with it the values that its globals had then: a fresh wrapper forgets them.
    closed, shapes = jax.make_jaxpr(lambda *arguments: function(*arguments), return_shape=True)(*examples)
    jaxpr = closed.jaxpr
    arrays = dict(zip(jaxpr.constvars, closed.consts, strict=True))
    scalars = {}

    def hoist(atom: Any) -> Any:
        if not isinstance(atom, jaxpr_core.Literal):
            return atom
        is_scalar = atom.aval.shape == ()
        if is_scalar and not jnp.issubdtype(atom.aval.dtype, jnp.floating):
            return atom
        var = jaxpr_core.Var(atom.aval)
        (scalars if is_scalar else arrays)[var] = atom.val
        return var

    steps = [step.replace(invars=[hoist(atom) for atom in step.invars]) for step in jaxpr.eqns]
    results = [hoist(atom) for atom in jaxpr.outvars]
    inputs = [*arrays, *scalars, *jaxpr.invars]
    jaxpr = jaxpr_core.Jaxpr([], inputs, results, steps, jaxpr.effects, jaxpr.debug_info.with_unknown_names())
    numbers = (*map(np.array, arrays.values()), np.array([*map(float, scalars.values())], np.float64))
    return Rule(numbers, _Program(jaxpr, jax.tree.structure(shapes)))


def _fingerprint(jaxpr: Any) -> Hashable:
    """Inner programs and callbacks in a step's parameters count by identity, so that a match is never false."""
    position: dict[Any, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, jaxpr_core.Literal):
            return atom.aval, np.asarray(atom.val).tobytes()
        return atom.aval, position.setdefault(atom, len(position))

    inputs = tuple(map(name, jaxpr.invars))
    steps = tuple(
        (step.primitive, tuple(step.params.items()), *map(name, (*step.invars, *step.outvars))) for step in jaxpr.eqns
    )
    return inputs, steps, tuple(map(name, jaxpr.outvars))
