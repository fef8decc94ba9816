"""What the choices can reveal: the directions in which the information matrix is not zero."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float

from populace.stats.choices import Curvature, Matrix, Vector

_ZERO_INFORMATION = 1e-14
_ROUNDING = 1e-17
_ZERO_LOADING = 1e-4


@dataclass(frozen=True)
class Identification:
    """A split of the coefficients' space into the directions that move choices and those that do not."""

    whitener: Float[np.ndarray, "K R"]  # A basis of the former, in which the information is the identity.
    blind: Float[np.ndarray, "K N"]  # A basis of the latter.
    identified: Bool[np.ndarray, "K"]  # Whether a coefficient takes no part in any blind direction.

    @property
    def covariance(self) -> Matrix:
        """The textbook covariance. Only its rows and columns for identified coefficients mean anything."""
        return self.whitener @ self.whitener.T


def identify(curvature: Curvature, scales: Vector) -> Identification:
    """Split the space. `scales` holds the typical size of each term, so that units of measure do not matter."""
    per_unit = curvature.magnitude / scales**2
    # A term with no effect at all has only rounding for a magnitude, which must not be scaled up.
    acts = per_unit > _ROUNDING * per_unit.max(initial=0) + 1e-16
    yardstick = np.sqrt(per_unit + 1e-10 * per_unit.max(initial=0) + 1e-9) * scales
    sizes, directions = np.linalg.eigh(curvature.information * np.outer(acts / yardstick, acts / yardstick))
    seen = sizes > _ZERO_INFORMATION * len(scales)
    return Identification(
        whitener=directions[:, seen] / np.sqrt(sizes[seen]) / yardstick[:, None],
        blind=directions[:, ~seen] / yardstick[:, None],
        identified=np.linalg.norm(directions[:, ~seen], axis=1) < _ZERO_LOADING,
    )
