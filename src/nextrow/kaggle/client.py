"""Downloads and pushes, through Kaggle's official client."""

import io
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from nextrow.engine.errors import NextrowError
from nextrow.extras import require
from nextrow.io.files import PathLike, check_replaceable, replacing, staging

_CREDENTIALS = (
    "create an API token at https://www.kaggle.com/settings, and save it as the client's guide "
    "says, or set KAGGLE_USERNAME and KAGGLE_KEY"
)
_POLL_SECONDS, _MOST_POLLS = 5, 120


def download(competition: str, file: str, out: PathLike) -> Path:
    """Fetch one of a competition's files into the folder `out`. Large ones arrive zipped."""
    out, name = Path(out), Path(file).name
    for target in (name, f"{name}.zip"):
        check_replaceable(out / target)
    refusals = {
        403: "Kaggle refused the download: accept the rules at "
        f"https://www.kaggle.com/c/{competition}/rules first",
        404: f"Kaggle has no {file} for {competition}. The 2020 Jane Street data was withdrawn in "
        "2021; bring a copy, or run: nextrow data synth",
    }
    with staging(out) as scratch, _session(refusals) as api:
        inbox = scratch / "inbox"
        api.competition_download_file(competition, file, str(inbox), force=True)
        (fetched,) = (path for path in inbox.rglob("*") if path.is_file())
        with replacing(out / fetched.name) as draft:
            fetched.rename(draft)
    return out / fetched.name


def push(folder: Path, dataset_id: str) -> int:
    """Upload an export's dataset, wait for it, and push its kernel. Returns its version."""
    refusals = {403: "Kaggle refused the push: is --user yours, and have you accepted the rules?"}
    with _session(refusals) as api:
        if _status(api, dataset_id) is None:
            response = api.dataset_create_new(
                str(folder / "dataset"), public=False, convert_to_csv=False
            )
        else:
            response = api.dataset_create_version(
                str(folder / "dataset"), "nextrow", convert_to_csv=False
            )
        if response.error:
            raise NextrowError(f"Kaggle refused the dataset: {response.error}")
        for _ in range(_MOST_POLLS):
            time.sleep(_POLL_SECONDS)
            if (status := _status(api, dataset_id)) in ("ready", "failed"):
                break
        if status != "ready":
            raise NextrowError(
                f"the dataset {dataset_id} is not ready ({status}), so no kernel was pushed"
            )
        response = api.kernels_push(str(folder / "kernel"))
        unmounted = [*response.invalid_dataset_sources, *response.invalid_competition_sources]
        if response.error or unmounted:
            raise NextrowError(
                f"Kaggle refused the kernel: {response.error or f'cannot attach {unmounted}'}"
            )
        return response.version_number


def _status(api: Any, dataset_id: str) -> str | None:
    from requests import HTTPError

    try:
        return api.dataset_status(dataset_id)
    except HTTPError as error:
        if error.response.status_code in (403, 404):
            return None
        raise


@contextmanager
def _session(refusals: Mapping[int, str]) -> Iterator[Any]:
    """An authenticated client. Its errors are reworded, as their text could hold credentials."""
    require("kaggle", "talking to Kaggle")
    import requests

    with redirect_stdout(io.StringIO()):
        from kaggle.api.kaggle_api_extended import KaggleApi
    try:
        api = KaggleApi()
        try:
            with redirect_stdout(io.StringIO()):
                api.authenticate()
        except (SystemExit, ValueError):
            raise NextrowError(f"found no Kaggle credentials; {_CREDENTIALS}") from None
        yield api
    except requests.HTTPError as error:
        status, known = (
            error.response.status_code,
            {401: f"Kaggle rejected the credentials; {_CREDENTIALS}"},
        )
        raise NextrowError(
            {**known, **refusals}.get(status, f"Kaggle answered with HTTP {status}")
        ) from None
    except requests.RequestException as error:
        raise NextrowError(f"cannot reach Kaggle ({type(error).__name__})") from None
