"""Keep BLAS to one thread: on small matrices a second one only spins, and stalls the first on a busy machine."""

import functools
from collections.abc import Generator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController


@contextmanager
def one_blas_thread() -> Generator[None]:
    """A context, or a decorator. threadpoolctl's own takes several times as long, which shows in a bandit's round."""
    pools = [(library, threads) for library in _libraries() if (threads := library.num_threads) > 1]
    for library, _ in pools:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, threads in pools:
            library.set_num_threads(threads)


@functools.cache
def _libraries() -> list[Any]:
    import_module("scipy.linalg")  # SciPy has its own BLAS, which must be loaded to be found.
    return ThreadpoolController().select(user_api="blas").lib_controllers
