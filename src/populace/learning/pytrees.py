"""Pytrees as the named arrays of an archive, and as fingerprints."""

import hashlib
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

Tree = TypeVar("Tree")


def digest(*things: Any) -> str:
    """A short fingerprint of pytrees, by the bytes of their arrays and the text of their other leaves."""
    total = hashlib.sha256()
    for leaf in jax.tree.leaves(things):
        total.update(np.asarray(leaf).tobytes() if hasattr(leaf, "shape") else repr(leaf).encode())
    return total.hexdigest()[:16]


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """A pytree's arrays, for an archive."""
    return {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def refilled(skeleton: Tree, arrays: Mapping[str, np.ndarray]) -> Tree:
    """`skeleton` with the arrays that `named_arrays` took from a pytree like it."""
    leaves, structure = jax.tree.flatten(skeleton)
    saved = [arrays[str(index)] for index in range(len(arrays))]
    if [(leaf.shape, leaf.dtype) for leaf in saved] != [(leaf.shape, leaf.dtype) for leaf in leaves]:
        raise ValueError("its arrays do not have the expected shapes")
    return jax.tree.unflatten(structure, saved)
