"""Walk a checked tree. What names and operations mean is left to a scope, so arrays and table columns share it."""

import ast
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from populace.expressions.parsing import Expression, name_of

Operation = Callable[[Any, Any], Any]

_OPERATIONS: dict[type, Operation] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge, ast.And: operator.and_, ast.Or: operator.or_,
}  # fmt: skip


class Scope(ABC):
    """The meaning of an expression's parts. Constants reach it as they were typed: `str`, `int`, `float` or `bool`."""

    @abstractmethod
    def lookup(self, name: str) -> Any:
        """The value of a variable."""

    @abstractmethod
    def number(self, value: Any) -> Any:
        """`value` as floating-point numbers of the scope's own kind (never Python's, whose powers are unbounded)."""

    @abstractmethod
    def compare(self, operation: Operation, left: Any, right: Any) -> Any:
        """A comparison, as truth values of the scope's own kind."""

    @abstractmethod
    def call(self, function: str, arguments: list[Expression]) -> Any:
        """A call. The arguments are not yet evaluated."""

    def truth(self, value: Any) -> Any:
        return self.number(value) != 0


def evaluate(expression: Expression, scope: Scope) -> Any:
    """The value of `expression`, in whatever kind of array `scope` works with."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return scope.lookup(node.id)
            case ast.Call():
                return scope.call(name_of(node), [expression.part(argument) for argument in node.args])
            case ast.BinOp():
                return _OPERATIONS[type(node.op)](scope.number(value(node.left)), scope.number(value(node.right)))
            case ast.UnaryOp(op=ast.Not()):
                return ~scope.truth(value(node.operand))
            case ast.UnaryOp():
                operand = scope.number(value(node.operand))
                return -operand if isinstance(node.op, ast.USub) else operand
            case ast.BoolOp():
                return functools.reduce(_OPERATIONS[type(node.op)], (scope.truth(value(item)) for item in node.values))
            case ast.Compare(comparators=[ast.Tuple(elts=items) | ast.List(elts=items)]):
                left = value(node.left)
                found = functools.reduce(
                    operator.or_, (scope.compare(operator.eq, left, value(item)) for item in items)
                )
                return ~found if isinstance(node.ops[0], ast.NotIn) else found
            case ast.Compare():
                sides = [value(side) for side in [node.left, *node.comparators]]
                links = zip(node.ops, sides, sides[1:], strict=False)
                return functools.reduce(
                    operator.and_, (scope.compare(_OPERATIONS[type(op)], a, b) for op, a, b in links)
                )
        raise AssertionError(f"parse() let through {ast.dump(node)}")

    return value(expression.tree)
