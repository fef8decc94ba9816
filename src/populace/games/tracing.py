"""Trace a user's function of `(t, crowd)`, to learn what it returns and reads, and say why if that fails."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from populace.core.transitions import Transition
from populace.errors import GameError, InputError
from populace.games.rules import Rule, as_rule, trace

MAX_UNROLLED_PERIODS = 400
"""A function that needs `t` as a Python number is traced once for each period."""

_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)


class Traced(NamedTuple):
    rule: Rule
    returns: Any  # Shapes only.
    reads_time: bool
    reads_crowd: bool


def traced(function: Callable[..., Any], name: str, crowd: tuple[int, ...], periods: int | None) -> Traced:
    examples = jax.ShapeDtypeStruct((), jnp.int64), jax.ShapeDtypeStruct(crowd, jnp.float64)
    try:
        rule = as_rule(function, *examples)
        returns, (reads_time, reads_crowd) = trace(rule, *examples)
    except InputError:
        raise
    except _NEEDS_VALUES as error:
        if periods is not None and periods <= MAX_UNROLLED_PERIODS:
            return traced(_unrolled(function, periods), name, crowd, None)
        raise GameError(
            f"`{name}` needs the value of `t` or `crowd` while it is being compiled. Write it with jax.numpy: "
            f"`jnp.where` for `if`, `jnp.log` for `np.log`, `jnp.asarray(table)[t]` for `table[t]`. "
            f"JAX says: {str(error).splitlines()[0]}"
        ) from error
    except Exception as error:
        raise GameError(
            f"Calling `{name}(t, crowd)` with a crowd of shape {list(crowd)} failed: {type(error).__name__}: {error}. "
            'The crowd is [S] by default, [S, A] with crowd="choices", and has a leading axis of types if any.'
        ) from error
    return Traced(rule, returns, reads_time, reads_crowd)


def _unrolled(function: Callable[..., Any], periods: int) -> Callable[..., Any]:
    def widen(part: Any) -> Any:
        return part if isinstance(part, Transition) else jnp.asarray(part, float)

    def switch(time: Any, crowd: Any) -> Any:
        return jax.lax.switch(time, [lambda crowd, t=t: widen(function(t, crowd)) for t in range(periods)], crowd)

    return switch


def returned_shape(returned: Any, name: str) -> tuple[int, ...]:
    if not isinstance(returned, jax.ShapeDtypeStruct):
        other = ", or `Sparse(successors, probabilities)`" if name == "transition" else ""
        raise GameError(
            f"`{name}` must return one array, as in `jnp.array(...)`{other}, not {type(returned).__name__}."
        )
    return returned.shape
