"""Times as evenly spaced periods in calendar order."""

import calendar
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from datetime import datetime, timedelta

from populace.errors import DataError, listing
from populace.tables.dates import Dates, read_dates
from populace.tables.labels import match_labels
from populace.tables.limits import MAX_LABELS
from populace.tables.panel import Label

_DAY = 86_400
_YEAR = 365.25 * _DAY
_ONE_NUMBER = re.compile(r"(\D*?)([0-9]{1,18})(\D*)")
_TWO_YEARS = re.compile(r"(\d{4})([-/\u2013])(\d\d|\d{4})")


@dataclass(frozen=True)
class Timeline:
    """Times as whole ticks (units, months or seconds).

    Attributes:
        ticks: One for each time given.
        spell: The label of any tick.
        ticks_per_year: None where times are not dates.
        single_step: The ticks in a period, if only one time is known.
    """

    ticks: Sequence[int]
    spell: Callable[[int], Label]
    ticks_per_year: float | None = None
    single_step: int = 1

    @property
    def step(self) -> int:
        return math.gcd(*(tick - self.ticks[0] for tick in self.ticks)) or self.single_step

    @property
    def periods_per_year(self) -> float | None:
        return self.ticks_per_year and self.ticks_per_year / self.step

    def positions(self) -> list[int]:
        first, step = min(self.ticks), self.step
        return [(tick - first) // step for tick in self.ticks]

    def labels(self, column: str) -> tuple[Label, ...]:
        """Every period from the first to the last."""
        first, last = min(self.ticks), max(self.ticks)
        if (periods := (last - first) // self.step + 1) > MAX_LABELS["time"]:
            raise DataError(
                f"Even steps from {self.spell(first)!r} to {self.spell(last)!r} in {column} make {periods:,} periods; "
                f"the limit is {MAX_LABELS['time']:,}. Round the times to whole periods, or number them."
            )
        return tuple(map(self.spell, range(first, last + 1, self.step)))


def read_timeline(times: Sequence[Label], column: str, time_format: str | None = None) -> Timeline:
    """Put numbers, dates, months, quarters, or names such as `wave 3`, on one line."""
    texts = [str(time) for time in times]
    if time_format is None and (spans := _year_spans(texts)):
        return spans
    numbers = [time for time in times if not isinstance(time, str)]
    may_be_dates = time_format or not numbers or all(isinstance(time, int) and time >= 180001 for time in times)
    if may_be_dates and (dates := read_dates(texts, column, time_format)):
        return _calendar(dates)
    if len(numbers) == len(times):
        return _numbered(numbers)
    if named := _named(texts):
        return named
    shapes = [re.sub(r"[^\W\d]+", "a", re.sub("[0-9]+", "0", text)) for text in texts]
    usual = Counter(shapes).most_common(1)[0][0]
    odd = [text for text, shape in zip(texts, shapes, strict=True) if shape != usual]
    raise DataError(
        f"Cannot put {listing(odd or texts, most=3)} in {column} in order of time. Times must all be numbers, or all "
        "dates (2020-03-31), months (2020-03) or quarters (2020Q1) in one spelling. Correct them, give --time-format, "
        "or leave rows that are not data out with --where."
    )


def later_times(times: Sequence[Label], periods_per_year: float | None, n: int) -> tuple[Label, ...]:
    """The labels of the `n` periods after a panel's `times`."""
    line = read_timeline(times, "the times")
    step = round(line.ticks_per_year / periods_per_year) if line.ticks_per_year and periods_per_year else line.step
    return tuple(line.spell(max(line.ticks) + step * ahead) for ahead in range(1, n + 1))


def time_keys(texts: Sequence[str], times: Sequence[Label], column: str) -> tuple[list, list]:
    """Keys for `texts` and for a panel's `times` that are equal where they mean one period, however it is spelled.

    Where one side is coarser, such as years against months, a key is the coarser period.
    """
    own = _dated([str(time) for time in times], "the panel's times")
    given = _dated(texts, column, set(own.starts)) if own and texts else None
    if not own or not given:
        return match_labels(texts, times), list(range(len(times)))
    line = _calendar(own)
    finest = max(own.months, given.months)
    coarsest = max(finest, line.step if line.ticks_per_year == 12 else 0)
    for months in (grain for grain in (0, 1, 3, 6, 12) if finest <= grain <= coarsest):
        keys = [[_month(start) // months if months else start for start in side.starts] for side in (given, own)]
        if set(keys[1]) <= set(keys[0]) or (months and set(keys[1]) & set(keys[0])):
            break
        if not months and len({_month(start) for start in given.starts}) < len(set(given.starts)):
            break  # Daily figures cannot be matched by their month.
    return keys[0], keys[1]


def find_time(times: Sequence[Label], period: Label) -> int | None:
    """The position among a panel's `times` of the first period that `period` names, in any spelling."""
    text = str(period).strip()
    [position] = match_labels([text], times)
    if position is None and any(map(str.isdigit, text)):
        [key], keys = time_keys([text], times, "the period given")
        return keys.index(key) if key in keys else None
    return position


def _dated(texts: Sequence[str], column: str, expected: Set[datetime] = frozenset()) -> Dates | None:
    if all(re.fullmatch(r"[12]\d{3}(\.0+)?", text) for text in texts):
        return Dates([datetime(int(text[:4]), 1, 1) for text in texts], 12)
    if _year_spans(texts) or any(re.fullmatch(r"\d+[.,]\d+", text) for text in texts):
        return None
    return read_dates(texts, column, expected=expected)


def _month(moment: datetime) -> int:
    return 12 * moment.year + moment.month - 1


def _calendar(dates: Dates) -> Timeline:
    months = [_month(start) for start in dates.starts]
    if dates.months == 1:
        return Timeline(months, lambda tick: f"{tick // 12:04}-{tick % 12 + 1:02}", 12)
    if dates.months:
        letter = "Q" if dates.months == 3 else "H"
        return Timeline(
            months, lambda tick: f"{tick // 12:04}{letter}{tick % 12 // dates.months + 1}", 12, dates.months
        )
    ordered = sorted(set(dates.starts))
    days = {(later - earlier).days for earlier, later in itertools.pairwise(ordered)}
    same_day = len({start.day for start in ordered}) == 1 or all((s + timedelta(1)).day == 1 for s in ordered)
    # Dates a month or more apart name months, whichever day they fall on, unless they keep a beat such as 4 weeks.
    if len(set(months)) == len(ordered) and (not days or (min(days) >= 25 and (same_day or math.gcd(*days) < 25))):
        return _monthly(dates.starts, yearly=min(days, default=365) >= 330 and not same_day)
    has_clock = any(start.time() != datetime.min.time() for start in ordered)
    if len({start.date() for start in ordered}) == len(ordered) or not has_clock:
        ticks = [start.toordinal() for start in dates.starts]
        return Timeline(ticks, lambda tick: datetime.fromordinal(tick).date().isoformat(), _YEAR / _DAY)
    seconds = [round((start - ordered[0]).total_seconds()) for start in dates.starts]
    return Timeline(seconds, lambda tick: str(ordered[0] + timedelta(seconds=tick)), _YEAR)


def _monthly(starts: Sequence[datetime], *, yearly: bool) -> Timeline:
    first = min(starts)
    ticks = [_month(start) for start in starts]
    if yearly:
        ticks = [_month(first) + 12 * round((start - first).total_seconds() / _YEAR) for start in starts]
    seen = dict(zip(ticks, starts, strict=True))
    day = 31 if all((start + timedelta(1)).day == 1 for start in starts) else max(starts).day

    def spell(tick: int) -> str:
        year, month = tick // 12, tick % 12 + 1
        made = datetime(year, month, min(day, calendar.monthrange(year, month)[1]))
        return seen.get(tick, made).date().isoformat()

    return Timeline(ticks, spell, 12, 12)


def _numbered(numbers: Sequence[int | float]) -> Timeline:
    wholes = [number for number in numbers if isinstance(number, int)]
    if len(wholes) < len(numbers):
        return _packed(numbers, 10, 3) or _packed(numbers, 100, 1) or _fractional(numbers)
    return _packed([whole / 10 for whole in wholes], 10, 3) or _day_numbers(wholes) or Timeline(wholes, int)


def _packed(numbers: Sequence[float], scale: int, months: int) -> Timeline | None:
    """Quarters or months written after the year, so that 2019.4 is followed by 2020.1, and 2019.12 by 2020.01."""
    pairs = [divmod(round(number * scale), scale) for number in numbers]
    exact = all(abs(number * scale - round(number * scale)) < 1e-6 for number in numbers)
    if not exact or not all(1900 <= year <= 2100 and 1 <= part <= 12 // months for year, part in pairs):
        return None
    if len({year for year, _ in pairs}) < 2 or len({part for _, part in pairs}) < 2:
        return None
    return _calendar(Dates([datetime(year, 1 + months * (part - 1), 1) for year, part in pairs], months))


def _day_numbers(numbers: Sequence[int]) -> Timeline | None:
    """Months given as counts of days, seconds or milliseconds, as spreadsheets and databases store dates."""
    first, line = min(numbers), Timeline(numbers, int)
    least = min((later - earlier for earlier, later in itertools.pairwise(sorted(set(numbers)))), default=0)
    for day in (1, _DAY, 1000 * _DAY):
        month = day * _YEAR / _DAY / 12
        ticks = [round((number - first) / month) for number in numbers]
        on_time = all(abs(n - first - tick * month) <= 3.5 * day for n, tick in zip(numbers, ticks, strict=True))
        if on_time and 3_000 <= first / day <= 60_000 and least >= 27 * day and line.step < 7 * day:
            seen = dict(zip(ticks, numbers, strict=True))
            return Timeline(ticks, lambda tick, s=seen, m=month: s.get(tick, round(first + tick * m)), 12)
    return None


def _fractional(numbers: Sequence[float]) -> Timeline:
    # Fractions such as twelfths come rounded, so look for a unit that each time is close to a multiple of.
    first, ordered = min(numbers), sorted(set(numbers))
    least = min((later - earlier for earlier, later in itertools.pairwise(ordered)), default=1.0)
    span = ordered[-1] - first or least
    for parts in range(1, 101):
        unit = span / round(span * parts / least)
        if all(abs((number - first) / unit - round((number - first) / unit)) < 0.02 for number in ordered):
            break
    else:
        unit = least / MAX_LABELS["time"]
    ticks = [round((number - first) / unit) for number in numbers]
    seen = dict(zip(ticks, numbers, strict=True))
    return Timeline(ticks, lambda tick: seen.get(tick, float(f"{first + tick * unit:.10g}")))


def _named(texts: Sequence[str]) -> Timeline | None:
    """Names that differ only in a number, such as `wave 1` and `wave 2`, or 01 and 02."""
    parts = [found.groups() for text in texts if (found := _ONE_NUMBER.fullmatch(text))]
    if len(parts) < len(texts) or len({(before.casefold(), after.casefold()) for before, _, after in parts}) > 1:
        return None
    before, _, after = min(parts)
    width = min(len(digits) for _, digits, _ in parts)
    ticks = [int(digits) for _, digits, _ in parts]
    return Timeline(ticks, (lambda tick: f"{before}{tick:0{width}}{after}") if before or after else int)


def _year_spans(texts: Sequence[str]) -> Timeline | None:
    """Tax or school years, such as 2011-12 and 2012-13."""
    spans = [found for text in texts if (found := _TWO_YEARS.fullmatch(text))]
    if len(spans) < len(texts) or not all(str(int(span[1]) + 1).endswith(span[3]) for span in spans):
        return None
    if len(set(texts)) == 1 and int(spans[0][3]) <= 12:
        return None
    mark, width = spans[0][2], len(spans[0][3])
    return Timeline([int(span[1]) for span in spans], lambda year: f"{year}{mark}{str(year + 1)[-width:]}", 1)
