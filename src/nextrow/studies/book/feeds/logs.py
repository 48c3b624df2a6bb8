"""Websocket logs: one JSON message a line, perhaps after the time at which it was received."""

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nextrow.io.dates import unix_unit
from nextrow.io.text_file import TextFile
from nextrow.progress import progress
from nextrow.studies.book import events as ev
from nextrow.studies.book.events import BUY, SELL, Events, level_ids
from nextrow.studies.book.feeds.rows import FeedReading
from nextrow.studies.book.feeds.tables import bitstamp_kinds
from nextrow.studies.book.feeds.text import blocks_of_lines

# kind, side, order, price, size
Event = tuple[int, int, int, float, float]
Parser = Callable[[dict[str, Any], str, FeedReading], Iterator[Event]]

_MESSAGE = re.compile(r"\s*(?:(\d{9,}(?:\.\d+)?)[:,\s]+(\w*)\s*)?(\{.*)")
_SIDES = {"buy": BUY, "bid": BUY, "sell": SELL, "ask": SELL}
_MAX_UNTIMED = 2_000_000


def gemini_v1(message: dict[str, Any], label: str, reading: FeedReading) -> Iterator[Event]:
    is_cleared = False
    for event in message.get("events", ()):
        if "symbol" in event and not reading.keeps(event["symbol"]):
            continue
        if event["type"] == "change":
            is_initial = event.get("reason") == "initial"
            if is_initial and not is_cleared:
                is_cleared = True
                reading.levels.clear()
                yield ev.CLEAR, 0, 0, 0, 0
            side, price, size = (
                _SIDES[event["side"]],
                float(event["price"]),
                float(event["remaining"]),
            )
            held = reading.levels.setdefault(side, set())
            if event.get("reason") == "top-of-book":
                yield from _new_top(side, price, size, held)
                held.clear()
            else:
                yield ev.SEED if is_initial else ev.LEVEL, side, 0, price, size
            (held.add if size else held.discard)(price)
        elif event["type"] == "trade":
            maker = 0 if event["makerSide"] == "auction" else _SIDES[event["makerSide"]]
            yield from _trade(-maker, float(event["price"]), float(event["amount"]))


def _new_top(side: int, price: float, size: float, held: set[float]) -> Iterator[Event]:
    """Better levels were cancelled or traded. Worse ones leave the view, with no delete to come."""
    for other in sorted(held - {price}):
        yield ev.LEVEL if side * other > side * price else ev.SHOWN, side, 0, other, 0
    was_behind = any(side * other > side * price for other in held)
    yield ev.SHOWN if was_behind else ev.LEVEL, side, 0, price, size


def gemini_v2(message: dict[str, Any], label: str, reading: FeedReading) -> Iterator[Event]:
    if message.get("type") not in ("l2_updates", "trade"):
        return
    is_first = message["symbol"].strip().casefold() not in reading.seen
    if not reading.keeps(message["symbol"]):
        return
    if message["type"] == "trade":
        yield from _trade(
            _SIDES[message["side"]], float(message["price"]), float(message["quantity"])
        )
        return
    # The snapshot after a reconnection is known by its list of earlier trades, which are not flow.
    if is_snapshot := is_first or "trades" in message:
        yield ev.CLEAR, 0, 0, 0, 0
    for side, price, size in message["changes"]:
        yield ev.SEED if is_snapshot else ev.LEVEL, _SIDES[side], 0, float(price), float(size)


def _trade(taker: int, price: float, size: float) -> Iterator[Event]:
    yield ev.TRADE, taker, 0, price, size
    if taker:
        yield ev.FILL, -taker, 0, price, size


def bitstamp(message: dict[str, Any], label: str, reading: FeedReading) -> Iterator[Event]:
    """Order messages alone, which imply the trades. Snapshots have no ids, and are passed over."""
    kinds = {"order_created": ev.ADD, "order_changed": ev.MATCH, "order_deleted": ev.DELETE}
    kind, order = kinds.get(message.get("event", label)), message.get("data", message)
    if kind and reading.keeps(message.get("channel", "").removeprefix("live_orders_")):
        side = {0: BUY, 1: SELL}[int(order["order_type"])]
        yield kind, side, int(order["id"]), float(order["price"]), float(order["amount"])


# What a line of each parser's market data holds.
MARKS: dict[Parser, str] = {
    gemini_v2: r'"l2_updates"',
    gemini_v1: r'"events"\s*:\s*\[',
    bitstamp: r'("event"\s*:\s*")?order_(created|changed|deleted)(?(1)"| +\{)',
}


def log_events(text: TextFile, parse: Parser, reading: FeedReading) -> Iterator[Events]:
    n_untimed = n_events = 0
    with progress(f"Reading {text.name}") as report:
        for first, lines, share_done in blocks_of_lines(text):
            rows = []
            for number, line in enumerate(lines, first):
                try:
                    rows += [(*row, number) for row in _events_of(line, parse, reading)]
                except json.JSONDecodeError as error:
                    cause = f"it is not valid JSON ({error.msg}); is the file cut short?"
                    raise text.error(cause, number) from None
                except KeyError as error:
                    raise text.error(
                        f"the field or value {error} is missing or unknown", number
                    ) from None
                except (AttributeError, TypeError, ValueError) as error:
                    raise text.error(f"the message cannot be read ({error})", number) from None
            reading.check_symbols(text.error)
            if rows:
                events = _as_events(rows, has_ids=parse is bitstamp)
                n_events += len(rows)
                n_untimed = n_untimed + len(rows) if (events.time == ev.NO_TIME).all() else 0
                if n_untimed > _MAX_UNTIMED:
                    break
                yield events
            report(share_done)
    if n_untimed and (n_untimed > _MAX_UNTIMED or n_untimed == n_events):
        raise text.error("its messages have no times; start each line with the time of receipt")
    reading.check_symbols(text.error, is_end=True)


def _events_of(line: str, parse: Parser, reading: FeedReading) -> Iterator[tuple[Any, ...]]:
    """Lines that are not market data, such as a recorder's notes, give none."""
    if not (parts := _MESSAGE.match(line)):
        if re.search(MARKS[parse], line):
            raise ValueError("a line must be one JSON object, perhaps after a Unix time")
        return
    message = json.loads(parts[3])
    stamp = float(parts[1] or _own_stamp(message) or 0)
    time = round(stamp * (unix_unit(stamp) / 1000)) * 1000 if stamp else ev.NO_TIME
    if stamp and not 0 < time < 2**63:
        raise ValueError(f"{stamp} is not a Unix time")
    for event in parse(message, parts[2], reading):
        if not (0 <= event[3] < math.inf and 0 <= event[4] < math.inf):
            raise ValueError("a price or size is below 0, or not a number")
        yield time, *event


def _own_stamp(message: dict[str, Any]) -> Any:
    if isinstance(inner := message.get("data"), dict):
        return inner.get("microtimestamp")
    return message.get("timestampms") or message.get("timestamp")


def _as_events(rows: list[tuple[Any, ...]], has_ids: bool) -> Events:
    time, kind, side, order, price, size, line = map(np.array, zip(*rows, strict=True))
    if has_ids:
        kind = bitstamp_kinds(kind, size)
    else:
        order = level_ids(side, price)
    return Events.of(time, kind, side, order, price, size, np.full(len(rows), np.nan), line)
