"""Optional libraries."""

from importlib.util import find_spec

from nextrow.engine.errors import NextrowError

_EXTRA_OF = {
    "gymnasium": "trader",
    "numerai_tools": "eras",
    "stable_baselines3": "sb3",
    "talib": "trader",
}


def require(module: str, purpose: str) -> None:
    """Raise, with the install command, unless `module` can be imported. It is not imported."""
    if find_spec(module) is None:
        raise NextrowError(
            f"{purpose} needs {module}; in the nextrow folder, run: "
            f"pip install '.[{_EXTRA_OF.get(module, module)}]'"
        )
