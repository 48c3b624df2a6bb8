"""The `nextrow allocate` command."""

import typer

app = typer.Typer()
