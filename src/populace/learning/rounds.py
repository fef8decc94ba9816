"""Run a training loop round by round, with a progress bar and a checkpoint to resume from."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from populace.errors import DataError, NotConverged
from populace.learning.pytrees import digest, named_arrays, refilled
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
    state: State,
    advance: Callable[[State, Round], State],
    rounds: int,
    course: Course,
    *,
    title: str,
    policies: Callable[[State], list[Any]],
    revision: int = 0,
) -> State:
    """Apply `advance` to a pytree of arrays `rounds` times, starting from the checkpoint if there is one.

    A loop raises its `revision` when its state comes to mean something else. A run that an earlier revision began
    then starts again.
    """
    label = {"identity": digest(course.identity, course.seed, title, rounds), "revision": revision}
    start = 0
    if course.checkpoint is not None:
        if Path(course.checkpoint).exists():
            start, state = _resume(course.checkpoint, label, state)
        else:
            _keep(course.checkpoint, label, 0, state)  # A path that cannot be written fails before the work.
    kept_at = time.monotonic()
    for number in track(range(start, rounds), title, total=rounds - start):
        state = advance(state, Round(number, np.random.default_rng([course.seed, number]), number == start))
        stopping = (course.watch is not None and course.watch(policies(state))) or number == rounds - 1
        if course.checkpoint is not None and (stopping or time.monotonic() - kept_at > SECONDS_BETWEEN_CHECKPOINTS):
            _keep(course.checkpoint, label, number + 1, state)
            kept_at = time.monotonic()
        if stopping:
            break
    return state


def cooling(progress: float) -> float:
    """The share of the first learning rate: all of it for a third of the run, then falling to nothing."""
    return min(1.0, 1.5 * (1 - progress))


def require_finite(values: Any, number: int) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jax.device_get(values))):
        raise NotConverged(
            f"Training diverged in round {number + 1}. Check that the world's observations and rewards are finite, "
            "or lower `rate`."
        )


def _keep(path: PathLike, label: dict[str, Any], done: int, state: Any) -> None:
    save_archive(path, KIND, {**label, "done": done}, named_arrays(state))


def _resume(path: PathLike, label: dict[str, Any], skeleton: State) -> tuple[int, State]:
    def build(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> tuple[int, State]:
        if fields["identity"] != label["identity"]:
            raise DataError(
                f"The checkpoint {str(path)!r} belongs to a run with another world, data, seed or settings. "
                "Repeat those to resume it, or name another file."
            )
        if fields.get("revision", 0) != label["revision"]:
            return 0, skeleton
        return int(fields["done"]), refilled(skeleton, arrays)

    return load_archive(path, KIND, build)
