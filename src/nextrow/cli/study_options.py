"""The options that the studies' commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from nextrow.cli.job_options import Address, Backend, JobCpus, JobGpus, Workers, backend_of
from nextrow.cli.options import Command, DateOrder, Decimal, Encoding, Sets, Symbol, with_options
from nextrow.user_code import trusting

TrustCode = Annotated[
    bool, Option("--trust-code", help="Import the Python code that the settings name.")
]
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


def study_command(shared: dict[str, Any]) -> Callable[[Command], Command]:
    """`with_options`, for a command that takes one `backend`, and whose result is printed."""

    def decorated(command: Command) -> Command:
        @wraps(command)
        def wrapper(**given: Any) -> None:
            if "backend" in given:
                needs = {k: given.pop(f"job_{k}", None) for k in ("cpus", "gpus")}
                needs["address"] = given.pop("address", None)
                given["backend"] = backend_of(given["backend"], **needs)
            with trusting(given.pop("trust_code", False)):
                print(command(**given))

        return with_options(shared, backend="local", trust_code=False)(wrapper)

    return decorated
