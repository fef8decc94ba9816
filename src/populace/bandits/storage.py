"""Nested dictionaries of arrays and plain JSON, as the fields and arrays of an archive."""

from functools import reduce

import numpy as np


def split_state(state: dict, prefix: str = "") -> tuple[dict, dict[str, np.ndarray]]:
    """`state` without its arrays, and copies of those by their paths."""
    fields, arrays = {}, {}
    for name, value in state.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + name] = value.copy()
        elif isinstance(value, dict):
            fields[name], inner = split_state(value, f"{prefix}{name}/")
            arrays.update(inner)
        else:
            fields[name] = value
    return fields, arrays


def join_state(fields: dict, arrays: dict[str, np.ndarray]) -> dict:
    for path, array in arrays.items():
        *parents, name = path.split("/")
        reduce(dict.__getitem__, parents, fields)[name] = array
    return fields
