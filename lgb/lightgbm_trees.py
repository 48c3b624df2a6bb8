"""LightGBM, with missing values left in.

python lgb/lightgbm_trees.py [DATA] [KEY=VALUE ...]
"""

from nextrow import LightGBM
from utils import train

train(LightGBM(n_leaves=15, rounds=300, targets={"softness": 0.2}))
