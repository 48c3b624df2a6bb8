"""Order-book timing: from raw events to one-second bars, and to a backtest after costs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
