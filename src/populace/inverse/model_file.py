"""A model as one file: versioned JSON and plain arrays. Nothing in it is ever run or imported."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from populace.core.passes import Turnover
from populace.core.transitions import Dense, Moves, Sparse
from populace.errors import GameError
from populace.games.game import Game
from populace.games.loading import BUILTINS, load_game
from populace.inverse.frequencies import Frequencies
from populace.inverse.model import Model
from populace.inverse.rewards import Reward, Variant
from populace.inverse.setting import Covariate, FixedTransition, Setting, Variable
from populace.runtime.display import plain
from populace.runtime.saving import PathLike, load_archive, save_archive
from populace.stats.coefficients import Coefficient

# The only code that a file can call for. It loads on demand, since networks bring slow imports.
REWARD_KINDS = {
    "formula": "rewards:FormulaReward",
    "averaged": "free_form.averaging.reward:AveragedReward",
    "cloned": "cloning:ClonedPolicy",
    "network": "free_form.thesis.network:NetworkReward",
    "social": "free_form.thesis.social:SocialReward",
}

_OPERATORS = {"dense": Dense, "sparse": Sparse, "moves": Moves}
_LABELS = ("markets", "types", "times", "places", "actions")
_SETTING_FIELDS = (
    "moves", "periods_per_year", "columns", "discount", "horizon", "share_floor", "expectations", "available",
    "first_step",
)  # fmt: skip
_SETTING_ARRAYS = ("place_of", "type_of", "mass", "seen", "populations", "game_allows", "meets")
_MODEL_FIELDS = ("method", "converged", "log_likelihood", "choices", "held_out", "details", "game_source")

Arrays = Mapping[str, np.ndarray]


def save_model(model: Model, path: PathLike) -> None:
    fields, arrays = _pack_setting(model.setting)
    fields |= {name: getattr(model, name) for name in _MODEL_FIELDS}
    fields |= {"notes": model.notes, "coefficients": [asdict(item) for item in model.coefficients], "rewards": []}
    arrays |= {"covariances": model.covariances, "blind": model.blind}
    for index, variant in enumerate([Variant("", model.reward, model.discount), *model.variants]):
        own, weights = variant.reward.pack()
        fields["rewards"].append(
            {"name": variant.name, "discount": variant.discount, "kind": variant.reward.kind, **own}
        )
        arrays |= _under(f"reward{index}", weights)
    save_archive(path, "model", plain(fields), {name: array for name, array in arrays.items() if array is not None})


def load_model(path: PathLike, game: Game | str | None = None) -> Model:
    """Open a saved model.

    Args:
        path: What `Model.save` wrote.
        game: The game that it was fitted with, if that is your own and its transitions depend on time or the crowd.
            Code is never saved, so `predict` needs such a game again.
    """
    return load_archive(path, "model", partial(_build, game=game))


def _build(fields: dict[str, Any], arrays: Arrays, *, game: Game | str | None) -> Model:
    fields.setdefault("frequencies", 0)  # Format 1 kept no counts of steps.
    source = fields["game_source"]
    # A file may name only a built-in game: any other name would run the code that it points to.
    if source and source["name"] in BUILTINS:
        game = load_game(source["name"], **source["parameters"])
    elif isinstance(game, str):
        game = load_game(game, **(source["parameters"] if source else {}))
    setting = _unpack_setting(fields, arrays, game)
    main, *variants = (
        Variant(item["name"], _unpack_reward(item, _within(f"reward{index}", arrays)), item["discount"])
        for index, item in enumerate(fields["rewards"])
    )
    coefficients = map(Coefficient.from_dict, fields["coefficients"])
    return Model(
        setting=setting, reward=main.reward, variants=tuple(variants), coefficients=tuple(coefficients),
        covariances=arrays.get("covariances"), blind=arrays.get("blind"), notes=tuple(fields["notes"]),
        **{name: fields[name] for name in _MODEL_FIELDS},
    )  # fmt: skip


def _unpack_reward(fields: Mapping[str, Any], arrays: Arrays) -> Reward:
    return resolve_name(f"populace.inverse.{REWARD_KINDS[fields['kind']]}").unpack(fields, arrays)


def _pack_setting(setting: Setting) -> tuple[dict[str, Any], dict[str, Any]]:
    fields = {name: getattr(setting, name) for name in (*_LABELS, *_SETTING_FIELDS, "spelling")}
    arrays = {name: getattr(setting, name) for name in _SETTING_ARRAYS}
    fields["variables"] = [[name, item.labels, item.positional] for name, item in setting.variables.items()]
    arrays |= _under("variable", dict(enumerate(item.codes for item in setting.variables.values())))
    fields["covariates"] = [[name, item.source] for name, item in setting.covariates.items()]
    arrays |= _under("covariate", dict(enumerate(item.values for item in setting.covariates.values())))
    fields["transition"] = next((name for name, kind in _OPERATORS.items() if type(setting.transition) is kind), None)
    arrays |= _under("transition", vars(setting.transition) if setting.transition else {})
    fields["frequencies"] = len(setting.frequencies)
    for index, table in enumerate(setting.frequencies):
        arrays |= _under(f"frequencies{index}", table._asdict())
    return fields, arrays | _under("turnover", setting.turnover._asdict() if setting.turnover else {})


def _unpack_setting(fields: dict[str, Any], arrays: Arrays, game: Game | None) -> Setting:
    turnover: Any = _within("turnover", arrays)
    operator: Any = _within("transition", arrays)
    simple: dict[str, Any] = {name: fields[name] for name in _SETTING_FIELDS}
    simple |= {name: tuple(fields[name]) for name in _LABELS} | {name: arrays.get(name) for name in _SETTING_ARRAYS}
    setting = Setting(
        **simple,
        spelling={role: tuple(labels) for role, labels in fields["spelling"].items()},
        variables={
            name: Variable(arrays[f"variable/{index}"], tuple(labels), positional)
            for index, (name, labels, positional) in enumerate(fields["variables"])
        },
        covariates={
            name: Covariate(arrays[f"covariate/{index}"], source)
            for index, (name, source) in enumerate(fields["covariates"])
        },
        transition=fields["transition"] and _OPERATORS[fields["transition"]](**operator),
        turnover=Turnover(**turnover) if turnover else None,
        frequencies=tuple(Frequencies(**_within(f"frequencies{i}", arrays)) for i in range(fields["frequencies"])),
        game=game,
    )
    _check_consistent(setting, setting.transition)
    if game is not None and (len(game.states), len(game.actions)) != (len(setting.places), len(setting.actions)):
        raise GameError(
            "That game does not have the states and actions that the model was fitted with. Give the right one."
        )
    return setting


def _check_consistent(setting: Setting, transition: FixedTransition | None) -> None:
    """Compiled code would clip a bad index without a word."""
    groups, states, actions = setting.shape
    whole = (len(setting.markets), len(setting.times), groups, states, actions)
    indices: list[tuple[Any, int]] = [(setting.place_of, len(setting.places)), (setting.type_of, len(setting.types))]
    indices += [(item.codes, len(item.labels)) for item in setting.variables.values()]
    indices += [(transition.successors, states)] if isinstance(transition, Sparse) else []
    indices += [(cells, counts[0].size) for counts, cells in setting.frequencies]
    sound = (
        all(cells.shape == getattr(transition, "successors", cells[0]).shape for _, cells in setting.frequencies)
        and all(codes.dtype.kind in "iu" and codes.min() >= 0 and codes.max() < size for codes, size in indices)
        and all(np.broadcast_shapes(item.codes.shape, whole) == whole for item in setting.variables.values())
        and all(
            array.shape == whole[:-1] and np.isfinite(array).all()
            for array in [setting.mass, *(setting.turnover or ())]
        )
        and setting.populations.shape == whole[:1]
        and (transition is None or isinstance(transition, Moves) or transition.probabilities.shape[-3:-1] == whole[-2:])
        and 0 <= setting.discount <= 1
        and (setting.horizon is None or setting.choosing_periods <= setting.horizon <= 10**6)
    )
    if not sound:
        raise ValueError("its parts do not fit together")


def _under(prefix: str, arrays: Mapping[Any, Any]) -> dict[str, np.ndarray]:
    return {f"{prefix}/{name}": np.asarray(array) for name, array in arrays.items() if array is not None}


def _within(prefix: str, arrays: Arrays) -> dict[str, np.ndarray]:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
