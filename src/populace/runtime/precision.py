"""Double precision for our entry points, without changing it for the rest of the user's program."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import jax

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


def in_float64(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Run `function` with JAX in float64. It should take and return NumPy, and is never called while tracing."""

    @functools.wraps(function)
    def scoped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with jax.enable_x64(True):
            return function(*args, **kwargs)

    return scoped
