"""Transforms that are formulas."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import Field

from nextrow.datasets.schema import Schema
from nextrow.engine import formula_kernel as codes
from nextrow.engine import formula_rows as rows
from nextrow.engine.columns import column_key, some_of
from nextrow.engine.formula_call import formulas_text
from nextrow.engine.formula_graph import FormulaPlan
from nextrow.engine.formula_parser import FormulaError, compile_formulas
from nextrow.engine.program import INPUT, Program
from nextrow.features.formula_sets import mentioned_names, with_sets_spelt_out
from nextrow.features.transform import Column, ColumnTransform, FittedTransform, Inputs, Transform

_BINARY = {
    rows.ADD: "add",
    rows.SUBTRACT: "subtract",
    rows.MULTIPLY: "multiply",
    rows.DIVIDE: "divide",
}
_UNARY = {rows.ABS: "abs", rows.LOG1P: "log1p", rows.SIGN: "sign", codes.STORE: "finite"}


class Formulas(Transform):
    """Append a column for each formula. One that has a column's name replaces that column.

    Attributes
    ----------
    formulas : dict
        Each one's text, by name. They may use each other, and sets such as `alpha158()`.
    drop : names
        Columns that only the formulas need, and the model should not see.
    """

    kind = "formulas"
    formulas: dict[str, str] = Field(min_length=1)
    drop: tuple[str, ...] = ()

    @property
    def raw_inputs(self) -> Sequence[str]:
        return mentioned_names(self.formulas)

    def fit(self, inputs: Inputs) -> FittedTransform:
        names, schema = [column.name for column in inputs.columns], inputs.schema
        _refuse_absent(self.formulas, schema)
        formulas = with_sets_spelt_out(self.formulas, names, has_symbols(schema))
        arguments = (formulas, names, schema.labels if schema.reveal else (), schema.time or "")
        plan = compile_formulas(*arguments)
        _check(plan, inputs)
        program = Program(len(names))
        added = program.add("formulas", INPUT, text=formulas_text(*arguments), raw=inputs.is_raw)
        gone = {*map(column_key, (*self.drop, *plan.names))}
        kept = [j for j, name in enumerate(names) if column_key(name) not in gone]
        if kept:
            program.add("concat", INPUT if len(kept) == len(names) else program.take(kept), added)
        return FittedTransform(
            program, [*(inputs.columns[j] for j in kept), *map(Column, plan.names)]
        )


def has_symbols(schema: Schema) -> bool:
    """Whether a step may hold several rows to compare."""
    return schema.in_steps and schema.symbol is not None


def _refuse_absent(formulas: Mapping[str, str], schema: Schema) -> None:
    """Explain two kinds of name that the table has, and that the parser would call unknown."""
    keys = {*map(column_key, mentioned_names(formulas))} - {*map(column_key, formulas)}
    if schema.kind == "prices" and keys & {"open", "high", "low", "close", "volume"}:
        raise FormulaError(
            "the file is read as daily prices, which come with their own features and labels; for "
            "formulas of its raw columns, name a label, as in --target 'forward_return(close, 1)'"
        )
    shown = [*formulas, *(schema.labels if schema.reveal else ())]
    hidden = {*map(column_key, schema.returns)} - {*map(column_key, shown)}
    if named := [name for name in mentioned_names(formulas) if column_key(name) in hidden]:
        raise FormulaError(
            f"{some_of(named)} is a label that is never revealed, so no formula can read it"
        )


def _check(plan: FormulaPlan, inputs: Inputs) -> None:
    if not plan.names:
        raise FormulaError("every formula's name starts with _, so none of them is a feature")
    if plan.needs_times and not inputs.schema.in_steps:
        raise FormulaError(
            "the cs_ functions and day_lag need rows that arrive in steps, and this table is read "
            "as single rows; name its symbol column with --symbol, or its time with --time"
        )
    numeric = (inputs.columns[j].name for j in plan.numeric_columns)
    if texts := [name for name in numeric if name in inputs.schema.categories]:
        raise FormulaError(f"{some_of(texts)} holds text, which formulas can use only as by=")
    read = (inputs.columns[j].name for j in plan.columns)
    if not inputs.is_raw and (moved := [name for name in read if name in inputs.schema.offsets]):
        raise FormulaError(
            f"{some_of(moved)} has too many digits to reach a formula through other transforms; "
            "put the formulas first"
        )


class EachColumn(ColumnTransform):
    """A transform that applies one formula, in `x`, to each of its columns."""

    @property
    @abstractmethod
    def _formula(self) -> str: ...

    def _map(self, program: Program, source: int, inputs: Inputs, places: list[int]) -> int:
        return add_formula(program, self._formula, {"x": source})


def add_formula(program: Program, text: str, sources: Mapping[str, int]) -> int:
    """Add a formula over nodes of one width, which applies to each of their columns in turn."""
    plan, nodes = compile_formulas({"y": text}, [*sources]), [*sources.values()]
    if all(_is_native(line) for line in plan.instructions):
        return _add_natively(program, plan, nodes)
    width = program.nodes[nodes[0]].width
    columns = [f"{name}_{j}" for name in sources for j in range(width)]
    names = re.compile(rf"\b({'|'.join(sources)})\b")
    formulas = {f"y_{j}": names.sub(rf"\1_{j}", text) for j in range(width)}
    source = program.add("concat", *nodes) if len(nodes) > 1 else nodes[0]
    return program.add("formulas", source, text=formulas_text(formulas, columns), raw=False)


def _is_native(line: np.ndarray) -> bool:
    code = line[codes.CODE]
    is_last_row = code == codes.LAG and line[codes.WHOLE] == 1
    return code in (codes.LOAD, codes.CONSTANT, *_BINARY, *_UNARY) or is_last_row


def _add_natively(program: Program, plan: FormulaPlan, sources: Sequence[int]) -> int:
    """Plain arithmetic becomes the program's own nodes, so a single row never waits for Python."""
    held: dict[Any, int] = {}
    for line, numbers in zip(plan.instructions, plan.numbers, strict=True):
        code, whole = line[codes.CODE], line[codes.WHOLE]
        x, y = (held.get(register, INPUT) for register in line[codes.SOURCES :][:2])
        if code == codes.LOAD:
            node = sources[whole]
        elif code == codes.CONSTANT:
            node = program.constant(np.full(program.nodes[sources[0]].width, numbers[0]))
        elif code in _BINARY:
            node = program.add(_BINARY[code], x, y)
        else:
            node = program.activation(x, _UNARY[code]) if code in _UNARY else program.add("lag", x)
        held[line[codes.TARGETS]] = node
    return program.output
