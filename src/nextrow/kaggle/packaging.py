"""The files of a Kaggle kernel, and of the dataset that holds its bundle."""

import json
import shutil
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from nextrow import engine
from nextrow.engine.bundle import Bundle
from nextrow.engine.storage import MANIFEST
from nextrow.kaggle.competition import Contest


def write_dataset(folder: Path, bundle: Bundle, dataset_id: str) -> str:
    """Returns the bundle's checksum. All files lie side by side, as the client skips folders."""
    bundle.save(folder)
    for source in Path(engine.__file__).parent.glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    metadata = {
        "id": dataset_id,
        "title": dataset_id.split("/")[1],
        "licenses": [{"name": "other"}],
    }
    _write_json(folder / "dataset-metadata.json", metadata)
    return json.loads((folder / MANIFEST).read_bytes())["checksum"]


def kernel_source(contest: Contest, *, checksum: str, is_batched: bool, trust_code: bool) -> str:
    source = files("nextrow.kaggle").joinpath("kernel.py.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, keep_trailing_newline=True, trim_blocks=True)
    return template.render(
        contest=contest, checksum=checksum, is_batched=is_batched, trust_code=trust_code
    )


def write_kernel(
    folder: Path, source: str, notebook: bool, kernel_id: str, dataset_id: str, competition: str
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
