"""`populace fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from populace.cli.options import JsonFlag, Report, Settings, parse_settings
from populace.cli.output import check_outputs, show
from populace.errors import InputError

if TYPE_CHECKING:
    from populace.inverse.model import Model

_FILE, _WORLD, _INFERENCE = (Group.create_ordered(name) for name in ("The file", "Agents and their world", "Inference"))
_TRAINING = Group.create_ordered("Training (mf-airl, mfirl and plirl)")
Column = Annotated[str | None, Parameter(group=_FILE)]
Columns = Annotated[list[str] | None, Parameter(group=_FILE)]


def fit(
    file: str,
    /,
    *,
    reward: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    method: str | None = None,
    out: Path | None = None,
    table: Path | None = None,
    report: Report = None,
    as_json: JsonFlag = False,
    agent: Column = None,
    time: Column = None,
    state: Columns = None,
    action: Column = None,
    next: Columns = None,
    count: Column = None,
    market: Column = None,
    type: Column = None,
    weight: Column = None,
    periods: Column = None,
    where: Column = None,
    bins: Columns = None,
    time_format: Column = None,
    game: Annotated[str | None, Parameter(group=_WORLD)] = None,
    settings: Annotated[Settings, Parameter(group=_WORLD)] = None,
    covariates: Annotated[list[str] | None, Parameter(group=_WORLD)] = None,
    discount: Annotated[str | None, Parameter(group=_WORLD)] = None,
    horizon: Annotated[int | None, Parameter(group=_WORLD)] = None,
    age: Annotated[str | None, Parameter(group=_WORLD)] = None,
    available: Annotated[str | None, Parameter(group=_WORLD)] = None,
    expectations: Annotated[str, Parameter(group=_WORLD)] = "foresight",
    hidden_types: Annotated[int, Parameter(group=_WORLD)] = 1,
    varying: Annotated[str | None, Parameter(group=_WORLD)] = None,
    crowd: Annotated[str | None, Parameter(group=_INFERENCE)] = None,
    instruments: Annotated[str | None, Parameter(group=_INFERENCE)] = None,
    endogenous: Annotated[str | None, Parameter(group=_INFERENCE)] = None,
    errors: Annotated[str, Parameter(group=_INFERENCE)] = "default",
    cluster_by: Annotated[list[str] | None, Parameter(group=_INFERENCE)] = None,
    draws: Annotated[int, Parameter(group=_INFERENCE)] = 200,
    checks: Annotated[bool, Parameter(group=_INFERENCE, negative="--no-checks")] = True,
    steps: Annotated[int | None, Parameter(group=_TRAINING)] = None,
    rate: Annotated[float | None, Parameter(group=_TRAINING)] = None,
    samples: Annotated[int | None, Parameter(group=_TRAINING)] = None,
    lookahead: Annotated[int | None, Parameter(group=_TRAINING)] = None,
    seed: Annotated[int, Parameter(group=_INFERENCE)] = 0,
    scheduler: str | None = None,
) -> None:
    """Learn a reward from a panel of who was where, and when.

    Args:
        file: The panel: CSV, Parquet, Excel or Stata, or a glob.
        reward: A formula, such as 'C(state) + move + log(share)'. Without one, the reward is free-form.
        method: By default formula or, with no --reward, averaging. Also mf-airl, mfirl, plirl or cloning.
        out: Where to save the model, for `populace predict`.
        table: Also write the reward of every period, state and action, as CSV or Parquet.
        agent: The column that says who. A column that bears a role's name needs no flag.
        time: The column of periods.
        state: The column that says where. Repeat it for a state made of several columns.
        action: The column of choices. Without it, the choice is the next state.
        next: The column of next states.
        count: The column of how many a row stands for.
        market: The column of separate crowds under one reward.
        type: The column of groups that each have their own reward.
        weight: The column of survey weights.
        periods: FIRST:LAST, the columns of a wide table.
        where: A condition; other rows are left out.
        bins: For a continuous state, a number of equal bins or their edges: 20, or km=0,5,20. May be repeated.
        time_format: The format of ambiguous dates, such as %d/%m/%Y.
        game: A built-in game or file.py:name, for the transitions, horizon and discount.
        covariates: A table whose columns the formula may name. May be repeated.
        discount: Per period, or 'estimate'. By default 0.95 a year for dates, else 0.95 a period.
        horizon: The length of a life in periods, from the first period or the youngest --age.
        age: The column of ages, where it is not the time.
        available: A condition that is true where an option is open.
        expectations: 'foresight', or 'today' for agents who expect today's world to last.
        hidden_types: The number of types that the file does not label.
        varying: The terms that differ between hidden types. By default the C(...) terms.
        crowd: 'equilibrium' (the default) or 'observed'.
        instruments: A formula of instruments for the --endogenous terms.
        endogenous: The terms that unseen shocks also move. By default the crowd terms.
        errors: default, textbook, outer-product, clustered or bootstrap.
        cluster_by: A column to cluster errors by. May be given twice.
        draws: The number of bootstrap fits.
        checks: Refit under other assumptions, and mark the terms that do not survive.
        steps: Train for just so many steps, instead of until the choices settle.
        rate: Adam's step size.
        samples: Draw so many next states for each period, state and action, instead of using their chances.
        lookahead: For mfirl, the periods through which gradients are followed.
        seed: For the bootstrap and other random draws.
        scheduler: The address of a Dask scheduler, for counting and the bootstrap.
    """
    from populace.tables.read_panel import read_panel
    from populace.tables.writing import write_table

    def compute() -> "Model":
        check_outputs([out, table], [file, *(covariates or ())], report)
        if table is not None and str(method).casefold() == "cloning":
            raise InputError("Cloning learns no reward, so there is no --table to write. Leave out one or the other.")
        panel = read_panel(
            file, agent=agent, time=time, state=state, action=action, next=next, count=count, market=market, type=type,
            weight=weight, periods=periods, where=where, bins=bins, time_format=time_format, scheduler=scheduler,
        )  # fmt: skip
        from populace.inverse.fit import fit

        parameters = parse_settings(settings)
        chosen_discount = _discount(discount)
        if game is None and parameters.keys() == {"discount"}:
            chosen_discount = _discount(str(parameters.pop("discount")))
        options: dict[str, Any] = {"expectations": expectations, "crowd": crowd, "discount": chosen_discount}
        options |= {"method": method, "steps": steps, "rate": rate, "samples": samples, "lookahead": lookahead}
        model = fit(
            panel, reward, game, parameters=parameters, covariates=covariates, horizon=horizon, age=age,
            available=available, instruments=instruments, endogenous=endogenous, hidden_types=hidden_types,
            varying=varying, errors=errors, cluster_by=cluster_by or (), draws=draws, checks=checks, seed=seed,
            scheduler=scheduler, **options,
        )  # fmt: skip
        if out is not None:
            model.save(out)
        if table is not None:
            write_table(model.reward_table(), table)
        return model

    show(compute, as_json, report)


def _discount(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text
