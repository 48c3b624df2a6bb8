"""The day stores that were made from users' files."""

from contextlib import suppress

from nextrow.datasets.store import DayStore, read_store
from nextrow.engine.errors import NextrowError
from nextrow.io.files import cache_folder


def find_store(fingerprint: str) -> DayStore | None:
    for folder in (cache_folder() / "stores").glob("[!.]*"):
        with suppress(NextrowError):
            if read_store(folder, verify=False).fingerprint == fingerprint:
                return read_store(folder)
    return None
