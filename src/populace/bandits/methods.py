"""The methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from populace.bandits.counting import EpsilonGreedy, Exp3
from populace.bandits.inlucb import InlUcb
from populace.bandits.kernel_ucb import KernelUcb
from populace.bandits.linear import Cbrap, LinTs, LinUcb
from populace.bandits.method import Method
from populace.bandits.neural_ucb import NeuralUcb
from populace.bandits.thesis import BaseInlUcb, NeuralLinear, SupInlUcb, ThesisInlUcb
from populace.errors import InputError, suggestion

METHODS: dict[str, type[Method]] = {
    "inlucb": InlUcb,
    "inlucb-thesis": ThesisInlUcb,
    "base-inlucb": BaseInlUcb,
    "sup-inlucb": SupInlUcb,
    "linucb": LinUcb,
    "lints": LinTs,
    "cbrap": Cbrap,
    "kernelucb": KernelUcb,
    "neuralucb": NeuralUcb,
    "neural-linear": NeuralLinear,
    "exp3": Exp3,
    "epsilon-greedy": EpsilonGreedy,
}


def find_method(name: str) -> str:
    """The method that `name` means, whatever its letter case and hyphens."""
    for known in METHODS:
        if _letters(known) == _letters(str(name)):
            return known
    raise InputError(f"There is no method {name!r}. {suggestion(name, METHODS)}")


def configured(name: str, settings: Mapping[str, Any]) -> Method:
    known = [field.name for field in dataclasses.fields(METHODS[name])]
    for setting in settings:
        if setting not in known:
            raise InputError(f"The method {name!r} has no setting {setting!r}. {suggestion(setting, known)}")
    return METHODS[name](**settings)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
