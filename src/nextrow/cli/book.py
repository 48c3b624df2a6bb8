"""The `nextrow book` commands."""

import typer

app = typer.Typer(
    help="Order-book timing: from raw events to a backtest after costs.", no_args_is_help=True
)
