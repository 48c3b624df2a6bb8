"""Keep a kernel's machine code on disk, when it calls kernels of other files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from nextrow.engine.jit import entry_kernel
from nextrow.io.files import digest


def entry_kernel_using(*sources: Path) -> Callable[[Callable[..., Any]], Any]:
    """`entry_kernel`, compiled again when one of these files changes, which numba would miss."""
    stamp = digest(*sources)[:8]

    def compiled(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{stamp}"
        return entry_kernel(function)

    return compiled
