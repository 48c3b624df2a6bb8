"""LightGBM, with missing values left in.

python lgb/lightgbm_trees.py [DATA] [KEY=VALUE ...]
"""

from nextrow import LightGBM
from utils import train

train(
    LightGBM(
        rounds=300,
        patience=30,  # trees without a better loss on the stopping days
        learning_rate=0.05,
        n_leaves=15,
        min_leaf_rows=200,
        feature_share=0.3,
        row_share=0.8,
        l2=10,
        n_bins=63,
        one_booster=True,  # on the mean of the returns' labels
        objective=None,  # or your own: (target, output) -> (gradient, curvature)
        gpu=False,
        params={"extra_trees": False, "lambda_l1": 0},  # any of LightGBM's own
        targets={"softness": 0.2},
    )
)
