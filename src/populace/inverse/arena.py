"""A setting and a reward as compiled code receives them, and the programs that run on them, market by market."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from populace.core.compiling import quick_jit
from populace.core.passes import Time, Turnover
from populace.core.sensitivity import Effect, Point, Tangent, direct_effect, propagate
from populace.core.stationary import present_value
from populace.core.sweep import Outlook, Sweep, period_of, sweep
from populace.core.transitions import Transition
from populace.games.arena import GameArena
from populace.inverse.crowd import View

_TRICKLE = 1e-9


class Market(NamedTuple):
    """What differs between markets. Outside the batched programs each array has a leading axis of them."""

    initial: Float[Array, "G S"]
    fixed_reward: Float[Array, "#T G S A"]
    inputs: tuple[Float[Array, "#T #G #S #A"], ...]
    turnover: Turnover | None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PanelArena:
    """Implements `core.sensitivity.PartedArena` for one market."""

    market: Market
    discount: Float[Array, ""]
    weights: Float[Array, "templates"]
    dynamics: Transition | GameArena
    game_times: Int[Array, "T"]
    view: View
    extra: Any
    templates: tuple[str, ...] = field(metadata={"static": True})

    @property
    def initial(self) -> Float[Array, "G S"]:
        return self.market.initial

    def reward(self, time: Time, crowd: Float[Array, "C"]) -> Float[Array, "G S A"]:
        return sum(self.crowd_rewards(time, crowd), start=_in_period(self.market.fixed_reward, time))

    def crowd_rewards(self, time: Time, crowd: Float[Array, "C"]) -> list[Array]:
        figures, inputs = self.view.unpack(crowd), self._inputs(time)
        by_shape: dict[tuple[int, ...], Any] = defaultdict(int)
        for index, text in enumerate(self.templates):
            part = self.weights[index] * self.view.read(jnp, text, figures, inputs)
            by_shape[part.shape] += part
        return [*by_shape.values(), *([] if self.extra is None else [self.extra(time, figures)])]

    def transition(self, time: Time, crowd: Float[Array, "C"]) -> Transition:
        operator: Any = self.dynamics
        game = self.dynamics
        if isinstance(game, GameArena):
            shape = game.choice_shape if game.sees_choices else game.initial.shape
            seen = self.view.unpack(crowd).get("joint" if game.sees_choices else "by_type")
            seen = jnp.zeros(shape) if seen is None else seen.reshape(shape)
            seen = jnp.where(seen >= 0, seen, 0)  # An accelerated step may overshoot.
            operator = game.transition(self.game_times[time], game.met(seen))
        chances: Any = getattr(operator, "probabilities", None)
        if chances is not None and chances.ndim > 3 and len(chances) not in (1, len(self.view.type_of)):
            operator = replace(operator, probabilities=chances[self.view.type_of])
        return operator

    def observe(self, time: Time, mass: Float[Array, "G S"], policy: Float[Array, "G S A"]) -> Float[Array, "C"]:
        return self.view.measure(jnp, mass, policy, self._inputs(time))

    def _inputs(self, time: Time) -> list[Array]:
        return [_in_period(values, time) for values in self.market.inputs]


def _in_period(values: Array, time: Time) -> Array:
    return values[time if len(values) > 1 else 0]


def each_market(function: Any, arena: PanelArena, *arguments: Any, shared: Any = 0) -> Any:
    def one(market: Market, *own: Any) -> Any:
        return function(replace(arena, market=market), *own)

    return jax.vmap(one, in_axes=shared)(arena.market, *arguments)


@partial(quick_jit, static_argnames="outlook")
def sweep_markets(arena: PanelArena, crowds: Float[Array, "M T C"], guess: Array, outlook: Outlook) -> Sweep:
    def one(arena: PanelArena, crowds: Array, guess: Array) -> Sweep:
        return sweep(arena, crowds, arena.market.turnover, outlook, guess)

    return each_market(one, arena, crowds, guess)


@partial(quick_jit, static_argnames=("with_discount", "follow_flow"))
def direct_effects(
    arena: PanelArena,
    crowds: Array,
    swept: Sweep,
    blocks: Sequence[Array],
    order: Array,
    with_discount: bool,
    follow_flow: bool,
) -> tuple[Effect, Array | None]:
    """The direct effects of the features in `blocks`, on a last axis arranged by `order`.

    `with_discount` adds a change in the discount as the last direction, and returns its feature too.
    """

    def one(arena: PanelArena, crowds: Array, swept: Sweep, blocks: list[Array]) -> tuple[Effect, Array | None]:
        future = None
        if with_discount:
            expected = jax.vmap(lambda time: arena.transition(time, crowds[time]).expect(swept.ahead[time]))
            future = expected(jnp.arange(len(crowds)))[..., None]
        effect_of = jax.vmap(partial(direct_effect, Point(arena, crowds, arena.market.turnover, swept)), -1, -1)
        effects = [effect_of(block) for block in [*blocks, *([] if future is None else [future])]]
        joined = jax.tree.map(lambda *parts: jnp.concatenate(parts, -1)[..., order], *effects)
        return (joined if follow_flow else joined._replace(arrivals=jnp.zeros_like(joined.arrivals))), future

    axes = [0 if len(block) > 1 else None for block in blocks]
    blocks = [block if len(block) > 1 else block[0] for block in blocks]
    return each_market(one, arena, crowds, swept, blocks, shared=(0, 0, 0, axes))


@partial(quick_jit, static_argnames=("outlook", "follow_flow", "logit_periods"))
def tangents(
    arena: PanelArena,
    crowds: Array,
    swept: Sweep,
    direct: Effect,
    crowd_change: Float[Array, "M T C K"] | None,
    outlook: Outlook,
    follow_flow: bool,
    logit_periods: int,
) -> Tangent:
    def one(arena: PanelArena, crowds: Array, swept: Sweep, direct: Effect, crowd_change: Array | None) -> Tangent:
        point = Point(arena, crowds, arena.market.turnover, swept)
        carry = partial(propagate, point, outlook=outlook, follow_flow=follow_flow, logit_periods=logit_periods)
        return jax.vmap(carry, -1, -1)(direct, crowd_change)

    return each_market(one, arena, crowds, swept, direct, crowd_change)


class Settled(NamedTuple):
    mass: Float[Array, "M G S"]
    crowds: Float[Array, "M 1 C"]
    is_steady: Array


@quick_jit
def settle_markets(arena: PanelArena, crowds: Float[Array, "M 1 C"], swept: Sweep) -> Settled:
    """Where the crowd ends up if a one-period sweep's policy, entry and exit hold for ever."""

    def one(arena: PanelArena, crowds: Array, swept: Sweep) -> Settled:
        time, ones = jnp.array(0), jnp.ones_like(arena.initial)
        policy, transition = jnp.exp(swept.log_policy[0]), arena.transition(time, crowds[0])
        staying, kept, entering = period_of(arena.market.turnover, 0) or (ones, ones, 0 * ones)
        # A trickle from the starting crowd picks the right mix where some states cannot reach others.
        inflow = transition.push((staying * entering)[..., None] * policy) + _TRICKLE * arena.initial
        for_ever = present_value(transition, (staying * kept)[..., None] * policy, jnp.array(1 - _TRICKLE))
        mass = jnp.maximum(kept * jax.linear_transpose(for_ever, ones)(inflow)[0] + entering, 0)
        later = kept * transition.push((staying * mass)[..., None] * policy) + entering
        is_steady = (jnp.abs(later - mass).max() <= 1e-6 * mass.sum()) & (mass.sum() > 1e-3 * arena.initial.sum())
        return Settled(mass, arena.observe(time, mass, policy)[None], is_steady)

    return each_market(one, arena, crowds, swept)
