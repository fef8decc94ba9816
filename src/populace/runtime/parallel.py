"""Independent jobs, here or on a Dask cluster."""

import operator
import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from populace.errors import InputError

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

SHUFFLE_MEMORY = 2**30
"""The bytes of a shuffle that stay in memory on this machine; the rest go to temporary files."""

CONNECT_SECONDS = 10
WORKER_SECONDS = 120


def parallel_map(
    function: Callable[[Job], Outcome], jobs: Sequence[Job], *, scheduler: str | None = None
) -> Iterator[Outcome]:
    """Yield `function(job)` for each job in order, computed here or by the workers of the Dask `scheduler`."""
    if scheduler is None:
        yield from map(function, jobs)
        return
    with _connected(scheduler) as client:
        yield from _in_order([client.submit(_Call(function, job), pure=False) for job in jobs])


def parallel_shuffle(
    split: Callable[[Job], Iterable[Sequence[Any]]],
    jobs: Sequence[Job],
    combines: Sequence[Callable[[bytes], Outcome]],
    *,
    scheduler: str | None = None,
) -> Iterator[Outcome]:
    """Deal the jobs' data out into one group for each of `combines`, and yield what each makes of its group's bytes.

    `split(job)` yields any number of deals, each with one buffer for every group. On a cluster the buffers go from
    worker to worker, and those of a lost worker are made again.
    """
    groups = len(combines)
    if scheduler is not None:
        with _connected(scheduler) as client:
            dealt = [client.submit(_Call(_deal, split, job, groups), pure=False) for job in jobs]
            piles = ([client.submit(operator.getitem, deal, group) for deal in dealt] for group in range(groups))
            outcomes = [
                client.submit(_Call(_gather, combine), pile, pure=False)
                for combine, pile in zip(combines, piles, strict=True)
            ]
            dealt.clear()
            yield from _in_order(outcomes)
        return

    def empty(group: int) -> Outcome:
        with files[group] as file:
            file.seek(0)
            data = file.read()
        return combines[group](data)

    with ExitStack() as stack:
        files = [stack.enter_context(tempfile.SpooledTemporaryFile(SHUFFLE_MEMORY // groups)) for _ in range(groups)]
        try:
            for deal in (deal for job in jobs for deal in split(job)):
                for file, buffer in zip(files, deal, strict=True):
                    file.write(buffer)
        except OSError as error:
            raise InputError(
                f"Could not keep rows in {tempfile.gettempdir()!r}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        yield from thread_map(empty, range(groups))


def thread_map(function: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[Outcome]:
    """Yield `function(job)` in order from a few threads, for work in NumPy or Polars. Takes jobs only as needed."""
    threads = min(8, int(os.environ.get("POLARS_MAX_THREADS") or os.cpu_count() or 1))
    running, pool = deque(), ThreadPoolExecutor(threads)
    try:
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > threads:
                yield _awaited(running.popleft())
        while running:
            yield _awaited(running.popleft())
    finally:
        # A job may be a whole fit, which Ctrl-C should not have to wait for.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _awaited(future: Future[Outcome]) -> Outcome:
    """Once Polars has set its handler for Ctrl-C, a wait with no time limit is never interrupted."""
    while not future.done():
        wait([future], timeout=0.2)
    return future.result()


class _Call:
    """A function with its first arguments. Given them directly, Dask would look inside tuples and rebuild them."""

    def __init__(self, function: Callable, *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.__name__ = getattr(getattr(function, "func", function), "__name__", "job").strip("_")

    def __call__(self, *more: Any) -> Any:
        return self.function(*self.arguments, *more)


def _deal(split: Callable[[Job], Iterable[Sequence[Any]]], job: Job, groups: int) -> list[bytes]:
    deals = list(split(job))
    return [b"".join(deal[group] for deal in deals) for group in range(groups)]


def _gather(combine: Callable[[bytes], Outcome], buffers: Sequence[bytes]) -> Outcome:
    return combine(b"".join(buffers))


def _in_order(futures: list[Any]) -> Iterator[Any]:
    """Let go of each result once it is here, so that the workers can too."""
    futures.reverse()
    while futures:
        yield futures.pop().result()


@contextmanager
def _connected(scheduler: str) -> Generator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError('A scheduler needs Dask. In the Populace folder, run: pip install ".[dask]"') from error
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not reach a Dask scheduler at {scheduler!r} ({error}). "
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(f"The scheduler has no workers. Start some with: dask worker {scheduler}") from error
        try:
            yield client
        except KilledWorker as error:
            raise InputError(
                f"Every worker of {scheduler!r} that took one of the jobs died. Give them more memory, and see that "
                "they have this version of Populace."
            ) from error
