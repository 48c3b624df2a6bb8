"""What the scripts and notebooks share: the workspace's paths, the plot style, and arguments."""

import inspect
import os
import re
import sys
from pathlib import Path

import nextrow

ROOT = Path(__file__).resolve().parent
DATA, MODELS = ROOT / "data", ROOT / "models"
# Set when the notebooks are executed only to check them.
SMALL = bool(os.environ.get("NEXTROW_SMALL"))
_RUN_OPTIONS = ("out", "workers", "backend", "refit_all", "metric", "competition", "trust_code")


def out(name):
    """A folder under models/, as a relative path: a saved notebook should show no home folder."""
    return Path(os.path.relpath(MODELS / ("small" if SMALL else "") / name))


def stand_in():
    """The synthetic stand-in's file, which is made the first time."""
    path = Path(os.path.relpath(DATA / ("stand-in-small.parquet" if SMALL else "stand-in.parquet")))
    sizes = {"days": 100, "rows": 6000, "signal": 6} if SMALL else {}
    return path if path.exists() else nextrow.make_stand_in(path, **sizes)


def stand_in_of_steps():
    """The same for the stand-in that has symbols and time steps."""
    path = DATA / "stand-in-steps.parquet"
    sizes = {"days": 150, "rows": 60_000, "signal": 3}
    return path if path.exists() else nextrow.make_stand_in(path, protocol="batches", **sizes)


def use_plot_style():
    """Make plots look like the report's."""
    import matplotlib

    from nextrow.report.plots import STYLE

    matplotlib.rcParams.update(STYLE | {"figure.figsize": (8, 2.8), "figure.dpi": 80})


def train(model, **options):
    """Run one model for a script whose arguments are [DATA] [KEY=VALUE ...], and return the run.

    A key is a setting of the model, as in `epochs=3`; an option of `nextrow.run`, as in `target=y`
    or `workers=0`; or a key of the config, as in `validation.n_folds=2`. The model and its folder
    under models/ are named after the script.
    """
    from nextrow.datasets.schema import DataOptions
    from nextrow.models.sequence.learners import SequenceLearner
    from nextrow.settings import override_pairs

    name, arguments = Path(sys.argv[0]).stem, sys.argv[1:]
    if {"-h", "--help"} & set(arguments):
        print(sys.modules["__main__"].__doc__, inspect.getdoc(type(model)), sep="\n")
        return None
    data = arguments.pop(0) if arguments and not _is_setting(arguments[0]) else None
    if data is None and isinstance(model, SequenceLearner):
        data = stand_in_of_steps()
    try:
        options, overrides = {"out": MODELS / name} | options, {}
        for key, value in override_pairs(arguments).items():
            if key.partition(".")[0] in type(model).model_fields:
                overrides[f"models.{name}.{key}"] = value
            elif key in (*DataOptions.model_fields, *_RUN_OPTIONS):
                options[key] = value
            else:
                overrides[key] = value
        run = nextrow.run(data, config={"models": {name: model}}, overrides=overrides, **options)
    except nextrow.NextrowError as error:
        sys.exit(f"Error: {error}")
    print(run)
    return run


def _is_setting(argument):
    """A path may hold `=` too, as data/year=2020 does."""
    if not re.match(r"[\w.*-]+=", argument) or os.path.lexists(argument):
        return False
    return argument.startswith("out=") or not re.search(r"\.(csv|parquet|feather)\b", argument)
