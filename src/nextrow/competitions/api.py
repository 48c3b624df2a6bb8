"""The two kinds of Kaggle's API, and the file that a competition is entered with."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from nextrow.competitions.shown import Shown


class Submission(NamedTuple):
    """The file that a competition scores.

    Parameters
    ----------
    file : str
        Its name, which ends in .csv or .parquet.
    keys : tuple of str
        The columns that name a row. One that the data lacks holds the row's number.
    answer : str, optional
        The column of answers. By default, it has the label's name.
    wide : bool
        Whether it has a line for each day and a column for each symbol instead. `keys` are then
        the day's and the symbol's names.
    must_vary : bool
        Whether a step whose answers are all equal is refused.

    Examples
    --------
    >>> Submission("submission.csv", keys=("row_id",), answer="target").keys
    ('row_id',)
    """

    file: str
    keys: tuple[str, ...]
    answer: str | None = None
    wide: bool = False
    must_vary: bool = False


@dataclass(frozen=True, kw_only=True)
class Api:
    """What both kinds have."""

    module: str
    frames: Callable[[Shown], Iterable[tuple[Any, ...]]]
    respond: Callable[..., Any]
    repeated_days: int = 0
    ships: tuple[str, ...] = ()
    python: str | None = None


@dataclass(frozen=True, kw_only=True)
class IteratorApi(Api):
    """An API of `make_env()`, `iter_test()` and `predict(frame)`, with pandas frames.

    Parameters
    ----------
    module : str
        The name that a kernel imports.
    frames : function
        From a `Shown` to the tuple of frames of each of its steps, the sample submission last.
    respond : function
        From a session and one step's frames to what `predict` takes. Its source goes into the
        kernel, so it must import what it needs within itself.
    repeated_days : int
        The test may begin by repeating up to this many of the last training days.
    ships : tuple of str
        Files of the competition that `respond` reads, through `session.file`.
    python : str, optional
        Such as "3.10", if the module is a binary for that Python alone.

    Examples
    --------
    >>> def frames(shown):
    ...     test = shown.table().to_pandas()
    ...     return shown.each_step(test, test[["row_id"]].assign(y=0.0))
    >>> def respond(session, test, sample):
    ...     return sample.assign(y=session.answer(test))
    >>> IteratorApi(module="contest", frames=frames, respond=respond).module
    'contest'
    """


@dataclass(frozen=True, kw_only=True)
class GatewayApi(Api):
    """An API that calls the kernel's `predict` with Polars frames, through `kaggle_evaluation`.

    Parameters
    ----------
    module, frames, respond, repeated_days, ships, python
        As in `IteratorApi`. `respond` returns what `predict` must.
    server : str
        The class in `module` that is given `predict`.
    call_seconds : float
        The limit for each call after the first.
    sample_file, sample_paths
        Outside the hidden test, the kernel finds the folder that has this file, and gives these
        paths within it to `run_local_gateway`.

    Examples
    --------
    >>> def respond(session, test):
    ...     return test.select("row_id", y=session.answer(test))
    >>> api = GatewayApi(
    ...     module="kaggle_evaluation.contest_inference_server",
    ...     server="ContestInferenceServer",
    ...     frames=lambda shown: shown.each_step(shown.table()),
    ...     respond=respond,
    ... )
    """

    server: str
    call_seconds: float = 300
    sample_file: str = "test.csv"
    sample_paths: tuple[str, ...] = (".",)
