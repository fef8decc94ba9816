"""What all commands share: the `--json` flag, the way a result is printed, and where one may be written."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from populace.errors import InputError, NotConverged

if TYPE_CHECKING:
    from populace.runtime.display import Result

JsonFlag = Annotated[bool, Parameter(name="--json", help="Print one JSON object instead of a summary.")]


def show(compute: Callable[[], "Result"], as_json: bool) -> None:
    """Print what `compute` returns. If it does not converge, only `--json` prints its best result, marked so."""
    try:
        result = compute()
    except NotConverged as failure:
        if as_json:
            best = failure.result.to_dict() if failure.result is not None else {}
            print(json.dumps({**best, "converged": False}, allow_nan=False))
        raise
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any work, an output that could not be written or would take another file's place."""
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(
                f"{str(path)!r} is already an input or another output, and would be overwritten. "
                "Give it a name that none of the inputs and outputs has."
            )
        if path.is_dir() or not path.resolve().parent.is_dir():
            cause = "it is a folder" if path.is_dir() else f"there is no folder {str(path.parent)!r}"
            raise InputError(f"Cannot write {str(path)!r}: {cause}. Name a file in a folder that exists.")
        taken.add(path.resolve())
