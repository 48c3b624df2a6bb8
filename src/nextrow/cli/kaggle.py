"""The commands that replay, score and export for Kaggle."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import AsJson, TrustCode, with_data_options
from nextrow.engine.errors import NextrowError
from nextrow.kaggle.competition import BATCHES, ROWS, contest_of

app = typer.Typer()

_USUAL_ROWS = f"{ROWS.n_rows}; {BATCHES.n_rows} in batches"
_USUAL_HOURS = f"{ROWS.limit_hours}; {BATCHES.limit_hours} in batches"


@app.command()
@with_data_options
def replay(
    paths: Annotated[
        list[Path], Argument(metavar="[BUNDLE] DATA", help="A bundle or a run's folder, and data.")
    ],
    script: Annotated[
        Path | None, Option(help="A kernel script for either API, instead of a bundle.")
    ] = None,
    days: Annotated[str | None, Option(help="Such as 490-499.", show_default="all")] = None,
    warm_days: Annotated[int, Option(help="Unscored days that a script sees before --days.")] = 1,
    out: Annotated[
        Path | None, Option(help="Gets the answers.", show_default="submission.csv or .parquet")
    ] = None,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Play data, row by row or in batches, through a local copy of Kaggle's API."""
    if len(paths) != (1 if script else 2):
        raise NextrowError("give BUNDLE DATA, or --script KERNEL.py DATA")
    from nextrow.kaggle import replay as replays

    if script:
        outcome = replays.replay_script(
            script, paths[0], days, out=out or True, warm_days=warm_days, **options
        )
    else:
        outcome = replays.replay(
            paths[0], paths[1], days, out=out or True, trust_code=trust_code, **options
        )
    written = out or contest_of(isinstance(outcome, replays.Forecast)).submission
    print(json.dumps(outcome.metrics, indent=1) if as_json else f"{outcome}\nWrote {written}")


@app.command()
@with_data_options
def score(
    submission: Annotated[Path, Argument(help="ts_id and action, or row_id and the label.")],
    data: Annotated[Path, Argument(help="The data, with its returns.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Give a submission's utility or R², and test it against luck."""
    from nextrow.kaggle.submission import score as score_submission

    outcome = score_submission(submission, data, **options)
    print(json.dumps(outcome.metrics, indent=1) if as_json else outcome)


@app.command()
def kernel(
    bundle: Annotated[Path, Argument(help="A bundle, or a run's folder.")],
    user: Annotated[str, Option(help="Your Kaggle user name.")],
    out: Annotated[Path, Option(help="Gets kernel/ and dataset/.")],
    competition: Annotated[
        str | None, Option(help="Its slug.", show_default="Jane Street's")
    ] = None,
    name: Annotated[str, Option(help="The kernel's slug.")] = "nextrow-kernel",
    notebook: Annotated[bool, Option("--notebook", help="A notebook, and not a script.")] = False,
    data: Annotated[Path | None, Option(help="Rehearse on this.", show_default="synthetic")] = None,
    days: Annotated[str | None, Option(help="The days of --data to rehearse on.")] = None,
    rows: Annotated[
        int | None, Option(help="The size of the hidden test.", show_default=_USUAL_ROWS)
    ] = None,
    limit_hours: Annotated[
        float | None, Option(help="Its time limit.", show_default=_USUAL_HOURS)
    ] = None,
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
