"""`populace predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from populace.cli.options import JsonFlag, Report, Settings, parse_settings
from populace.cli.output import check_outputs, show

if TYPE_CHECKING:
    from populace.inverse.what_if.forecast import Forecast


def predict(
    model: Path,
    /,
    *,
    bonus: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    covariates: list[str] | None = None,
    settings: Settings = None,
    game: str | None = None,
    start: Annotated[str | None, Parameter(name="--from")] = None,
    steps: int | None = None,
    market: str | None = None,
    money: str | None = None,
    elasticity: str | None = None,
    report: Report = None,
    as_json: JsonFlag = False,
) -> None:
    """Show how the crowd moves after a change.

    Args:
        model: A file from `populace fit --out`.
        bonus: An expression added to the reward, such as "0.5 * (state == 'TX')". A tax is a negative bonus.
        covariates: A table of new values; cells that it leaves out keep their old ones. May be repeated.
        game: Another game for the learned reward; or the file.py:name that the model was fitted with, given again.
        start: The period of the change. By default the first in a game with a horizon, else the last observed.
        steps: How many periods to show.
        market: Show this market alone.
        money: The term by which gains are turned into money.
        elasticity: A covariate, to which each state's elasticity is wanted.
    """
    from populace.inverse.model_file import load_model

    def compute() -> "Forecast":
        check_outputs([], [model, *(covariates or ())], report)
        fitted, other = load_model(model), game
        if game is not None and fitted.setting.transition is None and fitted.setting.game is None:
            fitted, other = load_model(model, game), game if settings else None
        return fitted.predict(
            other, bonus, parameters=parse_settings(settings), covariates=covariates, start=start, steps=steps,
            market=market, money=money, elasticity=elasticity,
        )  # fmt: skip

    show(compute, as_json, report)
