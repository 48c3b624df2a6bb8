"""Forecast a panel's missing targets, and share out a budget by the forecast."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
