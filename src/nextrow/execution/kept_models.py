"""The library's own model, as a job keeps it for `Run.model`."""

from pathlib import Path
from typing import Any, NamedTuple

from nextrow.engine.errors import NextrowError
from nextrow.engine.libraries import unpickled
from nextrow.execution.code_digests import value_digest
from nextrow.execution.job_inputs import JobInputs
from nextrow.execution.specs import Spec
from nextrow.models.pickling import pickled

_FILE = "model.pickle"


class KeptModel(NamedTuple):
    """`transforms` is a digest, which shows whether the inputs can still be made as they were."""

    spec: Spec
    transforms: str
    native: Any

    def matches(self, inputs: JobInputs) -> bool:
        return self.transforms == _digest(inputs)


def keep_model(folder: Path, spec: Spec, inputs: JobInputs, native: Any) -> None:
    try:
        content = pickled(KeptModel(spec, _digest(inputs), native))
    except Exception as error:  # The job's results do not need it.
        print(f"The model was not kept, since it cannot be pickled: {error}")
    else:
        (folder / _FILE).write_bytes(content)


def open_model(folder: Path) -> KeptModel:
    """This runs a pickle."""
    try:
        return unpickled((folder / _FILE).read_bytes())
    except Exception as error:
        raise NextrowError(
            f"{folder / _FILE}: cannot open the model ({type(error).__name__}: {error}); see the "
            "job's log, or repeat the run"
        ) from error


def _digest(inputs: JobInputs) -> str:
    return value_digest(inputs.transforms.nodes)
