"""What the scripts and notebooks share: the workspace's paths, the plot style, and arguments."""

import os
import sys
from pathlib import Path

import nextrow

ROOT = Path(__file__).resolve().parent
DATA, MODELS = ROOT / "data", ROOT / "models"
# Set when the notebooks are executed only to check them.
SMALL = bool(os.environ.get("NEXTROW_SMALL"))


def out(name):
    """A folder under models/, as a relative path: a saved notebook should show no home folder."""
    return Path(os.path.relpath(MODELS / ("small" if SMALL else "") / name))


def stand_in():
    """The synthetic stand-in's file, which is made the first time."""
    path = Path(os.path.relpath(DATA / ("stand-in-small.parquet" if SMALL else "stand-in.parquet")))
    sizes = {"days": 100, "rows": 6000, "signal": 6} if SMALL else {}
    return path if path.exists() else nextrow.make_stand_in(path, **sizes)


def use_plot_style():
    """Make plots look like the report's."""
    import matplotlib

    from nextrow.report.plots import STYLE

    matplotlib.rcParams.update(STYLE | {"figure.figsize": (8, 2.8), "figure.dpi": 80})


def train(model):
    """Run one model for a script whose arguments are [DATA] [KEY=VALUE ...].

    The model and its folder under models/ are named after the script.
    """
    name, arguments = Path(sys.argv[0]).stem, sys.argv[1:]
    data = arguments.pop(0) if arguments and "=" not in arguments[0] else None
    try:
        config = {"models": {name: model}}
        print(nextrow.run(data, out=MODELS / name, config=config, overrides=arguments))
    except nextrow.NextrowError as error:
        sys.exit(f"Error: {error}")
