"""XGBoost, with the previous row's features added.

python lgb/xgboost_trees.py [DATA] [KEY=VALUE ...]
"""

from nextrow import XGBoost
from utils import train

train(
    XGBoost(
        rounds=300,
        patience=30,  # trees without a better loss on the stopping days
        learning_rate=0.05,
        depth=4,
        min_leaf_rows=200,
        feature_share=0.3,
        row_share=0.8,
        l2=10,
        n_bins=63,
        one_booster=True,  # on the mean of the returns' labels
        objective=None,  # or your own: (target, output) -> (gradient, curvature)
        gpu=False,
        params={"gamma": 0, "colsample_bynode": 1},  # any of XGBoost's own
        transforms=["lag"],
    )
)
