"""Dynamics that are known only through samples of the next state (thesis, 5.5.1)."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from populace.core.transitions import Dense
from populace.errors import InputError
from populace.inverse.arena import PanelArena
from populace.inverse.free_form.thesis.lesson import Lesson
from populace.inverse.setting import Setting

Simulator = Callable[
    [int, Int[np.ndarray, "N"], Int[np.ndarray, "N"], Float[np.ndarray, "S"], np.random.Generator], np.ndarray
]
"""`(time, states, actions, crowd, rng) -> next states`, all as positions among the panel's labels."""

Drawn = Float[np.ndarray, "M T #G S A S"]

_USUAL_DRAWS = 10**7
_MOST_DRAWS = 2 * 10**8


def default_samples(setting: Setting) -> int:
    """Many, if that is cheap: noise in the dynamics draws a reward towards zero, by about a tenth at 200 samples."""
    cells = len(setting.markets) * setting.periods * len(setting.places) * len(setting.actions)
    return int(np.clip(_USUAL_DRAWS // cells, 200, 5000))


def from_simulator(simulator: Simulator, setting: Setting, samples: int, rng: np.random.Generator) -> Drawn:
    """The frequencies of `samples` next states for every state and action, in each period's observed crowd."""
    _, size, width = setting.shape
    _check_size(setting, samples)
    pairs = np.arange(size * width).repeat(samples)
    drawn = np.empty((len(setting.markets), setting.periods, 1, size, width, size))
    for market, time in np.ndindex(drawn.shape[:2]):
        heads = setting.mass[market, min(time, len(setting.times) - 1)].sum(0)
        later = np.asarray(simulator(time, *np.divmod(pairs, width), heads / heads.sum(), rng))
        if later.shape != pairs.shape or later.dtype.kind not in "iu" or later.min() < 0 or later.max() >= size:
            raise InputError(
                f"At time {time} the simulator was given {len(pairs):,} agents and returned {later.dtype} of shape "
                f"{list(later.shape)}. It must return each one's next state as a whole number from 0 to {size - 1}, "
                "its position in `panel.states`."
            )
        drawn[market, time].flat = np.bincount(pairs * size + later.astype(int), minlength=size * width * size)
    return drawn / samples


def from_dynamics(setting: Setting, lesson: Lesson, samples: int, rng: np.random.Generator) -> Drawn:
    """The same, drawn from transitions that are known."""
    _check_size(setting, 1)
    chances = np.maximum(np.asarray(_chances(lesson.arena, lesson.crowds)), 0) + 1e-300
    return rng.multinomial(samples, chances / chances.sum(-1, keepdims=True)) / samples


def with_mean_dynamics(setting: Setting, drawn: Drawn) -> Setting:
    """Code is never saved, so a model keeps the mean of what its simulator did."""
    return replace(setting, transition=Dense(drawn.mean((0, 1, 2))))


@jax.jit
def _chances(arena: PanelArena, crowds: Float[Array, "M T C"]) -> Array:
    shape = arena.market.fixed_reward.shape[2:]

    def one(time: Array, crowd: Array) -> Array:
        def chance_of(target: Array) -> Array:
            return jnp.broadcast_to(arena.transition(time, crowd).expect(jnp.broadcast_to(target, shape[:2])), shape)

        return jax.vmap(chance_of, out_axes=-1)(jnp.eye(shape[1]))

    return jax.vmap(lambda path: jax.vmap(one)(jnp.arange(len(path)), path))(crowds)


def _check_size(setting: Setting, samples: int) -> None:
    cells = len(setting.markets) * setting.periods * np.prod(setting.shape, dtype=float)
    if cells * max(samples, len(setting.places)) > _MOST_DRAWS:
        raise InputError(
            f"Sampling next states for {cells:,.0f} cells is past the limit of {_MOST_DRAWS:,} draws or frequencies. "
            "Use fewer samples, states or periods."
        )
