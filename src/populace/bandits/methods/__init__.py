"""The methods by name."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from populace.bandits.methods.base import Method
from populace.bandits.methods.counting import EpsilonGreedy, Exp3
from populace.bandits.methods.inlucb import InlUcb
from populace.bandits.methods.kernel_ucb import KernelUcb
from populace.bandits.methods.linear import Cbrap, LinTs, LinUcb
from populace.bandits.methods.neural_ucb import NeuralUcb
from populace.bandits.methods.thesis import BaseInlUcb, NeuralLinear, SupInlUcb, ThesisInlUcb
from populace.runtime.arguments import require_known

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


def configured(name: str, settings: Mapping[str, Any]) -> Method:
    known = [field.name for field in dataclasses.fields(METHODS[name])]
    require_known(f"The method {name!r}", "setting", settings, known)
    return METHODS[name](**settings)
