"""Export a bundle as a Kaggle kernel and a private dataset."""

import re
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nextrow.competitions.competition import Competition
from nextrow.competitions.opening import Dataset, open_dataset
from nextrow.competitions.registry import CompetitionSource, competition_of, usual_competition
from nextrow.competitions.stand_ins import make_competition_stand_in
from nextrow.datasets.schema import DataOptions
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import SettingsError
from nextrow.engine.serving import Start
from nextrow.engine.storage import MANIFEST
from nextrow.io.files import PathLike
from nextrow.kaggle.day_ranges import Days, days_before, rows_of_days
from nextrow.kaggle.history import data_of_run, like, start_of
from nextrow.kaggle.kernel import Kernel
from nextrow.kaggle.packaging import kernel_source, write_dataset, write_kernel, write_start
from nextrow.kaggle.rehearsal import last_days, libraries_of, rehearse, require_in_time
from nextrow.report.result import check_outputs, publish

# The dataset's slug adds "-bundle" to the name, and Kaggle allows it 50 characters.
_NAME_RULES = {
    "user": (r"[A-Za-z0-9][\w-]{0,49}", "letters, digits, dashes and underscores"),
    "competition": (r"[A-Za-z0-9][\w-]{0,99}", "the last part of the competition's address"),
    "name": (r"(?=.{5,43}$)[a-z0-9]+(-[a-z0-9]+)*", "5 to 43 small letters, digits and dashes"),
    "image": (r"(gcr\.io/[\w./:@-]+)?", "the form gcr.io/kaggle-images/python@sha256:..."),
}


def export_kernel(
    bundle: Bundle | PathLike,
    user: str,
    out: PathLike,
    *,
    competition: CompetitionSource = None,
    name: str = "nextrow-kernel",
    notebook: bool = False,
    history: Any = None,
    cold: bool = False,
    data: Any = None,
    days: Days = None,
    n_rows: int | None = None,
    limit_hours: float | None = None,
    image: str | None = None,
    trust_code: bool = False,
) -> Kernel:
    """Write `out/kernel` and `out/dataset`, once the kernel has passed a rehearsal.

    Parameters
    ----------
    bundle : Bundle or path
        A bundle, or its folder or its run's.
    user, name : str
        Your Kaggle user name, and the kernel's slug.
    competition : slug, .py file or Competition, optional
        By default, the bundle's own.
    notebook : bool
        Write a notebook and not a script.
    history, cold : optional
        The kernel starts in the state that this data leaves, by default the run's own. With `cold`
        it starts with none.
    data, days : optional
        Rehearse on these, by default the history's last days. With no data, on a stand-in.
    n_rows, limit_hours : optional
        The hidden test's size and time limit. A bundle that would pass the limit is refused.
    image : str, optional
        The Kaggle image to pin, as `gcr.io/kaggle-images/python@sha256:...`.

    Examples
    --------
    >>> kernel = export_kernel("models/first", "your-name", "models/first-kernel")  # doctest: +SKIP
    """
    out, folder = Path(out), None if isinstance(bundle, Bundle) else Path(bundle)
    if (out / "jobs").exists() or (out / MANIFEST).exists():
        raise SettingsError(
            f"{out}: it holds a run or a bundle; give the kernel a folder of its own"
        )
    check_outputs(out, ("kernel", "dataset"))
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    entered = _entered(bundle, competition, n_rows, limit_hours)
    api, limit = entered.api, entered.limit
    assert api is not None
    assert limit is not None
    _check_names(user=user, competition=entered.slug, name=name, image=image or "")
    kernel_id, dataset_id = f"{user}/{name}", f"{user}/{name}-bundle"

    with tempfile.TemporaryDirectory() as temporary:
        scratch, dataset = Path(temporary), Path(temporary, "dataset")
        past, stage = _datasets(bundle, folder, entered, history, data, cold, days, scratch)
        rows = last_days(stage.store, bundle) if days is None else rows_of_days(stage.store, days)
        shipped = [(past or stage).files.path(file) for file in api.ships]
        checksum = write_dataset(dataset, bundle, dataset_id, shipped)
        state = (
            start_of(bundle, past.store, len(past.store), api.repeated_days) if past else Start()
        )
        start = rehearsed = write_start(dataset, state)
        # The kernel's own state serves only a rehearsal on days that the test may repeat too.
        if stage is not past or rows.start < days_before(
            stage.store, len(stage.store), api.repeated_days
        ):
            rehearsed = write_start(dataset, start_of(bundle, stage.store, rows.start))
        source_for = partial(
            kernel_source, entered, checksum=checksum, trust_code=trust_code or folder is None
        )
        hurried = partial(source_for, start=start)
        rehearsal = rehearse(source_for(limit, rehearsed), hurried, bundle, stage, rows, scratch)
        if rehearsed != start:
            rehearsed.unlink()
        kernel = Kernel(
            folder=out,
            kernel=kernel_id,
            dataset=dataset_id,
            competition=entered.slug,
            submission=entered.submission.file,
            protocol=entered.options.protocol,
            n_members=len(bundle.members),
            libraries=libraries_of(bundle),
            last_day_of_history=int(past.store.days[-1]) if past and bundle.remembers else None,
            is_cold=bundle.remembers and not past,
            python=api.python,
            image=image,
            n_rows=limit.n_rows,
            limit_hours=limit.hours,
            projected_hours=require_in_time(rehearsal, limit),
            rehearsal=rehearsal,
        )
        source = source_for(limit, start)
        writers: dict[str, Any] = {
            "kernel": lambda place: write_kernel(
                place, source, notebook, kernel_id, dataset_id, entered.slug, image
            ),
            "dataset": partial(shutil.copytree, dataset),
        }
        publish(out, kernel.metrics, kernel.page(), (), writers)
    return kernel


def _entered(
    bundle: Bundle, named: CompetitionSource, n_rows: int | None, hours: float | None
) -> Competition:
    """The competition, with the limit that the user gave."""
    competition = competition_of(bundle, named) or usual_competition(bundle.in_steps)
    if competition.api is None:
        raise SettingsError(
            f"{competition.slug} takes a file and no kernel; write it with: nextrow replay BUNDLE "
            "TEST_FILE"
        )
    if cause := competition.misfit(bundle):
        raise SettingsError(
            f"no kernel was written: {cause}. Train it on that competition's data, or name the "
            "right one with --competition"
        )
    assert competition.limit is not None
    given: dict[str, Any] = {"n_rows": n_rows, "hours": hours}
    limit = competition.limit._replace(**{k: v for k, v in given.items() if v is not None})
    if limit.n_rows < 1 or not 0 < limit.hours < 1e6:
        raise SettingsError("the number of rows and the time limit must be above zero")
    return replace(competition, limit=limit, decision=bundle.decision)


def _check_names(**names: str) -> None:
    for what, (pattern, rule) in _NAME_RULES.items():
        if not re.fullmatch(pattern, names[what], re.ASCII):
            raise SettingsError(f"the {what} {names[what]!r} will not do for Kaggle; use {rule}")


def _datasets(
    bundle: Bundle,
    folder: Path | None,
    competition: Competition,
    history: Any,
    data: Any,
    cold: bool,
    days: Days,
    scratch: Path,
) -> tuple[Dataset | None, Dataset]:
    """The data that the kernel starts from, if any, and that which it is rehearsed on."""

    def opened(source: Any) -> Dataset:
        return open_dataset(source, DataOptions(), competition, like(bundle))

    if cold and history is not None:
        raise SettingsError("--cold starts with no history; give it or --history, and not both")
    past = opened(history) if history is not None else None
    past = past or (data_of_run(folder, bundle, competition) if folder else None)
    stage = past if data is None else opened(data)
    if past is None and bundle.remembers and not cold:
        raise SettingsError(
            "the bundle's features need earlier rows, and the data that it was trained on was not "
            "found; name it with --history, or give --cold to start with none"
        )
    if stage is None and (days is not None or not competition.stand_in):
        raise SettingsError("there are no rows to rehearse on; --days chooses days of --data")
    if stage is None:
        stage = opened(make_competition_stand_in(competition, scratch / "stand-in", days=3))
        stage = stage._replace(store=replace(stage.store, name="synthetic data"))
    return None if cold else past, stage
