"""From whatever the user has to a day store, built once for each content."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import DayStore, read_store
from nextrow.datasets.store_files import MANIFEST
from nextrow.engine.columns import TIME_ID, column_key
from nextrow.engine.errors import DataError, NextrowError, SettingsError
from nextrow.io.files import cache_folder, creating, digest_of_text, source_digest

if TYPE_CHECKING:
    from nextrow.io.table import Table


def open_store(data: Any, options: DataOptions, like: Schema | None = None) -> DayStore:
    """`like` is a bundle's schema, which stands in for the options that it was trained with."""
    is_path = isinstance(data, str | os.PathLike)
    if isinstance(data, DayStore) or (is_path and (Path(data) / MANIFEST).is_file()):
        store = data if isinstance(data, DayStore) else read_store(Path(data))
        if given := options.model_dump(exclude={"inputs"}, exclude_none=True):
            raise SettingsError(
                f"{store.name}: a day store's columns are settled, so {', '.join(given)} cannot "
                "be set; give the original file instead"
            )
        return store
    signature = _signature(data)
    try:
        return _read(data, options, like, signature)
    except DataError:
        _refuse_change(data, signature)
        raise


def _read(data: Any, options: DataOptions, like: Schema | None, signature: Any) -> DayStore:
    from nextrow.datasets import market_tables
    from nextrow.datasets.forward_returns import ForwardReturns, with_forward_returns
    from nextrow.datasets.roles import find_roles
    from nextrow.io.sources import content_digest, open_table
    from nextrow.io.table import Table

    is_as_trained = like and not options.model_dump(exclude_none=True)
    if like:
        options = DataOptions(**like.price_columns | options.model_dump(exclude_none=True))
    table = data if isinstance(data, Table) else open_table(data, options.decimal, options.encoding)
    is_prices = like.kind == "prices" if like else _holds_prices(table, options)
    labelled = table if is_prices else with_forward_returns(table, options, like)
    roles = None if is_prices else find_roles(labelled, options, like)
    # Other formulas of the same columns need no other store.
    options = options.model_copy(update={"inputs": (roles and roles.schema.inputs_only) or None})
    content = content_digest(data, table)
    source = digest_of_text(content, source_digest("io", "datasets"))
    recipe = digest_of_text(repr(options), like.model_dump_json() if like else "")
    folder = cache_folder() / "stores" / f"{source}-{recipe}"
    # A bundle's own training file needs no second store.
    for other in folder.parent.glob(f"{source}-*") if is_as_trained and roles else ():
        with suppress(NextrowError):
            if read_store(other, verify=False).schema == like:
                return read_store(other, table.name)
    if folder.exists():
        try:
            return read_store(folder, table.name)
        except NextrowError:
            shutil.rmtree(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with creating(folder) as draft:
        if roles:
            options = labelled.timed_options() if isinstance(labelled, ForwardReturns) else options
            market_tables.write_store(labelled, roles, options, draft)
        else:
            from nextrow.datasets.prices.store import write_price_store

            write_price_store(table, options, draft, like)
        _refuse_change(data, signature)
        # A change that is quick enough leaves the file's times as they were.
        if signature and content_digest(data, table) != content:
            raise _changed(data)
    return read_store(folder, table.name, verify=False)


def _signature(data: Any) -> list[tuple[Any, ...]]:
    """What the file system says of a file, or of a folder's files."""
    if not isinstance(data, str | os.PathLike):
        return []
    from nextrow.io.folder_table import table_files

    files = table_files(Path(data)) if Path(data).is_dir() else [Path(data)]
    facts = [(file, file.stat()) for file in files if file.is_file()]
    return [(file, stat.st_ino, stat.st_size, stat.st_mtime_ns) for file, stat in facts]


def _refuse_change(data: Any, signature: Any) -> None:
    if _signature(data) != signature:
        raise _changed(data) from None


def _changed(data: Any) -> DataError:
    return DataError(f"{data}: it changed while it was read; try again once it has been written")


def require_returns(store: DayStore, purpose: str) -> None:
    if not store.schema.returns:
        raise DataError(
            f"{store.name}: it has no column 'resp' or 'responder_6', and {purpose} needs labels; "
            "name the one to predict with --target, or what a trade earns with --returns"
        )
    if np.isnan(store.resp[0]) and np.isnan(store.resp).all():
        raise DataError(
            f"{store.name}: {store.schema.returns[0]!r} has no value, and {purpose} needs labels"
        )


def _holds_prices(table: "Table", options: DataOptions) -> bool:
    """Prices are what is left when nothing says that the table brings its own features."""
    if options.price or options.stocks:
        return not (options.labels or options.time)
    if options.labels or options.features or options.time:
        return False
    keys = [*map(column_key, table.columns)]
    if any(key in ("resp", TIME_ID) or "feature_" in key for key in keys):
        return False
    return bool(options.symbol) or not (options.weight or "weight" in keys)
