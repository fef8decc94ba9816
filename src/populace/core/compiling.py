"""Steering XLA: its options for programs of many small loops or a few large ones, and what it keeps in memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Table = jax.Array | np.ndarray
"""A field of a pytree: NumPy's array as it is built, and JAX's inside compiled code."""

_NO_LIBRARY = ("xla_cpu_experimental_ynn_fusion_type", "")  # Calls to a library cost more than our short sums do.
_OLD_EMITTERS = ("xla_cpu_use_fusion_emitters", False)  # They compile in half the time, to slower exponentials.
_WIDE_VECTORS = ("xla_cpu_prefer_vector_width", 512)
_FEWER_COPIES = ("xla_cpu_copy_insertion_use_region_analysis", True)


def quick_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit(function, **options)` where compiling takes longer than running. Call it from Python only."""
    return _jit(function, (_NO_LIBRARY, _OLD_EMITTERS), options)


def wide_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit(function, **options)` for large arrays. Call it from Python only."""
    return _jit(function, (_NO_LIBRARY, _WIDE_VECTORS, _FEWER_COPIES), options)


def stored(array: jax.Array) -> jax.Array:
    """`array`, computed once. XLA repeats a sum inside every loop that reads it, but never a quotient."""
    return array / jax.lax.optimization_barrier(jnp.ones_like(array))


def side_by_side(arrays: list[jax.Array]) -> jax.Array:
    """`jnp.stack(arrays, -1)`, for which XLA would pass over the whole result once for each array."""
    if len(arrays) > 9:
        return jnp.stack(arrays, -1)
    joined = jnp.broadcast_to(arrays[0][..., None], (*arrays[0].shape, len(arrays)))
    for position, array in enumerate(arrays[1:], 1):
        joined = jnp.where(jnp.arange(len(arrays)) == position, array[..., None], joined)
    return joined


def _jit(function: Callable[..., Any], wanted: tuple[tuple[str, Any], ...], options: dict) -> Callable[..., Any]:
    jitted = functools.cache(lambda: jax.jit(function, compiler_options=dict(filter(_is_known, wanted)), **options))
    return functools.wraps(function)(lambda *arguments: jitted()(*arguments))


@functools.cache
def _is_known(option: tuple[str, Any]) -> bool:
    """XLA's options come and go between releases, and it refuses one that it does not know."""
    try:
        jax.jit(lambda: ()).lower().compile(dict([option]))
    except jax.errors.JaxRuntimeError:
        return False
    return True
