"""From whatever the user has to a day store, and the competition that it belongs to."""

import inspect
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from nextrow.competitions.competition import Competition
from nextrow.competitions.files import SYNTHETIC, Files
from nextrow.competitions.registry import (
    COMPETITIONS,
    CompetitionSource,
    find_competition,
    recognise,
)
from nextrow.datasets.prepare import open_store
from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore, read_store
from nextrow.datasets.store_files import MANIFEST
from nextrow.engine.errors import DataError, NextrowError
from nextrow.io.files import cache_folder, creating, digest, digest_of_text, source_digest
from nextrow.io.sources import content_digest, open_table

# Whoever gives a column another of these roles is not working on the competition.
_ROLES = {"day", "time", "symbol", "target", "returns", "price", "protocol"}
_SYNTHETIC_NOTE = "The data is a synthetic stand-in, so no figure here is a competition score."
_OTHER_ENDINGS = (".csv.zip", ".csv.gz", ".parquet", ".feather")


class Dataset(NamedTuple):
    store: DayStore
    competition: Competition | None
    files: Files


def load_data(data: Any, *, competition: CompetitionSource = None, **options: Any) -> DayStore:
    """Read a table or daily prices into a day store, or find the one already made from it.

    Parameters
    ----------
    data : path, data frame or DayStore
        A CSV, parquet or feather file, a folder of them, a competition's folder, or a day store's.
    competition : slug, .py file or Competition, optional
        Whose layout the data has. By default, it is recognised from the columns.
    **options
        `target` or `returns`, `day`, `time`, `symbol`, `weight`, `features` and the other keys of
        `DataOptions`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": [1, 1, 2], "ticker": ["B", "A", "A"], "x": 0.5, "y": 0.1})
    >>> store = load_data(table, target="y")
    >>> store.schema.features, store.symbols
    (('x',), ['A', 'B'])
    """
    return open_data(data, DataOptions.parse(options, "the data options"), competition)[0]


def open_data(
    data: Any, options: DataOptions, competition: CompetitionSource = None
) -> tuple[DayStore, Competition | None]:
    """`open_store`, with what the competition says of its table under the user's own options."""
    return open_dataset(data, options, competition)[:2]


def identify(
    data: Any, options: DataOptions, competition: CompetitionSource = None
) -> Competition | None:
    """The competition that was named, or else the one that the data's header shows."""
    if competition is not None:
        return find_competition(competition)
    if _is_store(data):
        schema = (
            data if isinstance(data, DayStore) else read_store(Path(data), verify=False)
        ).schema
        keys = schema.day, schema.time, schema.symbol, schema.id, schema.weight
        found = recognise([*filter(None, keys), *schema.features])
        is_same = found and schema.in_steps == (found.options.protocol == "batches")
        return found if is_same else None
    tables = (main_table(data, known) for known in COMPETITIONS.values())
    for source in dict.fromkeys(tables) if _is_path(data) else [data]:
        if found := recognise(_header(source, options)):
            given = options.model_dump(include=_ROLES, exclude_none=True)
            return found if given.items() <= found.options.model_dump().items() else None
    return None


def open_dataset(
    data: Any,
    options: DataOptions,
    competition: CompetitionSource = None,
    like: Schema | None = None,
) -> Dataset:
    """`like` is a bundle's schema. It settles the columns, so nothing is recognised."""
    found = None if like and competition is None else identify(data, options, competition)
    if found is None or _is_store(data):
        return Dataset(open_store(data, options, like), found, Files())
    files = Files(main_table(data, found), options)
    source = _rearranged(found, files) if found.read else files.source
    if like is None:
        options = _merged(found, options, source)
    try:
        store = open_store(source, options, like)
    except NextrowError as error:
        if source is files.source:
            raise
        name = f"{files.table().name} (as rearranged)"
        raise DataError(str(error).replace(str(source), name)) from None
    if source is not files.source:
        store = replace(store, name=files.table().name)
    if found.api and found.api.ships and files.folder:
        origin_file(store).parent.mkdir(exist_ok=True)
        origin_file(store).write_bytes(os.fsencode(Path(files.source).absolute()))
    if files.has(SYNTHETIC) or files.has(f"../{SYNTHETIC}"):
        store = replace(store, notes=[_SYNTHETIC_NOTE, *store.notes])
    return Dataset(store, found, files)


def as_trained(data: Any, named: CompetitionSource, slug: str | None) -> Any:
    """A competition's table in the form that a bundle for it reads."""
    competition = find_competition(named) if named else COMPETITIONS.get(slug or "")
    if competition is None or _is_store(data):
        return data
    files = Files(main_table(data, competition))
    return _rearranged(competition, files) if competition.read else files.source


def main_table(data: Any, competition: Competition) -> Any:
    """In the competition's folder, its training table. Anything else is the table itself."""
    if not _is_path(data):
        return data
    usual = Path(data, competition.train_file)
    places = [usual, Path(data, usual.name), *map(usual.with_suffix, _OTHER_ENDINGS)]
    return next((place for place in places if place.exists()), data)


def _header(source: Any, options: DataOptions) -> list[str]:
    if not _is_path(source):
        return [*map(str, getattr(source, "columns", ()))]
    try:
        return open_table(source, options.decimal, options.encoding).columns
    except NextrowError:  # whatever reads it next will say what is wrong
        return []


def _merged(competition: Competition, options: DataOptions, source: Any) -> DataOptions:
    own, given = competition.options, options.model_dump(exclude_none=True)
    usual = own.model_dump(exclude_none=True)
    table = open_table(source, options.decimal, options.encoding)
    if own.target and (options.returns or not table.find(own.target[0])):
        del usual["target"]
    if own.id and not table.find(own.id):
        del usual["id"]
    if own.inputs:
        given["inputs"] = (*own.inputs, *(options.inputs or ()))
    return DataOptions.parse(usual | given, "the data options")


def _rearranged(competition: Competition, files: Files) -> Path:
    """What `read` makes of the files, kept in the cache since it may take long."""
    assert competition.read is not None
    beside = [files.path(name) for name in competition.side_files if files.has(name)]
    code = "".join(inspect.findsource(competition.read)[0]), source_digest("io", "competitions")

    def content() -> str:
        table = files.table()
        return digest_of_text(content_digest(files.source, table), digest(*beside), table.decimal)

    before = content()
    folder = cache_folder() / "rearranged" / digest_of_text(before, *code)
    if not folder.exists():
        with creating(folder) as draft:
            competition.read(files).write_parquet(draft / "table.parquet")
            if content() != before:
                raise DataError(f"{files.folder}: its files changed while they were read")
    return folder / "table.parquet"


def origin_file(store: DayStore) -> Path:
    """Where the cache notes which table a store was made from, for an API that ships its files."""
    return cache_folder() / "origins" / store.fingerprint


def _is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def _is_store(data: Any) -> bool:
    return isinstance(data, DayStore) or (_is_path(data) and Path(data, MANIFEST).is_file())
