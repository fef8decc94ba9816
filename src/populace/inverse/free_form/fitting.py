"""From evidence to a model, by any method but the formula's likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from populace.errors import InputError
from populace.expressions import Expression
from populace.inverse import held_out
from populace.inverse.cloning import ClonedPolicy, clone
from populace.inverse.evidence.gathering import Evidence, gather
from populace.inverse.free_form import coverage
from populace.inverse.free_form.figures import Counts
from populace.inverse.free_form.learned import Learned
from populace.inverse.methods import Training
from populace.inverse.model import Model
from populace.inverse.refits import side_by_side
from populace.inverse.scope import SettingScope
from populace.inverse.setting import TIME, Setting, tallied
from populace.inverse.terms import Term, expand
from populace.runtime.progress import track
from populace.stats.choices import log_likelihood
from populace.tables.panel import Panel


def fit_panel(
    panel: Panel, formula: Sequence[Expression], method: str, training: Training, world: Mapping[str, Any]
) -> Model:
    """`world` holds the options of `gather`."""
    if _any(world["covariates"]) and not (formula or world["available"]):
        raise InputError("A reward with no formula reads no covariates. Name them in --reward, or leave them out.")
    evidence = gather(panel, formula, **world) if training.simulator is None else _simulated(panel, formula, world)
    return fit_by_method(method, evidence, expand(formula, evidence.setting) if formula else (), training)


def _any(covariates: Any) -> bool:
    return covariates is not None and not (isinstance(covariates, list | tuple) and not covariates)


def _simulated(panel: Panel, formula: Sequence[Expression], world: Mapping[str, Any]) -> Evidence:
    """The evidence, with dynamics that only hold a place for the simulator's."""
    if world["game"] is not None or panel.moves:
        known = "the game" if world["game"] is not None else "a panel of moves, where the action is the next state"
        raise InputError(f"The dynamics are already given by {known}. Leave out the simulator.")
    shown = panel.transitions is not None
    standing = panel if shown else replace(panel, transitions=panel.choices.with_columns(next="state"))
    evidence = gather(standing, formula, **world)
    setting = evidence.setting
    if len(setting.place_of) > len(setting.places):
        raise InputError("A simulator moves agents between the panel's own states, so nothing else can join them.")
    setting = replace(setting, frequencies=(), turnover=setting.turnover if shown or panel.agents else None)
    return replace(evidence, setting=setting, notes=panel.notes)


def fit_by_method(
    method: str, evidence: Evidence, terms: Sequence[Term], training: Training, *, hold_out: bool = True
) -> Model:
    """`terms` are those of a formula; with none, the reward is free-form."""
    setting, estimate = evidence.setting, _estimator(method, terms, training)
    counts = tallied(evidence.choices, setting.choice_shape)
    parts, held = held_out.split(evidence, training.seed) if hold_out else None, None
    jobs = [partial(estimate, setting, counts)]
    if parts is not None:
        kept = tallied(parts.train, setting.choice_shape)
        jobs.append(partial(estimate, setting if method == "averaging" else _as_shown_by(setting, kept), kept))
    # A user's simulator may not be safe on threads.
    fits = iter(track(side_by_side(jobs, 0 if training.simulator else counts.size), "Fitting", total=len(jobs)))
    learned = next(fits)
    if parts is not None and learned.converged and (second := next(fits)).converged:
        held = log_likelihood(second.log_policy, tallied(parts.test, setting.choice_shape))
    unseen, remarks = coverage.unseen(setting, counts)
    return Model(
        method=method,
        setting=replace(setting, transition=learned.setting.transition),
        reward=learned.reward,
        converged=learned.converged,
        log_likelihood=log_likelihood(learned.log_policy, counts),
        choices=evidence.sample_size,
        held_out=held_out.scores(evidence, parts, held),
        details={**learned.details, "unseen": unseen},
        notes=(*learned.notes, *remarks, *evidence.notes),
        **learned.fields,
    )


def _estimator(method: str, terms: Sequence[Term], training: Training) -> Callable[[Setting, Counts], Learned]:
    """Each loads on demand: only the thesis's estimators need the libraries for networks."""
    if method == "cloning":
        return _cloned
    if method == "averaging":
        from populace.inverse.free_form.averaging.fitting import fit_averaged

        return partial(fit_averaged, seed=training.seed)
    from populace.inverse.free_form.thesis.fitting import fit_trained

    return partial(fit_trained, method=method, terms=terms, training=training)


def _cloned(setting: Setting, counts: Counts) -> Learned:
    allowed = SettingScope.of_choices(setting).allowed
    log_policy = np.log(np.maximum(clone(counts, allowed, setting.place_of), 1e-100))
    note = "Cloning copies the choices of each period and state, and the last period's from then on."
    return Learned(ClonedPolicy(log_policy), setting, log_policy, notes=[note])


def _as_shown_by(setting: Setting, counts: Counts) -> Setting:
    """The setting with a crowd of just these choosers, so that it gives away nothing of the choices held out.

    A period in which none of them chose keeps the crowd that the one before it led to, or else had.
    """
    mass = setting.mass.copy()
    leads_there = setting.moves and setting.places == setting.actions and len(setting.place_of) == len(setting.places)
    for market, time in np.ndindex(mass.shape[:2]):
        heads = counts[market, time].sum(-1) if time < counts.shape[TIME] else np.zeros(1)
        if time and not heads.any():
            arrived = counts[market, time - 1].sum(-2) if leads_there else np.zeros(1)
            heads = arrived if arrived.any() else mass[market, time - 1]
        if heads.any():
            mass[market, time] = heads * mass[market, time].sum() / heads.sum()
    return replace(setting, mass=mass)
