"""What the scripts and notebooks share: the workspace's paths, the plot style, and arguments."""

import os
import sys
from pathlib import Path

import nextrow

ROOT = Path(__file__).resolve().parent
DATA, MODELS = ROOT / "data", ROOT / "models"
# Set when the notebooks are executed only to check them.
SMALL = bool(os.environ.get("NEXTROW_SMALL"))


def use_plot_style():
    """Make plots look like the report's."""
    import matplotlib

    from nextrow.report.plots import STYLE

    matplotlib.rcParams.update(STYLE)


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
