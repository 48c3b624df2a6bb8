"""The better net of Jane Street 2024's 8th place, at an eighth of its width.

python nn/gru_towers.py [DATA] [KEY=VALUE ...]

Four GRUs each learn one auxiliary target, and a linear mix of their answers predicts responder_6.
`nextrow run DATA --preset online-gru` trains the whole solution at its full size.
"""

from nextrow import GRU
from utils import train

LEADING = [f"feature_{j:02}" for j in (4, 5, 6, 7, 19, 36, 45, 51, 54, 56, 59, 60, 66, 70, 71, 72)]

train(
    GRU(
        width=64,
        head_widths=[64, 32],
        towers=True,
        skip=False,
        state="day",
        dropout=0.2,
        epochs=6,
        targets={
            "returns": ["responder_6", "responder_7", "responder_8"],
            "ahead": [
                {"label": "responder_8", "rows": [0, 4]},
                {"label": "responder_6", "rows": [0, 20, 40]},
            ],
        },
        transforms=[
            {"kind": "market", "columns": LEADING},
            {"kind": "rolling", "columns": LEADING, "window": 1000, "statistic": "excess"},
            {"kind": "rolling", "columns": LEADING, "window": 1000, "statistic": "std"},
            "ids",
            "training_mean",
            "standardize",
        ],
    ),
)
