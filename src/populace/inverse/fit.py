"""`populace.fit`: check what was asked for, and hand it to an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from populace.errors import FormulaError, InputError, NotConverged, suggestion
from populace.expressions import Expression, parse_terms
from populace.games.game import Game
from populace.games.loading import load_game
from populace.inverse.crowd import reads_crowd
from populace.inverse.evidence.gathering import gather
from populace.inverse.formula import error_bars
from populace.inverse.formula.clusterings import cluster_columns, kept_columns
from populace.inverse.formula.fitting import fit_formula
from populace.inverse.formula.likelihood import Problem
from populace.inverse.methods import TRAINED, Training, method_named, refuse_unhonoured
from populace.inverse.model import Model
from populace.inverse.terms import expand
from populace.runtime.arguments import (
    one_of,
    whole,
)
from populace.runtime.blas import one_blas_thread
from populace.runtime.precision import in_float64
from populace.tables.panel import Panel

if TYPE_CHECKING:
    from populace.inverse.free_form.thesis.simulator import Simulator

MAX_HIDDEN_TYPES = 6

_DRAWS = 200
_NO_MAXIMUM = (
    "no step raised the likelihood further, though its slope is not zero. Strong attraction to the crowd can do "
    "this; try --crowd observed, a lower discount or fewer terms."
)
_NO_MATCH = "the instruments' equations have no solution. They may be too weak: find some that move those terms more."
_NO_AVERAGE = "the averaged reward did not settle. Try a lower discount, or give a formula with --reward."
_UNSETTLED = (
    "more training would still change the choices. Give more --steps or another --rate, or leave out --method for "
    "the default."
)


@in_float64
@one_blas_thread()
def fit(
    panel: Panel,
    reward: str | None = None,
    game: Game | str | None = None,
    *,
    method: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    covariates: Any = None,
    discount: float | Literal["estimate"] | None = None,
    horizon: int | None = None,
    age: str | None = None,
    available: str | None = None,
    expectations: Literal["foresight", "today"] = "foresight",
    crowd: Literal["equilibrium", "observed"] | None = None,
    instruments: str | None = None,
    endogenous: str | None = None,
    hidden_types: int = 1,
    varying: str | None = None,
    errors: str = "default",
    cluster_by: str | Sequence[str] = (),
    draws: int = _DRAWS,
    checks: bool = True,
    steps: int | None = None,
    rate: float | None = None,
    simulator: "Simulator | None" = None,
    samples: int | None = None,
    lookahead: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    strict: bool = True,
) -> Model:
    """Learn the reward that explains a panel's choices.

    Args:
        panel: From `read_panel`.
        reward: A formula, such as `"C(state) + move + log(share)"`. Without one, the reward is free-form.
        game: A game or its name. It gives the states, actions, transitions, horizon and discount, but no reward.
        method: By default `formula` (its likelihood) or, with no formula, `averaging` over simple and rich rewards.
            `mf-airl`, `mfirl` and `plirl` train the formula, or else a network. `cloning` copies the choices.
        parameters: For a game given by name, its parameters.
        covariates: Tables (paths or frames) whose columns the formula may name.
        discount: Per period, or `"estimate"`. By default the game's, else 0.95 a year for dates, else 0.95 a period.
        horizon: The length of a life in periods, from the panel's first period or, with `age`, the youngest age.
        age: The column of ages, where agents of different ages share a calendar time.
        available: A condition on time, state and action that is true where an option is open.
        expectations: Whether agents foresee covariates and the crowd, or expect today's to last.
        crowd: Whether agents respond to the model's own equilibrium (the default) or to the observed crowd.
        instruments: A formula of terms that are not in the reward but move the `endogenous` ones.
        endogenous: The reward's terms that unseen shocks also move. By default its crowd terms.
        hidden_types: The number of types that the panel does not label.
        varying: The reward's terms that differ between hidden types. By default its `C(...)` terms, or else all.
        errors: `default`, `textbook`, `outer-product`, `clustered` (implied by `cluster_by`) or `bootstrap`.
        cluster_by: One or two columns.
        draws: The number of bootstrap fits.
        checks: Whether to refit under other assumptions and mark the terms that do not survive.
        steps: Train for just so many steps, instead of until the choices settle.
        rate: Adam's step size in training.
        simulator: `(time, states, actions, crowd, rng) -> next states`, where the dynamics are known no other way.
            States and actions are arrays of positions among the panel's labels, and `crowd` is each state's share.
        samples: The next states drawn for each period, state and action: up to 5,000 from a simulator, else none.
        lookahead: For MFIRL, the periods through which gradients are followed; beyond, the last update's stand in.
        seed: For the bootstrap, and for other random starts and splits.
        scheduler: The address of a Dask scheduler, for the bootstrap.
        strict: Whether a fit that does not converge raises `NotConverged`, or is returned marked so.
    """
    if not isinstance(panel, Panel):
        raise InputError(f"`fit` takes a panel, not a {type(panel).__name__}. Pass it through `read_panel` first.")
    method = method_named(method, has_formula=reward is not None)
    outlook = one_of("kind of expectations", expectations, ("foresight", "today"))
    seen: Any = crowd and one_of("kind of crowd", crowd, ("equilibrium", "observed"))
    errors = _error_kind(errors, cluster_by)
    horizon = None if horizon is None else whole("horizon", horizon)
    hidden_types, draws = whole("hidden_types", hidden_types, 1, MAX_HIDDEN_TYPES), whole("draws", draws, 20)
    if isinstance(discount, str) and discount != "estimate":
        raise InputError(f"The discount must be a number or 'estimate', not {discount!r}.")
    training = Training(seed, steps, rate, samples, lookahead, simulator)
    refuse_unhonoured(method, {
        "--reward": reward is not None, "--discount estimate": discount == "estimate", "--age": age,
        "--expectations today": outlook == "today", f"--crowd {seen}": seen, "--instruments": instruments,
        "--endogenous": endogenous, "--hidden-types": hidden_types > 1, "--varying": varying,
        "--cluster-by": cluster_by, "--errors": errors != "default", "--draws": draws != _DRAWS, "--steps": steps,
        "--rate": rate, "a simulator": simulator, "--samples": samples, "--lookahead": lookahead,
    })  # fmt: skip
    loaded, source = _game(game, parameters, horizon, age)
    formula, outside = [] if reward is None else parse_terms(reward), parse_terms(instruments) if instruments else []
    world: dict[str, Any] = {
        "game": loaded, "covariates": covariates, "horizon": horizon, "age": age, "available": available,
        "discount": None if isinstance(discount, str) else discount, "expectations": outlook,
    }  # fmt: skip
    if method != "formula":
        from populace.inverse.free_form.fitting import fit_panel

        model = fit_panel(panel, formula, method, training, world)
        model = replace(model, game_source=source, details={**model.details, **({"formula": reward} if reward else {})})
        return _converged(model, strict, _UNSETTLED if method in TRAINED else _NO_AVERAGE)

    clusters = cluster_columns(panel, [cluster_by] if isinstance(cluster_by, str) else cluster_by)
    if errors == "clustered" and not clusters:
        clusters = cluster_columns(panel, ["agent" if panel.agents else "state"])

    keep = kept_columns(clusters)
    evidence = gather(panel, [*formula, *outside], hidden_types=hidden_types, keep=keep, **world)
    if errors in ("textbook", "outer-product"):  # As published, these take the transitions as known.
        evidence = replace(evidence, setting=replace(evidence.setting, frequencies=()))
    setting = evidence.setting
    problem = Problem(
        evidence,
        expand(formula, setting, _varying(formula, varying, hidden_types)),
        crowd=seen or "equilibrium",
        discount=setting.discount,
        learn_discount=discount == "estimate",
        instruments=expand(outside, setting) if outside else (),
        endogenous=_endogenous(formula, outside, endogenous, seen, hidden_types),
        hidden_types=hidden_types,
    )
    bars = partial(error_bars.named_errors, kind=errors, columns=clusters, draws=draws, seed=seed, scheduler=scheduler)
    model = replace(fit_formula(problem, str(reward), bars, run_checks=checks, seed=seed), game_source=source)
    return _converged(model, strict, _NO_MATCH if outside else _NO_MAXIMUM)


def _converged(model: Model, strict: bool, reason: str) -> Model:
    if strict and not model.converged:
        raise NotConverged(f"The fit did not converge: {reason}", model)
    return model


def _error_kind(errors: str, cluster_by: str | Sequence[str]) -> str:
    errors = one_of("kind of errors", errors, error_bars.KINDS, {"opg": "outer-product", "cluster": "clustered"})
    if cluster_by and errors in ("textbook", "outer-product"):
        raise InputError(f"{errors} errors have no clusters. Leave out either --errors or --cluster-by.")
    return "clustered" if cluster_by and errors == "default" else errors


def _game(
    game: Game | str | None, parameters: Mapping[str, Any] | None, horizon: int | None, age: str | None
) -> tuple[Game | None, dict[str, Any] | None]:
    """The game, and the name and parameters by which it can be asked for again."""
    if parameters and not isinstance(game, str):
        raise InputError("Parameters (--set) need a game given by name (--game).")
    if game is None:
        return None, None
    if age is not None:
        raise InputError("A game has its own clock, so it cannot be used with --age.")
    if isinstance(game, str):
        parameters = {**(parameters or {}), **({"horizon": horizon} if horizon else {})}
        loaded = load_game(game, **parameters)
        return loaded, loaded.source or {"name": game, "parameters": parameters}
    if not isinstance(game, Game):
        raise InputError(f"`game` must be a Game or a game's name, not a {type(game).__name__}.")
    if horizon and game.source:
        return _game(game.source["name"], game.source["parameters"], horizon, age)
    return (game.replace(horizon=horizon), None) if horizon else (game, game.source)


def _among(formula: Sequence[Expression], chosen: str, option: str) -> list[str]:
    """The formula's own texts for the terms of `chosen`, however they are spaced."""
    texts = {term.part(term.tree).text: term.text for term in formula}
    for term in parse_terms(chosen):
        if term.part(term.tree).text not in texts:
            raise FormulaError(
                f"--{option} names {term.text!r}, which is not in the reward. {suggestion(term.text, texts)}"
            )
    return [texts[term.part(term.tree).text] for term in parse_terms(chosen)]


def _varying(formula: Sequence[Expression], varying: str | None, hidden_types: int) -> list[str]:
    if hidden_types == 1:
        if varying:
            raise InputError("--varying says which terms differ between hidden types. Give --hidden-types too.")
        return []
    if varying:
        return _among(formula, varying, "varying")
    return [term.text for term in formula if term.calls("C")] or [term.text for term in formula]


def _endogenous(
    formula: Sequence[Expression], instruments: Sequence[Expression], chosen: str | None, crowd: str | None, types: int
) -> list[str]:
    if not instruments:
        if chosen:
            raise InputError("--endogenous needs --instruments to stand in for those terms.")
        return []
    if crowd == "equilibrium" or types > 1:
        raise InputError("Instruments work with the observed crowd and without hidden types. Leave those options out.")
    found = _among(formula, chosen, "endogenous") if chosen else [t.text for t in formula if reads_crowd(t)]
    if not found:
        raise InputError("The reward has no crowd term. Say which terms the instruments are for with --endogenous.")
    return found
