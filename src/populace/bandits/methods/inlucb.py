"""The default method: InlUCB with a posterior over what the network gets wrong.

As in the thesis, LinUCB on a network's features alternates with training that network. Here the network's heads are
trained with it, and their prediction is the posterior's prior mean. The posterior also sees the inputs themselves, and
the network counts only as far as it has beaten a linear model on rows that neither had seen: so on noisy or linear
rewards the method falls back to LinUCB, with a penalty that the evidence has chosen.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from populace.bandits.encoding import WIDE
from populace.bandits.history import FIRST_LESSON, Lesson
from populace.bandits.methods.base import setting
from populace.bandits.methods.contextual import Contextual
from populace.bandits.methods.inlucb_kernels import EVERY_HEAD, describe, upper_bounds
from populace.bandits.model import Before, Model, Notes, View
from populace.bandits.network import BATCH, LOGISTIC, Network, Training
from populace.bandits.policy import best_of
from populace.bandits.ridge import Ridge, rebuild, with_row
from populace.bandits.slices import Slices

_PENALTY = 0.4
_RATE = 0.006
_FEWEST_STEPS = 36
_STAND_INS = 32
_NOVELTY_KEPT = 0.25
_LEAST_STRETCH, _MOST_STRETCH = 0.1, 1.5


class _Trust(NamedTuple):
    """The network's best `weight` against the linear model on fresh rows, and the two fading sums behind it."""

    weight: float
    agreement: float
    spread: float


@dataclass
class _Notes(Notes):
    """What the default keeps beside its network and its posterior.

    Attributes:
        stretch: The scale of the inputs in the posterior.
        next_stretch: What the evidence suggests for the next model.
        curiosity: Scales the widths: by the noise, and down while nearly every reward is the highest.
        hope: A bonus for each head that has earned next to nothing yet. An arm that suits one context in thirty can
            fail thirty times by chance, and its width alone would then not get it tried again for long.
        novelty: A bonus for each head that gets a new arm tried, however well the others do.
        spacing: How far rows lie apart.
        linear: Each head's weights in the linear model that the network is judged against.
    """

    trust: _Trust
    stretch: float
    next_stretch: float
    curiosity: float
    hope: np.ndarray
    novelty: np.ndarray
    spacing: float
    linear: np.ndarray

    def state(self) -> dict[str, np.ndarray]:
        fields = {**vars(self), "stretch": (self.stretch, self.next_stretch)}
        return {name: np.atleast_1d(value) for name, value in fields.items() if name != "next_stretch"}

    @classmethod
    def restored(cls, state: dict[str, np.ndarray]) -> Self:
        stretch, next_stretch = state["stretch"].tolist()
        return cls(
            _Trust(*state["trust"].tolist()), stretch, next_stretch, state["curiosity"].item(), state["hope"],
            state["novelty"], state["spacing"].item(), state["linear"],
        )  # fmt: skip


_Model = Model[_Notes]


@dataclass(frozen=True)
class InlUcb(Contextual):
    """Retrains whenever the log has grown by `growth`, showing the network about `replays` rows for each new one."""

    alpha: float = setting(0.35, 0.0)
    hidden: int = setting(64, 1, 2048)
    features: int = setting(32, 1, 256)
    growth: float = setting(0.12, 0.001, 1.0)
    replays: float = setting(34.0, 0.0, 1e4)

    projects: ClassVar[bool] = True
    notes: ClassVar[type[Notes]] = _Notes

    def interval(self, rows: int) -> int:
        return max(FIRST_LESSON, int(self.growth * rows))

    def haste(self, rows: int) -> int:
        """At first each model is far better than the last, and should not be kept waiting."""
        return 4 if rows < 1000 else 1

    def exploration(self, model: _Model) -> float:
        return self.alpha * model.notes.curiosity

    def view(self, model: _Model, inputs: np.ndarray) -> View:
        """The posterior's features, and its prior mean for each head."""
        return _describe(model, inputs, EVERY_HEAD, model.notes.trust.weight)

    def predict(self, model: _Model, view: View, heads: np.ndarray) -> np.ndarray:
        features, priors = view
        predicted = model.ridge.predict(features, heads)
        predicted[0] += _of_arms(priors, heads)
        return predicted

    def means(self, model: _Model, view: View, heads: np.ndarray) -> np.ndarray:
        return model.ridge.means(view[0], heads) + _of_arms(view[1], heads)

    def distribution(
        self, model: _Model, view: View, heads: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, int]:
        if len(view[0]) > 1:
            return super().distribution(model, view, heads, rng)
        ridge, notes, bounds = model.ridge, model.notes, np.empty(len(heads))
        upper_bounds(
            ridge.roots, ridge.weights, ridge.penalty, *view, notes.hope, notes.novelty, heads, self.exploration(model),
            np.empty_like(view[0]), bounds,
        )  # fmt: skip
        return best_of(bounds), 0

    def learn(self, model: _Model, view: View, row: int, head: int, reward: float, stage: int) -> None:
        features, priors = view
        model.ridge.update(features, row, head, reward - priors.item(row, head))
        model.notes.novelty[head] *= _NOVELTY_KEPT

    def open_head(self, model: _Model, head: int) -> None:
        model.ridge.open_head(head)
        model.network = model.network.with_fresh_head(head)
        model.notes.linear = with_row(model.notes.linear, head, 0.0)
        model.notes.hope = with_row(model.notes.hope, head, 0.0)
        model.notes.novelty = with_row(model.notes.novelty, head, 1.0)

    def fit(self, model: _Model, lesson: Lesson, before: Before | None) -> Slices[None]:
        dispersion = _dispersion(lesson.rewards)
        if before is None:
            sizes = (model.encoder.width, self.hidden, self.features, model.heads)
            network, trust = Network.random(sizes, lesson.rng, gain=0.5), _Trust(1.0, 0.0, 0.0)
        else:
            trust = yield from _trust(before, lesson, model, dispersion)
            network = yield from before.network()
        # Inputs that a well trusted network makes sense of stay worth exploring, even if no line through them does.
        stretch = max(before.model.notes.next_stretch if before else 0.0, trust.weight**4)
        keeps_encoder = before is not None and not before.pairs
        spacing = before.model.notes.spacing if keeps_encoder else _spacing(lesson)
        linear = np.zeros((model.heads, _linear_size(network) + 1))
        model.notes = _Notes(trust, stretch, stretch, *_optimism(lesson, model.heads, dispersion), spacing, linear)
        yield len(lesson) // 128 + (0 if keeps_encoder else 256)
        model.network = yield from network.trained(lesson, self._training(model, lesson, dispersion))
        yield from self._fit_posterior(model, lesson, dispersion)

    def _training(self, model: _Model, lesson: Lesson, dispersion: float) -> Training:
        """Input noise smooths the network as far as rows lie apart. Among many inputs, weight decay does better."""
        effort = min(max(math.sqrt(model.heads / 7), 1.0), 1.5)
        steps = int(effort * max(_FEWEST_STEPS, self.replays * lesson.fresh / BATCH))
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


def _of_arms(priors: np.ndarray, heads: np.ndarray) -> np.ndarray:
    return priors[0, heads] if len(priors) == 1 else priors[:, 0]


def _dispersion(rewards: np.ndarray) -> float:
    """The rewards' variance, as a share of the most that their mean allows: 1 for clicks, less for ratings."""
    clipped = rewards.clip(0, 1)
    mean = clipped.mean()
    return max(0.02, float(1 - (mean - clipped @ clipped / len(clipped)) / max(mean * (1 - mean), 1e-9)))


def _optimism(lesson: Lesson, heads: int, dispersion: float) -> tuple[float, np.ndarray, np.ndarray]:
    """The notes' `curiosity`, `hope` and `novelty`."""
    rewards = lesson.rewards.clip(0, 1)
    lately = rewards[-max(lesson.fresh, 128) :].mean()
    plays, earned = np.bincount(lesson.heads, minlength=heads), np.bincount(lesson.heads, rewards, heads)
    curiosity = math.sqrt(dispersion * min(1, 0.15 + (1 - lately) / 0.15))
    hope = 1.8 * dispersion * lately * (1 - lately) / (1 + earned) / np.sqrt(1 + plays / (4 * heads))
    return curiosity, hope, _NOVELTY_KEPT**plays


def _spacing(lesson: Lesson) -> float:
    """The median distance, an input, from a row to its nearest neighbour among 512."""
    sample = lesson.sample(512)
    squares, asked = np.square(sample).sum(axis=1), sample[:128]
    distances = squares[: len(asked), None] + squares - 2 * asked @ sample.T
    np.fill_diagonal(distances, np.inf)
    return math.sqrt(max(0.0, float(np.median(distances.min(axis=1)))) / max(sample.shape[1], 1))


def _trust(before: Before, lesson: Lesson, model: _Model, dispersion: float) -> Slices[_Trust]:
    old, heads = before.model, lesson.heads[-lesson.fresh :]
    rewards = ((model.low + model.span * lesson.rewards[-lesson.fresh :] - old.low) / old.span).clip(-1, 2)
    agreement, spread = 0.8 * old.notes.trust.agreement, 0.8 * old.notes.trust.spread
    for start in range(0, lesson.fresh, 128):
        chunk = slice(start, start + 128)
        features, priors = _describe(old, before.inputs[chunk], EVERY_HEAD, 1.0)
        weights = old.notes.linear[heads[chunk]]
        linear = np.einsum("ij,ij->i", features[:, : weights.shape[1]], weights)
        difference = priors[np.arange(len(priors)), heads[chunk]] - linear
        agreement += (rewards[chunk] - linear) @ difference
        spread += difference @ difference
        yield 32 + len(priors)
    return _Trust(min(max((agreement + dispersion) / (spread + dispersion), 0.0), 1.0), agreement, spread)
