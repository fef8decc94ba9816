"""Users' tables as contexts: labelled tables, and logs of past decisions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import polars as pl

from populace.bandits.arms import Arm
from populace.bandits.contexts import MAX_VALUE, Context
from populace.errors import DataError, suggestion
from populace.tables.cells import NumberReader, is_missing, number_of
from populace.tables.labels import labels_of, match_labels, natural_key
from populace.tables.panel import Label
from populace.tables.reading import Source, read_table, refuse_cells, scan_table
from populace.tables.scan import find_column, first_column


@dataclass(frozen=True)
class Contexts:
    """A table's context columns: numbers as floats, the rest as text. Rows come out by name, or all as an array."""

    frame: pl.DataFrame
    count: int

    def __iter__(self) -> Iterator[Context]:
        return self.frame.iter_rows(named=True) if self.frame.width else iter([None] * self.count)

    def rows(self, order: np.ndarray) -> Iterator[Context]:
        """The rows in `order`: the first by name, so that a bandit learns the names, and the rest the fastest way."""
        chosen = self.frame[order] if self.frame.width else self.frame
        if not self.frame.width or pl.String in chosen.dtypes:
            return iter(Contexts(chosen, len(order)))
        return chain([chosen.row(0, named=True)], chosen.to_numpy(order="c")[1:])


@dataclass(frozen=True)
class Log:
    """Past decisions, oldest first. `probabilities` are 1 if the table has none, and `targets` are empty."""

    contexts: Contexts
    features: Contexts
    arms: list[Arm]
    rewards: np.ndarray
    probabilities: np.ndarray
    targets: list[Arm]


def read_labelled(source: Source, label: str, ignore: Iterable[str]) -> tuple[Contexts, list[Arm]]:
    """The contexts and the label of each row."""
    frame = read_table(source, text=[label])
    label = find_column(frame.columns, label)
    return _contexts(frame, _others(frame, [label], ignore)), _arms(frame[label], None)


def read_log(
    source: Source,
    *,
    arm: str | None = None,
    reward: str = "reward",
    probability: str | None = None,
    target: str | None = None,
    ignore: Iterable[str] = (),
    features: Iterable[str] = (),
    arms: Sequence[Arm] | None = None,
    known: Mapping[str, str] | None = None,
    needs_probability: bool = False,
) -> Log:
    """Read a log. Its other columns are the context, unless `known` names those (as `Bandit.columns` does).

    Unless named, the arm is in `arm` or `action`, and its probability in `probability` or `propensity`.
    """
    arm_names = [arm] if arm else ["arm", "action"]
    text = [name for name, kind in (known or {}).items() if kind == "text"]
    frame = read_table(source, text=[*arm_names, *([target] if target else []), *text])
    arm, reward = _first_of(frame, arm_names), find_column(frame.columns, reward)
    probability_names = [probability] if probability else ["probability", "propensity"]
    if probability or needs_probability or first_column(frame.columns, probability_names):
        probability = _first_of(frame, probability_names)
    target = target and find_column(frame.columns, target)
    features = [find_column(frame.columns, name) for name in _names(features)]
    used = [name for name in (arm, reward, probability, target, *features) if name]
    columns = {name: find_column(frame.columns, name) for name in known} if known else _others(frame, used, ignore)
    played = _arms(frame[arm], arms)
    return Log(
        _contexts(frame, columns, text),
        _contexts(frame, {name: name for name in features}),
        played,
        _numbers(frame[reward], -MAX_VALUE, MAX_VALUE, "a finite number. Write 0 where nothing was earned"),
        _numbers(frame[probability], 1e-100, 1, "above 0 and at most 1") if probability else np.ones(frame.height),
        _arms(frame[target], arms or ordered(played)) if target else [],
    )


def ordered(arms: Iterable[Arm]) -> list[Arm]:
    """The distinct arms, in an order that does not depend on the rows'."""
    return sorted(set(arms), key=natural_key)


def _names(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _first_of(frame: pl.DataFrame, names: Sequence[str]) -> str:
    return find_column(frame.columns, first_column(frame.columns, names) or names[0])


def _others(frame: pl.DataFrame, used: Iterable[str], ignore: Iterable[str]) -> dict[str, str]:
    left_out = {*used, *(find_column(frame.columns, name) for name in _names(ignore))}
    return {name: name for name in frame.columns if name not in left_out}


def _arms(cells: pl.Series, known: Sequence[Arm] | None) -> list[Arm]:
    """Each cell's arm among the `known`. Without those, whole numbers if all are so, and else the text."""
    refuse_cells(cells, cells.is_null(), "Fill it in, or remove those rows.")
    texts = cells.unique().sort().to_list()
    if known is None:
        labels = _labels(cells)
        if unlabelled := [text for text in texts if text not in labels]:
            refuse_cells(cells, cells.is_in(unlabelled), "The rest are numbers. Fill it in, or remove those rows.")
        by_text = {text: str(label) if isinstance(label, float) else label for text, label in labels.items()}
    else:
        places = dict(zip(texts, match_labels(texts, known), strict=True))
        if unknown := [text for text in texts if places[text] is None]:
            bad = cells.is_in(unknown)
            refuse_cells(cells, bad, f"There is no such arm. {suggestion(cells.filter(bad)[0], known)}")
        by_text = {text: known[place] for text, place in places.items() if place is not None}
    return [by_text[text] for text in cells]


def _labels(cells: pl.Series) -> dict[str, Label]:
    """As in a panel, `Tea` and `tea` are one label."""
    return labels_of(cells.unique().to_list(), cells.name, scan_table(cells.to_frame()))


def _numbers(cells: pl.Series, low: float, high: float, wanted: str) -> np.ndarray:
    numbers = _read_numbers(cells)
    refuse_cells(cells, ~numbers.is_between(low, high).fill_null(False), f"It must be {wanted}.")
    return numbers.to_numpy()


def _read_numbers(cells: pl.Series) -> pl.Series:
    """Null where a cell is neither true, false nor a number like the column's others."""
    return NumberReader(scan_table(cells.to_frame())).read_loosely(cells)


def _contexts(frame: pl.DataFrame, columns: Mapping[str, str], text: Sequence[str] = ()) -> Contexts:
    read = [
        (frame[column] if name in text else _context_column(frame[column])).alias(name)
        for name, column in columns.items()
    ]
    return Contexts(pl.DataFrame(read), frame.height)


def _context_column(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        raise DataError(f"Column {cells.name!r} holds {cells.dtype}. Make it numbers or text, or ignore it.")
    if cells.dtype != pl.String:
        numbers = cells.to_physical().cast(pl.Float64).fill_nan(None)
        advice = f"Values must be finite, and within {MAX_VALUE:g}. Empty the cell if it is missing."
        refuse_cells(cells, (numbers.abs() > MAX_VALUE).fill_null(False), advice)
        return numbers
    _refuse_slips(cells)
    return cells.replace({text: label for text, label in _labels(cells).items() if isinstance(label, str)})


def _refuse_slips(cells: pl.Series) -> None:
    """In a column of measurements, a slip or a sign such as $ would quietly turn each number into a category."""

    def numbers_in(text: pl.Expr) -> pl.Series:
        return cells.to_frame().select(pl.coalesce(number_of(text, mark) for mark in ".,")).to_series()

    given = ~cells.to_frame().select(is_missing(pl.first())).to_series()
    dressed = numbers_in(pl.first().str.replace_all(r"[()%\p{Sc}]|-$", ""))
    if given.sum() > 1.1 * dressed.count() or dressed.n_unique() <= 10:
        return
    plain = numbers_in(pl.first())
    advice = "Write plain numbers, as in -1234.5, or ignore the column."
    refuse_cells(cells, plain.is_null() & dressed.is_not_null(), advice)
    advice = "The rest are numbers. Correct it, empty it if it is missing, or ignore the column."
    refuse_cells(cells, given & plain.is_null(), advice)
    refuse_cells(cells, given & _read_numbers(cells).is_null(), advice)
