"""The `nextrow trader` commands."""

import typer

app = typer.Typer(help="A Transformer trained by PPO, beside its baselines.", no_args_is_help=True)
