"""The commands that train, search, compare and audit."""

import runpy
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import nextrow
from nextrow.cli.job_options import Address, Backend, JobCpus, JobGpus, Workers, backend_of
from nextrow.cli.options import AsJson, Formulas, Sets, TrustCode, formula_pairs, with_data_options
from nextrow.engine.errors import NextrowError

app = typer.Typer()

Data = Annotated[
    Path | None, Argument(help="A table, or daily prices.", show_default="the stand-in")
]
Preset = Annotated[
    str | None, Option(help="A built-in config.", show_default="a competition's, or quick")
]
Config = Annotated[Path | None, Option(help="A TOML config, instead of a preset.")]
Out = Annotated[
    Path | None, Option(help="The folder for the results.", show_default="under models/")
]
Folders = Annotated[
    list[Path] | None, Argument(help="Runs, or folders that hold them.", show_default="models")
]
MetricName = Annotated[
    str | None,
    Option(
        help="utility, auc, r2, rmse, mae, ic, rank_ic, pearson, sharpe, or yours as FILE.py:NAME.",
        show_default="the competition's, else utility or r2",
    ),
]
TrustConfig = Annotated[
    bool, Option("--trust-code", help="Import the Python code that the config names.")
]


@app.command()
@with_data_options
def run(
    data: Data = None,
    preset: Preset = None,
    config: Config = None,
    overrides: Sets = None,
    formula: Formulas = None,
    out: Out = None,
    metric: MetricName = None,
    refit_all: Annotated[
        bool, Option("--refit-all", help="Keep no hold-out, and refit on all days.")
    ] = False,
    workers: Workers = None,
    backend: Backend = "local",
    address: Address = None,
    job_cpus: JobCpus = None,
    job_gpus: JobGpus = None,
    trust_code: TrustConfig = False,
    **options: Any,
) -> None:
    """Train, validate and bundle an ensemble, and replay its hold-out as it would be served."""
    options |= _recipe(preset, config, overrides, formula, workers, trust_code)
    options["backend"] = backend_of(backend, address=address, cpus=job_cpus, gpus=job_gpus)
    print(nextrow.run(data, out=out, refit_all=refit_all, metric=own_metric(metric), **options))


@app.command()
def preset(
    name: Annotated[str | None, Argument(show_default="list them")] = None, overrides: Sets = None
) -> None:
    """Print a preset as TOML, to edit and give to --config."""
    from nextrow.experiment.config import PRESETS, load_config

    if name:
        print(load_config(name, overrides=overrides or ()).to_toml(), end="")
        return
    for known, path in PRESETS.items():
        print(f"{known:<23}{path.read_text().splitlines()[0].removeprefix('# ')}")


@app.command()
def runs(
    folders: Folders = None,
    against: Annotated[
        str | None, Option(help="The run to pair with.", show_default="the best out of fold")
    ] = None,
    holdout: Annotated[bool, Option("--holdout", help="Pair hold-outs, and not folds.")] = False,
    as_json: AsJson = False,
) -> None:
    """List runs, and compare them day by day."""
    from nextrow.research.comparison import compare_runs, comparison_text

    table = compare_runs(folders or "models", against=against, holdout=holdout)
    print(table.to_json(orient="index", indent=1) if as_json else comparison_text(table, holdout))


@app.command()
@with_data_options
def tune(
    data: Data = None,
    model: Annotated[
        str | None, Option(help="One of the config's, or any kind.", show_default="its first")
    ] = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="Such as l2=0.1..100, or a TOML list of choices."),
    ] = None,
    trials: Annotated[int, Option(help="In all, with those of earlier commands.")] = 20,
    metric: MetricName = None,
    seed: Annotated[int, Option(help="The sampler's.", min=0)] = 0,
    preset: Preset = None,
    config: Config = None,
    overrides: Sets = None,
    formula: Formulas = None,
    out: Out = None,
    workers: Workers = None,
    backend: Backend = "local",
    address: Address = None,
    job_cpus: JobCpus = None,
    job_gpus: JobGpus = None,
    trust_code: TrustConfig = False,
    **options: Any,
) -> None:
    """Search one model's settings on the folds, and write the winner as a config."""
    options |= _recipe(preset, config, overrides, formula, workers, trust_code)
    options["backend"] = backend_of(backend, address=address, cpus=job_cpus, gpus=job_gpus)
    options |= {"vary": vary or (), "n_trials": trials, "metric": own_metric(metric), "seed": seed}
    print(nextrow.tune(data, model, out, **options))


@app.command()
def select(
    folders: Folders = None,
    budget: Annotated[
        float | None, Option(help="Microseconds a row, on this machine.", show_default="none")
    ] = None,
    out: Annotated[Path, Option(help="The folder for the results.")] = Path("models/selected"),
    data: Annotated[Path | None, Option(help="The runs' data, if it has left the cache.")] = None,
    metric: MetricName = None,
    trust_code: TrustCode = False,
) -> None:
    """Choose members, blend and threshold from finished runs, within a time a row."""
    options: dict[str, Any] = {"budget_us": budget, "metric": own_metric(metric), "data": data}
    print(nextrow.select(folders or "models", out, trust_code=trust_code, **options))


@app.command()
@with_data_options
def audit(
    data: Data = None,
    transform: Annotated[
        str | None, Option(metavar="FILE.py:NAME", help="Your function from a frame to features.")
    ] = None,
    preset: Preset = None,
    config: Config = None,
    overrides: Sets = None,
    formula: Formulas = None,
    out: Out = None,
    workers: Workers = None,
    trust_code: TrustConfig = False,
    **options: Any,
) -> None:
    """Look for look-ahead and leaked targets. The exit status is 1 if any is found."""
    options |= _recipe(preset, config, overrides, formula, workers, trust_code)
    result = nextrow.audit(
        data, _named("--transform", transform) if transform else None, out, **options
    )
    print(result)
    raise typer.Exit(int(bool(result.metrics["findings"])))


@app.command()
@with_data_options
def importance(
    data: Data = None,
    rows: Annotated[int, Option(help="At most this many validation rows.")] = 20_000,
    repeats: Annotated[int, Option(help="Shuffles of each feature.")] = 3,
    metric: MetricName = None,
    preset: Preset = None,
    config: Config = None,
    overrides: Sets = None,
    formula: Formulas = None,
    out: Out = None,
    workers: Workers = None,
    trust_code: TrustConfig = False,
    **options: Any,
) -> None:
    """Rank the features by what the last fold's models lose when each is shuffled."""
    options |= _recipe(preset, config, overrides, formula, workers, trust_code)
    options["metric"] = own_metric(metric)
    print(nextrow.importance(data, out, n_rows=rows, n_repeats=repeats, **options))


def _recipe(
    preset: str | None,
    config: Path | None,
    overrides: list[str] | None,
    formula: list[str] | None,
    workers: int | None,
    trust_code: bool,
) -> dict[str, Any]:
    if preset and config:
        raise NextrowError("give --preset or --config, not both")
    return {
        "preset": preset,
        "config": config,
        "overrides": overrides or (),
        "formulas": formula_pairs(formula) or None,
        "workers": workers,
        "trust_code": trust_code,
    }


def own_metric(name: str | None) -> Any:
    return _named("--metric", name) if name and ":" in name else name


def _named(option: str, place: str) -> Any:
    file, _, name = place.rpartition(":")
    if not Path(file).is_file():
        raise NextrowError(
            f"{option} {place}: give a Python file and a name in it, as FILE.py:NAME"
        )
    # As when the file is run, it may import its neighbours.
    sys.path.insert(0, str(Path(file).resolve().parent))
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise NextrowError(f"{file}: it fails to load: {type(error).__name__}: {error}") from None
    if name not in names:
        raise NextrowError(f"{file}: it does not define {name!r}")
    return names[name]
