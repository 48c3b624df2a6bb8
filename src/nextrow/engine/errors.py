"""Errors whose message is meant for the user, and is shown without a traceback."""


class NextrowError(ValueError):
    """Something that the user can put right. The message says what, where and how."""


class DataError(NextrowError):
    """A table cannot be read, or cannot be used as it was described."""


class SettingsError(NextrowError):
    """A config, an option or an argument is unknown, out of range or at odds with another."""


class TrainingError(NextrowError):
    """A job failed."""


class DivergedError(TrainingError):
    """A model's loss or predictions stopped being finite."""


class ParityError(NextrowError):
    """What the engine serves is not what was validated."""


class UnsupportedModelError(NextrowError):
    """A model uses an operation that the engine lacks."""


class BundleError(NextrowError):
    """A bundle is missing, damaged, or from a later release."""
