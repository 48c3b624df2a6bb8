"""Ridge regression: the linear baseline, which takes seconds.

python lgb/ridge.py [DATA] [KEY=VALUE ...]
"""

from nextrow import Ridge
from utils import train

train(
    Ridge(
        penalty=None,  # the stopping days choose it
        transforms=["past_day_mean"],
    )
)
