"""Error bars that allow for dependence within clusters, corrected where the clusters are few or uneven.

The plain sandwich is too small with few clusters, and is itself noisy. For each coefficient we compute its bias and its
effective degrees of freedom under the fitted model (Bell and McCaffrey 2002; Young 2016), and widen the standard error
by both, so that the estimate plus or minus 1.96 standard errors is always the 95% interval.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from populace.stats.choices import Matrix, Vector

Z95 = 1.959963984540054

_LEVERAGE_BUDGET = 5e9  # Multiplications. Past it the clusters are taken to be alike.
_LEAST_FREEDOM = 1.5
_LEVEL = 0.1
_HANDFUL = 4


class CellSlopes(Protocol):
    """The slopes of cells' log-probabilities, as `Choices` gives them."""

    def centred(self, cells: np.ndarray) -> Float[np.ndarray, "N K"]: ...

    def summed(self, cells: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> Float[np.ndarray, "C K"]: ...


class Clustering(NamedTuple):
    """Counts of choices, split into clusters that are taken to be independent of each other."""

    cluster: Int[np.ndarray, "N"]
    cell: Int[np.ndarray, "N"]
    observed: Float[np.ndarray, "N"]
    # With it, list every option of a situation, also those that nobody took. Without it, each cluster must hold whole
    # choices, and the clusters count as alike.
    expected: Float[np.ndarray, "N"] | None


@dataclass(frozen=True)
class Sandwich:
    covariance: Matrix  # As it comes, uncorrected.
    bias: Vector  # The part of each true variance that it is expected to show.
    freedom: Vector
    clusters: int
    leverage: Float[np.ndarray, "K C"] | None = None  # Each cluster's part in each coefficient; None if all are alike.

    @property
    def variance(self) -> Vector:
        return self.covariance.diagonal() / self.bias

    def with_shocks(self, floor: Vector) -> Vector:
        """The variance, widened for few clusters, if all of it above `floor` comes from a shock to each cluster.

        Shocks weigh by the square of a cluster's size, so the largest clusters count for more than they do under the
        fitted model: they absorb more of their own shock, and leave fewer degrees of freedom (Imbens and Kolesar 2016).
        """
        excess, freedom = np.maximum(self.variance - floor, 0), self.freedom
        if self.leverage is not None:
            second, third, fourth = ((self.leverage**power).sum(1) + 1e-100 for power in (2, 3, 4))
            excess = excess * (1 - second) / np.maximum(1 - 2 * third / second + second, 1e-3)
            freedom = np.minimum(freedom, second**2 / fourth)
        return floor + _widening(np.maximum(freedom, 3)) * excess

    def exceeds(self, floor: Vector, level: float) -> bool:
        """Whether some coefficient's variance is above `floor` by more than chance, at about `level` for them all."""
        usable = (self.freedom >= _LEAST_FREEDOM) & (floor > 0)
        chances = special.chdtrc(self.freedom[usable], (self.variance * self.freedom)[usable] / floor[usable])
        return bool((chances * len(chances) < level).any())


@dataclass(frozen=True)
class Uncertainty:
    """Standard errors, and covariances for quantities derived from the coefficients: the largest of them applies."""

    std_error: Vector
    covariances: Float[np.ndarray, "C K K"]
    sources: tuple[str, ...]  # The clusterings, or the kind of error, that counted.
    open_side: Mapping[int, str] = field(default_factory=dict)  # "lower" or "upper", where the data may set no bound.

    @classmethod
    def of(cls, covariance: Matrix, source: str) -> "Uncertainty":
        return cls(np.sqrt(np.maximum(covariance.diagonal(), 0)), covariance[None], (source,))


def derived_error(covariances: Float[np.ndarray, "C K K"], gradient: Float[np.ndarray, "... K"]) -> np.ndarray:
    """The standard error of any smooth function of the coefficients, by the delta method."""
    variances = [((gradient @ covariance) * gradient).sum(-1) for covariance in covariances]
    return np.sqrt(np.maximum(np.max(variances, axis=0), 0))


def sandwich(slopes: CellSlopes, whitener: Float[np.ndarray, "K R"], clustering: Clustering) -> Sandwich:
    """The cluster-robust covariance. `whitener` comes from `identify`."""
    cluster, cell, observed, expected = clustering
    sizes = np.bincount(cluster)
    scores = slopes.summed(cell, observed if expected is None else observed - expected, cluster)[sizes > 0]
    if expected is None or max(len(cell), scores.size) * len(whitener) ** 2 > _LEVERAGE_BUDGET:
        return from_scores(scores, whitener)
    information = []
    for member in np.split(np.argsort(cluster, kind="stable"), sizes[sizes > 0].cumsum()[:-1]):
        rows = slopes.centred(cell[member])
        information.append((rows.T * expected[member]) @ rows)
    return from_scores(scores, whitener, np.array(information))


def from_scores(
    scores: Float[np.ndarray, "C K"],
    whitener: Float[np.ndarray, "K R"],
    information: Float[np.ndarray, "C K K"] | None = None,
) -> Sandwich:
    """The sandwich from each cluster's score and, for the corrections, its information (else all count as alike)."""
    bread = whitener @ whitener.T
    influence = scores @ bread
    clusters, size = scores.shape
    bias, freedom, leverage = np.full(size, 1 - 1 / clusters), np.full(size, clusters - 1.0), None
    if information is not None:
        pulls = np.moveaxis(information @ bread, 2, 0)  # [coefficient, cluster, K]
        own = np.einsum("kcj,kj->kc", pulls, bread)
        shared = pulls @ whitener
        absorbed = (shared**2).sum(-1)
        shown = np.maximum((own - absorbed).sum(-1), 0)
        spread = (own**2 - 2 * own * absorbed).sum(-1) + ((shared.mT @ shared) ** 2).sum((1, 2))
        with np.errstate(divide="ignore", invalid="ignore"):
            bias = np.nan_to_num(shown / bread.diagonal())
            freedom = np.minimum(np.nan_to_num(shown**2 / spread), clusters - 1)
            leverage = np.nan_to_num(own / own.sum(1, keepdims=True))
    freedom = np.where(bias > 1e-3, freedom, 0)
    return Sandwich(influence.T @ influence, np.maximum(bias, 1e-6), freedom, clusters, leverage)


def widest(
    textbook: Matrix,
    sandwiches: Mapping[str, Sandwich],
    doubtful: Collection[str] = (),
    *,
    has_agents: bool = False,
) -> Uncertainty:
    """For each coefficient, the largest error that any of the clusterings shows, and never less than the textbook's.

    The largest of several noisy figures would be too large for data with no shocks. So the clusterings named in
    `doubtful` count only if one of them shows shocks, and those with a handful of clusters only if they do themselves.
    Where clusters of agents give a sound error already, it takes more evidence to overrule it.
    """
    level, least_freedom = (0.02, 3.5) if has_agents else (_LEVEL, _LEAST_FREEDOM)
    floor = textbook.diagonal()
    has_shocks = any(
        found.exceeds(floor, level / len(doubtful)) for name, found in sandwiches.items() if name in doubtful
    )
    variances, covariances = {"textbook": floor}, [textbook]
    for name, found in sandwiches.items():
        usable = found.freedom >= (least_freedom if name in doubtful else _LEAST_FREEDOM)
        is_shown = has_shocks and (found.clusters > _HANDFUL or found.exceeds(np.max([*variances.values()], 0), _LEVEL))
        if usable.any() and (is_shown or name not in doubtful):
            variances[name] = np.where(usable, found.with_shocks(floor), 0)
            covariances.append(_rescaled(found.covariance, variances[name], usable))
    return Uncertainty(np.sqrt(np.max([*variances.values()], 0)), np.array(covariances), tuple(variances)[1:])


def clustered(sandwiches: Mapping[str, Sandwich], overlap: Sandwich | None = None) -> Uncertainty:
    """Errors clustered one way, or two ways given the `overlap` clustered by both (Cameron, Gelbach and Miller 2011).

    A two-way variance is never taken below either one-way variance. It is NaN where the clusters cannot measure it.
    """
    ways = list(sandwiches.values())
    variance = np.max([way.variance for way in ways], axis=0)
    if overlap is not None:
        variance = np.maximum(variance, sum(way.variance for way in ways) - overlap.variance)
    usable = np.all([way.freedom > 0.5 for way in ways], axis=0)
    variance = variance * _widening(np.min([way.freedom for way in ways], axis=0))
    covariance = _rescaled(np.sum([way.covariance for way in ways], axis=0), variance, usable)
    return Uncertainty(np.sqrt(np.where(usable, variance, np.nan)), covariance[None], tuple(sandwiches))


def _widening(freedom: Vector) -> Vector:
    """The factor on a variance that turns a normal interval into Student's."""
    return (special.stdtrit(np.maximum(freedom, 1), 0.975) / Z95) ** 2


def _rescaled(covariance: Matrix, variance: Vector, usable: np.ndarray) -> Matrix:
    """One factor for the whole matrix: a factor for each coefficient would inflate combinations that are well known."""
    usable = usable & (covariance.diagonal() > 0)
    return covariance * (np.median(variance[usable] / covariance.diagonal()[usable]) if usable.any() else 1.0)
