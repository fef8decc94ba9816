"""How this package compiles its loops and spreads them over threads."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from populace.runtime.kernels import compiled
from populace.runtime.parallel import thread_map

Array = np.ndarray
Outcome = TypeVar("Outcome")

# Sums may be reordered, so that they vectorise. A kernel makes no arrays, and compiles faster without reference counts.
_OPTIONS: dict[str, Any] = {"nogil": True, "fastmath": {"reassoc", "contract"}, "_nrt": False}
kernel = compiled(**_OPTIONS)
inner_kernel = compiled(**_OPTIONS, inner=True)
"""For a loop that only kernels call."""

_WORTH_THREADS = 5e7
_PARTS = 16


def in_parts(function: Callable[[np.ndarray], Outcome], items: np.ndarray, *, work: float) -> list[Outcome]:
    """Apply `function` to consecutive parts of `items`, on threads if there is enough `work` (inner steps).

    The number of parts is fixed, so that rounding does not depend on the number of cores.
    """
    if work < _WORTH_THREADS:
        return [function(items)]
    return list(thread_map(function, np.array_split(items, min(_PARTS, len(items)))))
