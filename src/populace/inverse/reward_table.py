"""A learned reward as a table, and as a function."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
from jax.core import Tracer
from jaxtyping import Array, Float

from populace.core.compiling import quick_jit
from populace.core.transitions import Moves
from populace.errors import InputError, NotConverged
from populace.inverse.arena import PanelArena, each_market
from populace.inverse.equilibrium import System
from populace.inverse.scope import Window, position_of
from populace.runtime.precision import in_float64
from populace.tables.panel import Label

if TYPE_CHECKING:
    from populace.inverse.model import Model

_NOBODY = 1e-30


def reward_values(arena: PanelArena, crowds: Float[np.ndarray, "M T C"]) -> Float[np.ndarray, "M T G S A"]:
    return np.asarray(_reward_values(arena, crowds))


@quick_jit
def _reward_values(arena: PanelArena, crowds: Array) -> Array:
    return each_market(lambda arena, path: jax.vmap(arena.reward)(jnp.arange(len(path)), path), arena, crowds)


def spread_of(deviations: Float[np.ndarray, "... S A N"]) -> Float[np.ndarray, "... S A"]:
    """The standard deviation over draws, of a reward less its level."""
    return (deviations - deviations.mean((-3, -2), keepdims=True)).std(-1, ddof=1)


@in_float64
def reward_table(model: "Model") -> pl.DataFrame:
    _require_reward(model)
    setting = model.setting
    path = model.fitted_scenario()
    if not path.solved.converged:
        raise NotConverged(
            "No equilibrium was found for this reward, so there is no crowd to tabulate it along. In Python, "
            "`reward_function` takes a crowd of your choice."
        )
    values = reward_values(path.solved.arena, path.solved.crowds)
    cells = np.nonzero(np.isfinite(values))
    columns: dict[str, Any] = {}
    labels = {**setting.variables, "time": None}
    for name in dict.fromkeys(
        ["market", "time", "type", *sorted(labels.keys() - {"action", "move", "next"}), "action"]
    ):
        variable = labels[name]
        if variable is None:
            columns[name] = pl.Series(setting.time_labels(setting.periods), strict=False).gather(cells[1])
        elif len(variable.labels) > 1 or name in ("state", "action"):
            codes = np.broadcast_to(variable.codes, values.shape)[cells]
            columns[name] = pl.Series(variable.labels, strict=False).gather(codes)
    columns["reward"] = values[cells]
    if model.method == "averaging":
        [(deviations, _)] = path.system.design.features(path.solved.crowds)
        columns["std_error"] = np.broadcast_to(spread_of(deviations), values.shape)[cells]
    mass = path.solved.mass
    columns["share"] = (mass / np.maximum(mass.sum((2, 3), keepdims=True), 1e-300))[cells[:4]]
    return pl.DataFrame(columns)


def reward_function(model: "Model", market: Label | None = None) -> Callable[[Any, Any], Any]:
    _require_reward(model)
    setting = replace(model.setting, transition=Moves(), game=None)  # The dynamics play no part.
    if market is None and len(setting.markets) > 1 and model.coefficients and setting.covariates:
        raise InputError("This reward may differ between markets, through its covariates. Say which with `market=`.")
    index = 0 if market is None else position_of(market, setting.markets)
    with jax.enable_x64(True):
        system = System(model.reward.design(setting, Window.of(setting)))
        arena = jax.device_get(system.arena(model.reward.coefficients, setting.discount))
    arena = replace(arena, market=jax.tree.map(lambda leaf: leaf[index], arena.market))
    shape = setting.shape[1:] if setting.shape[0] == 1 else setting.shape
    sizes = setting.mass[index, 0].sum(-1, keepdims=True)
    needs_actions = any("action" in name for name, _ in arena.view.slots)

    def compute(time: Any, crowd: Any) -> Array:
        own, crowd = jax.tree.map(jnp.asarray, arena), jnp.asarray(crowd, float)
        time = jnp.clip(jnp.asarray(time) - setting.first_step, 0, setting.periods - 1)
        choices = (crowd if crowd.shape == shape else crowd[..., None] * jnp.ones(shape[-1])).reshape(setting.shape)
        mass = choices.sum(-1) + _NOBODY
        seen = own.observe(time, sizes * mass / mass.sum(-1, keepdims=True), choices / mass[..., None])
        return jnp.broadcast_to(own.reward(time, seen), setting.shape).reshape(shape)

    def reward(time: Any, crowd: Any) -> Any:
        if np.shape(crowd) not in ([shape] if needs_actions else [shape, shape[:-1]]):
            wanted = f"states and actions, {list(shape)}" if needs_actions else f"states, {list(shape[:-1])}"
            raise InputError(f"The crowd has shape {list(np.shape(crowd))}. This reward reads the shares of {wanted}.")
        if isinstance(time, Tracer) or isinstance(crowd, Tracer):
            return compute(time, crowd)
        return np.asarray(in_float64(compute)(time, crowd))

    return reward


def _require_reward(model: "Model") -> None:
    if model.method == "cloning":
        raise InputError("Cloning copies the choices and learns no reward. Fit with another method, or with none.")
    if not model.converged:
        raise NotConverged("This model's fit did not converge, so its reward would mean nothing. Fit it again.")
