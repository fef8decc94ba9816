"""Worlds by name: built in, registered with Gymnasium, or defined in a module or a file."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

from populace.errors import InputError, listing, suggestion
from populace.games.markov import MarkovGame
from populace.games.parameters import Chance, Count, Positive, checked
from populace.learning.views import CrowdView, View
from populace.learning.world import World
from populace.runtime.arguments import one_of, require_known, spelled
from populace.runtime.user_code import from_file, member_of, names_a_file, reported
from populace.worlds.adaptors import adapt
from populace.worlds.markov import MarkovWorld

_PARTICLES = {"horizon": Count, "damping": Chance, "force": Positive, "extent": Positive}
BUILTINS: dict[str, tuple[str, dict[str, Any]]] = {
    "navigation": ("particles:Navigation", _PARTICLES),
    "communication": ("particles:Communication", _PARTICLES),
    "keep-away": ("particles:KeepAway", _PARTICLES),
    "battle": ("battle:Battle", {"map_size": Count, "horizon": Count, "cooperative": bool, "literal": bool}),
    "linear-quadratic-continuous": (
        "linear_quadratic:LinearQuadratic",
        {"agents": Count, "horizon": Count, "discount": Chance, "effort": float, "centre": float, "conformity": float},
    ),
}
_VIEWS = {
    "navigation": "geometry:NavigationView",
    "communication": "geometry:CommunicationView",
    "keep-away": "geometry:KeepAwayView",
    "battle": "battle:BattleView",
    "quadratic": "linear_quadratic:QuadraticView",
}


def load_world(source: Any, /, **parameters: Any) -> World:
    """A world to train and learn in.

    Args:
        source: A built-in name; a Gymnasium id; a module with a `parallel_env`, such as `mpe2.simple_spread_v4`;
            `module:name` or `file.py:name`, which runs that code; or an environment, a `World`, a function that
            returns one, or a `MarkovGame`.
        **parameters: For the world or its function. An outside environment also takes `horizon`, a limit on an
            episode's steps, and `shared=False`, which gives every agent a policy and a reward of its own.
    """
    if isinstance(source, MarkovGame):
        source = MarkovWorld.of(source)
    if isinstance(source, str) and (name := spelled(source, BUILTINS)):
        home, kinds = BUILTINS[name]
        require_known(f"The world {name!r}", "parameter", parameters, kinds)
        return _member(home)(**{key: checked(name, key, value, kinds[key]) for key, value in parameters.items()})
    label = f"{source if isinstance(source, str) else ''} {sorted(parameters.items())}"
    found = _find(source) if isinstance(source, str) else source
    if isinstance(found, World) or not callable(found):
        own = {}
    else:
        named = inspect.signature(found).parameters
        own = {key: parameters.pop(key) for key in list(parameters) if key in named or key not in ("horizon", "shared")}
        found = partial(found, **own)
    first = _made(found, source, own) if isinstance(found, partial) else found
    for key in parameters.keys() - (set() if isinstance(first, World) else {"horizon", "shared"}):
        raise InputError(f"A world that is already made takes no parameter {key!r}. Set it when you make the world.")
    if isinstance(first, World):
        return first
    kinds = {"horizon": Count, "shared": bool}
    options = {key: checked("the world", key, value, kinds[key]) for key, value in parameters.items()}
    return adapt(found, label=label, **options)


def view_class(kind: str) -> type[View]:
    """The view that a saved file names. It comes from this table, never from a path in the file."""
    general = {View.kind: View, CrowdView.kind: CrowdView}
    kind = one_of("view", kind, general | _VIEWS)
    return general[kind] if kind in general else _member(_VIEWS[kind])


def _member(home: str) -> Any:
    return resolve_name(f"populace.worlds.{home}")


def _made(make: Callable[[], Any], source: Any, parameters: Mapping[str, Any]) -> Any:
    with reported(f"Making {source!r}" + (f" with {listing(parameters)}" if parameters else "")):
        return make()


def _find(name: str) -> Any:
    if names_a_file(name):
        with from_file(name) as defined:
            return defined
    module, _, member = name.rpartition(":")
    if not module and "." in name and all(part.isidentifier() for part in name.split(".")):
        module, member = name, "parallel_env"
    if not (module and member.isidentifier()):
        return _registered(name)
    with reported(f"Importing {module!r}"):
        return member_of(vars(import_module(module)), module, member)


def _registered(name: str) -> Callable[..., Any]:
    try:
        import gymnasium
    except ImportError as error:
        raise InputError(
            f"There is no built-in world {name!r}. {suggestion(name, BUILTINS)} Other worlds need Gymnasium: in the "
            'Populace folder, run: pip install ".[worlds]"'
        ) from error
    if ":" not in name and not any(name in (key, spec.name) for key, spec in gymnasium.registry.items()):
        raise InputError(f"There is no world {name!r}. {suggestion(name, [*BUILTINS, *gymnasium.registry])}")
    return lambda **parameters: gymnasium.make(name, **parameters)
