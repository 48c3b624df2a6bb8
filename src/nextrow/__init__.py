"""From a table of trading opportunities to a validated ensemble that answers one row at a time.

Names are imported when first used, so that `import nextrow` loads no framework.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
