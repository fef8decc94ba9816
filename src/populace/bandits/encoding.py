"""Turn rows into inputs of about unit variance, whatever their units, from rows already seen.

A number is centred on its median, divided by its typical distance from that, and squashed, so that outliers neither
set the scale nor swamp a network. Categories and gaps become indicators. Many redundant columns are projected to few.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from populace.bandits.contexts import FIRST_CODE
from populace.bandits.slices import Slices
from populace.runtime.kernels import in_place

WIDE = 96
"""More numeric columns than this are projected, if they are redundant."""

_COMPONENTS = 44
_TELLING_COLUMNS = 8
_MAX_INDICATORS = 256
_MAX_PRODUCTS = 256
_CHUNK = 64


@dataclass(frozen=True)
class Encoder:
    """Inputs are the numbers (projected, if `projection` has rows), then the indicators, then the products.

    Attributes:
        columns: The source column of each number, then of each indicator.
        scales: For the numbers: their centres, and one over their spreads.
        levels: For the indicators: the code of a category, or NaN for "missing".
        means: What is taken off each number and indicator.
        projection: [components, numbers].
        products: Pairs of numbers or indicators, one of the context and one of the arm's features.
        softness: How fast numbers saturate; 0 leaves them as they are.
    """

    columns: np.ndarray
    scales: np.ndarray
    levels: np.ndarray
    means: np.ndarray
    projection: np.ndarray
    products: np.ndarray
    softness: float
    gain: float = 1.0

    @property
    def width(self) -> int:
        return (len(self.projection) or self.scales.shape[1]) + len(self.levels) + len(self.products)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        numbers, inputs = self.scales.shape[1], np.empty((len(rows), self.width), np.float32)
        _encode(
            rows, self.columns, self.scales, self.levels, self.means, self.projection, self.products, self.softness,
            self.gain, np.empty(numbers), np.empty(len(self.columns), np.float32), inputs,
        )  # fmt: skip
        return inputs

    def check(self, width: int) -> None:
        """Make sure that arrays from a file fit together: compiled code does not check its indices."""
        numbers, total = self.scales.shape[1], len(self.columns)
        fits = self.scales.shape[0] == 2 and numbers + len(self.levels) == total == len(self.means)
        fits &= self.projection.shape[1] == numbers and self.products.shape[1] == 2
        if not (fits and np.isin(self.columns, range(width)).all() and np.isin(self.products, range(total)).all()):
            raise ValueError("the encoder's arrays do not fit together")

    def overlooks(self, rows: np.ndarray) -> bool:
        """Whether a column or a category that the encoder drops has come to life in `rows`."""
        often = max(3, len(rows) // 20)
        unused = np.ones(rows.shape[1], bool)
        unused[self.columns[: self.scales.shape[1]]] = False
        cells = rows[:, unused]
        numbers = cells < FIRST_CODE
        if numbers.size and ((numbers & (cells != np.sort(cells, axis=0)[len(cells) // 2])).sum(axis=0) >= often).any():
            return True
        codes, counts = np.unique(cells[cells >= FIRST_CODE], return_counts=True)
        return not set(codes[counts >= often]) <= set(self.levels)


@in_place(
    "void(f8[:, ::1], i8[::1], f8[:, ::1], f8[::1], f4[::1], f4[:, ::1], i8[:, ::1], f4, f8,"
    " f8[::1], f4[::1], f4[:, ::1])"
)
def _encode(
    rows: np.ndarray, columns: np.ndarray, scales: np.ndarray, levels: np.ndarray, means: np.ndarray,
    projection: np.ndarray, products: np.ndarray, softness: float, gain: float,
    gathered: np.ndarray, values: np.ndarray, inputs: np.ndarray,
) -> None:  # fmt: skip
    """`gathered` is room for a row's numbers as they came, and `values` for them and the indicators, scaled."""
    numbers = scales.shape[1]
    kept = len(projection) if len(projection) else numbers
    for i in range(len(rows)):
        for j in range(numbers):
            gathered[j] = rows[i, columns[j]]
        for j in range(numbers):
            scaled = (gathered[j] - scales[0, j]) * scales[1, j]
            scaled = math.copysign(1e15, scaled) if abs(scaled) > 1e15 else scaled
            number = np.float32(scaled if scaled == scaled else 0.0)
            number /= np.sqrt(np.float32(1) + softness * number * number)
            values[j] = (number - means[j]) * np.float32(gain)
        for j in range(len(levels)):
            cell = rows[i, columns[numbers + j]]
            holds = (cell == levels[j]) | (math.isnan(cell) & math.isnan(levels[j]))
            values[numbers + j] = inputs[i, kept + j] = (holds - means[numbers + j]) * gain
        for k in range(len(projection)):
            total = np.float32(0)
            for j in range(numbers):
                total += projection[k, j] * values[j]
            inputs[i, k] = total
        for j in range(0 if len(projection) else numbers):
            inputs[i, j] = values[j]
        for j in range(len(products)):
            inputs[i, kept + len(levels) + j] = values[products[j, 0]] * values[products[j, 1]]


def encode_in_slices(encoder: Encoder, rows: np.ndarray, positions: np.ndarray, out: np.ndarray) -> Slices[None]:
    """Write the inputs of the rows at `positions` to the same positions of `out`."""
    step = _CHUNK if rows.shape[1] > WIDE else 16 * _CHUNK
    for start in range(0, len(positions), step):
        chunk = positions[start : start + step]
        out[chunk] = encoder(rows.take(chunk, axis=0))
        yield 128 * len(chunk) // step


def fit_encoder(rows: np.ndarray, context_width: int, *, scale: bool) -> Slices[Encoder]:
    """An encoder without a projection, for `rows` whose columns past `context_width` are an arm's features."""
    numeric, scales, indicated, levels = yield from _describe_columns(rows, scale)
    columns = np.concatenate([numeric, indicated])
    encoder = Encoder(
        columns, scales, levels, np.zeros(len(columns), np.float32), np.zeros((0, len(numeric)), np.float32),
        np.zeros((0, 2), np.int64), softness=0.25 if scale else 0.0,
    )  # fmt: skip
    if scale:
        inputs = yield from _encoded(encoder, rows)
        encoder = replace(encoder, means=inputs.mean(axis=0), gain=_unit_gain(inputs))
    of_context, of_arm = np.flatnonzero(columns < context_width), np.flatnonzero(columns >= context_width)
    if 0 < len(of_context) * len(of_arm) <= _MAX_PRODUCTS:
        encoder = replace(encoder, products=np.array([(i, j) for i in of_context for j in of_arm], np.int64))
    return encoder


def add_projection(
    encoder: Encoder, rows: np.ndarray, heads: np.ndarray, rewards: np.ndarray, rng: np.random.Generator
) -> Slices[Encoder]:
    """Project many redundant numbers on their principal components, and on a few columns that tell what those miss."""
    if encoder.scales.shape[1] <= WIDE:
        return encoder
    numbers = (yield from _encoded(encoder, rows))[:, : encoder.scales.shape[1]]
    if _effective_rank(numbers[:: -(-len(numbers) // 128)]) > min(64, numbers.shape[1] / 3):
        return encoder
    basis = rng.standard_normal((numbers.shape[1], _COMPONENTS), np.float32)
    for _ in range(4):
        # The small multiple of the old basis keeps it whole while there are fewer rows than components.
        product = 1e-3 * basis
        for start in range(0, len(numbers), _CHUNK):
            chunk = numbers[start : start + _CHUNK]
            product += chunk.T @ (chunk @ basis)
            yield 128
        basis = np.linalg.qr(product)[0]
        yield 512
    telling = yield from _telling_columns(numbers, basis, heads, rewards)
    chosen = (np.arange(len(basis))[:, None] == telling).astype(np.float32)
    projection = np.ascontiguousarray(np.linalg.qr(np.hstack([basis, chosen]))[0].T)
    yield 512
    return replace(encoder, projection=projection * _unit_gain(numbers[::4] @ projection.T))


def _encoded(encoder: Encoder, rows: np.ndarray) -> Slices[np.ndarray]:
    inputs = np.empty((len(rows), encoder.width), np.float32)
    yield from encode_in_slices(encoder, rows, np.arange(len(rows)), inputs)
    return inputs


def _unit_gain(inputs: np.ndarray) -> float:
    variance = float(inputs.var(axis=0).mean()) if inputs.size else 0.0
    return variance**-0.5 if variance > 1e-12 else 1.0


def _describe_columns(rows: np.ndarray, scale: bool) -> Slices[tuple[np.ndarray, ...]]:
    """The numeric columns with their scales, and the commonest indicators' columns with their levels."""
    centres, spreads = np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    indicators = []
    for start in range(0, rows.shape[1], 16):
        block = slice(start, start + 16)
        cells = np.sort(rows[:, block].T, axis=1)
        if scale:
            centres[block], spreads[block] = _centres_and_spreads(cells)
        for column in np.flatnonzero(~(cells[:, -1] < FIRST_CODE)):
            codes, counts = np.unique(cells[column][~(cells[column] < FIRST_CODE)], return_counts=True)
            indicators += [(-n, start + column, code) for code, n in zip(codes, counts, strict=True) if n > 1]
            spreads[start + column] *= not (codes >= FIRST_CODE).any()
        yield 16 + len(rows) // 4
    commonest = np.array(sorted(indicators)[:_MAX_INDICATORS]).reshape(-1, 3)
    numeric = np.flatnonzero(spreads > 1e-200)
    scales = np.stack([centres[numeric], 1 / spreads[numeric]])
    return numeric, scales, commonest[:, 1].astype(np.int64), commonest[:, 2].copy()


def _centres_and_spreads(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each sorted line: the median, and the upper quartile of the distances from it that are not zero.

    Leaving the zeros out gives a mostly constant column, such as a pixel or a rare flag, the scale of its exceptions.
    """
    lines, given = np.arange(len(cells)), (~np.isnan(cells)).sum(axis=1)
    centres = cells[lines, given // 2]
    distances = np.sort(np.abs(cells - centres[:, None]), axis=1)
    return centres, distances[lines, given - 1 - (distances > 0).sum(axis=1) // 4]


def _effective_rank(inputs: np.ndarray) -> float:
    """tr(C)^2 / tr(C^2) for the covariance C, estimated from pairs of rows, so that few rows do not look redundant."""
    overlaps = inputs @ inputs.T
    between = np.square(overlaps[np.triu_indices(len(inputs), 1)]).mean()
    return float(overlaps.diagonal().mean() ** 2 / (between + 1e-30))


def _telling_columns(
    numbers: np.ndarray, basis: np.ndarray, heads: np.ndarray, rewards: np.ndarray
) -> Slices[np.ndarray]:
    """The columns whose part outside `basis` goes most with some arm's reward."""
    members = (heads[:, None] == np.unique(heads)).astype(np.float32)
    surprise = members * (rewards[:, None] - rewards @ members / members.sum(axis=0)).astype(np.float32)
    yield 256
    covariances = numbers.T @ (surprise / (np.linalg.norm(surprise, axis=0) + 1e-9))
    covariances -= basis @ (basis.T @ covariances)
    yield 512
    return np.argsort(-np.square(covariances).sum(axis=1))[:_TELLING_COLUMNS]
