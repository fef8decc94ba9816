"""Which column of a table plays which role."""

from collections.abc import Iterable, Mapping, Sequence

from populace.errors import DataError, listing
from populace.runtime.arguments import folded
from populace.tables.scan import Scan, find_column, matching_columns

ROLES = ("agent", "time", "state", "action", "next", "count", "market", "type", "weight")

Names = str | Sequence[str] | None
Roles = dict[str, tuple[str, ...]]
"""The columns of each role that the table has: one, or for `state` and `next` any number."""

_TIME_WORDS = ("year", "period", "date", "month", "quarter", "week", "wave")


def names_in(given: Names) -> list[str]:
    """One name, or several, as a list."""
    return [] if given is None else [str(name) for name in given] if isinstance(given, list | tuple) else [str(given)]


def find_roles(scan: Scan, given: Mapping[str, Names], *, passing_over: Iterable[str] = ()) -> Roles:
    """The columns `given`, and for other roles any column that bears the role's name."""
    columns = scan.columns
    roles = {role: _columns(scan, role, names_in(names)) for role, names in given.items() if names_in(names)}
    free = [column for column in columns if not any(column in taken for taken in roles.values())]
    for role in ROLES:
        if role not in {*roles, *passing_over, "weight"} and matching_columns(free, role):
            roles[role] = (find_column(columns, role),)
    return roles


def check_roles(roles: Roles, scan: Scan) -> None:
    """Refuse columns that cannot make a panel."""
    has = f"The columns of {scan.name} are {listing(scan.columns, most=20)}."
    if "state" not in roles:
        raise DataError(f"{_absent('state', scan)} Name the state with --state, or give --periods for a wide table.")
    if "action" not in roles and "next" not in roles:
        if "agent" not in roles and "count" in roles:
            raise DataError(
                "Counts of who is in each state do not show who chose what. Give --next (where they went) or "
                f"--action, or one row for each agent and time. {has}"
            )
        if "agent" not in roles:
            raise DataError(f"{_absent('agent', scan)} Name the agent with --agent, or give --next or --action.")
        if "time" not in roles:
            raise DataError(f"{_absent('time', scan)} Moves need one: name it with --time.")
    if "next" in roles and len(roles["next"]) != len(roles["state"]):
        raise DataError(f"The state has {len(roles['state'])} columns, so give --next as many, in the same order.")
    for one, other in (("state", "next"), ("agent", "state"), ("agent", "time"), ("time", "state")):
        if one in roles and roles[one] == roles.get(other):
            raise DataError(f"Column {roles[one][0]!r} is given as both the {one} and the {other}. {has}")


def unused_time_columns(roles: Roles, scan: Scan) -> list[str]:
    """Columns that look like the time, in a table that was given none."""
    used = {column for columns in roles.values() for column in columns}
    return (
        [] if "time" in roles else [name for name in scan.columns if folded(name) in _TIME_WORDS and name not in used]
    )


def period_columns(scan: Scan, periods: str | Sequence[str]) -> list[str]:
    """The columns of a wide table from the first named to the last."""
    ends = periods.split(":") if isinstance(periods, str) else names_in(periods)
    if len(ends) != 2:
        raise DataError(f"--periods takes the first and the last column as FIRST:LAST, not {periods!r}.")
    columns = scan.columns
    first, last = (columns.index(_columns(scan, "periods", [end])[0]) for end in ends)
    if first == last:
        raise DataError(f"--periods names the one column {columns[first]!r}. Moves need two periods or more.")
    return columns[first : last + 1] if first < last else columns[last : first + 1][::-1]


def _columns(scan: Scan, role: str, names: list[str]) -> tuple[str, ...]:
    columns = scan.columns
    if role in ("state", "next"):
        names = [part for name in names for part in ([name] if matching_columns(columns, name) else name.split(","))]
    elif len(names) > 1:
        raise DataError(f"--{role} takes one column, not {listing(names)}. Join them into one.")
    try:
        return tuple(find_column(columns, name) for name in names)
    except DataError as error:
        raise DataError(f"In {scan.name}, for --{role}: {error}") from None


def _absent(role: str, scan: Scan) -> str:
    try:
        find_column(scan.columns, role)
    except DataError as error:
        return f"In {scan.name}: {error}"
    return f"Column {role!r} of {scan.name} has been given another role."
