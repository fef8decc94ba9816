"""From the distinct values of a column to labels, and from labels in another table back to them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import polars as pl

from populace.tables.cells import MISSING, as_numbers, text_of
from populace.tables.panel import Label
from populace.tables.scan import Scan

# No leading zeros and no bare exponent: 01 and 1E3 are codes.
_PLAIN_NUMBER = re.compile(r"[-\u2212]?(0|[1-9][0-9]*)([.,\s'][0-9]+)*([eE][+-][0-9]+)?")
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)(?:\.0{1,2}|\.0{4,})?")
_TRUTHS = {"false": 0, "true": 1}


def texts_of(values: pl.Series, scan: Scan) -> list[str | None]:
    """Values of any type as the text that a CSV file would hold; None where empty."""
    values = values.fill_nan(None) if values.dtype.is_float() else values
    return values.to_frame().select(text_of(pl.first(), scan)).to_series().to_list()


def labels_of(texts: Iterable[str | None], column: str, scan: Scan) -> dict[str, Label]:
    """Each text's label: a number if all are plain numbers, and then `NA` and its like have none; else itself."""
    typed = sorted({text for text in texts if text is not None})
    given = [text for text in typed if text.lower() not in MISSING or text.lower() == "none"]
    if given and all(text.lower() in _TRUTHS for text in given):
        return {text: _TRUTHS[text.lower()] for text in given}
    if given and all(map(_PLAIN_NUMBER.fullmatch, given)):
        wholes = [_WHOLE_NUMBER.fullmatch(text) for text in given]
        if all(wholes):
            return {whole[0]: int(whole[1]) for whole in wholes if whole}
        numbers = as_numbers(pl.Series(column, given), scan)
        # 1.1 and 1.10 are two codes, not one number.
        spellings = {re.sub(r"[.,]0+$", "", text) for text in given}
        if numbers is not None and numbers.is_finite().all() and numbers.n_unique() >= len(spellings):
            whole = (numbers == numbers.round()).all()
            return {text: int(number) if whole else number for text, number in zip(given, numbers, strict=True)}
    return _one_spelling(typed)


def _one_spelling(texts: Sequence[str]) -> dict[str, Label]:
    """Words typed as `North`, `north` and `north.` are one label, spelled like the others. Short codes stay apart."""

    def style(text: str) -> tuple[bool, ...]:
        return text.isupper(), text[0].isupper(), text.endswith("."), unicodedata.is_normalized("NFKC", text)

    styles, groups = Counter(map(style, texts)), defaultdict(list)
    for text in texts:
        word = _word(text)
        groups[word if re.search(r"[^\W\d_]{3}", word) and not re.search(r"\d[^\W\d]", word) else (text,)].append(text)
    return {text: max(group, key=lambda text: styles[style(text)]) for group in groups.values() for text in group}


def _word(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def natural_key(label: Label) -> tuple:
    """Orders numbers by size, and text as a person would: `zone 2` before `Zone 10`."""
    if not isinstance(label, str):
        return (label,)
    pieces = re.split(r"([0-9]{1,18})", label.casefold())
    return tuple(int(piece) if place % 2 else piece for place, piece in enumerate(pieces)), label


def loose_key(label: Label) -> Label:
    """What stays of a label when a spreadsheet or a typist has been at it: 01 is 1, and `tx` is `TX`."""
    text = _word(str(label))
    if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?(e[+-][0-9]+)?", text):
        return int(text) if text.lstrip("-").isdigit() else float(text.replace(",", "."))
    return _TRUTHS.get(text, text)


def match_labels(texts: Iterable[str | None], labels: Sequence[Label]) -> list[int | None]:
    """The position among `labels` of each text: the very label, or else the only one with its `loose_key`."""
    exact = {str(label): position for position, label in enumerate(labels)}
    keys = [loose_key(label) for label in labels]
    sharing = Counter(keys)
    loose = {key: position for position, key in enumerate(keys) if sharing[key] == 1}
    return [None if text is None else exact.get(text, loose.get(loose_key(text))) for text in texts]
