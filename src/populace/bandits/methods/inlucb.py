"""The default method: InlUCB with a posterior over what the network gets wrong.

As in the thesis, LinUCB on a network's features alternates with training that network. Here the network's heads are
trained with it, and their prediction is the posterior's prior mean. The posterior also sees the inputs themselves, and
the network counts only as far as it has beaten a linear model on rows that neither had seen: so on noisy or linear
rewards the method falls back to LinUCB, with a penalty that the evidence has chosen. A vote of the nearest rows
earns its weight against those two in the same way.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from populace.bandits.encoding import WIDE
from populace.bandits.history import FIRST_LESSON, Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.contextual import Contextual
from populace.bandits.methods.inlucb_kernels import EVERY_HEAD, describe, upper_bounds
from populace.bandits.methods.inlucb_notes import InlUcbNotes, Trust
from populace.bandits.methods.neighbours import Neighbours
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.network import BATCH, LOGISTIC, Network, Training
from populace.bandits.policy import best_of
from populace.bandits.ridge import Ridge, rebuild, with_row
from populace.bandits.slices import Slices

_PENALTY = 0.4
_RATE = 0.006
_FEWEST_STEPS = 36
_STAND_INS = 32
_LEAST_VOTE, _MOST_VOTE = 0.1, 0.8
_NOVELTY_KEPT = 0.25
_LEAST_STRETCH, _MOST_STRETCH = 0.1, 1.5

_Model = Model[InlUcbNotes]


@dataclass(frozen=True)
class InlUcb(Contextual):
    """Retrains whenever the log has grown by `growth`, showing the network about `replays` rows for each new one."""

    alpha: float = setting(0.35, 0.0)
    hidden: int = setting(64, 1, 2048)
    features: int = setting(32, 1, 256)
    growth: float = setting(0.12, 0.001, 1.0)
    replays: float = setting(34.0, 0.0, 1e4)

    projects: ClassVar[bool] = True
    notes: ClassVar[type[Notes]] = InlUcbNotes

    def interval(self, rows: int) -> int:
        return max(FIRST_LESSON, int(self.growth * rows))

    def haste(self, rows: int) -> int:
        """At first each model is far better than the last, and should not be kept waiting."""
        return 4 if rows < 1000 else 1

    def exploration(self, model: _Model) -> float:
        return self.alpha * model.notes.curiosity

    def view(self, model: _Model, inputs: np.ndarray) -> View:
        """The posterior's features, its prior mean for each head, and the inputs."""
        return *_describe(model, inputs, EVERY_HEAD, model.notes.trust.weight), inputs

    def predict(self, model: _Model, view: View, heads: np.ndarray) -> np.ndarray:
        return np.stack([self.means(model, view, heads), model.ridge.predict(view[0], heads)[1]])

    def means(self, model: _Model, view: View, heads: np.ndarray) -> np.ndarray:
        (features, priors, inputs), notes = view, model.notes
        means = model.ridge.means(features, heads) + (priors[0][heads] if len(priors) == 1 else priors[:, 0])
        if notes.neighbours is not None:
            means += notes.vote_trust.weight * (notes.neighbours.vote(inputs)[0][heads] - means)
        return means

    def distribution(
        self, model: _Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        (features, priors, inputs), ridge, notes = view, model.ridge, model.notes
        if len(features) > 1:
            return super().distribution(model, view, heads, rng)
        sway = 0.0 if notes.neighbours is None else notes.vote_trust.weight / (1 - notes.vote_trust.weight)
        bounds = np.empty(len(heads))
        contenders = upper_bounds(
            ridge.roots, ridge.weights, ridge.penalty, features, priors, notes.hope, notes.novelty, heads,
            self.exploration(model), sway, np.empty(features.shape), bounds,
        )  # fmt: skip
        if contenders > 1 and notes.neighbours is not None:
            bounds += sway * notes.neighbours.vote(inputs)[0][heads]
        return best_of(bounds), 0

    def learn(self, model: _Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        (features, priors, inputs), notes = view, model.notes
        model.ridge.update(features, row, head, reward - priors.item(row, head))
        notes.novelty[head] *= _NOVELTY_KEPT
        if notes.neighbours is not None:
            notes.neighbours.add(inputs[row : row + 1], np.array([head]), np.array([reward]))

    def open_head(self, model: _Model, head: int) -> None:
        model.ridge.open_head(head)
        model.network = model.network.with_fresh_head(head)
        model.notes.linear = with_row(model.notes.linear, head, 0.0)
        model.notes.hope = with_row(model.notes.hope, head, 0.0)
        model.notes.novelty = with_row(model.notes.novelty, head, 1.0)
        if model.notes.neighbours is not None:
            model.notes.neighbours.open_head(head)

    def fit(self, model: _Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        dispersion = _dispersion(lesson.rewards)
        if before is None:
            sizes = (model.encoder.width, self.hidden, self.features, model.heads)
            network = Network.random(sizes, lesson.rng, gain=0.5)
            trust, vote_trust, neighbours = Trust(1.0), Trust(), None
        else:
            trust, errors = yield from _judge_network(before, lesson, model, dispersion)
            vote_trust, neighbours = yield from _judge_vote(before, lesson, model, dispersion, errors)
            network = yield from before.network()
        # Inputs that a well trusted network makes sense of stay worth exploring, even if no line through them does.
        stretch = max(before.model.notes.next_stretch if before else 0.0, trust.weight**4)
        keeps_encoder = before is not None and not before.pairs
        spacing = before.model.notes.spacing if keeps_encoder else _spacing(lesson)
        linear = np.zeros((model.heads, _linear_size(network) + 1))
        optimism = _optimism(lesson, model.heads, dispersion, vote_trust.weight)
        model.notes = InlUcbNotes(trust, vote_trust, neighbours, linear, spacing, stretch, stretch, *optimism)
        yield len(lesson) // 128 + (0 if keeps_encoder else 256)
        model.network = yield from network.trained(lesson, self._training(model, lesson, dispersion))
        yield from self._fit_posterior(model, lesson, dispersion)

    def _training(self, model: _Model, lesson: Lesson, dispersion: float) -> Training:
        """Input noise smooths the network as far as rows lie apart. Among many inputs, weight decay does better."""
        effort = min(max(math.sqrt(model.heads / 7), 1.0), 1.5)
        replays = self.replays * (1 if model.notes.neighbours is None else 0.7)  # The vote makes up for the rest.
        steps = int(effort * max(_FEWEST_STEPS, replays * lesson.fresh / BATCH))
        if model.encoder.width > WIDE:
            return Training(LOGISTIC, 4 * steps, _RATE, decay=(1 + dispersion) * min(1, math.sqrt(3000 / len(lesson))))
        spacing = model.notes.spacing
        noise = spacing * min(0.6, 1.2 * spacing) * min(1, (1000 / len(lesson)) ** 0.2)
        decay = 0.05 + 0.5 * (1 - model.notes.trust.weight) ** 2  # A network that loses to a line fits noise.
        return Training(LOGISTIC, steps, _RATE, decay=decay, noise=noise, recent=3)

    def _fit_posterior(self, model: _Model, lesson: Lesson, dispersion: float) -> Slices[None]:
        def examples(rows: np.ndarray, head: int) -> tuple[np.ndarray, np.ndarray]:
            features, priors = _describe(model, lesson.inputs_of(rows), head, model.notes.trust.weight)
            rewards = lesson.rewards[rows]
            return features, np.array([rewards - priors[:, 0], rewards]).T

        linear = model.notes.linear.shape[1]
        model.ridge = Ridge.empty(model.heads, linear + self.features, _PENALTY * dispersion)
        explained = 0.0
        for head, moments in (yield from rebuild(model.ridge, lesson.heads, examples)).items():
            # The root is triangular, so its corner is the root for the linear features alone.
            corner = model.ridge.roots[head, :linear, :linear]
            model.notes.linear[head] = weights = corner.T @ (corner @ moments[:linear, 1])
            # The network has been fitted to these very rows, so weights on its features bring back the noise that
            # distrust took out. With clicks they start at 0, and learn only from later rewards.
            model.ridge.weights[head] *= 1 - dispersion
            model.ridge.weights[head, :linear] += dispersion * corner.T @ (corner @ moments[:linear, 0])
            explained += weights @ moments[:linear, 1]
        model.notes.next_stretch = _next_stretch(model, (lesson.rewards @ lesson.rewards - explained) / len(lesson))


def _next_stretch(model: _Model, noise: float) -> float:
    """One of MacKay's steps towards the inputs' scale with the most evidence, given the linear model's `noise`.

    Scaling the inputs is the same as changing their penalty. Where they tell little, both fit and exploration shrink.
    """
    slopes, penalty = model.notes.linear[:, :-1], model.ridge.penalty
    size = slopes.shape[1]
    roots = model.ridge.roots[:, : size + 1, :size]
    determined = slopes.size - penalty * np.einsum("hij,hij->", roots, roots)
    # The 4 damps the step while few slopes are determined.
    ratio = (penalty * np.square(slopes).sum() / max(noise, 1e-9) + 4) / (determined + 4)
    return min(max(model.notes.stretch * math.sqrt(ratio), _LEAST_STRETCH), _MOST_STRETCH)


def _linear_size(network: Network) -> int:
    """All inputs, if a decision can afford them. A shared head is asked about an unknown number of arms."""
    width, hidden, _, heads = network.sizes.tolist()
    affordable = width <= WIDE if heads == 1 else width <= 64 or heads * width**2 <= 2**19
    return width if affordable else min(_STAND_INS, hidden)


def _describe(model: _Model, inputs: np.ndarray, head: int, trust: float) -> View:
    """Where inputs are too many, the first hidden units' sums stand in: they span what the network looks at."""
    _, learned, outputs = model.network(inputs)
    if (linear := model.notes.linear.shape[1] - 1) != inputs.shape[1]:
        inputs = inputs @ model.network.parts[0][:-1, :linear]
    features = np.empty((len(inputs), inputs.shape[1] + 1 + learned.shape[1]))
    priors = np.empty((len(inputs), model.heads if head == EVERY_HEAD else 1))
    describe(inputs, learned, outputs, model.notes.stretch, head, trust, np.empty(model.heads, "f"), features, priors)
    return features, priors


def _dispersion(rewards: np.ndarray) -> float:
    """The rewards' variance, as a share of the most that their mean allows: 1 for clicks, less for ratings."""
    clipped = rewards.clip(0, 1)
    mean = clipped.mean()
    return max(0.02, float(1 - (mean - clipped @ clipped / len(clipped)) / max(mean * (1 - mean), 1e-9)))


def _optimism(lesson: Lesson, heads: int, dispersion: float, vote: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The notes' `curiosity`, `hope` and `novelty`. Hope lasts longer as the `vote` shows each arm to have a place."""
    rewards = lesson.rewards.clip(0, 1)
    lately = rewards[-max(lesson.fresh, 128) :].mean()
    plays, earned = np.bincount(lesson.heads, minlength=heads), np.bincount(lesson.heads, rewards, heads)
    curiosity = math.sqrt(dispersion * min(1, 0.15 + (1 - lately) / 0.15))
    hope = 1.8 / (1 + earned) / np.sqrt(1 + plays / (4 * heads)) + 6 * vote / np.sqrt(4 + earned)
    return curiosity, dispersion * lately * (1 - lately) * hope, _NOVELTY_KEPT**plays


def _spacing(lesson: Lesson) -> float:
    """The median distance, an input, from a row to its nearest neighbour among 512."""
    sample = lesson.sample(512)
    squares, asked = np.square(sample).sum(axis=1), sample[:128]
    distances = squares[: len(asked), None] + squares - 2 * asked @ sample.T
    np.fill_diagonal(distances, np.inf)
    return math.sqrt(max(0.0, float(np.median(distances.min(axis=1)))) / max(sample.shape[1], 1))


def _judge_network(
    before: Before, lesson: Lesson, model: _Model, dispersion: float
) -> Slices[tuple[Trust, np.ndarray]]:
    """The trust that the last network earns on the fresh rows, and the errors that it and the linear model leave."""
    old, heads = before.model, lesson.heads[-lesson.fresh :]
    rewards = ((model.low + model.span * lesson.rewards[-lesson.fresh :] - old.low) / old.span).clip(-1, 2)
    linear, network = np.empty((2, lesson.fresh))
    for start in range(0, lesson.fresh, 128):
        chunk = slice(start, start + 128)
        features, priors = _describe(old, before.inputs[chunk], EVERY_HEAD, 1.0)
        weights = old.notes.linear[heads[chunk]]
        linear[chunk] = np.einsum("ij,ij->i", features[:, : weights.shape[1]], weights)
        network[chunk] = priors[np.arange(len(priors)), heads[chunk]]
        yield 32 + len(priors)
    trust = old.notes.trust.after(rewards - linear, network - linear, prior=1.0, firmness=dispersion, most=1.0)
    return trust, rewards - linear - trust.weight * (network - linear)


def _judge_vote(
    before: Before, lesson: Lesson, model: _Model, dispersion: float, errors: np.ndarray
) -> Slices[tuple[Trust, Neighbours | None]]:
    """The trust that the older rows' vote earns on the latest, and the neighbours if that is worth their time."""
    are_clicks = dispersion > 0.9 and (model.low, model.span) == (before.model.low, before.model.span)
    if model.heads == 1 or not are_clicks or not model.encoder.width:
        return Trust(), None
    neighbours = yield from Neighbours.of(lesson, model.heads)
    latest = slice(-min(lesson.fresh, 128), None)
    errors, heads = errors[latest], lesson.heads[latest]
    votes = neighbours.vote(lesson.inputs_of(latest))[np.arange(len(heads)), heads]
    # It is presumed to be worth a half while each arm has had few rewards, and later has to show that.
    prior = 0.5 * min(1, 50 * model.heads / len(lesson))
    corrections = errors - (lesson.rewards[latest] - votes)
    trust = before.model.notes.vote_trust.after(errors, corrections, prior=prior, firmness=2.0, most=_MOST_VOTE)
    yield 4 * len(heads)
    if trust.weight < _LEAST_VOTE:
        return trust, None
    yield from neighbours.add_rows(lesson, len(lesson) - lesson.fresh, len(lesson))
    return trust, neighbours
