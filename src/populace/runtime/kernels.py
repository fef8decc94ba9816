"""Compile a loop with numba, for work that is too small or too irregular for XLA."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

Decorator = Callable[[Callable[..., Any]], Any]

# All of fast maths but the promise of no NaN, which marks a missing value.
_FAST_MATHS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def compiled(signature: str | None = None, *, inner: bool = False, **options: Any) -> Decorator:
    """`numba.njit`, kept on disk where that is possible. With a signature it compiles at import, not at first use.

    An `inner` kernel is for other kernels only. It is inlined, or a run that compiles it could round otherwise than one
    that loads its callers.
    """
    options |= {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": inner, "forceinline": inner}

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(signature, cache=True, **options)(function)
        except RuntimeError:  # Neither the install nor the home can be written to, which should cost only speed.
            return numba.njit(signature, **options)(function)

    return decorate


def in_place(signature: str | None = None) -> Decorator:
    """`compiled`, for a kernel that makes no arrays and writes to those of its caller. Python calls it by `signature`.

    Without reference counts it compiles in about half the time, and is quicker to call. One with no signature is inner.
    """
    return compiled(signature, inner=signature is None, fastmath=_FAST_MATHS, _nrt=False)


@compiled(inner=True, _nrt=True)
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """The matrix product for kernels. `np.dot` itself needs reference counts."""
    np.dot(left, right, out)
