"""What was made of a table's columns, in words."""

from nextrow.datasets.schema import EQUAL_WEIGHTS
from nextrow.datasets.store import DayStore
from nextrow.engine.columns import some_of


def describe_columns(store: DayStore) -> list[tuple[str, str]]:
    """A heading and a text for each role."""
    schema = store.schema
    roles = {"day": schema.day, "time": schema.time, "symbol": schema.symbol, "id": schema.id}
    keys = ", ".join(f"{role} {name!r}" for role, name in roles.items() if name)
    weight = "equal" if schema.weight == EQUAL_WEIGHTS else repr(schema.weight)
    n_steps, features = len(store.step_starts) - 1, some_of(schema.features, 12)
    if schema.categories:
        features += f"; as categories, {some_of([*schema.categories])}"
    lines = [
        ("Rows", f"come in {n_steps:,} time steps" if schema.in_steps else "come one at a time"),
        ("Features", features),
    ]
    if schema.kind == "table":
        lines[:0] = [("Keys", keys), ("Weight", weight)]
    if schema.returns:
        shown = f"revealed {schema.reveal} later" if schema.reveal else "never revealed to a model"
        lines.append(
            ("Labels", f"{some_of(schema.returns)}: horizon {schema.horizon}, and {shown}")
        )
    return lines
