"""Daily figures, and intervals on their differences."""

from nextrow.metrics.skill import mean_test


def daily_auc(frame, column="score"):
    """The Mann-Whitney form, for all days at once."""
    up, days = frame["resp"] > 0, frame["date"]
    n_up, n_down = up.groupby(days).sum(), (~up).groupby(days).sum()
    rank_sum = frame[column].groupby(days).rank().where(up, 0).groupby(days).sum()
    return ((rank_sum - n_up * (n_up + 1) / 2) / (n_up * n_down)).dropna().to_numpy()


def with_interval(daily, scale=1, digits=1):
    mean, low, high, _ = (scale * value for value in mean_test(daily))
    return f"{mean:+.{digits}f} ± {(high - low) / 2:.{digits}f}"
