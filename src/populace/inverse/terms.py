"""A formula as a list of plain terms: one for each level of a `C(...)`, and one for each type."""

import ast
import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from populace.errors import FormulaError, listing, suggestion
from populace.expressions import Expression, evaluate, parse
from populace.expressions.parsing import name_of
from populace.inverse.crowd import reads_crowd
from populace.inverse.scope import SettingScope
from populace.inverse.setting import Setting, Variable
from populace.tables.panel import Label

MAX_TERMS = 2000


@dataclass(frozen=True, eq=False)
class Term:
    """What gets one coefficient. `origin` is the text of the formula's term that it came from."""

    name: str
    expression: Expression
    origin: str

    @property
    def reads_crowd(self) -> bool:
        return reads_crowd(self.expression)

    def only_for(self, variable: str, label: Label) -> "Term":
        text = f"({variable} == {label!r}) * ({self.expression.text})"
        return Term(f"{self.name}[{variable}={label}]", parse(text), self.origin)


def expand(formula: Sequence[Expression], setting: Setting, varying: Sequence[str] = ()) -> list[Term]:
    """The terms in the formula's order. Those whose text is in `varying` get a coefficient for each hidden type."""
    scope = SettingScope.of_choices(setting)
    terms = []
    for expression in formula:
        found = _by_level(expression, scope)
        if len(setting.types) > 1 and not expression.names & {"type", setting.columns.get("type")}:
            found = [term.only_for("type", label) for label in setting.types for term in found]
        if expression.text in varying:
            found = [term.only_for("hidden_type", h) for h in setting.variables["hidden_type"].labels for term in found]
        terms += found
        _check_count(len(terms), expression)
    if not terms:
        raise FormulaError(
            f"{listing(item.text for item in formula)} has one level only, so there is nothing to learn."
        )
    return terms


def _by_level(expression: Expression, scope: SettingScope) -> list[Term]:
    arguments = {argument.text: argument for argument in reversed(expression.calls("C"))}
    if not arguments:
        return [Term(expression.text, expression, expression.text)]
    levels = [_levels(argument, scope) for argument in arguments.values()]
    _check_count(int(np.prod([len(found) for found in levels], dtype=float)), expression)
    terms = []
    for chosen in itertools.product(*levels):
        tree = _Levels(expression, dict(zip(arguments, chosen, strict=True))).visit(copy.deepcopy(expression.tree))
        name = f"{expression.text}[{', '.join(map(str, chosen))}]"
        terms.append(Term(name, expression.part(tree), expression.text))
    return terms


def _levels(argument: Expression, scope: SettingScope) -> list[Label]:
    """All levels but the reference: the first at which agents are seen after the opening period."""
    values = scope.finite(argument, scope.value(argument)) if not _is_variable(argument, scope) else None
    if values is None:
        codes, labels, _ = evaluate(argument, scope)
    else:
        numbers, codes = np.unique(values, return_inverse=True)
        labels = [int(number) if number.is_integer() else number for number in numbers.tolist()]
    present = np.unique(codes)
    reached = scope.setting.mass[:, 1:].any((0, 1)) if len(scope.setting.times) > 1 else True
    _, seen = np.broadcast_arrays(codes, np.reshape(reached, (*np.shape(reached), 1)))
    seen_levels = np.broadcast_to(codes, seen.shape)[seen]
    reference = seen_levels.min() if seen_levels.size else present[0]
    return [labels[code] for code in present if code != reference]


def _is_variable(argument: Expression, scope: SettingScope) -> bool:
    return isinstance(argument.tree, ast.Name) and isinstance(scope.variables.get(argument.tree.id), Variable)


def _check_count(count: int, expression: Expression) -> None:
    if count > MAX_TERMS:
        raise FormulaError(
            f"With {expression.text!r} the formula has {count:,} coefficients; the limit is {MAX_TERMS:,}. Use fewer "
            "levels, or a number in place of C(...)."
        )


@dataclass
class _Levels(ast.NodeTransformer):
    """Turns each `C(x)` into `x == level`."""

    expression: Expression
    chosen: dict[str, Label]

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if name_of(node) != "C":
            return self.generic_visit(node)
        level = self.chosen[self.expression.part(node.args[0]).text]
        return ast.Compare(node.args[0], [ast.Eq()], [ast.Constant(level)])


def find_term(name: str, names: Sequence[str]) -> int:
    """The position of a term's name, however it is spaced."""
    squeezed = ["".join(known.split()) for known in names]
    if "".join(name.split()) not in squeezed:
        raise FormulaError(f"The reward has no term {name!r}. {suggestion(name, names)}")
    return squeezed.index("".join(name.split()))
