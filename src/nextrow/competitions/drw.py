"""DRW Crypto Market Prediction: one series of minutes, and a shuffled test with no time."""

from nextrow.competitions.api import Submission
from nextrow.competitions.competition import Competition
from nextrow.datasets.synthetic import competition_files

_QUANTITIES = ("bid_qty", "ask_qty", "buy_qty", "sell_qty", "volume")

COMPETITION = Competition(
    slug="drw-crypto-market-prediction",
    title="DRW",
    columns=(*_QUANTITIES, "X1"),
    train_file="train.parquet",
    data={
        "day": "timestamp",
        "target": "label",
        "features": (*_QUANTITIES, "X[0-9]*"),
        "horizon": 1,
        "protocol": "rows",
    },
    metric="pearson",
    config={
        "validation": {"gap": 2},
        "models": {"ridge": {"kind": "ridge"}, "lightgbm": {"kind": "lightgbm", "rounds": 200}},
    },
    submission=Submission("submission.csv", ("ID",), "prediction"),
    is_shuffled=True,
    stand_in=competition_files.drw,
)
