"""Replay a bundle, a `predict` function or somebody's kernel script through a simulator."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nextrow.competitions.competition import Competition
from nextrow.competitions.opening import Dataset, main_table, open_dataset
from nextrow.competitions.registry import (
    CompetitionSource,
    competition_metrics,
    competition_of,
)
from nextrow.datasets.playback import Feeder, Played, play
from nextrow.datasets.schema import DataOptions
from nextrow.engine.bundle import Bundle, load_bundle
from nextrow.engine.errors import SettingsError
from nextrow.engine.serving import new_session
from nextrow.io.files import PathLike
from nextrow.io.sources import open_table
from nextrow.kaggle.day_ranges import Days, rows_of_days
from nextrow.kaggle.gateway import Gateway, Predict
from nextrow.kaggle.history import like, start_of
from nextrow.kaggle.outcome import Outcome, decided, judge
from nextrow.kaggle.scripts import play_function, play_script
from nextrow.kaggle.shuffled import answer_shuffled
from nextrow.kaggle.simulator import Out, Simulator
from nextrow.kaggle.submission import rules_for, usual_metric
from nextrow.metrics.metric import Metric
from nextrow.metrics.registry import find_metric


def replay(
    bundle: Bundle | PathLike,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    metric: Metric | str | None = None,
    competition: CompetitionSource = None,
    trust_code: bool = False,
    **options: Any,
) -> Outcome:
    """Serve a bundle some days, warmed on all earlier ones, and score and time its answers.

    A competition's bundle is served through a copy of its API, by the code that its kernel runs.

    Parameters
    ----------
    bundle : Bundle or path
        A bundle, or its folder or its run's.
    data : path, data frame or DayStore
        It is read with the column names that the bundle was trained with.
    days : str, int, range or (first, last), optional
        Play only these, such as "490-499".
    out : path, optional
        By default, the competition's submission file. None writes nothing.
    metric : str or Metric, optional
        By default, the bundle's own. One that you wrote must be given again.
    competition : slug, .py file or Competition, optional
        By default, the bundle's own. One that you wrote must be given again.

    Examples
    --------
    >>> import pandas as pd, nextrow
    >>> from sklearn.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [0, 1])
    >>> bundle = nextrow.make_bundle({"line": [model]}, ["x"])
    >>> rows = pd.DataFrame({"date": 0, "weight": 1, "x": [0.9, 0.1]})
    >>> replay(bundle, rows, out=None).answer.tolist()
    [1, 0]
    """
    bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle, trust_code=trust_code)
    entered = competition_of(bundle, competition)
    if entered and entered.is_shuffled and (table := _undated(data, entered, bundle)):
        return answer_shuffled(bundle, table, entered, out)
    reading = DataOptions.parse(options, "the data options")
    dataset = open_dataset(data, reading, entered, like(bundle))
    store, scoring = dataset.store, _metric_of(bundle, metric, entered)
    rows, is_entry = rows_of_days(store, days), entered and not entered.misfit(bundle)
    rules = entered if entered and is_entry else rules_for(like(bundle), scoring, bundle.decision)
    rules = replace(rules, metric=scoring, decision=bundle.decision)
    if not is_entry:
        rules = replace(rules, api=None, limit=entered.limit if entered else None)
    simulator = Simulator(dataset._replace(competition=rules), rows, out)
    # An API for single rows takes only answers, and another metric may need the scores too.
    if is_entry and entered and entered.api and scoring.name == entered.scoring.name:
        played = _through_api(bundle, dataset, rows, simulator)
    else:
        played = play(bundle, store, rows)
        simulator.finish(played.answer, played.seconds)
    assert simulator.outcome is not None
    return _judged(simulator.outcome, bundle, dataset, rows, scoring, played)


def _undated(data: Any, competition: Competition, bundle: Bundle) -> Any:
    source = main_table(data, competition)
    if not (
        hasattr(source, "columns") or (isinstance(source, Path | str) and Path(source).is_file())
    ):
        return None
    table = open_table(source)
    return None if table.find(bundle.schema["day"]) else table


def _metric_of(bundle: Bundle, given: Metric | str | None, entered: Competition | None) -> Metric:
    known = [*([entered.scoring] if entered else []), *competition_metrics()]
    try:
        return find_metric(given or bundle.metric or usual_metric(like(bundle)), known)
    except SettingsError:
        if given:
            raise
        # A bundle holds no code for a metric. The card names the one that stood in for it.
        return find_metric("utility" if bundle.decision.kind == "trade" else "r2")


def _through_api(bundle: Bundle, dataset: Dataset, rows: slice, simulator: Simulator) -> Played:
    rules, scores, frozen = simulator.rules, [], []
    assert rules.api is not None
    Feeder(bundle, dataset.store)  # it refuses data that does not fit the bundle
    for name in rules.api.ships:
        dataset.files.path(name)
    start = start_of(bundle, dataset.store, rows.start)
    session = new_session(bundle, rules.key_names, start, dataset.files.folder)
    respond = rules.api.respond

    def predict(*frames: Any) -> Any:
        answer = respond(session, *frames)
        if bundle.in_steps:
            scores.append(session.score)
            frozen.append(session.frozen)
        return answer

    outcome = play_function(predict, simulator)
    score, unlearned = (np.concatenate(parts or [np.zeros(0)]) for parts in (scores, frozen))
    if np.isnan(unlearned).any():  # models that learn as a whole keep no frozen copy
        unlearned = play(bundle.frozen(), dataset.store, rows, timed=False).score
    return Played(score, outcome.answer, unlearned, np.zeros(0))


def _judged(
    outcome: Outcome, bundle: Bundle, dataset: Dataset, rows: slice, metric: Metric, played: Played
) -> Outcome:
    store, has_scores = dataset.store, len(played.score) > 0
    frozen = decided(bundle.decision, store, rows, played.frozen) if bundle.updates else None

    def card_from(first: int) -> Any:
        pair = None if frozen is None else (played.frozen[first:], frozen[first:])
        score = played.score[first:] if has_scores else None
        return judge(store, np.r_[rows][first:], metric, outcome.answer[first:], score, pair)

    seen, card = bundle.last_day_seen, card_from(0) if has_scores else outcome.all_days
    n_seen = 0 if seen is None else int(np.searchsorted(store.date[rows], seen, "right"))
    return replace(
        outcome,
        all_days=card,
        out_of_sample=None if seen is None else card_from(n_seen) if n_seen else card,
        frozen=played.frozen if has_scores else None,
        bundle=bundle,
    )


def replay_predict(
    predict: Predict,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    warm_days: int = 0,
    competition: CompetitionSource = None,
    **options: Any,
) -> Outcome:
    """Call your own `predict` for each step, as Kaggle's gateway would, and score its answers.

    Parameters
    ----------
    predict : function
        It takes the competition's frames. For a table of none, those are `test` and `lags`.
    data, days, out, competition
        As in `replay`. By default, the competition is recognised from the data.
    warm_days : int
        Play this many earlier days first, with `is_scored` false.

    Examples
    --------
    >>> import polars as pl
    >>> keys = {"date_id": [0, 1], "time_id": 0, "symbol_id": 0, "weight": 1}
    >>> data = pl.DataFrame({**keys, "feature_00": [1.0, 2.0], "responder_6": [2.0, 4.0]})
    >>> def predict(test, lags):
    ...     return test.select("row_id", responder_6="feature_00")
    >>> replay_predict(predict, data, out=None).r2
    0.75
    """
    simulator = _simulator(data, days, out, warm_days, competition, options)
    return Gateway(simulator).run(predict)


def replay_script(
    script: PathLike,
    data: Any,
    days: Days = None,
    *,
    out: Out = True,
    warm_days: int = 1,
    competition: CompetitionSource = None,
    **options: Any,
) -> Outcome:
    """Run a kernel script as it is, with a simulator in the place of the competition's module.

    Parameters
    ----------
    script : path
    data, days, out, competition
        As in `replay`. By default, the competition is recognised from the data.
    warm_days : int
        Before chosen `days`, the script is played this many earlier ones, which are not scored.

    Examples
    --------
    >>> import pandas as pd, tempfile
    >>> folder = tempfile.TemporaryDirectory()
    >>> script = Path(folder.name, "kernel.py")
    >>> _ = script.write_text(
    ...     "import janestreet; env = janestreet.make_env()\\n"
    ...     "for test_df, pred_df in env.iter_test(): env.predict(pred_df)"
    ... )
    >>> rows = pd.DataFrame({"date": 0, "weight": 1, "feature_0": [0.9, 0.1]})
    >>> replay_script(script, rows, out=None).action.tolist()
    [1, 1]
    >>> folder.cleanup()
    """
    if not Path(script).is_file():
        raise SettingsError(f"{script}: no such file")
    simulator = _simulator(data, days, out, warm_days, competition, options)
    return play_script(Path(script), simulator)[0]


def _simulator(
    data: Any, days: Days, out: Out, warm_days: int, competition: CompetitionSource, options: Any
) -> Simulator:
    dataset = open_dataset(data, DataOptions.parse(options, "the data options"), competition)
    return Simulator(dataset, rows_of_days(dataset.store, days), out, warm_days)
