"""The files of a Kaggle kernel, and of the dataset that holds its bundle."""

import inspect
import json
import shutil
import textwrap
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from nextrow import engine
from nextrow.competitions.api import GatewayApi
from nextrow.competitions.competition import Competition
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import SettingsError
from nextrow.engine.serving import Start
from nextrow.engine.snapshots import write_snapshot
from nextrow.engine.storage import MANIFEST
from nextrow.io.files import digest
from nextrow.report.latency import TimeLimit


def write_dataset(folder: Path, bundle: Bundle, dataset_id: str, more: Iterable[Path] = ()) -> str:
    """Returns the bundle's checksum. All files lie side by side, as the client skips folders."""
    bundle.save(folder)
    for source in (*Path(engine.__file__).parent.glob("*.py"), *more):
        shutil.copyfile(source, folder / source.name)
    metadata = {
        "id": dataset_id,
        "title": dataset_id.split("/")[1],
        "licenses": [{"name": "other"}],
    }
    _write_json(folder / "dataset-metadata.json", metadata)
    return json.loads((folder / MANIFEST).read_bytes())["checksum"]


def write_start(folder: Path, start: Start) -> Path:
    """It is named by its content, so that a kernel finds no other."""
    draft = folder / "start.npz"
    write_snapshot(draft, start)
    return draft.rename(folder / f"start-{digest(draft)[:12]}.npz")


def kernel_source(
    competition: Competition, limit: TimeLimit, start: Path, *, checksum: str, trust_code: bool
) -> str:
    api = competition.api
    assert api is not None
    try:
        respond = textwrap.dedent(inspect.getsource(api.respond)).strip()
    except (OSError, TypeError):
        respond = ""
    if not respond.startswith("def "):
        raise SettingsError(
            f"{competition.slug}: its respond must be a plain function in a file, as the kernel "
            "holds its source"
        )
    source = files("nextrow.kaggle").joinpath("kernel.py.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, keep_trailing_newline=True, trim_blocks=True)
    return template.render(
        api=api,
        is_gateway=isinstance(api, GatewayApi),
        respond=respond,
        names=competition.key_names,
        limit=limit,
        start=start.name,
        checksum=checksum,
        trust_code=trust_code,
    )


def write_kernel(
    folder: Path,
    source: str,
    notebook: bool,
    kernel_id: str,
    dataset_id: str,
    competition: str,
    image: str | None = None,
) -> None:
    folder.mkdir()
    file = folder / ("kernel.ipynb" if notebook else "kernel.py")
    if notebook:
        _write_json(file, _notebook(source))
    else:
        file.write_text(source, encoding="utf-8")
    metadata = {
        "id": kernel_id,
        "title": kernel_id.split("/")[1],
        "code_file": file.name,
        "language": "python",
        "kernel_type": "notebook" if notebook else "script",
        "is_private": True,
        "enable_gpu": False,
        "enable_internet": False,
        "dataset_sources": [dataset_id],
        "competition_sources": [competition],
        # Later versions of the kernel stay on the image that it first ran on.
        "docker_image_pinning_type": "original",
        **({"docker_image": image} if image else {}),
    }
    _write_json(folder / "kernel-metadata.json", metadata)


def _notebook(source: str) -> dict[str, Any]:
    cell = {"cell_type": "code", "execution_count": None, "source": source}
    language = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return {
        "cells": [{**cell, "metadata": {}, "outputs": []}],
        "metadata": {"kernelspec": language},
        "nbformat": 4,
        "nbformat_minor": 4,
    }


def _write_json(file: Path, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=1) + "\n")
