from .agent import Agent, Recommendation, load_agent
from .config import TraderConfig
from .environment import TradingEnv
from .stretches import split_tape
from .study import train
from .synthetic import synthetic_tape
from .tape import Tape, read_tape

__all__ = [
    "Agent",
    "Recommendation",
    "Tape",
    "TraderConfig",
    "TradingEnv",
    "load_agent",
    "read_tape",
    "split_tape",
    "synthetic_tape",
    "train",
]
