"""The commands that train, search, compare and audit."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import Sets, with_data_options
from nextrow.engine.errors import NextrowError

app = typer.Typer()


@app.command()
@with_data_options
def run(
    data: Annotated[
        Path | None, Argument(help="A table, or daily prices.", show_default="the stand-in")
    ] = None,
    preset: Annotated[str | None, Option(help="A built-in config.", show_default="quick")] = None,
    config: Annotated[Path | None, Option(help="A TOML config, instead of a preset.")] = None,
    overrides: Sets = None,
    out: Annotated[
        Path | None, Option(help="The run's folder.", show_default="under models/")
    ] = None,
    refit_all: Annotated[
        bool, Option("--refit-all", help="Keep no hold-out, and refit on all days.")
    ] = False,
    workers: Annotated[int | None, Option(help="Jobs at once.", show_default="one a core")] = None,
    **options: Any,
) -> None:
    """Train, validate and bundle an ensemble, and replay its hold-out row by row."""
    if preset and config:
        raise NextrowError("give --preset or --config, not both")
    from nextrow.experiment import pipeline

    settings: dict[str, Any] = {"config": config, "overrides": overrides or (), "workers": workers}
    print(pipeline.run(data, preset or "quick", out, refit_all=refit_all, **settings, **options))


@app.command()
def preset(
    name: Annotated[str | None, Argument(show_default="list them")] = None, overrides: Sets = None
) -> None:
    """Print a preset as TOML, to edit and give to --config."""
    from nextrow.experiment.config import PRESETS, load_config

    if name:
        print(load_config(name, overrides=overrides or ()).to_toml(), end="")
        return
    for known, path in PRESETS.items():
        print(f"{known:<23}{path.read_text().splitlines()[0].removeprefix('# ')}")
