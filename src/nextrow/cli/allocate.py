"""The `nextrow allocate` command."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import READING, in_panel
from nextrow.cli.study_options import DATED_TEXT, LEARNING, study_command

app = typer.Typer()


# Each option's type, help and default. The defaults themselves are the study's.
_OPTIONS: dict[str, dict[str, tuple[Any, str, str]]] = {
    READING: {
        "period": (str, "The period column.", "galactic year"),
        "entity": (str, "The entity column.", "galaxy"),
        "target": (str, "The target column.", "y"),
        "features": (str, "Columns or patterns, such as 'income,rate_*'.", "all others"),
    },
    "The allocation": {
        "budget": (float, "Units in all.", "50000"),
        "cap": (float, "The most for one row.", "100"),
        "floor": (float, "The least share of the budget for the rows that it covers.", "0.1"),
        "floor_column": (
            str,
            "The floor covers rows where this is low.",
            "existence expectancy index",
        ),
        "floor_below": (float, "How low.", "0.7"),
        "gain": (str, "What a unit earns, from the target y.", "(3 - log(y + 0.01))**2 / 1000"),
        "rule": (str, "mean (of the best allocations for likely targets), ramp or hard.", "mean"),
        "ramp_width": (float, "As a share of the rows that the budget fills.", "fitted"),
    },
    "The forecast and its validation": {
        "learner": (str, "Any learner's kind. --set changes its settings.", "lightgbm"),
        "rounds": (int, "Refill rounds.", "3"),
        "draws": (int, "Sets of labels to hide and score.", "10"),
        "masking": (str, "pattern (the test rows') or random.", "pattern"),
        "error_weight": (float, "The weight λ of the allocation's error in the score.", "0.01"),
        "seed": (int, "For the learner and all draws.", "0"),
    },
}
_OWN = {
    name: Annotated[kind | None, in_panel(panel, text, default)]
    for panel, options in _OPTIONS.items()
    for name, (kind, text, default) in options.items()
}


@app.command()
@study_command(_OWN | DATED_TEXT | LEARNING)
def allocate(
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
    **options: Any,
) -> Any:
    """Forecast a panel's missing targets, and share out a budget under a cap and a floor."""
    from nextrow.settings import override_pairs
    from nextrow.studies.allocation.pipeline import run

    changes = override_pairs(options.pop("overrides", ()))
    options["learner"] = {"kind": options.get("learner", "lightgbm"), **changes}
    return run(train, test, out, look_ahead=look_ahead, **options)
