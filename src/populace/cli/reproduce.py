"""`populace reproduce`."""

from pathlib import Path

from populace.cli.options import JsonFlag
from populace.cli.output import show
from populace.errors import InputError


def reproduce(
    name: str,
    /,
    *,
    quick: bool = False,
    out: Path = Path("populace-results"),
    scheduler: str | None = None,
    data: list[Path] | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Rerun one of the papers' experiments.

    Args:
        name: mean-field, particles, battle, bandits or networks.
        quick: A small version, to see that it runs.
        out: The folder for figures and finished runs. An interrupted experiment resumes from it.
        scheduler: The address of a Dask scheduler to spread the runs over.
        data: For bandits, a table with a `label` column. May be repeated.
    """
    from populace.experiments import runner

    if data and name != "bandits":
        raise InputError(f"--data is for the bandits experiment only; leave it out for {name!r}.")
    options = {"data": [str(path) for path in data]} if data else {}
    show(lambda: runner.reproduce(name, quick=quick, out=out, scheduler=scheduler, **options), as_json)
