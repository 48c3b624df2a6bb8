"""`nextrow features`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import Formulas, Sets, formula_pairs, with_data_options

app = typer.Typer(add_completion=False)


@app.command()
@with_data_options
def features(
    data: Annotated[Path, Argument(help="A CSV, parquet or feather file, or a folder of them.")],
    formula: Formulas = None,
    out: Annotated[
        Path | None, Option(help="A .csv or .parquet file for the formulas' values.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="A folder for the report, which --target or --returns asks for.")
    ] = None,
    config: Annotated[Path | None, Option(help="A run's TOML file, for its formulas.")] = None,
    sets: Sets = None,
    **options: Any,
) -> None:
    """Compute formulas over a table, and report each feature's IC on the training days."""
    from nextrow.engine.errors import SettingsError
    from nextrow.experiment.preparation import settings_of
    from nextrow.features.frames import write_features
    from nextrow.research.screening import screen_features

    options["formulas"] = formula_pairs(formula)
    settings = settings_of(config, sets or (), options)
    is_reported = bool(report or settings.data.labels)
    if not settings.formulas and (out or not is_reported):
        raise SettingsError("give a formula, such as --formula 'move=close / lag(close) - 1'")
    if out or not is_reported:
        out = out or Path("features.parquet")
        n_rows, n_features = write_features(data, settings.formula_texts, settings.data, out)
        print(f"Wrote {out}: {n_rows:,} rows of {n_features:,} features")
    if is_reported:
        print(screen_features(data, report, config=config, overrides=sets or (), **options))
