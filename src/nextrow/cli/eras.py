"""The `nextrow eras` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from nextrow.cli.options import READING, in_panel
from nextrow.cli.study_options import LEARNING, TEXT, Vary, study_command
from nextrow.studies import eras

app = typer.Typer(help="Era tournaments, such as Numerai's.", no_args_is_help=True)

_METHOD = "The method (0 skips a step)"

Out = Annotated[Path, Option(help="A folder for the results.")]
_JUDGING = TEXT | {
    "against": Annotated[
        list[Path] | None, Option(help="Another submission, for originality. May be repeated.")
    ],
    "meta_model": Annotated[
        Path | None, Option(help="The meta model's predictions for MMC, or the benchmark models'.")
    ],
    "benchmark": Annotated[
        str | None, Option(help="Which column of --meta-model.", show_default="the target's")
    ],
    "neutralizers": Annotated[
        Path | None, Option(help="Version 6's neutralisers.", show_default="beside the tournament")
    ],
    "target": Annotated[
        str | None, in_panel(READING, "The target column.", "target, or the first target_*")
    ],
    "features": Annotated[
        str | None, in_panel(READING, "Columns, patterns or a set such as small.", "feature*")
    ],
}


@app.command()
@study_command(_JUDGING | LEARNING | {"vary": Vary})
def run(
    train: Annotated[Path, Argument(help="The training file, or one file with both parts.")],
    tournament: Annotated[
        list[Path] | None, Argument(help="The tournament's file, or its validation and live files.")
    ] = None,
    out: Out = Path("models/eras"),
    model: Annotated[
        str, Option(help="Or logistic, or any core learner, such as lightgbm or tabm.")
    ] = "sigmoid_net",
    parquet: Annotated[bool, Option("--parquet", help="Write submission.parquet instead.")] = False,
    terms: Annotated[int, in_panel(_METHOD, "The most squares, cubes and products to add.")] = 17,
    keep_above: Annotated[
        float, in_panel(_METHOD, "Keep the training rows whose adversarial score is above this.")
    ] = 0.4,
    neighbours: Annotated[int, in_panel(_METHOD, "How many give a row its score.")] = 100,
    worst_eras: Annotated[
        int | None,
        in_panel(_METHOD, "Validation eras to add to training.", "half of the earlier half"),
    ] = None,
    gap: Annotated[
        int | None,
        in_panel(_METHOD, "Eras to purge at each split.", "1 month; 16 weeks; 8 for a *_20"),
    ] = None,
    stop_share: Annotated[
        float, in_panel(_METHOD, "The share of training eras for early stopping.")
    ] = 0.25,
    trials: Annotated[int, in_panel(_METHOD, "Settings of the model to try on those eras.")] = 0,
    seed: int = 0,
    **options: Any,
) -> Any:
    """Train on a tournament's eras, and write submission.csv and a report."""
    return eras.run(
        train, *(tournament or ()), out=out, model=model, parquet=parquet, terms=terms,
        keep_above=keep_above, neighbours=neighbours, worst_eras=worst_eras, gap=gap,
        stop_share=stop_share, trials=trials, seed=seed, **options,
    )  # fmt: skip


@app.command()
@study_command(_JUDGING)
def check(
    submission: Annotated[Path, Argument(help="A table of id, and probability or prediction.")],
    tournament: Annotated[list[Path], Argument(help="The tournament's file or files.")],
    train: Annotated[
        Path | None, Option(help="The training file, for the clusters of concordance.")
    ] = None,
    from_era: Annotated[
        str | None, Option(help="Score only the validation eras from this one on.")
    ] = None,
    out: Out = Path("models/eras-check"),
    **options: Any,
) -> Any:
    """Judge any submission by the 2017 criteria and by today's scores."""
    return eras.check(submission, *tournament, train=train, from_era=from_era, out=out, **options)


@app.command()
def synth(
    out: Annotated[Path, Option(help="A folder for the two files.")] = Path("data/eras"),
    layout: Annotated[str, Option(help="2017, 2018, today (version 5) or v6.")] = "2017",
    n_eras: Annotated[int, Option("--eras", help="Training eras.")] = 48,
    validation_eras: int = 24,
    rows: Annotated[int, Option(help="In each era.")] = 1000,
    features: Annotated[int, Option(help="At least 13.")] = 21,
    signal: Annotated[float, Option(help="The planted signal's strength; 0 is pure noise.")] = 1.0,
    shifted_share: Annotated[
        float, Option(help="The share of training rows that are unlike the tournament's.")
    ] = 0.25,
    seed: int = 0,
) -> None:
    """Write a synthetic training file and tournament file."""
    train, tournament = eras.make_tournament(
        out, layout=layout, eras=n_eras, validation_eras=validation_eras, rows=rows,
        features=features, signal=signal, shifted_share=shifted_share, seed=seed,
    )  # fmt: skip
    print(f"Wrote {train} and {tournament} (synthetic)")
