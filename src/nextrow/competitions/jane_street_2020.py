"""Jane Street Market Prediction, 2020: trade or pass, one row at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nextrow.competitions.api import IteratorApi, Submission
from nextrow.competitions.competition import Competition
from nextrow.competitions.shown import Shown
from nextrow.datasets.synthetic import competition_files
from nextrow.report.latency import TimeLimit


def frames(shown: Shown) -> Iterator[tuple[Any, ...]]:
    import pandas as pd

    from nextrow.competitions.old_pandas import RowFrame

    store, rows = shown.store, shown.rows
    values = np.column_stack([store.weight[rows], store.features[rows], store.date[rows]])
    ones, ids = np.ones((len(values), 1), np.int64), pd.Index(store.ts_id[rows], copy=True)
    columns, action = pd.Index(["weight", *store.schema.features, "date"]), pd.Index(["action"])
    for i, test_df in enumerate(RowFrame(values, ids, columns, copy=False).each_row()):
        yield test_df, RowFrame(ones[i : i + 1], test_df.index, action, copy=False)


def respond(session: Any, test_df: Any, pred_df: Any) -> Any:
    pred_df.iat[0, 0] = session.answer(test_df)[0]
    return pred_df


COMPETITION = Competition(
    slug="jane-street-market-prediction",
    title="Jane Street 2020",
    columns=("date", "weight", "feature_0", "feature_129"),
    data={"day": "date", "weight": "weight", "protocol": "rows"},
    sends=tuple(f"feature_{j}" for j in range(130)),
    metric="utility",
    submission=Submission("submission.csv", ("ts_id",), "action"),
    api=IteratorApi(module="janestreet", frames=frames, respond=respond, python="3.7"),
    limit=TimeLimit(n_rows=1_100_000, hours=5, api_seconds=0.003),
    stand_in=competition_files.jane_street_2020,
)
