"""The options that the studies' commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from nextrow.cli.experiment import Address, Backend, JobCpus, JobGpus, Workers, _backend
from nextrow.cli.options import READING, DateOrder, Decimal, Sets, Symbol, TrustCode, in_panel
from nextrow.user_code import trusting

Encoding = Annotated[str | None, in_panel(READING, "The encoding of a text file, if not UTF-8.")]
Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUES", help="A model's setting to search, as LOW..HIGH or [A, B]."),
]

TEXT = {"decimal": Decimal, "encoding": Encoding}
DATED_TEXT = TEXT | {"date_order": DateOrder}
INSTRUMENT = {"symbol": Symbol} | DATED_TEXT
SETS = {"overrides": Sets}
JOBS = {
    "workers": Workers, "backend": Backend, "address": Address,
    "job_cpus": JobCpus, "job_gpus": JobGpus,
}  # fmt: skip
LEARNING = SETS | JOBS | {"trust_code": TrustCode}

_DEFAULTS = {"backend": "local", "trust_code": False}


def study_command(shared: dict[str, Any]) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Add these options to a command, which gets those that were given as `**options`.

    What it returns is printed.
    """

    def decorated(command: Callable[..., Any]) -> Callable[..., None]:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {k: v for k, v in arguments.items() if k not in shared or v is not None}
            if "backend" in given:
                needs = {k: given.pop(f"job_{k}", None) for k in ("cpus", "gpus")}
                given["backend"] = _backend(
                    given["backend"], address=given.pop("address", None), **needs
                )
            with trusting(given.pop("trust_code", False)):
                print(command(**given))

        own = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name), annotation=kind
            )
            for name, kind in shared.items()
        ]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return wrapper

    return decorated
