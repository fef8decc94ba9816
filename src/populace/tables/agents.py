"""Agents as 64-bit keys and blocks, the same whatever the file's format or the version of a library."""

import numpy as np
import polars as pl

from populace.tables.cells import text_of, whole_if_possible
from populace.tables.panel import BLOCKS
from populace.tables.scan import Scan

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_WIDE_DIGITS = {chr(0xFF10 + digit): str(digit) for digit in range(10)}


def agent_keys(ids: pl.Series, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Each agent's key (a whole number's own bits, else a hash of its text), and whether one is given."""
    ids = whole_if_possible(ids)
    if ids.dtype.is_integer():
        return ids.fill_null(0).to_numpy().astype(np.int64, copy=False).view(np.uint64), ids.is_not_null().to_numpy()
    text = ids.cast(pl.String)
    # Tidying text costs more than all the rest, so see first whether it has stray spaces, accents or apostrophes.
    if (text.str.strip_chars(" \t\r\n\0'").str.len_chars() != text.str.len_bytes()).any():
        text = text.to_frame().select(text_of(pl.first(), scan).str.replace_many(_WIDE_DIGITS)).to_series()
    given = (text.str.len_bytes() > 0).fill_null(False).to_numpy()
    if text.str.contains("+", literal=True).any():  # R writes 100000 as 1e+05.
        number = text.str.extract(r"^(\d(?:\.\d{1,14})?[eE]\+(?:0?\d|1[0-4]))$").cast(pl.Float64)
        text = number.cast(pl.Int64).cast(pl.String).zip_with((number % 1 == 0).fill_null(False), text)
    digits = text.str.strip_suffix(".0")
    whole = digits.cast(pl.Int64, strict=False)
    if not whole.count():
        return _text_keys(text), given
    is_whole = (whole.cast(pl.String) == digits).fill_null(False).to_numpy()
    keys = whole.fill_null(0).to_numpy().view(np.uint64)
    return keys if (is_whole == given).all() else np.where(is_whole, keys, _text_keys(text)), given


def hashed_blocks(keys: np.ndarray, markets: np.ndarray | None) -> np.ndarray:
    """The block of each agent, from its key and its market's position."""
    mixed = _mix(keys.copy() if markets is None else keys + markets.astype(np.uint64) * _GOLDEN)
    mixed >>= np.uint64(64 - (BLOCKS - 1).bit_length())
    return mixed.astype(np.uint8)


def _text_keys(text: pl.Series) -> np.ndarray:
    text = text.fill_null("")
    words = int(text.str.len_bytes().to_numpy().max()) // 8 + 1
    padded = (text + "\0" * (8 * words)).cast(pl.Binary).bin.head(8 * words)
    keys = np.zeros(len(text), np.uint64)
    # Last word first: the mix of zero is zero, so padding leaves no trace.
    for word in padded.bin.reinterpret(dtype=pl.Array(pl.UInt64, words)).to_numpy().T[::-1]:
        keys = _mix(keys ^ word)
    return keys


def _mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64, in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
