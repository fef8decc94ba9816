"""Run a training loop round by round, with a progress bar and a checkpoint to resume from."""

import hashlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from populace.errors import DataError
from populace.runtime.progress import track
from populace.runtime.saving import PathLike, load_archive, save_archive

SECONDS_BETWEEN_CHECKPOINTS = 20
KIND = "training checkpoint"

State = TypeVar("State")


class Round(NamedTuple):
    """Where a loop stands. `rng` depends on the seed and the round alone, so a resumed run draws the same numbers."""

    number: int
    rng: np.random.Generator
    first: bool  # Of this process: a world outside JAX must start new episodes.


class Course(NamedTuple):
    """What a caller says about any training run.

    `identity` describes the world and the inputs, so that another run's checkpoint is not taken up. `watch` is called
    with the current policies after every round, and stops the run by returning True.
    """

    seed: int = 0
    checkpoint: PathLike | None = None
    identity: str = ""
    watch: Callable[[list[Any]], bool | None] | None = None


def run_rounds(
    state: State, advance: Callable[[State, Round], State], rounds: int, course: Course, *,
    title: str, policies: Callable[[State], list[Any]],
) -> State:  # fmt: skip
    """Apply `advance` to a pytree of arrays `rounds` times, starting from the checkpoint if there is one."""
    identity = digest(course.identity, course.seed, title, rounds)
    start = 0
    if course.checkpoint is not None:
        if Path(course.checkpoint).exists():
            start, state = _resume(course.checkpoint, identity, state)
        else:
            _keep(course.checkpoint, identity, 0, state)  # A path that cannot be written fails before the work.
    kept_at = time.monotonic()
    for number in track(range(start, rounds), title, total=rounds - start):
        state = advance(state, Round(number, np.random.default_rng([course.seed, number]), number == start))
        stopping = (course.watch is not None and course.watch(policies(state))) or number == rounds - 1
        if course.checkpoint is not None and (stopping or time.monotonic() - kept_at > SECONDS_BETWEEN_CHECKPOINTS):
            _keep(course.checkpoint, identity, number + 1, state)
            kept_at = time.monotonic()
        if stopping:
            break
    return state


def digest(*things: Any) -> str:
    """A short fingerprint of pytrees, by the bytes of their arrays and the text of their other leaves."""
    total = hashlib.sha256()
    for leaf in jax.tree.leaves(things):
        total.update(np.asarray(leaf).tobytes() if hasattr(leaf, "shape") else repr(leaf).encode())
    return total.hexdigest()[:16]


def named_arrays(tree: Any) -> dict[str, np.ndarray]:
    """A pytree's arrays, for an archive."""
    return {str(index): np.asarray(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def refilled(skeleton: State, arrays: Mapping[str, np.ndarray]) -> State:
    """`skeleton` with the arrays that `named_arrays` took from a pytree like it."""
    leaves, structure = jax.tree.flatten(skeleton)
    saved = [arrays[str(index)] for index in range(len(arrays))]
    if [(leaf.shape, leaf.dtype) for leaf in saved] != [(leaf.shape, leaf.dtype) for leaf in leaves]:
        raise ValueError("its arrays do not have the expected shapes")
    return jax.tree.unflatten(structure, saved)


def _keep(path: PathLike, identity: str, done: int, state: Any) -> None:
    save_archive(path, KIND, {"identity": identity, "done": done}, named_arrays(state))


def _resume(path: PathLike, identity: str, skeleton: State) -> tuple[int, State]:
    def build(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[int, State]:
        if fields["identity"] != identity:
            raise DataError(
                f"The checkpoint {str(path)!r} belongs to a run with another world, data, seed or settings. "
                "Repeat those to resume it, or name another file."
            )
        return int(fields["done"]), refilled(skeleton, arrays)

    return load_archive(path, KIND, build)
