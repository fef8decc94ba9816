"""How this package compiles its loops and spreads them over threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded before the controller looks for it.
from threadpoolctl import ThreadpoolController

Array = np.ndarray
Outcome = TypeVar("Outcome")

# Sums may be reordered, so that they vectorise. Every kernel is compiled once and then read from disk.
kernel: Any = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})

_WORTH_THREADS = 5e7
_PARTS = 16


def in_parts(function: Callable[[np.ndarray], Outcome], items: np.ndarray, *, work: float) -> list[Outcome]:
    """Apply `function` to consecutive parts of `items`, on threads if there is enough `work` (inner steps).

    The number of parts is fixed, so that rounding does not depend on the number of cores.
    """
    if work < _WORTH_THREADS:
        return [function(items)]
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:  # ty: ignore[missing-attribute]
        return list(pool.map(function, np.array_split(items, min(_PARTS, len(items)))))


def one_blas_thread() -> AbstractContextManager[Any]:
    """On small matrices a second BLAS thread only spins, and stalls the first when the machine is busy."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
