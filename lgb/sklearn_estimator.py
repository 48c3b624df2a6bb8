"""Any scikit-learn estimator, through the same folds into the same bundle.

python lgb/sklearn_estimator.py [DATA] [KEY=VALUE ...]
"""

from sklearn.ensemble import ExtraTreesClassifier

from nextrow import Estimator
from utils import train

train(
    Estimator(
        estimator=ExtraTreesClassifier(50, min_samples_leaf=200, max_samples=0.3, bootstrap=True),
        transforms=["past_day_mean"],
        targets={"returns": ["resp"]},  # a copy is fitted for each
    )
)
