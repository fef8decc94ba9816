import numpy as np
import pytest

from populace.bandits.matrix_product import multiply
from populace.runtime.kernels import in_place


@in_place("void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, :, ::1])")
def every_layout(left, left_turned, right, right_turned, out):
    multiply(left, right, out[0])
    multiply(left_turned.T, right, out[1])
    multiply(left, right_turned.T, out[2])
    multiply(left_turned.T, right_turned.T, out[3])


def products(left, right, shape):
    out = np.full((4, *shape), np.nan)
    every_layout(left, left.T.copy(), right, right.T.copy(), out)
    return out


@pytest.mark.parametrize("rows", [0, 1, 3])
@pytest.mark.parametrize("inner", [0, 1, 4])
@pytest.mark.parametrize("columns", [0, 1, 5])
def test_the_product_is_that_of_numpy(rows, inner, columns, capfd):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(rows, inner)), rng.normal(size=(inner, columns))
    np.testing.assert_allclose(products(left, right, (rows, columns)), [left @ right] * 4, atol=1e-12)
    assert capfd.readouterr() == ("", "")  # BLAS prints its complaints.


@pytest.mark.parametrize(("inner", "shape"), [(4, (2, 5)), (3, (1, 5)), (3, (2, 4))])
def test_shapes_that_do_not_fit_are_refused(inner, shape):
    with pytest.raises(ValueError, match="do not fit"):
        products(np.ones((2, 3)), np.ones((inner, 5)), shape)
