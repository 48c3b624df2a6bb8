"""The commands that replay, score and export for Kaggle."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.experiment import MetricName, own_metric
from nextrow.cli.options import AsJson, TrustCode, with_data_options
from nextrow.engine.errors import NextrowError

app = typer.Typer()


@app.command()
def competitions() -> None:
    """List the competitions that are built in."""
    from rich.console import Console
    from rich.table import Table

    from nextrow.competitions.registry import COMPETITIONS

    table = Table("Slug", "Metric", "Answer", "Labels come", "API", box=None, pad_edge=False)
    for known in COMPETITIONS.values():
        metric, api, reveal = known.scoring, known.api, known.reveal
        labels = f"after {reveal}" if reveal else "never"
        module = api.module.partition(".")[0] if api else "none: a file"
        table.add_row(known.slug, metric.name, metric.decision.kind, labels, module)
    Console(width=140).print(table)


@app.command()
@with_data_options
def replay(
    paths: Annotated[
        list[Path], Argument(metavar="[BUNDLE] DATA", help="A bundle or a run's folder, and data.")
    ],
    script: Annotated[Path | None, Option(help="A kernel script, instead of a bundle.")] = None,
    days: Annotated[str | None, Option(help="Such as 490-499.", show_default="all")] = None,
    warm_days: Annotated[int, Option(help="Unscored days that a script sees before --days.")] = 1,
    out: Annotated[
        Path | None, Option(help="Gets the answers.", show_default="submission.csv or .parquet")
    ] = None,
    metric: MetricName = None,
    trust_code: TrustCode = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Serve a bundle or a kernel script some data, through a local copy of Kaggle's API."""
    if script and metric:
        raise NextrowError(
            "a script is scored as its competition is; for another metric, use score"
        )
    if len(paths) != (1 if script else 2):
        raise NextrowError("give BUNDLE DATA, or --script KERNEL.py DATA")
    from nextrow.kaggle import replay as replays

    if script:
        outcome = replays.replay_script(
            script, paths[0], days, out=out or True, warm_days=warm_days, **options
        )
    else:
        outcome = replays.replay(
            paths[0],
            paths[1],
            days,
            out=out or True,
            metric=own_metric(metric),
            trust_code=trust_code,
            **options,
        )
    written = out or (outcome.file and outcome.file.name)
    print(json.dumps(outcome.metrics, indent=1) if as_json else f"{outcome}\nWrote {written}")


@app.command()
@with_data_options
def score(
    submission: Annotated[Path, Argument(help="A submission, or what predict wrote.")],
    data: Annotated[Path, Argument(help="The data, with its labels.")],
    metric: MetricName = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score a submission, and test it against luck."""
    from nextrow.kaggle.submission import score as score_submission

    outcome = score_submission(submission, data, metric=own_metric(metric), **options)
    print(json.dumps(outcome.metrics, indent=1) if as_json else outcome)


@app.command()
def kernel(
    bundle: Annotated[Path, Argument(help="A bundle, or a run's folder.")],
    user: Annotated[str, Option(help="Your Kaggle user name.")],
    out: Annotated[Path, Option(help="Gets kernel/ and dataset/.")],
    competition: Annotated[
        str | None, Option(help="Its slug, or a .py file.", show_default="the bundle's")
    ] = None,
    name: Annotated[str, Option(help="The kernel's slug.")] = "nextrow-kernel",
    notebook: Annotated[bool, Option("--notebook", help="A notebook, and not a script.")] = False,
    history: Annotated[
        Path | None, Option(help="Start where this data ends.", show_default="the run's data")
    ] = None,
    cold: Annotated[bool, Option("--cold", help="Start with no history.")] = False,
    data: Annotated[Path | None, Option(help="Rehearse on this.", show_default="history")] = None,
    days: Annotated[str | None, Option(help="The days to rehearse on.")] = None,
    rows: Annotated[
        int | None, Option(help="The size of the hidden test.", show_default="the usual")
    ] = None,
    limit_hours: Annotated[
        float | None, Option(help="Its time limit.", show_default="the usual")
    ] = None,
    image: Annotated[
        str | None, Option(help="The Kaggle image to pin, as its docker_image.")
    ] = None,
    push: Annotated[bool, Option("--push", help="Upload both, with Kaggle's client.")] = False,
    trust_code: TrustCode = False,
) -> None:
    """Export a bundle as a Kaggle kernel and a private dataset, and rehearse them."""
    from nextrow.kaggle import client
    from nextrow.kaggle.export import export_kernel

    exported = export_kernel(
        bundle, user, out, competition=competition, name=name, notebook=notebook, history=history,
        cold=cold, data=data, days=days, n_rows=rows, limit_hours=limit_hours, image=image,
        trust_code=trust_code,
    )  # fmt: skip
    if not push:
        print(exported)
        return
    print(*exported.summary(), sep="\n")
    version = client.push(out, exported.dataset)
    print(f"Pushed. When the kernel has run, submit it:\n  {exported.commands(version)[-1]}")
