"""The methods of `fit`, and which options each can honour."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from populace.errors import InputError
from populace.runtime.arguments import checked_seed, one_of, positive, whole

if TYPE_CHECKING:
    from populace.inverse.free_form.thesis.simulator import Simulator

METHODS = ("formula", "averaging", "mf-airl", "mfirl", "plirl", "cloning")
TRAINED = ("mf-airl", "mfirl", "plirl")

_MOST_STEPS, _MOST_SAMPLES = 10**7, 10**6

# The options that are not listed here belong to the formula fit alone.
_HONOURED_BY = {
    "--reward": ("formula", *TRAINED),
    "--expectations today": ("formula", "averaging", "mf-airl"),
    "--crowd equilibrium": ("formula", "averaging"),
    "--crowd observed": ("formula", "mf-airl", "mfirl"),
    "--age": ("formula", *TRAINED, "cloning"),
    "--steps": TRAINED,
    "--rate": TRAINED,
    "--samples": ("mf-airl", "mfirl"),
    "a simulator": ("mf-airl", "mfirl"),
    "--lookahead": ("mfirl",),
}


@dataclass(frozen=True)
class Training:
    """How a reward is trained. `fit` describes each field."""

    seed: int = 0
    steps: int | None = None
    rate: float | None = None
    samples: int | None = None
    lookahead: int | None = None
    simulator: "Simulator | None" = None

    def __post_init__(self) -> None:
        for name, most in (("steps", _MOST_STEPS), ("samples", _MOST_SAMPLES), ("lookahead", _MOST_STEPS)):
            if getattr(self, name) is not None:
                whole(name, getattr(self, name), 1, most)
        checked_seed(self.seed)
        if self.rate is not None:
            positive("rate", self.rate)
        if self.simulator is not None and not callable(self.simulator):
            raise InputError("`simulator` must be a function: (time, states, actions, crowd, rng) -> next states.")


def method_named(method: str | None, *, has_formula: bool) -> str:
    default = "formula" if has_formula else "averaging"
    name = one_of("method", method or default, METHODS, {"free-form": "averaging", "default": default})
    if name == "formula" and not has_formula:
        raise InputError("The method 'formula' needs one, such as --reward 'C(state) + move'.")
    return name


def refuse_unhonoured(method: str, given: Mapping[str, Any]) -> None:
    """`given` holds each option's spelling, and something true if it was given."""
    for option in filter(given.get, given):
        able = _HONOURED_BY.get(option, ("formula",))
        if method not in able:
            way_out = "give --reward with no --method" if able == ("formula",) else f"use --method {' or '.join(able)}"
            raise InputError(f"The method {method!r} cannot honour {option}. Leave that out, or {way_out}.")
