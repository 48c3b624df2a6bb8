"""Print each dependency of pyproject.toml, the extras' too, pinned to its lowest version."""

import platform
import tomllib
from pathlib import Path

# The same releases, without gigabytes of CUDA.
CPU_BUILDS = {"tensorflow", "xgboost"} if platform.machine() == "x86_64" else set()

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [line for lines in project["optional-dependencies"].values() for line in lines]
for line in sorted({*project["dependencies"], *extras}):
    if not line.startswith("nextrow["):
        name, floor = line.split(">=")
        print(f"{name}{'-cpu' * (name in CPU_BUILDS)}=={floor}")
