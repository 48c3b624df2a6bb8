import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
from nextrow.engine.jit import entry_kernel

@entry_kernel
def double(x):
    return 2 * x

print(double(21))
"""


def test_a_kernel_compiles_where_no_folder_is_writable():
    # A file stands where each folder would be, which stops root too.
    Path("script.py").write_text(SCRIPT)
    Path("__pycache__").touch()
    nowhere = str(Path("__pycache__", "cache").absolute())
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    command = [sys.executable, "script.py"]
    result = subprocess.run(command, env=os.environ | places, capture_output=True, text=True)
    assert result.stdout == "42\n", result.stderr
