"""Records and a figure for the experiments whose runs give a few scores for each method."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from populace.experiments.runner import Record
from populace.runtime.saving import save_figure


def records_of(task: str, found: dict[str, dict[str, Any]]) -> list[Record]:
    return [
        {"task": task, "method": method, "measure": measure, "value": value}
        for method, measures in found.items()
        for measure, value in measures.items()
    ]


def draw_runs(records: list[Record], methods: Sequence[str], measures: Sequence[str], path: Path) -> Path:
    """One panel a measure, and one dot a run."""
    from matplotlib.figure import Figure

    tasks = list(dict.fromkeys(record["task"] for record in records))
    figure = Figure(figsize=(4 * len(measures), 3.4), layout="constrained")
    for axes, measure in zip(figure.subplots(1, len(measures)), measures, strict=True):
        for offset, method in zip(np.linspace(-0.2, 0.2, len(methods)), methods, strict=True):
            runs = [each for each in records if (each["method"], each["measure"]) == (method, measure)]
            values = np.array([each["value"] for each in runs], float)
            axes.plot([tasks.index(each["task"]) + offset for each in runs], values, "o", alpha=0.7, label=method)
        axes.set_xticks(range(len(tasks)), tasks)
        axes.set_title(measure.replace("_", " "))
    figure.axes[0].legend()
    return save_figure(figure, path)
