"""The `--report` flag."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from populace.errors import InputError

if TYPE_CHECKING:
    from populace.report import Reportable

ReportFlag = Annotated[Path | None, Parameter(help="Also write one HTML page that opens offline, such as page.html.")]


def reporting(compute: Callable[[], "Reportable"], path: Path | None) -> Callable[[], "Reportable"]:
    """`compute`, which then also writes its page. A path that cannot be right is refused before the work starts."""
    if path is None:
        return compute
    _check(path)

    def compute_and_write() -> "Reportable":
        result = compute()
        _check(path)  # The command may just have saved something else there.
        result.report(path, command=shlex.join(["populace", *sys.argv[1:]]))
        return result

    return compute_and_write


def _check(path: Path) -> None:
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {str(path.parent)!r} to write the page in. Make it, or name another.")
    if path.is_dir() or (path.is_file() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"--report would overwrite {str(path)!r}, which is not a page. Give a name ending in .html.")
