"""Which of a table's columns are features."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from nextrow.datasets.label_columns import is_named_like_a_label
from nextrow.datasets.schema import DataOptions
from nextrow.engine.columns import column_key, natural_order, some_of
from nextrow.io.table import Table, is_saved_index


class Choice(NamedTuple):
    """`exact` are the features that the user spelled out, and that are never second-guessed."""

    features: tuple[str, ...]
    exact: frozenset[str]
    notes: tuple[str, ...] = ()
    inputs_only: tuple[str, ...] = ()


def how_to_settle(column: str) -> str:
    return (
        f"add '!{column}' to --features to leave it out, or its exact name if it is known when "
        "the row is"
    )


def choose_features(
    table: Table, asked: Sequence[str], usual: str, reserved: set[str], labels: Sequence[str]
) -> Choice:
    """Take what was asked for, or else the `usual` pattern, less each name that follows a "!"."""
    unwanted = [name[1:] for name in asked if name.startswith("!") and not table.find(name)]
    patterns = [name for name in asked if not (name.startswith("!") and name[1:] in unwanted)]
    exact = frozenset(name for name in patterns if not _is_pattern(table, name))
    left_out = {*map(column_key, named_features(table, unwanted, set(), skip_returns=False))}
    left_out -= {*map(column_key, exact)}
    if not patterns and not _matches(table, usual).keys() - reserved:
        raise table.error(
            f"no column is called {usual}; name the features with --features, such as "
            f"--features 'a,b,lag_*' (it has {some_of(table.columns)})"
        )
    found = named_features(table, patterns or [usual], reserved)
    features = [name for name in found if column_key(name) not in left_out]
    if not patterns and usual != "*":
        features = [*map(column_key, features)]
    keys = {*map(column_key, exact)}
    suspects = [
        name
        for name in features
        if column_key(name) not in keys and is_named_like_a_label(name, labels)
    ]
    if suspects and patterns:
        cause = "a pattern takes it for a feature, but it is named like a label"
        raise table.error(f"{cause}; {how_to_settle(suspects[0])}", column=suspects[0])
    note = f"Left out of the features, as they are named like labels: {some_of(suspects, 12)}."
    kept = tuple(name for name in features if name not in suspects)
    if not kept:
        raise table.error("no column is left to be a feature; name them with --features")
    exact = frozenset(name for name in kept if column_key(name) in keys)
    return Choice(kept, exact, (note,) if suspects else ())


def with_inputs(
    table: Table,
    options: DataOptions,
    usual: str,
    reserved: set[str],
    labels: Sequence[str],
    weight: str,
) -> Choice:
    """The features, and after them any other columns that formulas read, such as the weight."""
    asked, found = options.features or (), dict[str, str]()
    for name in options.inputs or ():
        matches = _matches(table, name) if _is_pattern(table, name) else {column_key(name): name}
        for key in sorted(matches.keys() - (reserved - {column_key(weight)}), key=natural_order):
            column = table.find(key)
            if column and not is_named_like_a_label(column, labels):
                found[key] = column
            elif column and matches[key] == name and key not in map(column_key, asked):
                cause = "a formula reads it, but it is named like a label; if it is known when the"
                raise table.error(f"{cause} row is, name it in --features", column=column)
    has_none = asked == ("!*",) or not (asked or _matches(table, usual).keys() - reserved)
    choice = Choice((), frozenset())
    if not (found and has_none):
        choice = choose_features(table, asked, usual, reserved, labels)
    taken = {*map(column_key, choice.features)}
    added = tuple(column for key, column in found.items() if key not in taken)
    return choice._replace(features=choice.features + added, inputs_only=added)


def named_features(
    table: Table, patterns: Sequence[str], reserved: set[str], *, skip_returns: bool = True
) -> tuple[str, ...]:
    """The columns that these names and patterns give, in that order."""
    features: dict[str, str] = {}
    for pattern in patterns:
        if column_key(pattern) in reserved:
            raise table.error("a feature cannot be the day, weight, id or a return", column=pattern)
        if not _is_pattern(table, pattern):
            table.require([pattern])
            features.setdefault(column_key(pattern), pattern)
            continue
        matches = _matches(table, pattern)
        # The competitions' other returns are left out with no need to say so.
        returns = {key for key in matches if re.fullmatch("resp(onder)?(_.*)?", key)}
        keys = matches.keys() - reserved - (returns if skip_returns else set())
        if not keys:
            raise table.error(f"no feature matches {pattern!r} (it has {some_of(table.columns)})")
        for key in sorted(keys, key=natural_order):
            features.setdefault(key, matches[key])
    return tuple(features.values())


def _is_pattern(table: Table, name: str) -> bool:
    return not table.find(name) and bool(set(name) & set("*?["))


def _matches(table: Table, pattern: str) -> dict[str, str]:
    return {
        column_key(column): column
        for column in table.columns
        if fnmatchcase(column_key(column), column_key(pattern)) and not is_saved_index(column)
    }
