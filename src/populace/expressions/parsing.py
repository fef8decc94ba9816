"""From text to a checked tree."""

import ast
import copy
import keyword
import re
import warnings
from dataclasses import dataclass
from functools import cached_property

from populace.errors import FormulaError, suggestion

MAX_LENGTH = 20_000
MAX_DEPTH = 50

# The least and the most arguments of each function.
FUNCTIONS = {
    "log": (1, 1), "exp": (1, 1), "sqrt": (1, 1), "abs": (1, 1), "min": (2, 50), "max": (2, 50),
    "mean": (1, 1), "C": (1, 1), "experience": (1, 1), "share_of": (1, 1),
}  # fmt: skip
_OPERATORS = (
    ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.UAdd, ast.USub, ast.Not, ast.And, ast.Or,
    ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE,
)  # fmt: skip
_HINTS = {
    ast.BitXor: "Write powers with **.",
    ast.BitAnd: "Write 'and' in place of &.",
    ast.BitOr: "Write 'or' in place of |.",
    ast.Attribute: "Put a column name that holds a dot in backticks: `a.b`.",
}
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]+`|(?:\d+\.?\d*|\.\d+)[eE][+-]?\d+|\w+|\S""")
_EXPECTS_OPERAND = {*"+-*/%(,<>=", "and", "or", "not", "in"}


@dataclass(frozen=True, eq=False)
class Expression:
    """Text as typed, and its tree of allowed nodes."""

    text: str
    tree: ast.expr

    @cached_property
    def names(self) -> set[str]:
        """The variables that it reads."""
        called = {id(node.func) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name) and id(node) not in called}

    @cached_property
    def functions(self) -> set[str]:
        """The functions that it calls."""
        return {name_of(node) for node in ast.walk(self.tree) if isinstance(node, ast.Call)}

    def calls(self, function: str) -> list["Expression"]:
        """The first argument of each call of `function`, inner calls first."""
        found = [node for node in ast.walk(self.tree) if isinstance(node, ast.Call) and name_of(node) == function]
        return [self.part(node.args[0]) for node in reversed(found)]

    def part(self, node: ast.expr) -> "Expression":
        """A piece of the tree, under a text that does not depend on spacing and that `parse` reads back."""
        spelled = node
        if "`" in self.text:
            spelled = copy.deepcopy(node)
            for name in ast.walk(spelled):
                if isinstance(name, ast.Name) and (not name.id.isidentifier() or keyword.iskeyword(name.id)):
                    name.id = f"`{name.id}`"
        return Expression(ast.unparse(spelled), node)


def name_of(call: ast.Call) -> str:
    return call.func.id if isinstance(call.func, ast.Name) else ""


def parse(text: str) -> Expression:
    """Check one expression: arithmetic, comparisons, `and`, `or`, `not`, `in`, and the calls in `FUNCTIONS`."""
    _check_length(text)
    quoted: dict[str, str] = {}

    def hide_backticks(token: re.Match[str]) -> str:
        if token[0] == "#":
            raise FormulaError(f"{text!r} holds a '#', which has no meaning here. Remove it.")
        if len(token[0]) < 3 or token[0][0] != "`":
            return token[0]
        return quoted.setdefault(token[0][1:-1], f"_quoted_{len(quoted)}_")

    source = _TOKEN.sub(hide_backticks, text).strip().replace("\n", " ").replace("\r", " ")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FormulaError(
            f"Could not read {text[:200]!r}: {getattr(error, 'msg', 'it is nested too deeply')}. Write arithmetic on "
            "names, labels in quotes, == to compare, * for a product, and names with spaces in backticks."
        ) from None
    _check(tree, text, depth=1)
    typed = {placeholder: name for name, placeholder in quoted.items()}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = typed.get(node.id, node.id)
    return Expression(text.strip(), tree)


def parse_terms(formula: str) -> list[Expression]:
    """Split a sum at each + or - outside brackets. A term after a minus keeps its sign."""
    _check_length(formula)
    pieces, start, depth, previous = [], 0, 0, "("
    for token in _TOKEN.finditer(formula):
        depth += (token[0] in "([") - (token[0] in ")]")
        if depth == 0 and token[0] in "+-" and previous not in _EXPECTS_OPERAND:
            pieces.append(formula[start : token.start()])
            start = token.end() if token[0] == "+" else token.start()
        previous = token[0]
    pieces.append(formula[start:])
    if not all(piece.strip() for piece in pieces):
        raise FormulaError(f"The formula {formula!r} has an empty term. Write a sum such as 'C(state) + move'.")
    return [parse(piece) for piece in pieces]


def _check_length(text: str) -> None:
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text, such as 'C(state) + move', not a {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Use C(x) or a table."
        )


def _check(node: ast.AST, text: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise FormulaError(f"{text[:60]!r}... is nested more than {MAX_DEPTH} deep. Simplify it.")
    for child in _children(node, text):
        _check(child, text, depth + 1)


def _children(node: ast.AST, text: str) -> list[ast.AST]:
    """What is left to check under an allowed node."""
    match node:
        case ast.Name() | ast.Constant(value=str() | float()):
            return []
        case ast.Constant(value=int() as whole) if whole.bit_length() < 1000:
            return []
        case _ if isinstance(node, _OPERATORS):
            return []
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.Tuple(elts=items) | ast.List(elts=items)]) if (
            items
        ):
            return [node.left, *items]
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare():
            return list(ast.iter_child_nodes(node))
        case ast.Call(func=ast.Name(id=function), args=arguments, keywords=[]):
            if function not in FUNCTIONS:
                raise FormulaError(
                    f"{text!r} calls {function!r}, which is not allowed. {suggestion(function, FUNCTIONS)}"
                )
            least, most = FUNCTIONS[function]
            if not least <= len(arguments) <= most:
                wanted = "one argument" if most == 1 else "two or more arguments"
                raise FormulaError(f"In {text!r}, {function}() takes {wanted}, not {len(arguments)}.")
            return list(arguments)
    hint = _HINTS.get(type(node), f"Use names, numbers, labels in quotes, arithmetic and {', '.join(FUNCTIONS)}.")
    raise FormulaError(f"{text!r} holds code that is not allowed ({type(node).__name__}). {hint}")
