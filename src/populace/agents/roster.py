"""The agents that a saved policy or reward is for: storing them, matching them to a world, and reading their input."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, TypeVar

import jax
import numpy as np

from populace.errors import DataError, InputError, listing
from populace.learning.steps import Box, Role, Scene, Sight
from populace.learning.views import CrowdView, View
from populace.worlds.adaptors import numbers_of
from populace.worlds.loading import view_class

Holder = TypeVar("Holder")


def view_fields(view: View) -> dict[str, Any]:
    return {"view": view.kind, "sees": view.sees, "roles": [asdict(role) for role in view.roles]}


def view_from(fields: Mapping[str, Any]) -> View:
    """The view of `view_fields`, before its arrays are filled in."""
    roles = []
    for role in fields["roles"]:
        space = role["actions"]
        actions = Box(tuple(space["low"]), tuple(space["high"])) if isinstance(space, dict) else int(space)
        levels, choices = tuple(role["levels"]), tuple(map(tuple, role["choices"]))
        agents, size = tuple(role["agents"]), role["observation_size"]
        roles.append(Role(role["name"], agents, size, actions, role["sides"], levels, choices))
    return view_class(fields["view"])(tuple(roles), fields["sees"])


def describe_actions(role: Role) -> str:
    low, high = (", ".join(f"{value:g}" for value in bound) for bound in role.action_bounds())
    return f"{'numbers' if isinstance(role.actions, Box) else 'whole numbers'} from [{low}] to [{high}]"


def require_same_spaces(ours: Role, theirs: Role, what: str, who: str) -> None:
    if (ours.observation_size, ours.levels) != (theirs.observation_size, theirs.levels):
        coded = ", or codes them differently" if ours.observation_size == theirs.observation_size else ""
        raise DataError(
            f"In the {what} {who!r} observes {ours.observation_size} numbers, but in this world it observes "
            f"{theirs.observation_size}{coded}. Use the world that the {what} was made in, or one with its spaces."
        )
    if (ours.actions, ours.choices) != (theirs.actions, theirs.choices):
        raise DataError(
            f"In the {what} the actions of {who!r} are {describe_actions(ours)}, but in this world they are "
            f"{describe_actions(theirs)}. Use the world that the {what} was made in, or one with its spaces."
        )


def moved_to(holders: Holder, roles: Sequence[Role], what: str) -> Holder:
    """Policies or reward networks, for the roles of a world. Only a crowd may change its number."""

    def is_view(node: Any) -> bool:
        return isinstance(node, View)

    view = next(filter(is_view, jax.tree.leaves(holders, is_leaf=is_view)))
    names, wanted = ([role.name for role in each] for each in (view.roles, roles))
    if names != wanted:
        raise DataError(
            f"The {what} is for {listing(names)}, but this world has {listing(wanted)}. "
            f"Use the world that the {what} was made in, with the same `shared`."
        )
    for ours, theirs in zip(view.roles, roles, strict=True):
        require_same_spaces(ours, theirs, what, ours.name)
        if len(ours.agents) != len(theirs.agents) and not isinstance(view, CrowdView):
            raise DataError(
                f"The {what} has {len(ours.agents)} of {ours.name!r}, but this world has {len(theirs.agents)}. "
                "Only what was learned with the view 'crowd' carries over to another number."
            )
    moved = type(view)(tuple(roles), view.sees, view.centres, view.scales)
    return jax.tree.map(lambda node: moved if is_view(node) else node, holders, is_leaf=is_view)


def by_agent(roles: Sequence[Role], values: Any, what: str) -> dict[str, Any]:
    """`values` keyed by agent. A lone agent's value may come bare."""
    names = [name for role in roles for name in role.agents]
    if len(names) == 1 and not (isinstance(values, Mapping) and list(map(str, values)) == names):
        return {names[0]: values}
    if not isinstance(values, Mapping):
        raise InputError(f"Give the {what} as a dictionary keyed by agent: {listing(names)}.")
    values = {str(name): value for name, value in values.items()}
    if unknown := values.keys() - set(names):
        raise InputError(f"The {what} name {listing(sorted(unknown))}, but the agents are {listing(names)}.")
    return values


def as_given(original: Any, values: Mapping[str, Any]) -> Any:
    """`values` under the keys that `original` had, or bare if it came bare."""
    if isinstance(original, Mapping) and all(str(name) in values for name in original):
        return {name: values[str(name)] for name in original}
    return next(iter(values.values()))


def rows_of(value: Any, size: int, name: str, what: str) -> np.ndarray:
    """One agent's observation or action, or a batch of them, as `[batch, size]`."""
    numbers = numbers_of(value)
    batch = 1 if isinstance(value, Mapping | tuple) else len(np.atleast_1d(value))
    if numbers.size not in (size, size * batch):
        raise InputError(
            f"The {what} of {name!r} has {numbers.size} numbers, but should have {size}, or be a batch of such rows."
        )
    return numbers.reshape(-1, size)


def scene_from(roles: Sequence[Role], observations: Mapping[str, Any]) -> Scene:
    """A batch of scenes. Agents without an observation are absent."""
    rows = {
        name: rows_of(observations[name], role.observation_size, name, "observation")
        for role in roles
        for name in role.agents
        if name in observations
    }
    batches = {len(each) for each in rows.values()} or {1}
    if len(batches) > 1:
        raise InputError(f"The agents' observations come in batches of {listing(sorted(batches))}. Give each as many.")
    (batch,) = batches
    return tuple(
        Sight(
            np.stack([rows.get(name, np.zeros((batch, role.observation_size), "f")) for name in role.agents], axis=1),
            np.tile([name in rows for name in role.agents], (batch, 1)),
        )
        for role in roles
    )
