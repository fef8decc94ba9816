import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from populace.errors import FormulaError
from populace.expressions import parse, parse_terms
from populace.inverse.scope import LabelScope
from populace.inverse.setting import Variable

SCOPE = LabelScope({"x": Variable(np.arange(3), (1, 2, 4)), "a b": Variable(np.arange(3), ("no", "yes", "01"))})


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("state + state*mean(state) + action", ["state", "state*mean(state)", "action"]),
        (" log(1 + km)+(a + b) ", ["log(1 + km)", "(a + b)"]),
        ("-x + y*-2 - 1e-3*z", ["-x", "y*-2", "- 1e-3*z"]),
        ("state == 'a+b' + `c + d`", ["state == 'a+b'", "`c + d`"]),
    ],
)
def test_terms_keep_their_text_as_typed(formula, terms):
    assert [term.text for term in parse_terms(formula)] == terms


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("-x**2 + 1", [0, -3, -15]),
        ("1 < x <= 2", [0, 1, 0]),
        ("`a b` in ('no', 'yes') and not x == 1", [0, 1, 0]),
        ("`a b` == 1", [0, 0, 1]),
        ("max(x, 2, 3) + (x > 1) + (x > 2)", [3, 4, 6]),
        ("9**9**9**9 + 0*x", [np.inf] * 3),
    ],
)
def test_values_are_pythons(text, values):
    np.testing.assert_array_equal(SCOPE.value(parse(text)), values)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')", "x.real", "x[0]", "lambda: 1", "[x for x in x]", "f'{x}'", "(y := 1)",
        "x ^ 2",
        "open('f')", "log(x, 2)", "log(x=1)", "x if x else x", "x; x", "x # note", "x +", "", "None", "1j", "b'x'",
        "-" * 100 + "x", "(" * 300 + "x" + ")" * 300, "x + " * 6000 + "x", "9" * 5000,
    ],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_code_and_nonsense_are_refused(text):
    with pytest.raises(FormulaError):
        parse_terms(text)


PIECES = [*"x1 ()+-*/,'`<=.[]\n\0é", "log", "mean", "C", "**", " in ", " and ", "not ", "'no'", "`a b`", "1e999"]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_any_text_gives_numbers_or_a_formula_error(text):
    with contextlib.suppress(FormulaError):
        for term in parse_terms(text):
            values = SCOPE.value(term)
            np.testing.assert_array_equal(SCOPE.value(parse(term.part(term.tree).text)), values)
