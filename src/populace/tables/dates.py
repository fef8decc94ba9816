"""Dates, months and quarters in the spellings that people use."""

import re
from collections.abc import Callable, Sequence, Set
from datetime import datetime, time
from typing import NamedTuple

from populace.errors import DataError


class Dates(NamedTuple):
    """When each period starts, and how many months its spelling covers: 0 for a date, 1, 3 or 6."""

    starts: list[datetime]
    months: int


# Formats for text whose words and numbers have been set apart by single spaces, and the months that each covers.
_FORMATS = {
    "%Y %m %d": 0, "%d %m %Y": 0, "%m %d %Y": 0, "%d %m %y": 0, "%m %d %y": 0,
    "%d %b %Y": 0, "%b %d %Y": 0, "%Y %b %d": 0, "%d %b %y": 0, "%b %d %y": 0,
    "%Y %m": 1, "%Y m %m": 1, "%m %Y": 1, "%b %Y": 1, "%Y %b": 1, "%b %y": 1, "%y %b": 1,
}  # fmt: skip
_CLOCK = re.compile(r"[ T,]+(\d{1,2}):(\d\d)(?::(\d\d)(?:\.\d+)?)?\s*([AP]M)?(?:\s*(?:Z|UTC|[+-]\d\d:?\d\d))?$", re.I)
_PART_OF_YEAR = re.compile(r"(?P<year>\d{4}|\d\d) (?P<kind>[qhs]) (?P<part>[1-4])")
_YEAR_LAST = re.compile(r"^(?:([qhs]) (\d)|(\d) ([qh])) (\d+)$")
_PACKED = re.compile(r"((?:18|19|20|21)\d\d)(0[1-9]|1[0-2])(\d\d)?")


def read_dates(
    texts: Sequence[str], column: str, time_format: str | None = None, *, expected: Set[datetime] = frozenset()
) -> Dates | None:
    """`texts` as dates in one spelling, or None.

    If two spellings fit and disagree, that is an error, unless one gives more of the `expected` dates.
    """
    if time_format is not None:
        return _in_format(texts, column, time_format)
    if all(re.match(r"\d{4}-(\d\d-\d\d|W\d\d)", text) for text in texts) and (starts := _each(_iso, texts)):
        return Dates(starts, 0)
    words = [_words(text) for text in texts]
    if starts := _each(_part_of_year, words):
        return Dates(starts, 3 if "q" in words[0] else 6)
    readings = {}
    for style, months in _FORMATS.items():
        if style.startswith("%m %d") and re.match(r"\d+\.", texts[0]):
            continue  # Where dates are written with points, the day comes first.
        if days := _each(lambda text, style=style: datetime.strptime(text, style), words):
            starts = _each(lambda pair: datetime.combine(pair[0], _clock(pair[1])), list(zip(days, texts, strict=True)))
            readings[tuple(starts)] = months
    most = max((len(expected & set(starts)) for starts in readings), default=0)
    readings = {starts: months for starts, months in readings.items() if len(expected & set(starts)) == most}
    if len(readings) > 1:
        text, one, other = next(row for row in zip(texts, *readings, strict=False) if row[1] != row[2])[:3]
        raise DataError(
            f"The dates in {column} are ambiguous: {text!r} may be {one.day} {one:%B %Y} or {other.day} {other:%B %Y}. "
            "Write them as year-month-day, or give --time-format, such as %d/%m/%Y (day first) or %m/%d/%Y."
        )
    return next((Dates(list(starts), months) for starts, months in readings.items() if starts), None)


def _in_format(texts: Sequence[str], column: str, time_format: str) -> Dates:
    try:
        starts = [datetime.strptime(text, time_format).replace(tzinfo=None) for text in texts]
    except (ValueError, re.error) as error:
        raise DataError(f"Could not read {column}: {error}. Change --time-format, or leave it out.") from error
    return Dates(starts, 0 if re.search("%[djuw]", time_format) else 1)


def _each(read: Callable, items: Sequence) -> list[datetime]:
    """What `read` makes of every item, or nothing if it fails on one."""
    try:
        return [read(item) for item in items]
    except ValueError:
        return []


def _iso(text: str) -> datetime:
    # Periods follow the local calendar: midnight stays midnight when the clocks change.
    return datetime.fromisoformat(text).replace(tzinfo=None, microsecond=0)


def _words(text: str) -> str:
    if packed := _PACKED.fullmatch(text):
        return " ".join(filter(None, packed.groups()))
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _CLOCK.sub("", text).lower())
    return " ".join(word if word.isdigit() else word[:3] for word in re.findall(r"\d+|[^\W\d_]+", text))


def _clock(text: str) -> time:
    clock = _CLOCK.search(text)
    if not clock:
        return time()
    hour = int(clock[1]) % 12 + 12 * (clock[4].upper() == "PM") if clock[4] else int(clock[1])
    return time(hour, int(clock[2]), int(clock[3] or 0))


def _part_of_year(words: str) -> datetime:
    found = _PART_OF_YEAR.fullmatch(_YEAR_LAST.sub(r"\5 \1\4 \2\3", words))
    if not found:
        raise ValueError(words)
    year = int(found["year"]) if len(found["year"]) == 4 else datetime.strptime(found["year"], "%y").year
    return datetime(year, 1 + (int(found["part"]) - 1) * (3 if found["kind"] == "q" else 6), 1)
