"""The `nextrow eras` commands."""

import typer

app = typer.Typer(help="Era tournaments, such as Numerai's.", no_args_is_help=True)
