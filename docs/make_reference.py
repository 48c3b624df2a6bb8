"""Print the reference page, from the docstrings of nextrow's public names."""

import inspect
import re
from collections import defaultdict

import nextrow

TOPICS = {
    "experiment": "Runs",
    "research": "The research loop",
    "datasets": "Data and bundles",
    "features": "Features",
    "models": "Models",
    "metrics": "Metrics",
    "model_selection": "Splitters",
    "competitions": "Competitions",
    "kaggle": "Replays and kernels",
    "execution": "Jobs",
    "report": "Time limits",
    "engine": "Decisions, blends and errors",
}
INTRODUCTION = """# Reference

This page lists everything that `import nextrow` gives you. `make reference` writes it from the
docstrings, which `help(nextrow.NAME)` shows too, there with the settings that a model inherits."""


def signature_of(name, value):
    if not inspect.isfunction(value):
        return name
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(value).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters)}"


def entry(name, value):
    text, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value), flags=re.MULTILINE)
    lines = [f"### `{name}`", f"`{signature_of(name, value)}`" * inspect.isfunction(value), text]
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        if title == "Examples":
            lines.append("```pycon\n" + re.sub(r" +# doctest:.*", "", body).strip() + "\n```")
        elif title != "Other Parameters":
            lines += [f"**{title}**", listed(body)]
    return "\n\n".join(line.strip() for line in lines if line.strip())


def listed(section):
    items = []
    for head, body in re.findall(r"^(\S.*)\n?((?:    .*\n?)*)", section, re.MULTILINE):
        names, _, kind = head.partition(" : ")
        items.append(f"- `{names}`{f' ({kind})' * bool(kind)}. {' '.join(body.split())}".strip())
    return "\n".join(items)


def page():
    by_package = defaultdict(list)
    for name in sorted(nextrow.__all__, key=str.lower):
        value = getattr(nextrow, name)
        by_package[value.__module__.split(".")[1]].append(entry(name, value))
    sections = [[f"## {title}", *by_package.pop(package)] for package, title in TOPICS.items()]
    assert not by_package, f"no topic for {[*by_package]}"
    return "\n\n".join([INTRODUCTION, *(part for section in sections for part in section)]) + "\n"


if __name__ == "__main__":
    print(page(), end="")
