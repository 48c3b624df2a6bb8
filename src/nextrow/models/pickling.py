"""Pickle a model together with the user's code that it needs."""

import io
import pickletools
import re
import sys
from contextlib import ExitStack
from types import CodeType, FunctionType, MethodType
from typing import Any

import cloudpickle

from nextrow.engine.program import Program
from nextrow.user_code import own_modules

_DOTTED_NAME = re.compile(r"[\w.]+")


def pickled(value: Any) -> bytes:
    """What `engine.libraries.unpickled` reads.

    The user's own modules go in by value, since the machine that reads it may not have them.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream, protocol=4)  # the last that Python 3.7 reads
    with ExitStack() as stack:
        for module in {*own_modules().values()}:
            if sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler.dump(value)
    python = "{}.{}".format(*sys.version_info) if pickler.holds_bytecode else ""
    return f"{python}\n".encode() + stream.getvalue()


def packages_named_in(program: Program) -> set[str]:
    """The packages that the program's pickles may import, and some texts that look like one."""
    values = (value for _, each in _pickles(program) for _, value, _ in pickletools.genops(each))
    names = (value for value in values if isinstance(value, str) and _DOTTED_NAME.fullmatch(value))
    return {name.partition(".")[0] for name in names}


def pythons_of(program: Program) -> set[str]:
    """The versions of Python whose bytecode the program's pickles hold."""
    return {python.decode() for python, _ in _pickles(program) if python}


def _pickles(program: Program) -> list[list[bytes]]:
    nodes = (node for node in program.nodes if node.settings.get("format") == "pickle")
    return [node.arrays["stored"].tobytes().split(b"\n", 1) for node in nodes]


class _Pickler(cloudpickle.Pickler):
    holds_bytecode = False

    def reducer_override(self, value: Any) -> Any:
        self.holds_bytecode |= isinstance(value, CodeType)
        if "keras" in sys.modules and isinstance(value, sys.modules["keras"].Model):
            classes = {type(layer).__name__: type(layer) for layer in value._flatten_layers()}
            return _keras_model, (classes, *value.__reduce__())
        if isinstance(value, MethodType) and str(value.__module__).startswith("sklearn."):
            # A pipeline's methods cannot be found by name, so their bytecode would go in.
            return getattr, (value.__self__, value.__name__)
        reduced = super().reducer_override(_without_its_home(value))
        if isinstance(reduced, tuple) and reduced[0].__name__ == "_make_skeleton_class":
            # With its tracking number, loading would overwrite the methods of the user's own class.
            make, (*description, _, extra), *rest = reduced
            return make, (*description, None, extra), *rest
        return reduced


def _without_its_home(value: Any) -> Any:
    """Our own closures go by value and need no nextrow, so they must not seem to come from it."""
    is_closure = isinstance(value, FunctionType) and "<locals>" in value.__qualname__
    if not is_closure or not str(value.__module__).startswith("nextrow."):
        return value
    names = {name: found for name, found in value.__globals__.items() if name[:2] != "__"}
    names["__name__"] = "__main__"
    copy = FunctionType(value.__code__, names, None, value.__defaults__, value.__closure__)
    copy.__kwdefaults__ = value.__kwdefaults__
    return copy


def _keras_model(classes: dict[str, type], load: Any, arguments: tuple[Any, ...]) -> Any:
    """Keras's own pickle names its layers' classes, but cannot find those that it does not have."""
    import keras

    with keras.saving.custom_object_scope(classes):
        return load(*arguments)
