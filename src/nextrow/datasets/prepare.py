"""From whatever the user has to a day store, built once for each content."""

import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nextrow.datasets.schema import DataOptions, Schema
from nextrow.datasets.store import MANIFEST, DayStore, read_store
from nextrow.engine.columns import TIME_ID, column_key
from nextrow.engine.errors import NextrowError
from nextrow.io.files import cache_folder, creating, digest_of_text, source_digest

if TYPE_CHECKING:
    from nextrow.io.table import Table


def load_data(data: Any, **options: Any) -> DayStore:
    """Read a table or daily prices into a day store, or find the one already made from it.

    Parameters
    ----------
    data : path, data frame or DayStore
        A CSV, parquet or feather file, a folder of parquet files, or a day store's folder.
    **options
        `day`, `weight`, `returns`, `features` and the other keys of `DataOptions`.
    """
    return open_store(data, DataOptions.parse(options, "the data options"))


def open_store(data: Any, options: DataOptions, like: Schema | None = None) -> DayStore:
    """`like` is a bundle's schema, which stands in for the options that it was trained with."""
    is_path = isinstance(data, str | os.PathLike)
    if isinstance(data, DayStore) or (is_path and (Path(data) / MANIFEST).is_file()):
        store = data if isinstance(data, DayStore) else read_store(Path(data))
        if given := options.model_dump(exclude_none=True):
            raise NextrowError(
                f"{store.name}: a day store's columns are settled, so {', '.join(given)} cannot "
                "be set; give the original file instead"
            )
        if like and like.is_batched != store.schema.is_batched:
            kinds = ("single rows", "batches")
            raise NextrowError(
                f"{store.name}: it holds {kinds[store.schema.is_batched]}, and the bundle serves "
                f"{kinds[like.is_batched]}"
            )
        return store

    from nextrow.datasets import market_tables
    from nextrow.io.sources import content_digest, open_table

    if like:
        options = DataOptions(**like.price_columns | options.model_dump(exclude_none=True))
    table = open_table(data, options.decimal, options.encoding)
    is_prices = like.kind == "prices" if like else _holds_prices(table, options)
    schema = None if is_prices else market_tables.find_schema(table, options, like)
    reading = options.date_order, options.encoding
    recipe = repr((schema.model_dump(), reading) if schema else (options, like))
    key = digest_of_text(
        content_digest(data, table), recipe, table.decimal, source_digest("io", "datasets")
    )
    folder = cache_folder() / "stores" / key
    if folder.exists():
        try:
            return read_store(folder, table.name)
        except NextrowError:
            shutil.rmtree(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with creating(folder) as draft:
        if schema:
            market_tables.write_store(table, schema, options, draft)
        else:
            from nextrow.datasets.prices.store import write_price_store

            write_price_store(table, options, draft, like)
    return read_store(folder, table.name, verify=False)


def require_returns(store: DayStore, purpose: str) -> None:
    if not store.schema.returns:
        usual = "responder_6" if store.schema.is_batched else "resp"
        raise NextrowError(
            f"{store.name}: no column {usual!r}, and {purpose} needs returns; name them with "
            "--returns"
        )


def _holds_prices(table: "Table", options: DataOptions) -> bool:
    if options.time or (table.find(TIME_ID) and not options.price):
        return False
    if options.symbol or options.price or options.stocks:
        return True
    named = options.returns or options.features or options.weight
    keys = map(column_key, table.columns)
    return not named and not any(key in ("resp", "weight") or "feature_" in key for key in keys)
