"""What all commands share: the `--json` flag and the way a result is printed."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from populace.errors import NotConverged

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
