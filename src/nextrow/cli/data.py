"""`nextrow data`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nextrow.cli.options import with_data_options
from nextrow.engine.errors import SettingsError

app = typer.Typer(
    no_args_is_help=True, help="Make, download or prepare data.", add_completion=False
)

_FORMATS = "A .csv (or .csv.gz, .zip), .parquet or .feather file."


@app.command()
def synth(
    out: Annotated[
        Path | None, Option(help=_FORMATS, show_default="data/stand-in.parquet, or batches.parquet")
    ] = None,
    competition: Annotated[
        str | None, Option(help="Write a small folder in the layout of this slug or .py file.")
    ] = None,
    days: Annotated[int | None, Option(help="Up to 5,000.", show_default="500")] = None,
    rows: Annotated[
        int | None,
        Option(
            help="In all; the original has 2390491.", show_default="600 a day; 1,200 in batches"
        ),
    ] = None,
    seed: Annotated[int, Option(help="Another seed draws another sample of the same market.")] = 0,
    signal: Annotated[float, Option(help="The planted signal's strength; 0 is pure noise.")] = 1.0,
    protocol: Annotated[str, Option(help="rows, as in 2020, or batches, as in 2024.")] = "rows",
    drift: Annotated[
        float | None,
        Option(help="For batches, the share of the signal that changes.", show_default="0.5"),
    ] = None,
) -> None:
    """Write a synthetic stand-in for a competition's data, by default Jane Street's."""
    from nextrow.competitions.registry import find_competition
    from nextrow.competitions.stand_ins import make_competition_stand_in
    from nextrow.datasets.synthetic.stand_in import ORIGINAL_DAYS, make_stand_in

    if competition:
        if rows is not None or drift is not None or protocol != "rows":
            raise SettingsError("--rows, --drift and --protocol do not go with --competition")
        found = find_competition(competition)
        out = out or Path("data", found.slug)
        make_competition_stand_in(found, out, days=days, seed=seed, signal=signal)
        print(f"Wrote {out} (synthetic)")
        return
    days = ORIGINAL_DAYS if days is None else days
    out = out or Path("data", "batches.parquet" if protocol == "batches" else "stand-in.parquet")
    make_stand_in(
        out, days=days, rows=rows, seed=seed, signal=signal, protocol=protocol, drift=drift
    )
    print(f"Wrote {out} (synthetic)")


@app.command()
def sample(out: Annotated[Path, Option(help=_FORMATS)] = Path("data/sp500-sample.csv")) -> None:
    """Write real daily prices of 20 S&P 500 stocks, with no network."""
    from nextrow.datasets.sample import write_sample

    print(f"Wrote {write_sample(out)}")


@app.command()
def download(
    competition: Annotated[str, Option(help="Its slug.")] = "jane-street-market-prediction",
    file: Annotated[str, Option(help="Which of its files.")] = "train.csv",
    out: Annotated[Path, Option(help="A folder.")] = Path("data"),
) -> None:
    """Fetch a competition's file with Kaggle's client."""
    from nextrow.kaggle import client

    print(f"Wrote {client.download(competition, file, out)}")


@app.command()
@with_data_options
def prepare(
    data: Annotated[Path, Argument(help="A table, or daily prices.")],
    out: Annotated[Path | None, Option(help="Also copy the day store to this folder.")] = None,
    **options: str,
) -> None:
    """Check a file and read it into the day store, so that later commands start at once."""
    import shutil

    from nextrow.competitions.opening import load_data
    from nextrow.datasets.description import describe_columns
    from nextrow.io.files import replacing
    from nextrow.report.result import summary_text

    store = load_data(data, **options)
    if out:
        with replacing(out) as draft:
            shutil.copytree(store.folder, draft)
    lines = [*describe_columns(store), *(("Note", note) for note in store.notes)]
    print(store, summary_text(lines), f"Day store: {out or store.folder}", sep="\n")
