"""The top-level commands, and the entry point."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli import data as data_commands
from nextrow.cli.options import with_data_options
from nextrow.engine.errors import NextrowError
from nextrow.kaggle.competition import COMPETITION, LIMIT_HOURS, TEST_ROWS

app = typer.Typer(
    help="From a table of trading opportunities to an ensemble that answers one row at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(data_commands.app, name="data")

Sets = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run Python source that the bundle holds.")]
AsJson = Annotated[bool, Option("--json", help="Print the figures as JSON.")]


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


@app.command()
@with_data_options
def replay(
    paths: Annotated[
        list[Path], Argument(metavar="[BUNDLE] DATA", help="A bundle or a run's folder, and data.")
    ],
    script: Annotated[
        Path | None, Option(help="A kernel that imports janestreet, instead of a bundle.")
    ] = None,
    days: Annotated[str | None, Option(help="Such as 490-499.", show_default="all")] = None,
    warm_days: Annotated[int, Option(help="Unscored days that a script sees before --days.")] = 1,
    out: Annotated[Path, Option(help="Where to write the actions.")] = Path("submission.csv"),
    trust_code: TrustCode = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play data row by row through a local copy of Kaggle's API."""
    if len(paths) != (1 if script else 2):
        raise NextrowError("give BUNDLE DATA, or --script KERNEL.py DATA")
    from nextrow.kaggle import replay as replays

    if script:
        outcome = replays.replay_script(
            script, paths[0], days, out=out, warm_days=warm_days, **options
        )
    else:
        outcome = replays.replay(
            paths[0], paths[1], days, out=out, trust_code=trust_code, **options
        )
    print(json.dumps(outcome.metrics, indent=1) if as_json else f"{outcome}\nWrote {out}")


@app.command()
@with_data_options
def score(
    submission: Annotated[Path, Argument(help="A table of ts_id and action.")],
    data: Annotated[Path, Argument(help="The data, with its returns.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Give a submission's utility, and test it against luck."""
    from nextrow.kaggle.submission import score as score_submission

    outcome = score_submission(submission, data, **options)
    print(json.dumps(outcome.metrics, indent=1) if as_json else outcome)


@app.command()
def kernel(
    bundle: Annotated[Path, Argument(help="A bundle, or a run's folder.")],
    user: Annotated[str, Option(help="Your Kaggle user name.")],
    out: Annotated[Path, Option(help="Gets kernel/ and dataset/.")],
    competition: Annotated[str, Option(help="Its slug.")] = COMPETITION,
    name: Annotated[str, Option(help="The kernel's slug.")] = "nextrow-kernel",
    notebook: Annotated[bool, Option("--notebook", help="A notebook, and not a script.")] = False,
    data: Annotated[Path | None, Option(help="Rehearse on this.", show_default="synthetic")] = None,
    days: Annotated[str | None, Option(help="The days of --data to rehearse on.")] = None,
    rows: Annotated[int, Option(help="The size of the hidden test.")] = TEST_ROWS,
    limit_hours: Annotated[float, Option(help="Its time limit.")] = LIMIT_HOURS,
    push: Annotated[bool, Option("--push", help="Upload both, with Kaggle's client.")] = False,
    trust_code: TrustCode = False,
) -> None:
    """Export a bundle as a Kaggle kernel and a private dataset, and rehearse them."""
    from nextrow.kaggle import client
    from nextrow.kaggle.export import export_kernel

    exported = export_kernel(
        bundle, user, out, competition=competition, name=name, notebook=notebook, data=data,
        days=days, n_rows=rows, limit_hours=limit_hours, trust_code=trust_code,
    )  # fmt: skip
    if not push:
        print(exported)
        return
    print(*exported.summary(), sep="\n")
    version = client.push(out, exported.metrics["dataset"])
    print(f"Pushed. When the kernel has run, submit it:\n  {exported.commands(version)[-1]}")


def main(*command: str) -> None:
    """Run the command line, after any leading words in `command`."""
    try:
        app([*command, *sys.argv[1:]], prog_name="nextrow")
    except NextrowError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}"
        )
