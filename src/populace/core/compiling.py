"""`jax.jit` for programs made of many small loops, where compiling takes longer than running."""

import functools
from collections.abc import Callable
from typing import Any

import jax

_WANTED: dict[str, Any] = {
    "xla_cpu_use_fusion_emitters": False,  # The older emitters compile in half the time, to code as fast.
    "xla_cpu_experimental_ynn_fusion_type": "",  # Calls to a library cost more than our short sums do.
}


def quick_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`jax.jit(function, **options)`, to be called from Python and not from other compiled code."""
    jitted = functools.cache(lambda: jax.jit(function, compiler_options=_supported(), **options))
    return functools.wraps(function)(lambda *arguments: jitted()(*arguments))


@functools.cache
def _supported() -> dict[str, Any]:
    """XLA's options come and go between releases, and it refuses one that it does not know."""
    nothing, supported = jax.jit(lambda: ()).lower(), {}
    for name, value in _WANTED.items():
        try:
            nothing.compile({name: value})
        except jax.errors.JaxRuntimeError:
            continue
        supported[name] = value
    return supported
