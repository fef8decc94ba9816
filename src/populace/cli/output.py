"""What a command gives back: the printed result, its page, and where files may be written."""

import contextlib
import json
import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from populace.errors import InputError, NotConverged

if TYPE_CHECKING:
    from populace.runtime.display import Result


def show(compute: Callable[[], "Result"], as_json: bool, report: Path | None = None) -> None:
    """Print what `compute` returns. If it does not converge, only `--json` prints its best result, marked so."""
    try:
        with contextlib.redirect_stdout(sys.stderr):  # What a user's game or world prints must not spoil the JSON.
            result: Any = compute()
    except NotConverged as failure:
        if as_json:
            best = failure.result.to_dict() if failure.result is not None else {}
            print(json.dumps({**best, "converged": False}, allow_nan=False))
        raise
    if report is not None:
        result.report(report, command=shlex.join(["populace", *sys.argv[1:]]))
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | str | None] = (), report: Path | None = None
) -> None:
    """Refuse, before any work, an output that could not be written or would take another file's place."""
    if report is not None and report.is_file() and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report would overwrite {str(report)!r}, which is not a page. Give a name ending in .html.")
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, [*outputs, report]):
        if path.resolve() in taken:
            raise InputError(
                f"{str(path)!r} is already an input or another output, and would be overwritten. "
                "Give it a name that none of the inputs and outputs has."
            )
        if path.suffix.lower() == ".py":
            raise InputError(f"{str(path)!r} is the name of a program, which would be overwritten. Give another.")
        if path.is_dir() or not path.resolve().parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {str(path.parent)!r}"
            raise InputError(f"Cannot write {str(path)!r}: {cause}. Name a file in a folder that exists.")
        taken.add(path.resolve())
