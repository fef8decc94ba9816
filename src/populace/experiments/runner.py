"""Run an experiment's independent runs, keep each as it ends, and sum them up."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from populace import __version__
from populace.runtime.arguments import (
    one_of,
)
from populace.runtime.display import Block, Result, Table, plain
from populace.runtime.parallel import parallel_map
from populace.runtime.progress import track
from populace.runtime.saving import PathLike, replacing

# Each is a module of this package with `runs(*, quick, ...) -> list[Run]` and `draw(records, folder) -> list[Path]`.
EXPERIMENTS = ("mean-field", "particles", "battle", "bandits", "networks")

Record = dict[str, Any]
"""`task`, `method`, `measure` and `value`, plus anything in plain JSON that the figures need (a curve, say)."""


class Run(NamedTuple):
    """A module-level function that returns records, and its keyword arguments in plain JSON."""

    function: Callable[..., list[Record]]
    arguments: dict[str, Any]


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """An experiment's measures, averaged over its runs."""

    rows: list[dict[str, Any]]
    figures: list[str]

    def to_dict(self) -> dict[str, Any]:
        return plain({"rows": self.rows, "figures": self.figures})

    def summary(self) -> Sequence[Block]:
        header = ["task", "method", "measure", "mean", "sd", "median", "runs"]
        table = Table(header, [[row[name] for name in header] for row in self.rows])
        return [table, *(f"Figure: {figure}" for figure in self.figures)]


def reproduce(
    name: str, *, quick: bool = False, out: PathLike = "populace-results", scheduler: str | None = None, **options: Any
) -> Reproduction:
    """Run the experiment `name`. Runs already finished under `out` are not run again."""
    name = one_of("experiment", name, EXPERIMENTS)
    experiment = import_module(f"populace.experiments.{name.replace('-', '_')}")
    runs = experiment.runs(quick=quick, **options)
    folder = Path(out) / (f"{name}-quick" if quick else name)
    (folder / "runs").mkdir(parents=True, exist_ok=True)

    files = [folder / "runs" / f"{_fingerprint(run)}.json" for run in runs]
    pending = {file: run for file, run in zip(files, runs, strict=True) if not file.exists()}
    outcomes = parallel_map(_execute, list(pending.values()), scheduler=scheduler)
    for file, records in track(zip(pending, outcomes, strict=True), name, total=len(pending)):
        with replacing(file) as scratch:
            scratch.write_text(json.dumps(records))

    records = [record for file in files for record in json.loads(file.read_text())]
    return Reproduction(_averages(records), [str(figure) for figure in experiment.draw(records, folder)])


def _execute(run: Run) -> list[Record]:
    return plain(run.function(**run.arguments))


def _fingerprint(run: Run) -> str:
    described = json.dumps([__version__, getattr(run.function, "__name__", ""), run.arguments], sort_keys=True)
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _averages(records: list[Record]) -> list[dict[str, Any]]:
    """A run that gave no value, because it did not converge, is left out of the mean and of `runs`."""
    grouped = defaultdict(list)
    for record in records:
        grouped[record["task"], record["method"], record["measure"]].append(record["value"])
    rows = []
    for (task, method, measure), outcomes in grouped.items():
        values = [value for value in outcomes if value is not None]
        rows.append({
            "task": task, "method": method, "measure": measure,
            "mean": float(np.mean(values)) if values else None,
            "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "median": float(np.median(values)) if values else None,
            "runs": len(values),
        })  # fmt: skip
    return rows
