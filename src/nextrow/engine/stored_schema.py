"""A schema as a bundle or a day store keeps it: a plain dictionary."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from .columns import column_key


def completed(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Give what a schema leaves unsaid the meaning that it had in formats 1 and 2.

    >>> completed({"features": ["x"], "time": "time_id"})["reveal"]
    (1, 'days')
    """
    in_steps = schema.get("in_steps", schema.get("time") is not None)
    is_prices = schema.get("kind") == "prices"
    return {
        "label_days": 1 if is_prices else max(schema.get("horizon", 0), 1),
        "in_steps": in_steps,
        "reveal": (1, "days") if in_steps else None,
        "purpose": "predict" if in_steps else "trade",
        "pooled": usual_pool(schema.get("returns", ["resp"])),
        **schema,
    }


def usual_pool(returns: Sequence[str]) -> tuple[str, ...]:
    """The labels whose names say that they are the first one at other horizons, and that one."""
    is_resp = [column_key(name).partition("_")[0] == "resp" for name in returns]
    return tuple(n for i, n in enumerate(returns) if i == 0 or (is_resp[0] and is_resp[i]))


def shown_labels(kind: str, returns: Sequence[str]) -> list[str]:
    """The labels that a reveal shows. Of those made from prices, the others end too late."""
    return list(returns[:1] if kind == "prices" else returns)
