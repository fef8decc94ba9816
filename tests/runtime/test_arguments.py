import numpy as np
import pytest

from populace import InputError
from populace.runtime.arguments import number, one_of, positive, whole


def test_numbers_come_back_in_python_types():
    found = whole("n", np.int8(3)), number("x", np.array(0)), positive("x", np.float32(0.5))
    assert found == (3, 0, 0.5) and tuple(map(type, found)) == (int, float, float)


@pytest.mark.parametrize("check", [whole, number, positive])
@pytest.mark.parametrize("value", [True, "3", None, -1, np.nan, np.inf, [1]])
def test_what_is_no_number_in_range_is_refused_by_name(check, value):
    with pytest.raises(InputError, match="`size` must be a"):
        check("size", value)


def test_a_name_is_found_however_it_is_typed():
    known = ("mf-airl", "mfirl")
    assert [one_of("method", name, known) for name in ("MF_AIRL", " mfairl", "MF-IRL")] == [known[0], *known]
    with pytest.raises(InputError, match=r"no method 'mfairy'\. Did you mean"):
        one_of("method", "mfairy", known)
