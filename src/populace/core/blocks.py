"""Work on each row of large arrays, a block of rows at a time.

XLA makes a pass over memory for every sum along a row, and for every array that it writes. Within a block these passes
stay in the processor's cache. Every array has the same leading axes, and its last axis is a row.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

Arrays = TypeVar("Arrays")

_BLOCK = 16_384
"""Numbers of one array in a block."""
_CACHED = 100_000
"""Arrays of fewer numbers stay in the cache anyway."""


def rewritten(update: Callable[[Arrays, Any], Arrays], changing: Arrays, fixed: Any) -> Arrays:
    """`update(changing, fixed)`, written over `changing`."""
    if not (rows := _block_rows((changing, fixed))):
        return update(changing, fixed)

    def rewrite(flat: Arrays, start: Array, is_new: Array) -> Arrays:
        old = _block(flat, start, rows)
        new = jax.tree.map(lambda new, old: jnp.where(is_new, new, old), update(old, _block(fixed, start, rows)), old)
        return jax.tree.map(lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, 0), flat, new)

    flat = _fold(rewrite, jax.tree.map(_flat, changing), changing, rows)
    return jax.tree.map(lambda new, old: new.reshape(old.shape), flat, changing)


def summed(terms: Callable[[Arrays], tuple[Array, ...]], arrays: Arrays) -> tuple[Array, ...]:
    """The total of each of `terms(arrays)`, which have one number for each row."""
    if not (rows := _block_rows(arrays)):
        return tuple(term.sum() for term in terms(arrays))

    def add(totals: tuple[Array, ...], start: Array, is_new: Array) -> tuple[Array, ...]:
        parts = terms(_block(arrays, start, rows))
        return tuple(total + jnp.where(is_new[:, 0], part, 0) for total, part in zip(totals, parts, strict=True))

    zeros = tuple(jnp.zeros(rows, term.dtype) for term in jax.eval_shape(terms, arrays))
    return tuple(total.sum() for total in _fold(add, zeros, arrays, rows))


def _block_rows(arrays: Any) -> int:
    """Zero where the arrays are best taken whole."""
    widest = max(jax.tree.leaves(arrays), key=lambda leaf: leaf.size)
    is_whole = widest.size < _CACHED or widest.shape[-1] > _BLOCK or jax.default_backend() != "cpu"
    return 0 if is_whole else _BLOCK // widest.shape[-1]


def _fold(step: Callable[[Any, Array, Array], Any], first: Any, arrays: Any, rows: int) -> Any:
    """`step(carry, start, is_new)` for each block. The last overlaps the one before, so not all its rows are new."""
    count = math.prod(jax.tree.leaves(arrays)[0].shape[:-1])

    def turn(index: Array, carry: Any) -> Any:
        start = jnp.minimum(index * rows, count - rows)
        return step(carry, start, jnp.arange(rows)[:, None] >= index * rows - start)

    return jax.lax.fori_loop(0, -(-count // rows), turn, first)


def _flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


def _block(arrays: Arrays, start: Array, rows: int) -> Arrays:
    return jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(_flat(array), start, rows), arrays)
