"""The default method: InlUCB with a posterior over what the network gets wrong.

As in the thesis, LinUCB on a network's features alternates with training that network. Here the network's heads are
trained with it, and their prediction is the posterior's prior mean. The posterior also sees the inputs themselves, and
the network counts only as far as it has beaten a linear model on rows that neither had seen: so on noisy or linear
rewards the method falls back to LinUCB, with a penalty that the evidence has chosen.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.compiled import Slices, kernel
from populace.bandits.contextual import FIRST_LESSON, Before, Contextual, View
from populace.bandits.encoding import WIDE
from populace.bandits.history import Lesson
from populace.bandits.method import setting
from populace.bandits.model import Model
from populace.bandits.network import BATCH, INHIBITION, LOGISTIC, Network, Training, chance, forward, inverse_length
from populace.bandits.policy import best_of
from populace.bandits.ridge import Ridge, predict_row, rebuild, with_row

_PENALTY = 0.4
_RATE = 0.006
_FEWEST_STEPS = 36
_STAND_INS = 32
_CONSTANT = 0.5
_EVERY_HEAD = -1
_NOVELTY_KEPT = 0.25
_LEAST_STRETCH, _MOST_STRETCH = 0.1, 1.5


@dataclass(frozen=True)
class InlUcb(Contextual):
    """Retrains whenever the log has grown by `growth`, showing the network about `replays` rows for each new one.

    The notes hold the `trust` in the network, the `linear` model that it is judged against, the rows' `spacing`,
    the `stretch` of the inputs in the posterior (for this model and the next), and what `_optimism` gives.
    """

    alpha: float = setting(0.35, 0.0)
    hidden: int = setting(64, 1, 2048)
    features: int = setting(32, 1, 256)
    growth: float = setting(0.12, 0.001, 1.0)
    replays: float = setting(34.0, 0.0, 1e4)

    projects: ClassVar[bool] = True

    def interval(self, rows: int) -> int:
        return max(FIRST_LESSON, int(self.growth * rows))

    def haste(self, rows: int) -> int:
        """At first each model is far better than the last, and should not be kept waiting."""
        return 4 if rows < 1000 else 1

    def exploration(self, model: Model) -> float:
        return self.alpha * model.notes["curiosity"].item()

    def view(self, model: Model, inputs: np.ndarray) -> View:
        """The posterior's features, and its prior mean for each head."""
        return _describe(model, inputs, _EVERY_HEAD, model.notes["trust"].item(0))

    def predict(self, model: Model, view: View, heads: np.ndarray) -> np.ndarray:
        features, priors = view
        predicted = model.ridge.predict(features, heads)
        predicted[0] += priors[0, heads] if len(priors) == 1 else priors[:, 0]
        return predicted

    def distribution(
        self, model: Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        if len(view[0]) > 1:
            return super().distribution(model, view, heads, rng)
        ridge, bonuses = model.ridge, model.notes["hope"] + model.notes["novelty"]
        alpha = self.exploration(model)
        return _best_bounds(ridge.roots, ridge.weights, ridge.penalty, *view, bonuses, heads, alpha), 0

    def learn(self, model: Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        features, priors = view
        model.ridge.update(features[row], head, reward - priors.item(row, head))
        model.notes["novelty"][head] *= _NOVELTY_KEPT

    def open_head(self, model: Model, head: int) -> None:
        model.ridge.open_head(head)
        model.network = model.network.with_fresh_head(head)
        model.notes["linear"] = with_row(model.notes["linear"], head, 0.0)
        model.notes["hope"] = with_row(model.notes["hope"], head, 0.0)
        model.notes["novelty"] = with_row(model.notes["novelty"], head, 1.0)

    def fit(self, model: Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        dispersion = _dispersion(lesson.rewards)
        if before is None:
            sizes = (model.encoder.width, self.hidden, self.features, model.heads)
            network, model.notes["trust"] = Network.random(sizes, lesson.rng, gain=0.5), np.array([1.0, 0, 0])
        else:
            model.notes["trust"] = yield from _trust(before, lesson, model, dispersion)
            network = yield from before.network()
        # Inputs that a well trusted network makes sense of stay worth exploring, even if no line through them does.
        stretch = max(before.model.notes["stretch"][1] if before else 0.0, model.notes["trust"][0] ** 4)
        model.notes["stretch"] = np.full(2, stretch)
        model.notes |= _optimism(lesson, model.heads, dispersion)
        keeps_encoder = before is not None and not before.pairs
        model.notes["spacing"] = before.model.notes["spacing"] if keeps_encoder else _spacing(lesson)
        yield len(lesson) // 128 + (0 if keeps_encoder else 256)
        model.network = yield from network.trained(lesson, self._training(model, lesson, dispersion))
        yield from self._fit_posterior(model, lesson, dispersion)

    def _training(self, model: Model, lesson: Lesson, dispersion: float) -> Training:
        """Input noise smooths the network as far as rows lie apart. Among many inputs, weight decay does better."""
        effort = min(max(math.sqrt(model.heads / 7), 1.0), 1.5)
        steps = int(effort * max(_FEWEST_STEPS, self.replays * lesson.fresh / BATCH))
        if model.encoder.width > WIDE:
            return Training(LOGISTIC, 4 * steps, _RATE, decay=(1 + dispersion) * min(1, math.sqrt(3000 / len(lesson))))
        spacing = model.notes["spacing"].item()
        noise = spacing * min(0.6, 1.2 * spacing) * min(1, (1000 / len(lesson)) ** 0.2)
        decay = 0.05 + 0.5 * (1 - model.notes["trust"].item(0)) ** 2  # A network that loses to a line fits noise.
        return Training(LOGISTIC, steps, _RATE, decay=decay, noise=noise, recent=3)

    def _fit_posterior(self, model: Model, lesson: Lesson, dispersion: float) -> Slices[None]:
        def examples(rows: np.ndarray, head: int) -> tuple[np.ndarray, np.ndarray]:
            features, priors = _describe(model, lesson.inputs_of(rows), head, model.notes["trust"][0])
            rewards = lesson.rewards[rows]
            return features, np.array([rewards - priors[:, 0], rewards]).T

        linear = _linear_size(model) + 1
        model.ridge = Ridge.empty(model.heads, linear + self.features, _PENALTY * dispersion)
        model.notes["linear"] = np.zeros((model.heads, linear))
        explained = 0.0
        for head, moments in (yield from rebuild(model.ridge, lesson.heads, examples)).items():
            # The root is triangular, so its corner is the root for the linear features alone.
            corner = model.ridge.roots[head, :linear, :linear]
            model.notes["linear"][head] = weights = corner.T @ (corner @ moments[:linear, 1])
            # The network has been fitted to these very rows, so weights on its features bring back the noise that
            # distrust took out. With clicks they start at 0, and learn only from later rewards.
            model.ridge.weights[head] *= 1 - dispersion
            model.ridge.weights[head, :linear] += dispersion * corner.T @ (corner @ moments[:linear, 0])
            explained += weights @ moments[:linear, 1]
        model.notes["stretch"][1] = _next_stretch(model, (lesson.rewards @ lesson.rewards - explained) / len(lesson))


def _next_stretch(model: Model, noise: float) -> float:
    """One of MacKay's steps towards the inputs' scale with the most evidence, given the linear model's `noise`.

    Scaling the inputs is the same as changing their penalty. Where they tell little, both fit and exploration shrink.
    """
    slopes, penalty = model.notes["linear"][:, :-1], model.ridge.penalty
    size = slopes.shape[1]
    roots = model.ridge.roots[:, : size + 1, :size]
    determined = slopes.size - penalty * np.einsum("hij,hij->", roots, roots)
    # The 4 damps the step while few slopes are determined.
    ratio = (penalty * np.square(slopes).sum() / max(noise, 1e-9) + 4) / (determined + 4)
    return min(max(model.notes["stretch"][0] * math.sqrt(ratio), _LEAST_STRETCH), _MOST_STRETCH)


def _linear_size(model: Model) -> int:
    """All inputs, if a decision can afford them. A shared head is asked about an unknown number of arms."""
    width = model.encoder.width
    affordable = width <= WIDE if model.heads == 1 else width <= 64 or model.heads * width**2 <= 2**19
    return width if affordable else min(_STAND_INS, int(model.network.sizes[1]))


def _describe(model: Model, inputs: np.ndarray, head: int, trust: float) -> View:
    network, linear = model.network, model.notes["linear"].shape[1] - 1
    stretch = model.notes["stretch"].item(0)
    return _features_and_priors(network.parameters, network.sizes, inputs, linear, stretch, head, trust)


def _dispersion(rewards: np.ndarray) -> float:
    """The rewards' variance, as a share of the most that their mean allows: 1 for clicks, less for ratings."""
    clipped = rewards.clip(0, 1)
    mean = clipped.mean()
    return max(0.02, float(1 - (mean - clipped @ clipped / len(clipped)) / max(mean * (1 - mean), 1e-9)))


def _optimism(lesson: Lesson, heads: int, dispersion: float) -> dict[str, np.ndarray]:
    """`curiosity` scales the widths: by the noise, and down while nearly every reward is the highest.

    `hope` is a bonus for each head that has earned next to nothing yet. An arm that suits one context in thirty can
    fail thirty times by chance, and its width alone would then not get it tried again for long. `novelty` gets
    a new arm tried however well the others do.
    """
    rewards = lesson.rewards.clip(0, 1)
    lately = rewards[-max(lesson.fresh, 128) :].mean()
    plays, earned = np.bincount(lesson.heads, minlength=heads), np.bincount(lesson.heads, rewards, heads)
    return {
        "curiosity": np.sqrt([dispersion * min(1, 0.15 + (1 - lately) / 0.15)]),
        "hope": 1.8 * dispersion * lately * (1 - lately) / (1 + earned) / np.sqrt(1 + plays / (4 * heads)),
        "novelty": _NOVELTY_KEPT**plays,
    }


def _spacing(lesson: Lesson) -> np.ndarray:
    """The median distance, an input, from a row to its nearest neighbour among 512."""
    sample = lesson.sample(512)
    squares, asked = np.square(sample).sum(axis=1), sample[:128]
    distances = squares[: len(asked), None] + squares - 2 * asked @ sample.T
    np.fill_diagonal(distances, np.inf)
    return np.sqrt([max(0.0, float(np.median(distances.min(axis=1)))) / max(sample.shape[1], 1)])


def _trust(before: Before, lesson: Lesson, model: Model, dispersion: float) -> Slices[np.ndarray]:
    """The best weight for the network against the linear model on fresh rows, and the two fading sums behind it."""
    old, heads = before.model, lesson.heads[-lesson.fresh :]
    rewards = ((model.low + model.span * lesson.rewards[-lesson.fresh :] - old.low) / old.span).clip(-1, 2)
    _, agreement, spread = 0.8 * old.notes["trust"]
    for start in range(0, lesson.fresh, 128):
        chunk = slice(start, start + 128)
        features, priors = _describe(old, before.inputs[chunk], _EVERY_HEAD, 1.0)
        weights = old.notes["linear"][heads[chunk]]
        linear = np.einsum("ij,ij->i", features[:, : weights.shape[1]], weights)
        difference = priors[np.arange(len(priors)), heads[chunk]] - linear
        agreement += (rewards[chunk] - linear) @ difference
        spread += difference @ difference
        yield 32 + len(priors)
    return np.array([min(max((agreement + dispersion) / (spread + dispersion), 0.0), 1.0), agreement, spread])


@kernel()
def _all_chances(outputs: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """`chance` for every head, in time linear in the heads: all but the best share one sum."""
    best, total = 0, 0.0
    for k in range(len(outputs)):
        best = k if outputs[k] > outputs[best] else best
    for k in range(len(outputs)):
        out[k] = np.exp(outputs[k] - outputs[best])
        total += out[k]
    for k in range(len(outputs)):
        if k != best:
            rivals = outputs[best] + math.log(total - out[k])
            out[k] = 1 / (1 + math.exp(min(INHIBITION * rivals - outputs[k], 15)))
    out[best] = chance(outputs, best, scratch)


@kernel("UniTuple(f8[:, ::1], 2)(f4[::1], i8[::1], f4[:, ::1], i8, f8, i8, f8)")
def _features_and_priors(
    parameters: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, linear: int, stretch: float, head: int, trust: float
) -> tuple[np.ndarray, np.ndarray]:
    """Features are `linear` inputs, a constant and the network's unit features; priors are for one head or for all.

    Where inputs are more than `linear`, the first hidden units' sums stand in: they span what the network looks at.
    """
    _, learned, outputs = forward(parameters, sizes, inputs, False)
    if not 0 <= linear <= max(sizes[0], sizes[1]) or (linear != sizes[0] and linear > sizes[1]):
        raise ValueError("the posterior does not fit the network")
    if linear != sizes[0]:
        inputs = np.dot(inputs, parameters[: sizes[0] * sizes[1]].reshape(sizes[0], sizes[1])[:, :linear].copy())
    features = np.empty((len(inputs), linear + 1 + learned.shape[1]))
    priors = np.empty((len(inputs), sizes[3] if head == _EVERY_HEAD else 1))
    scratch = np.empty(sizes[3], np.float32)
    for i in range(len(inputs)):
        for j in range(linear):
            features[i, j] = inputs[i, j] * (stretch / math.sqrt(linear))
        features[i, linear] = _CONSTANT
        scale = trust * inverse_length(learned[i])
        for j in range(learned.shape[1]):
            features[i, linear + 1 + j] = scale * learned[i, j]
        if head == _EVERY_HEAD:
            _all_chances(outputs[i], scratch, priors[i])
        else:
            priors[i, 0] = chance(outputs[i], head, scratch)
        for k in range(priors.shape[1]):
            priors[i, k] *= trust
    return features, priors


@kernel("f8[::1](f8[:, :, ::1], f8[:, ::1], f8, f8[:, ::1], f8[:, ::1], f8[::1], i8[::1], f8)")
def _best_bounds(
    roots: np.ndarray, weights: np.ndarray, penalty: float, features: np.ndarray, priors: np.ndarray,
    bonuses: np.ndarray, heads: np.ndarray, alpha: float,
) -> np.ndarray:  # fmt: skip
    """The usual `distribution` for one row, with a bonus for each head, in one compiled call.

    Widths are the costly part. None exceeds the prior's, so an arm that trails by more than that needs none.
    """
    if len(bonuses) != len(weights):
        raise ValueError("the bonuses do not fit the arms")
    bounds, means, top = np.empty(len(heads)), np.dot(weights, features[0]), -np.inf
    for arm in range(len(heads)):
        bounds[arm] = means[heads[arm]] + priors[0, heads[arm]] + bonuses[heads[arm]]
        top = max(top, bounds[arm])
    reach = alpha * math.sqrt(np.dot(features[0], features[0]) / penalty)
    for arm in range(len(heads)):
        if bounds[arm] + reach >= top:
            bounds[arm] += alpha * predict_row(roots, weights, features, heads[arm : arm + 1])[1, 0]
    return best_of(bounds)
