"""Each page's `sh` and `python` blocks run in order, in a folder with two small data files.

The README is part of every test run. The manual takes minutes, so `make examples` runs that.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import nextrow

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
BLOCK = re.compile(r"(<!-- not run -->\s*)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def examples_of(page):
    return [
        code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        for not_run, language, code in BLOCK.findall(page.read_text(encoding="utf-8"))
        if language in ("sh", "python") and not not_run
    ]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.manual] * (page in MANUAL))
        for page in (ROOT / "README.md", *filter(examples_of, MANUAL))
    ],
)
def test_the_examples_run(page):
    for name in ("train.csv", "data/stand-in.parquet"):
        nextrow.make_stand_in(name, days=100, rows=6000, signal=6)
    assert examples_of(page)
    script = Path("examples.py")
    script.write_text("\n".join(["import subprocess, nextrow", *examples_of(page)]), "utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


def test_each_link_leads_to_a_file_and_a_heading():
    links = [
        (page, target, anchor)
        for page in (*ROOT.glob("*.md"), *MANUAL)
        for target, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        )
    ]
    assert links
    for page, target, anchor in links:
        file = page.parent / (target or page.name)
        assert file.exists(), f"{page.name}: {target}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in anchors, f"{page.name}: {target}#{anchor}"
