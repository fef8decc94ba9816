"""Run the code that a user names as `file.py:name`, and report its failures as bad input."""

import runpy
import sys
import traceback
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from populace.errors import InputError, suggestion


def names_a_file(source: str) -> bool:
    return source.endswith(".py") or source.rpartition(":")[0].endswith(".py")


@contextmanager
def from_file(source: str, error: type[InputError] = InputError) -> Generator[Any]:
    """Run the file and yield what it defines under the name. Within the block, it may import its neighbours."""
    if source.endswith(".py"):
        raise error(f"Say which name in the file you mean, as in '{source}:name'.")
    file, _, member = source.rpartition(":")
    if not Path(file).is_file():
        raise error(f"There is no file {file!r}. Check the path.")
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)
    try:
        with reported(f"Running {file!r}", error, file):
            yield member_of(runpy.run_path(file), file, member, error)
    finally:
        sys.path.remove(folder)


def member_of(namespace: Mapping[str, Any], home: str, member: str, error: type[InputError] = InputError) -> Any:
    if member not in namespace:
        known = [name for name in namespace if not name.startswith("_")]
        raise error(f"{member!r} is not defined in {home!r}. {suggestion(member, known) if known else ''}")
    return namespace[member]


@contextmanager
def reported(doing: str, error: type[InputError] = InputError, file: str | None = None) -> Generator[None]:
    """Turn any failure in the block into `error`, with the last line of `file` that it came through."""
    try:
        yield
    except InputError:
        raise
    except Exception as failure:
        lines = [frame.lineno for frame in traceback.extract_tb(failure.__traceback__) if frame.filename == file]
        place = f" at line {lines[-1]}" if lines else ""
        raise error(f"{doing} failed{place}: {type(failure).__name__}: {failure}") from failure
