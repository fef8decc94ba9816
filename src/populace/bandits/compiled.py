"""How the bandits' inner loops are compiled, and how long work is cut into slices."""

import functools
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Built = TypeVar("Built")

Slices = Generator[int, None, Built]
"""Long work that pauses often, yielding what it just did in units of about one row through a network."""

# All of fast maths but the promise of no NaN, which marks a missing value here.
_FAST_MATHS = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel(signature: str | None = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile with numba. A signature makes that happen at import, so that no decision waits for it."""
    return numba.njit(signature, cache=True, fastmath=_FAST_MATHS, error_model="numpy")


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Generator[None]:
    """Keep BLAS to one thread: on products this small, waking a pool costs more than it saves."""
    # threadpoolctl's own context manager takes several times as long, which shows in a round.
    pools = [(library, threads) for library in _blas_libraries() if (threads := library.num_threads) > 1]
    for library, _ in pools:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in pools:
            library.set_num_threads(threads)
