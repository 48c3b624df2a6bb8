"""Matrices that move to the disk when memory would not hold them."""

import os
import shutil
import tempfile
from typing import Any

import numpy as np

from nextrow.engine.errors import NextrowError
from nextrow.io.files import cache_folder

MOST_BYTES_IN_MEMORY = 2 << 30


def new_matrix(n_rows: int, width: int, dtype: Any = np.float32) -> np.ndarray:
    n_bytes, folder = np.dtype(dtype).itemsize * n_rows * width, cache_folder()
    if n_bytes <= MOST_BYTES_IN_MEMORY:
        return np.empty((n_rows, width), dtype)
    # The system's temporary folder is often in memory itself.
    folder.mkdir(parents=True, exist_ok=True)
    # A mapped file that outgrows its disk kills the process, with no message.
    if (free := shutil.disk_usage(folder).free) < n_bytes:
        raise NextrowError(
            f"{folder}: {n_rows:,} rows of {width} inputs need {n_bytes / 1e9:.1f} GB of "
            f"disk, and {free / 1e9:.1f} GB are free; set NEXTROW_CACHE to a larger disk, or use "
            "fewer transforms or validation.train_days"
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, n_bytes)  # other workers want the space too
        return np.asarray(np.memmap(file, dtype, "w+", shape=(n_rows, width)))
