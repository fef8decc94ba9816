"""Compile a loop with numba, for work that is too small or too irregular for XLA."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, kept on disk where that is possible. With a signature it compiles at import, not at first use."""

    def decorate(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(signature, cache=True, error_model="numpy", **options)(function)
        except RuntimeError:  # Neither the install nor the home can be written to, which should cost only speed.
            return numba.njit(signature, error_model="numpy", **options)(function)

    return decorate
