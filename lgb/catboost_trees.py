"""CatBoost's symmetric trees.

python lgb/catboost_trees.py [DATA] [KEY=VALUE ...]
"""

from nextrow import CatBoost
from utils import train

train(
    CatBoost(
        rounds=300,
        patience=30,  # trees without a better loss on the stopping days
        learning_rate=0.05,
        depth=6,
        feature_share=0.3,
        row_share=0.8,
        l2=10,
        n_bins=63,
        one_booster=True,  # on the mean of the returns' labels
        objective=None,  # or your own: (target, output) -> (gradient, curvature)
        gpu=False,
        params={"random_strength": 1},  # any of CatBoost's own
    )
)
