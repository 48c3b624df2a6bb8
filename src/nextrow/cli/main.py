"""The entry point."""

import sys

import typer

from nextrow.cli import allocate, book, data, eras, experiment, features, kaggle, predict, trader
from nextrow.engine.errors import NextrowError

app = typer.Typer(
    help="From a table of trading opportunities to an ensemble that answers one row at a time.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(experiment.app)
app.add_typer(predict.app)
app.add_typer(features.app)
app.add_typer(data.app, name="data")
app.add_typer(kaggle.app)
app.add_typer(eras.app, name="eras")
app.add_typer(book.app, name="book")
app.add_typer(trader.app, name="trader")
app.add_typer(allocate.app)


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
