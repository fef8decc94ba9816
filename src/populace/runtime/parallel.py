"""One map over independent jobs, here or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from populace.errors import InputError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def parallel_map(
    function: Callable[[Job], Outcome], jobs: Sequence[Job], *, scheduler: str | None = None
) -> Iterator[Outcome]:
    """Yield `function(job)` for each job in order, computed here or by the workers of the Dask `scheduler`."""
    if scheduler is None:
        yield from map(function, jobs)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('A scheduler needs Dask. In the Populace folder, run: pip install ".[dask]"') from error
    with Client(scheduler) as client:
        for future in client.map(function, jobs, pure=False):
            yield future.result()
