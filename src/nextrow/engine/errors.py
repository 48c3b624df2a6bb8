"""Errors whose message is meant for the user, and is shown without a traceback."""


class NextrowError(ValueError):
    """Something that the user can put right. The message says what, where and how."""


class UnsupportedModelError(NextrowError):
    """A model uses an operation that the engine lacks."""


class BundleError(NextrowError):
    """A bundle is missing, damaged, or from a later release."""
