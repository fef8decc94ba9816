"""MFIRL, MF-AIRL and PLIRL as results: choose the reward, the dynamics and the estimator, and train."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from populace.errors import InputError
from populace.inverse.design import Design
from populace.inverse.equilibrium import System
from populace.inverse.free_form.figures import Counts, observed_crowds
from populace.inverse.free_form.learned import Learned
from populace.inverse.free_form.thesis import simulator
from populace.inverse.free_form.thesis.learners import FormulaLearner, NetworkLearner, identify_terms
from populace.inverse.free_form.thesis.lesson import Lesson
from populace.inverse.free_form.thesis.mf_airl import MfAirl
from populace.inverse.free_form.thesis.mfirl import Mfirl
from populace.inverse.free_form.thesis.network import Network
from populace.inverse.free_form.thesis.plirl import Plirl
from populace.inverse.free_form.thesis.social import PlannedScenario, SocialReward
from populace.inverse.free_form.thesis.training import distance, train
from populace.inverse.methods import Training
from populace.inverse.scope import Window
from populace.inverse.setting import TIME, Setting
from populace.inverse.terms import Term
from populace.stats.coefficients import Coefficient

MAX_NETWORK_CELLS = 300_000

_NEAR_OPTIMUM = 0.02  # In nats a choice, between the planner that PLIRL trained against and a finished climb.
_NOTES = {
    "mf-airl": "MF-AIRL takes the crowd as observed, and has no error bars. With few agents it fits their noise too.",
    "mfirl": "MFIRL learns which actions are best, not by how much, so the chances that it predicts are not to scale.",
    "plirl": "PLIRL takes the crowd to be at a social optimum. It learns the crowd's mean reward, not an agent's own.",
}


def fit_trained(setting: Setting, counts: Counts, *, method: str, terms: Sequence[Term], training: Training) -> Learned:
    rng, window = np.random.default_rng(training.seed), Window.of(setting)
    notes, drawn, identified = [_NOTES[method]], None, []
    if not terms:
        _check_size(setting)
    if training.simulator is not None:
        samples = training.samples or simulator.default_samples(setting)
        drawn = simulator.from_simulator(training.simulator, setting, samples, rng)
        setting = simulator.with_mean_dynamics(setting, drawn)
        notes.append(
            f"Next states were drawn from a simulator, {samples:,} for each period, state and action. The model keeps "
            "only their mean; if they depend on time or the crowd, give `predict` a game."
        )
    if terms:
        design = Design.of(setting, window, [term.expression for term in terms])
        identification = identify_terms(design, counts)
        learner, identified = FormulaLearner.of(design, identification), identification.identified.tolist()
    else:
        learner = NetworkLearner(Network.untrained(setting, rng))
        design = Design.of(setting, window, [], figures=learner.weights.figures)
    system = System(design)
    lesson = Lesson.of(system, counts, drawn)
    if training.samples and drawn is None:
        lesson = Lesson.of(system, counts, simulator.from_dynamics(setting, lesson, training.samples, rng))

    estimators: Any = {
        "mf-airl": MfAirl(),
        "mfirl": Mfirl.looking(training.lookahead, setting.periods),
        "plirl": Plirl(),
    }
    trained = train(estimators[method], lesson, learner, counts.sum(), training.steps, training.rate)
    reward: Any = learner.reward(trained.state.weights[0], terms)
    log_policy = np.asarray(trained.state.log_policy)
    converged = trained.converged
    # Each is scored by what it would predict: PLIRL by its optimum, and MFIRL by the soft response.
    if method == "plirl":
        reward = SocialReward(reward, log_policy)
        best = PlannedScenario(setting, window, reward, setting.mass[:, 0], setting.populations).solved
        converged &= best.converged and distance(lesson, log_policy, best.log_policy) < _NEAR_OPTIMUM
        log_policy = best.log_policy
    elif method == "mfirl":
        system = System(reward.design(setting, window))
        log_policy = system.respond(reward.coefficients, setting.discount, observed_crowds(system, counts)).log_policy
    coefficients = tuple(
        Coefficient(term.name, float(value), None, True)
        if is_known
        else Coefficient(term.name, None, None, False, False, note="does not change choices in a way of its own")
        for term, value, is_known in zip(terms, reward.coefficients, identified, strict=True)
    )
    crowd = "planned" if method == "plirl" else "observed"
    details = {"crowd": crowd, "steps": trained.steps, "last_change": trained.change}
    log_policy, fields = log_policy[:, : counts.shape[TIME]], {"coefficients": coefficients}
    return Learned(reward, setting, log_policy, converged, details, notes, fields)


def _check_size(setting: Setting) -> None:
    cells = len(setting.markets) * setting.periods * int(np.prod(setting.shape))
    if cells > MAX_NETWORK_CELLS:
        raise InputError(
            f"A network would be run on {cells:,} cells (markets, periods, types, states and actions) at every step, "
            f"and the limit is {MAX_NETWORK_CELLS:,}. Give a formula with --reward, or leave out --method."
        )
