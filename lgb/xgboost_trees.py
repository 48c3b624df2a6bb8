"""XGBoost, with the previous row's features added.

python lgb/xgboost_trees.py [DATA] [KEY=VALUE ...]
"""

from nextrow import XGBoost
from utils import train

train(XGBoost(depth=4, rounds=300, transforms=["lag"]))
