"""The options that say where jobs run."""

from typing import Annotated, Any, Literal

from typer import Option

import nextrow
from nextrow.engine.errors import NextrowError

_JOBS = "Where jobs run"

Workers = Annotated[
    int | None,
    Option(
        help="Jobs at once. 0 runs them in this process, to debug.",
        show_default="one a core",
        rich_help_panel=_JOBS,
    ),
]
Backend = Annotated[
    Literal["local", "ray"], Option(help="Local processes, or a cluster.", rich_help_panel=_JOBS)
]
Address = Annotated[
    str | None, Option(help="Ray's HOST:PORT.", show_default="auto", rich_help_panel=_JOBS)
]
JobCpus = Annotated[
    int | None, Option(help="Ray's cores for each job.", show_default="1", rich_help_panel=_JOBS)
]
JobGpus = Annotated[
    float | None, Option(help="Ray's GPUs for each net.", show_default="0", rich_help_panel=_JOBS)
]


def backend_of(name: str, **needs: Any) -> Any:
    needs = {key: value for key, value in needs.items() if value is not None}
    if name == "local" and needs:
        raise NextrowError("--address, --job-cpus and --job-gpus need --backend ray")
    return nextrow.Ray.parse(needs, "--backend ray") if name == "ray" else name
