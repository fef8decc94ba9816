"""Independent fits of one panel, on threads where that pays."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from populace.runtime.parallel import thread_map
from populace.runtime.precision import in_float64

Outcome = TypeVar("Outcome")

_WORTH_THREADS = range(10**4, 10**7)  # Cells. Smaller fits mostly run Python, and larger ones need the memory.


def side_by_side(jobs: Sequence[Callable[[], Outcome]], cells: int) -> Iterator[Outcome]:
    """Each job's outcome, in order. Without threads, a job runs only when its outcome is asked for."""
    spread = thread_map if cells in _WORTH_THREADS else map
    return spread(in_float64(lambda job: job()), jobs)
