from . import plots as plots
from .backtesting import backtest as backtest
from .bars import book_at as book_at
from .building import build_features as build_features
from .searching import search as search
from .settings import StudySettings as StudySettings
from .synth import make_feed as make_feed
