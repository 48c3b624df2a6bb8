"""What the scripts and notebooks share: the workspace's paths, and the plot style."""

from pathlib import Path

import matplotlib

from nextrow.report.plots import STYLE

ROOT = Path(__file__).resolve().parent
DATA, MODELS = ROOT / "data", ROOT / "models"


def use_plot_style() -> None:
    """Make plots look like the report's."""
    matplotlib.rcParams.update(STYLE)
