"""`nextrow predict`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from nextrow.cli.options import TrustCode, with_data_options

app = typer.Typer(add_completion=False)


@app.command()
@with_data_options
def predict(
    bundle: Annotated[Path, Argument(help="A run's folder, or its bundle.")],
    data: Annotated[Path, Argument(help="A table or prices like those it was trained on.")],
    out: Annotated[Path, Option(help="A .csv or .parquet file.")] = Path("predictions.csv"),
    trust_code: TrustCode = False,
    **options: str,
) -> None:
    """Predict each row of a file, and write the predictions beside the rows' keys."""
    from nextrow.competitions.opening import as_trained
    from nextrow.datasets.bundles import load_bundle
    from nextrow.datasets.predicting import predict_table
    from nextrow.io.files import replacing
    from nextrow.io.writing import check_suffix, write_table

    check_suffix(out)
    with replacing(out) as draft:
        loaded = load_bundle(bundle, trust_code=trust_code)
        source = as_trained(data, options.pop("competition", None), loaded.competition)
        table, notes = predict_table(loaded, source, options)
        write_table(draft, [table])
    print(*notes, f"Wrote {out}: {len(table):,} rows of {', '.join(table.columns)}", sep="\n")
