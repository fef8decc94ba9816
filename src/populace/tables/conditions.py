"""The meaning of `--where` on a batch of rows."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

from populace.errors import FormulaError
from populace.expressions import Expression, Scope, evaluate
from populace.expressions.evaluation import Operation
from populace.tables.cells import NumberReader
from populace.tables.dates import read_dates
from populace.tables.labels import loose_key, texts_of

_FUNCTIONS: dict[str, Callable[..., pl.Series]] = {
    "log": pl.Series.log, "exp": pl.Series.exp, "sqrt": pl.Series.sqrt, "abs": pl.Series.abs,
    "min": lambda *values: pl.select(pl.min_horizontal(values)).to_series(),
    "max": lambda *values: pl.select(pl.max_horizontal(values)).to_series(),
}  # fmt: skip


class RowScope(Scope):
    """Names are columns. A comparison with a missing value is false, except by `!=`.

    Args:
        rows: The batch.
        columns: The column behind each name.
        numbers: Reads a column where arithmetic needs it.
        time_formats: The format of each column of dates that was given one.
    """

    def __init__(
        self, rows: pl.DataFrame, columns: Mapping[str, str], numbers: NumberReader, time_formats: Mapping[str, Any]
    ) -> None:
        self.rows, self.columns, self.numbers, self.time_formats = rows, columns, numbers, time_formats

    def kept(self, condition: Expression) -> pl.DataFrame:
        """The rows that meet `condition`."""
        return self.rows.filter(self.truth(evaluate(condition, self)))

    def lookup(self, name: str) -> pl.Series:
        return self.rows[self.columns[name]]

    def number(self, value: Any) -> pl.Series:
        if isinstance(value, str):
            raise FormulaError(f"--where uses the label {value!r} as a number. Compare it: state == {value!r}.")
        if isinstance(value, pl.Series):
            return self.numbers.read(value)
        return pl.repeat(float(value), self.rows.height, eager=True)

    def truth(self, value: Any) -> pl.Series:
        if isinstance(value, pl.Series) and value.dtype == pl.Boolean:
            return value.fill_null(False)
        return self.compare(operator.ne, value, 0) & self._loosely(value).is_not_null()

    def compare(self, operation: Operation, left: Any, right: Any) -> pl.Series:
        if isinstance(left, pl.Series) and isinstance(right, str):
            outcome = self._with_label(operation, left, right)
        elif isinstance(left, str) and isinstance(right, pl.Series):
            outcome = self._with_label(lambda cell, label: operation(label, cell), right, left)
        elif operation in (operator.eq, operator.ne):
            outcome = operation(self._loosely(left), self._loosely(right))
            if isinstance(left, pl.Series) and isinstance(right, pl.Series) and outcome.has_nulls():
                outcome = outcome.fill_null(operation(*(self._each(side, str, pl.String) for side in (left, right))))
        else:
            outcome = operation(self.number(left), self.number(right))
        return outcome.fill_null(operation is operator.ne)

    def call(self, function: str, arguments: list[Expression]) -> pl.Series:
        if function not in _FUNCTIONS:
            raise FormulaError(f"--where looks at one row at a time, so it cannot use {function}(). Leave that out.")
        values = [self.number(evaluate(part, self)).alias(f"\0{place}") for place, part in enumerate(arguments)]
        return _FUNCTIONS[function](*values)

    def _loosely(self, value: Any) -> pl.Series:
        is_text = isinstance(value, pl.Series) and value.dtype == pl.String
        return self.numbers.read_loosely(value) if is_text else self.number(value)

    def _with_label(self, operation: Operation, cells: pl.Series, label: str) -> pl.Series:
        texts = sorted(set(filter(None, texts_of(cells.unique(), self.numbers.scan))))
        if texts and not label.isdigit() and (bound := read_dates([label], "--where")):
            dates = read_dates(texts, f"column {cells.name!r}", self.time_formats.get(cells.name))
            if dates:
                months = max(dates.months, bound.months)
                keys = [(d.year, (d.month - 1) // months) if months else d for d in [*bound.starts, *dates.starts]]
                periods = dict(zip(texts, keys[1:], strict=True))
                return self._each(cells, lambda text: operation(periods[text], keys[0]), pl.Boolean)
        key = loose_key(label)
        if not isinstance(key, str) and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
            return operation(self.number(cells), float(key))
        return self._each(cells, lambda text: operation(text, label), pl.Boolean)

    def _each(self, cells: pl.Series, function: Callable[[str], Any], dtype: type[pl.DataType]) -> pl.Series:
        """`function` of each cell's text, worked out once for each distinct cell."""
        distinct = cells.unique()
        outcomes = [None if text is None else function(text) for text in texts_of(distinct, self.numbers.scan)]
        return cells.replace_strict(distinct, pl.Series(outcomes, dtype=dtype), return_dtype=dtype)
