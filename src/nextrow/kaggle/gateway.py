"""Kaggle's newer API, which calls the kernel's `predict`. It is played here with no port."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nextrow.competitions.api import GatewayApi
from nextrow.engine.errors import SettingsError
from nextrow.kaggle.answers import ApiError, column_of, line_of
from nextrow.kaggle.outcome import Outcome
from nextrow.kaggle.simulator import Simulator

Predict = Callable[..., Any]

_START_SECONDS = 15 * 60


class Gateway:
    """Calls `predict` for each step, and checks each answer and its time."""

    def __init__(self, simulator: Simulator) -> None:
        rules = simulator.rules
        if not isinstance(rules.api, GatewayApi):
            raise SettingsError(
                f"{simulator.store.name}: it is played through the API of {rules.slug}, which "
                "calls no predict function; use nextrow.make_env, or give --protocol batches"
            )
        self._simulator, self._call_seconds, self._started = (
            simulator,
            rules.api.call_seconds,
            False,
        )
        self._limit_hours = rules.limit.hours if rules.limit else np.inf

    def run(self, predict: Predict) -> Outcome:
        simulator, clock = self._simulator, self._simulator.clock
        if self._started:
            raise ApiError("the server may be started only once, as on Kaggle")
        self._started, startup = True, clock() - simulator.made_at
        if startup > _START_SECONDS:
            raise ApiError(f"starting took {startup:.0f} s, and the limit is {_START_SECONDS} s")
        names: list[str] = []
        for i, frames in enumerate(simulator.calls()):
            names = names if i else self._key_names(frames[0])
            keys, began = {name: frames[0][name].to_numpy().copy() for name in names}, clock()
            answer = predict(*frames)
            ended = clock()
            try:
                # Kaggle gives the first call no deadline, so that models can be loaded in it.
                self._check_time(ended - began if i else 0, ended - simulator.made_at)
                simulator.keep(self._values(answer, keys))
            except ApiError as error:
                raise simulator.fault(error) from None
            simulator.keep_time(ended - began)
        return simulator.finish()

    def _key_names(self, test: Any) -> list[str]:
        """Those that the answer must repeat. Where a step is one line, Kaggle adds them itself."""
        form, schema = self._simulator.form, self._simulator.store.schema
        return (
            [] if form.wide or form.keys == (schema.day,) else [k for k in form.keys if k in test]
        )

    def _values(self, answer: Any, keys: dict[str, np.ndarray]) -> np.ndarray:
        simulator, step = self._simulator, self._simulator.step
        if simulator.form.wide:
            return line_of(
                answer, simulator.store.key_frame(step)[simulator.form.keys[1]].to_list()
            )
        return column_of(answer, keys, simulator.answer_name, step.stop - step.start)

    def _check_time(self, call: float, elapsed: float) -> None:
        if call > self._call_seconds:
            raise ApiError(f"predict took {call:.1f} s, and the limit is {self._call_seconds:g} s")
        if elapsed > 3600 * self._limit_hours:
            raise ApiError(f"the run has passed the limit of {self._limit_hours:g} h")
