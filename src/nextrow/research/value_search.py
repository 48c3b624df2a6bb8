"""Search any settings for the best score, starting from those that the user has now."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import optuna

from nextrow.io.files import digest_of_text
from nextrow.research.search import Sampler, ended_trials, search
from nextrow.research.space import Range, Space, suggest


class Tried(NamedTuple):
    values: dict[str, Any]
    figures: dict[str, float]


def search_values(
    judge: Callable[[dict[str, Any]], dict[str, float]],
    space: Space,
    usual: Mapping[str, Any],
    folder: Path,
    key: str,
    n_trials: int,
    *,
    sampler: Sampler = "tpe",
    seed: int = 0,
) -> list[Tried]:
    """Maximise the first figure that `judge` gives. The first trial has the `usual` values.

    `key` is a digest of all that `judge` depends on, and a second call with it goes on.
    """
    first: dict[str, Any] = {}
    for name, span in (space := dict(space)).items():
        if not isinstance(span, Range):
            space[name], first[name] = [usual[name], *(v for v in span if v != usual[name])], 0
        elif usual[name] is not None:
            first[name] = usual[name]

    def objective(trial: optuna.Trial) -> float:
        figures = judge(values := suggest(trial, space))
        trial.set_user_attr("tried", [values, figures])
        return next(iter(figures.values()))

    key = digest_of_text(key, repr(space), sampler)
    # Optuna warns of a usual value that lies outside its range, and rightly tries it all the same.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Fixed parameter")
        study = search(objective, folder, key, n_trials, sampler=sampler, seed=seed, first=[first])
    return [Tried(*trial.user_attrs["tried"]) for trial in ended_trials(study)]
