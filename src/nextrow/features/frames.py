"""Formulas from a table to a table, for people who train elsewhere."""

import tempfile
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from nextrow.datasets.schema import DataOptions
from nextrow.datasets.steps import Step, with_reveals
from nextrow.datasets.store import release
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.formula_parser import FormulaError, compile_formulas
from nextrow.engine.formula_runner import Columns, FormulaRunner
from nextrow.engine.reveal import Reveal
from nextrow.features.formula_sets import with_sets_spelt_out
from nextrow.features.matrices import new_matrix
from nextrow.features.timeline import KeyNames, codes_of, read_timeline
from nextrow.io.arrow_table import frame_as_arrow, memory_table
from nextrow.io.files import cache_folder, replacing
from nextrow.io.sources import open_table
from nextrow.io.table import Table
from nextrow.io.writing import check_suffix, write_table
from nextrow.progress import Report, ignore, progress

_CHUNK_CELLS = 1 << 24


def compute_features(table: Any, formulas: Mapping[str, str], **options: Any) -> pd.DataFrame:
    """Compute formulas over a table, with the kernel that a run trains and serves on.

    Parameters
    ----------
    table : pandas or Polars frame, or path
        Its rows may be in any order.
    formulas : dict
        Each one's text, by name. A name that starts with `_` only serves other formulas.
    **options
        `day`, `time` and `symbol` name the keys, unless they have usual names such as `date` and
        `ticker`. `day` may be a timestamp. With no day, the rows are taken in the table's order.
        For `revealed`, give the labels as `target`, and their delay as `reveal`, such as "1 day".

    Returns
    -------
    pandas.DataFrame
        The keys, and a column for each formula, in the table's order and with its index. The
        values are float32 if every column that is read is, and otherwise float64.

    Examples
    --------
    >>> bars = pd.DataFrame({"date": [1, 1, 2, 2], "ticker": [*"ABAB"], "close": [10, 20, 11, 19]})
    >>> compute_features(bars, {"move": "close / lag(close) - 1", "place": "cs_rank(move)"})
       date ticker  move  place
    0     1      A   NaN    NaN
    1     1      B   NaN    NaN
    2     2      A  0.10    1.0
    3     2      B -0.05    0.5
    """
    job = _Computation(table, formulas, DataOptions.parse(options, "the data options"))
    values = np.empty((len(job.names), len(job.keys)), job.dtype).T
    job.fill(values)
    frame = pd.DataFrame(values, job.keys.index, job.names, copy=False)
    for place, name in enumerate(name for name in job.keys if name not in frame.index.names):
        frame.insert(place, name, job.keys[name].array)
    return frame


def write_features(
    source: Any, formulas: Mapping[str, str], options: DataOptions, path: Path
) -> tuple[int, int]:
    """The same into a file, which may be larger than memory. Returns the rows and the features."""
    check_suffix(path)
    with replacing(path) as draft:
        job = _Computation(source, formulas, options)
        values, keys = new_matrix(len(job.keys), len(job.names), job.dtype), job.written_keys
        with progress("Computing the features") as report:
            job.fill(values, report)

        def frames(report: Report) -> Iterator[pl.DataFrame]:
            for start in range(0, len(values), job.chunk_rows):
                part = values[start : start + job.chunk_rows]
                numbers = pl.DataFrame(part, job.names, orient="row").fill_nan(None)
                yield keys.slice(start, len(part)).hstack(numbers)
                release(part)
                report((start + len(part)) / len(values))

        with progress(f"Writing {path}") as report:
            write_table(draft, frames(report))
    return len(values), len(job.names)


class _Computation:
    """Compiled formulas, and as much of a table as they read."""

    def __init__(self, source: Any, formulas: Mapping[str, str], options: DataOptions) -> None:
        is_frame = isinstance(source, pd.DataFrame | pl.DataFrame)
        opened = source.head(1) if is_frame else source
        table = self._table = open_table(opened, options.decimal, options.encoding)
        keys = KeyNames.find(table, options)
        self._reveal = options.reveal if isinstance(options.reveal, Reveal) else None
        labels = [name for name in map(table.find, options.labels) if name]
        columns = [name for name in table.columns if name not in labels]
        plain = [name for name in columns if name not in keys]
        formulas = with_sets_spelt_out(formulas, plain, has_steps=bool(keys.symbol))
        plan = self._plan = compile_formulas(formulas, columns, labels)
        self.names = plan.names
        self.chunk_rows = max(_CHUNK_CELLS // (len(plan.names) + len(plan.columns) + 1), 1)
        self._check(keys)

        labels = labels if plan.recalls else []
        texts = [columns[j] for j in plan.columns if j not in plan.numeric_columns]
        numeric = [*(columns[j] for j in plan.numeric_columns), *labels]
        as_written = [*dict.fromkeys([*keys.present, *texts, *table.columns[: not numeric]])]
        read = self._from_frame if is_frame else self._from_file
        written, lines, arrays = read(source, as_written, numeric)
        self.keys, self._key_names = written[keys.present], keys.present
        for name in texts:
            codes = codes_of(written[name])
            arrays[name] = np.where(codes < 0, np.nan, codes).astype(np.float32)
        self._arrays, self._labels = arrays, [arrays[name] for name in labels]
        self._inputs = Columns.of_arrays([arrays.get(name, np.zeros(0)) for name in columns])
        is_narrow = numeric and all(arrays[name].dtype == np.float32 for name in numeric)
        self.dtype = np.float32 if is_narrow else np.float64
        needs_steps = plan.needs_steps or bool(plan.recalls)
        self._timeline = read_timeline(table, keys, written, lines, options, needs_steps)
        self._refuse_repeats(keys, lines)

    @property
    def written_keys(self) -> pl.DataFrame:
        return self._polars[self._key_names]

    def fill(self, out: np.ndarray, report: Report = ignore) -> None:
        """Write the (n_rows, n_formulas) values."""
        runner, outputs, line = FormulaRunner(self._plan), Columns.of_matrix(out), self._timeline
        runner.memory.make_room(line.slots.max() + 1)
        for rows, revealed in self._runs():
            if revealed is not None:
                labels = np.column_stack([y[line.table_rows(revealed)] for y in self._labels])
                runner.memory.show_labels(line.times[revealed], line.slots[revealed], labels)
            keys = line.days[rows], line.times[rows], line.slots[rows], line.table_rows(rows)
            runner.fill(self._inputs, outputs, *keys)
            if revealed is None:
                for array in (out, *self._arrays.values()):
                    release(array.base if isinstance(array.base, np.ndarray) else array)
            report(rows.stop / len(out))

    def _runs(self) -> Iterator[Step]:
        line, n_rows = self._timeline, len(self.keys)
        if self._reveal and self._plan.recalls:
            units = line.step_starts if self._reveal.unit == "steps" else line.day_starts
            return with_reveals(line, self._reveal, units.tolist())
        starts = np.arange(0, n_rows, self.chunk_rows)
        if self._plan.needs_steps:
            starts = np.unique(line.step_starts[line.step_starts.searchsorted(starts, "right") - 1])
        return (Step(slice(*pair), None) for pair in pairwise([*starts.tolist(), n_rows]))

    def _check(self, keys: KeyNames) -> None:
        plan, taken = self._plan, [*map(column_key, keys.present)]
        if clashes := [name for name in plan.names if column_key(name) in taken]:
            raise FormulaError(f"{some_of(clashes)} is the name of a key; rename the formula")
        if plan.needs_days and not keys.day:
            self._table.require(["date"], "; the cs_ and day_ functions need it, so give the day")
        if plan.recalls and not self._reveal:
            raise FormulaError(
                "revealed labels need their delay; give reveal, such as 1day or 12steps"
            )

    def _refuse_repeats(self, keys: KeyNames, lines: np.ndarray) -> None:
        """A step that held two of a symbol's rows would show the later one to the earlier."""
        plan = self._plan
        if plan.needs_steps and (keys.symbol or plan.first_states):
            row = self._timeline.first_repeat()
            if row is not None:
                lacking = "time" if keys.symbol else "symbol"
                cause = (
                    f"an earlier row has the same day, time and symbol; name the {lacking} column"
                )
                raise self._table.error(cause, int(lines[row]))

    def _from_frame(
        self, frame: Any, as_written: list[str], numeric: list[str]
    ) -> tuple[pd.DataFrame, np.ndarray, dict[str, np.ndarray]]:
        """Only the columns that are needed are touched, and floats are not even copied."""
        table, lines = self._table, np.arange(1, len(frame) + 1)
        if len(frame) == 0:
            raise table.error("it has a header but no rows")
        places = {name: j - len(table.columns) for j, name in enumerate(table.columns)}

        def column(name: str) -> pd.Series:
            if isinstance(frame, pl.DataFrame):
                return frame[:, places[name]].to_pandas().rename(name)
            if -places[name] <= frame.shape[1]:
                return frame.iloc[:, places[name]].rename(name)
            level = name if name in frame.index.names else frame.index.names.index(None)
            return pd.Series(frame.index.get_level_values(level), frame.index, name=name)

        def numbers(name: str) -> np.ndarray:
            values = column(name)
            if not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"):
                own = memory_table(table.name, frame_as_arrow(values.to_frame()))
                return own.read({name: pl.Float64}).frame[name].to_numpy()
            return np.require(values, np.float32 if values.dtype == np.float32 else np.float64, "A")

        index = frame.index if isinstance(frame, pd.DataFrame) else pd.RangeIndex(len(frame))
        written = pd.DataFrame({name: column(name).array for name in as_written}, index, copy=False)
        return written, lines, {name: numbers(name) for name in numeric}

    def _from_file(
        self, _: Any, as_written: list[str], numeric: list[str]
    ) -> tuple[pd.DataFrame, np.ndarray, dict[str, np.ndarray]]:
        """The numbers wait on the disk, so the table may be larger than memory."""
        table, parts, line_parts = self._table, [], []
        dtype = np.float32 if _holds_float32(table, numeric) else np.float64
        wanted = dict.fromkeys(numeric, pl.Float64) | dict.fromkeys(as_written)
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            for frame, lines, *_ in table.batches(wanted):
                numbers = pl.DataFrame([table.numbers(frame[name], lines) for name in numeric])
                file.write(np.ascontiguousarray(numbers.cast(pl.Float64).to_numpy(), dtype).data)
                parts.append(frame[as_written])
                line_parts.append(lines)
            file.flush()
            values = np.asarray(np.memmap(file, dtype, "r")) if numeric else np.zeros(0)
        self._polars = pl.concat(parts, how="vertical_relaxed")
        arrays = {name: values[j :: len(numeric)] for j, name in enumerate(numeric)}
        return self._polars.to_pandas(), np.concatenate(line_parts), arrays


def _holds_float32(table: Table, columns: list[str]) -> bool:
    batches = table.batches(dict.fromkeys(columns))
    return bool(columns) and set(next(batches).frame.dtypes) == {pl.Float32}
