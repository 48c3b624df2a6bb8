"""A fingerprint of the part of nextrow, and of the libraries, that a job runs."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from nextrow.io.files import digest, digest_of_text

_PACKAGE = Path(__file__).parents[1]
# Parsing the files would take a tenth of a second in every process.
_IMPORT = re.compile(r"^ *from (nextrow\.[\w.]+|\.\w*) import (\([^)]*\)|.*)", re.MULTILINE)
_DISTRIBUTIONS = {
    "sklearn": ["scikit-learn"],
    "tensorflow": ["tensorflow", "tensorflow-cpu", "keras"],
    "xgboost": ["xgboost", "xgboost-cpu"],
}


@cache
def library_digest(modules: frozenset[str]) -> str:
    """Of these modules of nextrow with all that they import, and of the others' versions."""
    packages = {"numpy", "numba", "scipy", *(name.partition(".")[0] for name in modules)}
    names = sorted(n for p in packages - {"nextrow"} for n in _DISTRIBUTIONS.get(p, [p]))
    versions = [found.version for name in names for found in metadata.distributions(name=name)]
    return digest_of_text(digest(*sorted(imported_files(modules))), *versions)


def imported_files(modules: Iterable[str]) -> set[Path]:
    """The files of nextrow that these modules can import, at their top or in a function."""
    found: set[Path] = set()
    waiting = [file for name in modules for file in _files(name)]
    while waiting:
        if (file := waiting.pop()) not in found:
            found.add(file)
            waiting += _imports(file)
    return found


@cache
def _imports(file: Path) -> list[Path]:
    package, files = ".".join(file.parent.relative_to(_PACKAGE.parent).parts), []
    for source, names in _IMPORT.findall(file.read_text(encoding="utf-8")):
        module = (package + source).rstrip(".") if source.startswith(".") else source
        files += _files(module)
        if _place(module).is_dir():
            files += [f for name in re.findall(r"\w+", names) for f in _files(f"{module}.{name}")]
    return files


def _files(module: str) -> list[Path]:
    if not module.startswith("nextrow."):
        return []
    candidates = _place(module).with_suffix(".py"), _place(module) / "__init__.py"
    return [file for file in candidates if file.is_file()]


def _place(module: str) -> Path:
    return _PACKAGE.joinpath(*module.split(".")[1:])
