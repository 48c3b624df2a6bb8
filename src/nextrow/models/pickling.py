"""Pickle a model together with the user's code that it needs."""

import io
import sys
from contextlib import ExitStack
from types import CodeType
from typing import Any

import cloudpickle

from nextrow.user_code import own_modules


def pickled(value: Any) -> bytes:
    """What `engine.libraries.unpickled` reads.

    The user's own modules go in by value, since the machine that reads it may not have them.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    with ExitStack() as stack:
        for module in {*own_modules().values()}:
            if sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler.dump(value)
    python = "{}.{}".format(*sys.version_info) if pickler.holds_bytecode else ""
    return f"{python}\n".encode() + stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    holds_bytecode = False

    def reducer_override(self, value: Any) -> Any:
        self.holds_bytecode |= isinstance(value, CodeType)
        if "keras" in sys.modules and isinstance(value, sys.modules["keras"].Model):
            classes = {type(layer).__name__: type(layer) for layer in value._flatten_layers()}
            return _keras_model, (classes, *value.__reduce__())
        reduced = super().reducer_override(value)
        if isinstance(reduced, tuple) and reduced[0].__name__ == "_make_skeleton_class":
            # With its tracking number, loading would overwrite the methods of the user's own class.
            make, (*description, _, extra), *rest = reduced
            return make, (*description, None, extra), *rest
        return reduced


def _keras_model(classes: dict[str, type], load: Any, arguments: tuple[Any, ...]) -> Any:
    """Keras's own pickle names its layers' classes, but cannot find those that it does not have."""
    import keras

    with keras.saving.custom_object_scope(classes):
        return load(*arguments)
