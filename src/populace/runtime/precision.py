"""Double precision for our entry points, without changing it for the rest of the user's program."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import ParamSpec, TypeVar

import jax
from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def in_float64(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Run `function` with JAX in float64. It should take and return NumPy, and is never called while tracing."""

    @functools.wraps(function)
    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return scoped


def on_one_blas_thread(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """For code that alternates small NumPy products with compiled calls, where idle BLAS threads spin against XLA's."""

    @functools.wraps(function)
    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with _thread_pools().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return scoped


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # JAX factorises with SciPy's BLAS, which must be loaded to be found.
    return ThreadpoolController()
