"""A fitted model: its reward, how sure that is, and the world that it was fitted in."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from populace.errors import listing
from populace.games.game import Game
from populace.inverse.free_form import findings
from populace.inverse.rewards import Reward, Variant
from populace.inverse.scope import Window
from populace.inverse.setting import Setting
from populace.inverse.terms import find_term
from populace.report import Reportable
from populace.runtime.display import Block, Table, format_cell, plain, span
from populace.runtime.saving import PathLike
from populace.stats.coefficients import Coefficient, coefficient_table
from populace.tables.panel import Label

if TYPE_CHECKING:
    import polars as pl

    from populace.inverse.what_if.forecast import Forecast
    from populace.inverse.what_if.scenario import Scenario


@dataclass(frozen=True, eq=False, repr=False)
class Model(Reportable):
    """What `fit` returns.

    Attributes:
        held_out: Mean log loss per held-out choice, of the `model`, of `cloning` and of `uniform` choice.
        covariances: Of the reward's coefficients, then of the discount's logit if it was learned, and last of the
            setting's nudges. For anything derived from them, the largest variance among these applies.
        blind: Directions of the coefficients that change no choice in the data.
        variants: The reward under each check.
        details: More fields of `to_dict`, which depend on the method.
        game_source: The name and parameters of the game that it was fitted with.
    """

    report_kind = "fit"

    method: str
    setting: Setting
    reward: Reward
    converged: bool
    log_likelihood: float
    choices: float
    held_out: Mapping[str, Any]
    coefficients: tuple[Coefficient, ...] = ()
    covariances: Float[np.ndarray, "C K K"] | None = None
    blind: Float[np.ndarray, "K N"] | None = None
    variants: tuple[Variant, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    game_source: Mapping[str, Any] | None = None

    @property
    def discount(self) -> float:
        return self.setting.discount

    def coefficient(self, term: str) -> Coefficient:
        """One term's coefficient, by its name."""
        return self.coefficients[find_term(term, [item.term for item in self.coefficients])]

    def predict(
        self,
        game: Game | str | None = None,
        bonus: str | None = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        covariates: Any = None,
        start: Label | None = None,
        steps: int | None = None,
        market: Label | None = None,
        money: str | None = None,
        elasticity: str | None = None,
        strict: bool = True,
    ) -> "Forecast":
        """The crowd before and after a change, which comes unannounced and lasts.

        Args:
            game: Another game, whose transitions, horizon and discount replace the model's. The learned reward stays.
            parameters: New parameters for the model's game; or, for any model, a new `discount`.
            bonus: An expression added to the reward. A tax is a negative bonus.
            covariates: Tables of new values. A cell that they leave out keeps its old value.
            start: The period of the change. By default the first in a game with a horizon, else the last one observed.
            steps: How many periods to show. By default, to the end of the life or the panel, or else 10.
            market: Show this market alone, instead of all together.
            money: The term by which gains are turned into money, such as `income`.
            elasticity: A covariate, to which each state's elasticity is wanted.
            strict: Whether to raise `NotConverged` if no equilibrium is found, or return the result marked so.
        """
        from populace.inverse.what_if.predict import predict

        return predict(
            self, game, bonus, parameters=parameters or {}, covariates=covariates, start=start, steps=steps,
            market=market, money=money, elasticity=elasticity, strict=strict,
        )  # fmt: skip

    def scenario(self, setting: Setting, window: Window, initial: np.ndarray, weights: np.ndarray) -> "Scenario":
        """This model's agents in `setting`: at their equilibrium or, for PLIRL, at their social optimum."""
        if self.method == "plirl":
            from populace.inverse.free_form.thesis.social import PlannedScenario as Kind
        elif self.method in ("mf-airl", "mfirl"):
            from populace.inverse.free_form.thesis.patient import PatientScenario as Kind
        else:
            from populace.inverse.what_if.scenario import Scenario as Kind
        return Kind(setting, window, self.reward, initial, weights)

    def fitted_scenario(self) -> "Scenario":
        """This model's agents in the panel's own world, from its first crowd on."""
        return self.scenario(self.setting, Window.of(self.setting), self.setting.mass[:, 0], self.setting.populations)

    @property
    def knows_own_rewards(self) -> bool:
        """Whether it says what one agent earns. A clone has no reward, and PLIRL only the crowd's mean."""
        return self.method not in ("cloning", "plirl")

    def reward_table(self) -> "pl.DataFrame":
        """The reward of each open option in each period and state, along the model's own path of the crowd.

        `share` is that path. The default method adds `std_error`. Choices reveal no reward's level or shaping.
        """
        from populace.inverse.reward_table import reward_table

        return reward_table(self)

    def reward_function(self, market: Label | None = None) -> Callable[[Any, Any], Any]:
        """The reward as `(t, crowd) -> [S, A]`, to call or to give to a `Game`. `t` counts periods from 0.

        `crowd` is the shares of states [S], or of states and actions [S, A]. With types, all gain a leading axis.
        """
        from populace.inverse.reward_table import reward_function

        return reward_function(self, market)

    def save(self, path: PathLike) -> None:
        """Write the model to one file. A failed write leaves an earlier file as it was."""
        from populace.inverse.model_file import save_model

        save_model(self, path)

    @cached_property
    def replay(self) -> Float[np.ndarray, "T P"] | None:
        """The shares that the model gives from the first period on, with no later data but entry and exit."""
        from populace.inverse.what_if.predict import replay

        return replay(self)

    def to_dict(self) -> dict[str, Any]:
        setting = self.setting
        return plain({
            "converged": self.converged, "method": self.method, "log_likelihood": self.log_likelihood,
            "choices": int(self.choices) if float(self.choices).is_integer() else self.choices,
            "coefficients": [item.to_dict() for item in self.coefficients], "held_out": self.held_out,
            "discount": self.discount, "horizon": setting.horizon, "share_floor": setting.share_floor, **self.details,
            "states": setting.places, "actions": setting.actions, "times": setting.times,
            "observed_flow": setting.shares(setting.mass), "predicted_flow": self.replay,
            "finding": self.finding, "notes": [*self._assumptions(), *self._doubts(), *self.notes],
        })  # fmt: skip

    @property
    def finding(self) -> str:
        """The result in a few plain sentences."""
        if not self.converged:
            return "THE FIT DID NOT CONVERGE. The figures below are where it stopped, and are not an answer."
        if self.method != "formula":
            return findings.of_method(self.method, self.choices, self.details)
        single = [item for item in self.coefficients if not item.term.endswith("]")] or self.coefficients
        clear = [item for item in single if item.robust is not False and item.interval and np.prod(item.interval) > 0]
        groups = {
            "The reward rises with": [item.term for item in clear if (item.estimate or 0) > 0],
            "The reward falls with": [item.term for item in clear if (item.estimate or 0) < 0],
            "No clear effect of": [i.term for i in single if i.identified and i.robust is not False and i not in clear],
            "The checks overturn": [item.term for item in single if item.identified and item.robust is False],
            "The choices cannot reveal": [item.term for item in single if not item.identified],
        }
        sentences = [f"{lead} {listing(terms, 4)}." for lead, terms in groups.items() if terms]
        return " ".join([f"Fitted to {self.choices:,.0f} choices.", *sentences])

    def summary(self) -> Sequence[Block]:
        blocks: list[Block] = [self.finding]
        if self.coefficients:
            blocks.append(coefficient_table(self.coefficients))
        if self.converged:
            blocks += findings.tables(self.details, self.setting.types, self.setting.places, self.setting.actions)
        blocks += self._doubts()
        if self.held_out["uniform"] is not None:
            scores = [self.held_out[name] for name in ("model", "cloning", "uniform")]
            blocks.append(
                Table(
                    ["log loss per choice", "model", "cloning", "uniform"],
                    [[f"held out: {self.held_out['split']}", *scores]],
                )
            )
        return [*blocks, f"Log-likelihood {self.log_likelihood:,.3f}. " + " ".join(self._assumptions()), *self.notes]

    def _doubts(self) -> list[str]:
        """Why terms get no confident number, with the levels of one C(...) on one line; and the checks' remarks."""
        families = defaultdict(list)
        for item in self.coefficients:
            if item.note and self.converged:
                families[item.term.split("[")[0], item.identified].append(item)
        doubts = []
        for (name, identified), (first, *rest) in families.items():
            verdict = " is not robust:" if identified and first.robust is False else ""
            more = f" Likewise {len(rest)} more of {name}: {listing((item.term for item in rest), 3)}." if rest else ""
            doubts.append(f"{first.term}{verdict} {first.note}.{more}")
        checks = self.details.get("checks", [])
        if made := [check["check"] for check in checks if check["estimates"] is not None]:
            doubts.append(f"Checks: the fit was repeated {'; '.join(made)}.")
        remarks = [check["remark"] for check in checks if check["remark"] and not check["check"].endswith("crowd")]
        doubts += [f"{remark[0].upper()}{remark[1:].rstrip('.')}." for remark in remarks]
        return doubts

    def _assumptions(self) -> list[str]:
        setting, details = self.setting, self.details
        said = [f"Errors: {details['errors']}."] if "errors" in details else []
        learned = details.get("discount_estimate")
        if learned and learned["identified"]:
            ends = span(learned["interval"])
            said.append(f"The discount was estimated at {self.discount:.4g} a period (95% interval {ends}).")
        elif learned:
            said.append(f"These choices cannot tell the discount; what-ifs use {self.discount:.4g} a period.")
        else:
            said.append(f"The discount is taken to be {self.discount:.6g} a period.")
        if setting.horizon:
            said.append(f"Agents last choose at time {setting.time_labels(setting.horizon)[-1]!r}.")
        elif setting.expectations == "today":
            said.append("Agents expect each period's world to last.")
        else:
            said.append("Agents look past the file's end, to a world that stays as it last was.")
        if "share" in details.get("formula", ""):
            said.append(f"Under a logarithm or a division, a share counts as at least {setting.share_floor:.3g}.")
        if setting.turnover is not None:
            said.append("Agents join and leave as they do in the panel.")
        if "hidden_type_shares" in details:
            said.append(f"The hidden types' shares are {', '.join(map(format_cell, details['hidden_type_shares']))}.")
        for term, strength in details.get("instruments", {}).get("strength", {}).items():
            said.append(f"The instruments keep {strength:.0%} of the information on {term}.")
        return said
