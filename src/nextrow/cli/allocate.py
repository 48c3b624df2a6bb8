"""The `nextrow allocate` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nextrow.cli.options import READING, DateOrder, Decimal, in_panel

app = typer.Typer()

_LIMITS, _METHOD = "The allocation", "The forecast and its validation"


# The defaults themselves are the study's, so that the command and Python share them.
@app.command()
def allocate(
    context: typer.Context,
    train: Annotated[
        Path | None, Argument(help="Rows with a target.", show_default="a synthetic demo")
    ] = None,
    test: Annotated[
        Path | None, Argument(help="Rows to predict and allocate to.", show_default=False)
    ] = None,
    out: Annotated[Path, Option(help="Gets submission.csv and the report.")] = Path(
        "models/allocation"
    ),
    look_ahead: Annotated[
        bool,
        Option("--look-ahead", help="Use later rows too: fair in a contest, wrong in a forecast."),
    ] = False,
    period: Annotated[str | None, in_panel(READING, "The period column.", "galactic year")] = None,
    entity: Annotated[str | None, in_panel(READING, "The entity column.", "galaxy")] = None,
    target: Annotated[str | None, in_panel(READING, "The target column.", "y")] = None,
    features: Annotated[
        str | None, in_panel(READING, "Columns or patterns, such as 'income,rate_*'.", "all others")
    ] = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    budget: Annotated[float | None, in_panel(_LIMITS, "Units in all.", "50000")] = None,
    cap: Annotated[float | None, in_panel(_LIMITS, "The most for one row.", "100")] = None,
    floor: Annotated[
        float | None,
        in_panel(_LIMITS, "The least share of the budget for the rows that it covers.", "0.1"),
    ] = None,
    floor_column: Annotated[
        str | None,
        in_panel(_LIMITS, "The floor covers rows where this is low.", "existence expectancy index"),
    ] = None,
    floor_below: Annotated[float | None, in_panel(_LIMITS, "How low.", "0.7")] = None,
    gain: Annotated[
        str | None,
        in_panel(_LIMITS, "What a unit earns, from the target y.", "(3 - log(y + 0.01))**2 / 1000"),
    ] = None,
    rule: Annotated[
        str | None,
        in_panel(
            _LIMITS, "mean (of the best allocations for plausible targets), ramp or hard.", "mean"
        ),
    ] = None,
    ramp_width: Annotated[
        float | None, in_panel(_LIMITS, "As a share of the rows that the budget fills.", "fitted")
    ] = None,
    learner: Annotated[
        str | None, in_panel(_METHOD, "Any built-in model's kind.", "lightgbm")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a setting of the learner.",
            rich_help_panel=_METHOD,
        ),
    ] = None,
    rounds: Annotated[int | None, in_panel(_METHOD, "Refill rounds.", "3")] = None,
    draws: Annotated[
        int | None, in_panel(_METHOD, "Sets of labels to hide and score.", "10")
    ] = None,
    masking: Annotated[
        str | None, in_panel(_METHOD, "pattern (the test rows') or random.", "pattern")
    ] = None,
    error_weight: Annotated[
        float | None,
        in_panel(_METHOD, "The weight λ of the allocation's error in the score.", "0.01"),
    ] = None,
    seed: Annotated[int | None, in_panel(_METHOD, "For the learner and all draws.", "0")] = None,
    workers: Annotated[int | None, in_panel(_METHOD, "Processes at once.", "one a core")] = None,
) -> None:
    """Forecast a panel's missing targets, and share out a budget under a cap and a floor."""
    from nextrow.settings import override_pairs
    from nextrow.studies.allocation.pipeline import run

    given = {name: value for name, value in context.params.items() if value is not None}
    given.pop("overrides", None)
    if overrides:
        given["learner"] = {"kind": learner or "lightgbm", **override_pairs(overrides)}
    print(run(**given))
