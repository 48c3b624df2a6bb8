"""Era tournaments, such as Numerai's: train a submission, or judge one."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
