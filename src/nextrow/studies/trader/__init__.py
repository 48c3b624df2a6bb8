"""A Transformer trained by PPO to trade one stock, judged beside six baselines."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
