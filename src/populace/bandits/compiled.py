"""How the bandits' inner loops are compiled, and how long work is cut into slices."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from populace.runtime.kernels import compiled

Built = TypeVar("Built")

Slices = Generator[int, None, Built]
"""Long work that pauses often, yielding what it just did in units of about one row through a network."""

# All of fast maths but the promise of no NaN, which marks a missing value here.
_FAST_MATHS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(signature: str | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile with numba. A signature makes that happen at import, so that no decision waits for it."""
    return compiled(signature, fastmath=_FAST_MATHS)
