"""The safe language of formulas, bonuses and conditions. Text is parsed against an allow-list and never executed."""

from populace.expressions.evaluation import Scope, evaluate
from populace.expressions.parsing import Expression, parse, parse_terms

__all__ = ["Expression", "Scope", "evaluate", "parse", "parse_terms"]
