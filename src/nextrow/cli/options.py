"""The options that commands share, such as those that say how to read a table."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any

import typer

Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Run Python source that the bundle holds.")
]
Formulas = Annotated[
    list[str] | None,
    typer.Option(
        "--formula",
        metavar="NAME=FORMULA",
        help="A feature, such as 'move=close / lag(close) - 1', or a set, such as alpha158.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]

READING = "Reading the data"
_HELP = {
    "competition": "A slug or a .py file, if the data is not recognised; see nextrow competitions.",
    "target": "The column to predict. Any more, after commas, only help a model to learn.",
    "returns": "In place of --target, the return that a trade earns, then any more labels.",
    "features": "Columns or patterns, such as 'spread,lag_*'; '!name' leaves one out.",
    "day": "The column of days, dates or timestamps.",
    "time": "The time step within the day, unless --day is a timestamp.",
    "symbol": "The column that says which stock, coin or other series a row is about.",
    "id": "A column that names each row, to be kept beside its prediction.",
    "weight": "The weight column, or 1 for equal weights.",
    "horizon": "How many days ahead the longest label looks.",
    "reveal": "When a label becomes known, such as 2days, 12steps or never.",
    "pooled": "The labels that are the first one at other horizons, and share in the answer.",
    "price": "The price column of a long price file.",
    "stocks": "The columns of a wide price file that are stocks, or '*' for all.",
    "splits": "keep takes every jump in a price as real. By default, splits are repaired.",
    "protocol": "rows to take rows one at a time, or batches for a time step at a time.",
    "decimal": "The decimal mark, . or , if the file is ambiguous.",
    "date_order": "dmy, mdy or ymd, if the dates are ambiguous.",
    "encoding": "The encoding of a text file that is not UTF-8, such as cp1252 or utf-16.",
}


def formula_pairs(texts: list[str] | None) -> dict[str, str]:
    """A set's name alone stands for that set."""
    from nextrow.engine.errors import SettingsError
    from nextrow.features.formula_sets import SETS

    pairs: dict[str, str] = {}
    for text in texts or ():
        text = f"{text}={text}()" if text in SETS else text
        if not (match := re.fullmatch(r"\s*([\w -]*\w)\s*=(?!=)(.*)", text, re.DOTALL)):
            raise SettingsError(
                f"cannot read the formula {text!r}; write it as NAME=FORMULA, or name one of the "
                f"sets {', '.join(SETS)}"
            )
        if match[1] in pairs:
            raise SettingsError(f"two formulas are called {match[1]!r}")
        pairs[match[1]] = match[2]
    return pairs


def in_panel(panel: str, text: str, default: str | bool = True) -> Any:
    """An option in one of the help's panels. `default` is the text to show for it."""
    return typer.Option(help=text, rich_help_panel=panel, show_default=default)


Decimal = Annotated[str | None, in_panel(READING, _HELP["decimal"])]
DateOrder = Annotated[str | None, in_panel(READING, _HELP["date_order"])]
Symbol = Annotated[str | None, in_panel(READING, "Which instrument, if the file has several.")]
Encoding = Annotated[str | None, in_panel(READING, _HELP["encoding"])]

Command = Callable[..., Any]


def with_options(shared: Mapping[str, Any], **defaults: Any) -> Callable[[Command], Command]:
    """Show these options on a command, which takes those that were given as `**options`."""

    def decorated(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            command(**{k: v for k, v in arguments.items() if k not in shared or v is not None})

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name), annotation=kind
            )
            for name, kind in shared.items()
        ]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return wrapper

    return decorated


with_data_options = with_options(
    {name: Annotated[str | None, in_panel(READING, text)] for name, text in _HELP.items()}
)
