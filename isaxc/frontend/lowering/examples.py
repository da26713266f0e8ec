"""The `examples` option: for each name, an array with a leading axis over the examples."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from isaxc import limits
from isaxc.data import Array, Expected, read_text
from isaxc.data.cases import Cases, read_cases
from isaxc.data.declared import ShapeError
from isaxc.data.files import kind_of, locate
from isaxc.diagnostics import ModelError, UsageError, plural, suggestion
from isaxc.frontend.lowering.lower import Lowering, ModelFile
from isaxc.frontend.lowering.scope import Declarations, Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Model
from isaxc.model.objects import Bools, Floats, Ints, Variable
lazy from isaxc.data.formats import read_json
lazy from isaxc.data.kinds import FASTA, kind_by_suffix
lazy from isaxc.data.sequences import read_sequences
lazy from isaxc.frontend.lowering import bindings, contents, runs


@dataclass(frozen=True)
class Column:
    """One name's examples, padded with NaN to one shape. A label stands as its position."""

    values: Floats
    shapes: Ints  # [examples, axes]
    truths: bool = False

    def __getitem__(self, number: int) -> Floats:
        return np.asarray(self.values[number][tuple(map(slice, self.shapes[number]))])


@dataclass(frozen=True)
class Examples:
    file: ModelFile
    bound: Mapping[str, object]
    data: dict[str, Column]  # of data and parameters
    seen: dict[str, Column]  # of variables
    sizes: dict[str, Ints]  # the parameters that take each example's length

    @property
    def shapes(self) -> Ints:
        """[examples, every axis of every name]"""
        return np.hstack([column.shapes for column in (*self.data.values(), *self.seen.values())])

    def model(self, number: int) -> Model:
        """The model with one example's data, and nothing more observed."""
        with blaming_example(number):
            model = self.file.lower(self.bindings_of(number))
            for variable in model.variables:
                if variable.name in self.seen and (shape := self.seen[variable.name][number].shape) != variable.shape:
                    message = f"`{variable.name}` is shaped {list(variable.shape)}, but its example {list(shape)}"
                    hint = "fill a short example with missing cells, or declare that axis with a `param`"
                    raise ModelError(message, variable.span, hint)
        return model

    def bindings_of(self, number: int) -> dict[str, object]:
        own: dict[str, object] = {name: sizes[number] for name, sizes in self.sizes.items()}
        for name, column in self.data.items():
            values = column[number]
            own[name] = np.ma.array(values == 1, mask=np.isnan(values)) if column.truths else values
        return {**self.bound, **own}


@contextmanager
def blaming_example(number: int) -> Iterator[None]:
    try:
        yield
    except bindings.Unbound:
        raise
    except ModelError as error:
        first, *rest = error.diagnostics
        if error.example is None:
            error.example = number
            error.diagnostics = [replace(first, message=f"in example {number}: {first.message}"), *rest]
        raise


def examples_in_run(file: ModelFile, task: str) -> dict[str, object]:
    """Those of the `run` statement, which are needed before the model can be lowered."""
    for node in file.statements:
        if isinstance(node, ast.Run) and node.task.text == task:
            alone = replace(node, options=tuple(option for option in node.options if option.name == "examples"))
            return dict(runs.run(alone, Scope(Declarations()), file.folder).options.get("examples", {}))
    return {}


def with_columns(file: ModelFile, given: Mapping[str, object]) -> dict[str, object]:
    """A table that is given without a name gives each of its columns to the name that heads it."""
    named = dict(given)
    table = bindings.file_of(named.pop(bindings.TABLE, None))
    return {**read_cases(*table, _names(file)), **named} if table else named


def read_examples(file: ModelFile, bound: Mapping[str, object], given: Mapping[str, object]) -> Examples:
    declared, names = _declared(file), _names(file)
    for name in given:
        if name not in names:
            hint = suggestion(name, names) or "it can give " + ", ".join(names)
            raise UsageError(f"examples: `{name}` is not a variable or data of the model", None, hint)
    blocks = {name: _sequences(value) or _block(name, _located(value)) for name, value in given.items()}
    found = Examples(file, bound, {}, {}, {})
    for name, (block, shapes) in blocks.items():
        if isinstance(node := declared.get(name), ast.Variable):
            found.sizes.update(_sizes(node, block, shapes, declared, bound))
    for name, node in declared.items():
        if name in given:
            lowering = Lowering(file, found.bindings_of(0))
            lowering.statements(file.statements[: file.statements.index(node) + isinstance(node, ast.Variable)])
            if lowering.errors:
                raise lowering.errors[0]
            column = _column(name, *blocks[name], _expected(node, lowering), lowering.scope)
            (found.seen if isinstance(node, ast.Variable) else found.data)[name] = column
    for name, variable in file.imported_variables.items():
        if name in given:
            each = bindings.expected(name, variable.shape, variable.axis_domains, variable.domain)
            found.seen[name] = _column(name, *blocks[name], each, Scope(Declarations()))
    counts = {name: len(column.values) for name, column in (found.data | found.seen).items()}
    if len(set(counts.values())) > 1:
        listed = " and ".join(f"{plural(count, 'example')} of `{name}`" for name, count in counts.items())
        raise UsageError(f"there are {listed}", None, "give every name the same number")
    return found


def _declared(file: ModelFile) -> dict[str, ast.Variable | ast.Param | ast.Data]:
    return {
        node.name.text: node
        for node in file.statements
        if isinstance(node, ast.Variable | ast.Param) or (isinstance(node, ast.Data) and node.keyword == "data")
    }


def _names(file: ModelFile) -> list[str]:
    """Those that examples may give."""
    return [*(name for name in _declared(file) if name != "beta"), *file.imported_variables]


def _sequences(value: object) -> tuple[object, Ints] | None:
    """A FASTA file, beside the lengths of its sequences."""
    path, pick = locate(*file) if (file := bindings.file_of(value)) else (Path(), None)
    if kind_by_suffix(path) is not FASTA:
        return None
    return value, np.array([[len(letters)] for _, letters in read_sequences(read_text(path), path.name, pick)])


def _located(value: object) -> object:
    """A file as its path and pick or, as only JSON can hold arrays of unequal length, as the list that it holds."""
    if not (file := bindings.file_of(value)):
        return value
    path, pick = locate(*file)
    if kind_of(path) == "json":
        held, key = read_json(path), pick
        if isinstance(held, dict):
            held, key = held.get(pick or next(iter(held), "") * (len(held) == 1)), None
        if not key and isinstance(held, list) and all(isinstance(item, list) for item in held):
            return held
    return f"{path}{f':{pick}' if pick else ''}" if path.exists() else value


def _block(name: str, value: object) -> tuple[object, Ints | None]:
    """Arrays of unequal shape as one padded array, beside their shapes. Anything else stays as it is."""
    if not (isinstance(value, list | tuple) and value and all(map(_is_array, value))):
        return value, None
    items = [item if type(item) is np.ndarray else _as_cells(item) for item in value]
    shapes = [item.shape for item in items]
    # NumPy's common type would make numbers of truth values, or text of numbers.
    kinds = {item.dtype.kind for item in items}
    if len(distinct := set(shapes)) == 1:
        has_index = any(hasattr(item, "axes") for item in value)
        return value if has_index else np.array(items, None if len(kinds) == 1 or kinds <= set("iuf") else object), None
    if len(set(map(len, distinct))) > 1:
        raise UsageError(f"the examples of `{name}` differ in their number of axes", None, "give each the same axes")
    longest = tuple(map(max, zip(*distinct, strict=True)))
    limits.require_within(len(items) * math.prod(longest), limits.ARRAY_CELLS, "cells of padded examples", None)
    block, lengths = np.full((len(items), *longest), np.nan if kinds <= set("iuf") else None), np.array(shapes, int)
    block[~past_ends(lengths, longest)] = np.concatenate(items, axis=None, dtype=block.dtype)
    return block, lengths


def past_ends(shapes: Ints, longest: Sequence[int]) -> Bools:
    """[examples, *longest]: which cells are padding."""
    past = np.zeros((len(shapes), *longest), bool)
    for at, lengths in zip(np.indices(longest, sparse=True), shapes.T, strict=True):
        past |= at >= lengths.reshape(-1, *[1] * len(longest))
    return past


def _is_array(item: object) -> bool:
    return bool(getattr(item, "ndim", 0)) or isinstance(item, list | tuple | range)


def _as_cells(item: Any) -> np.ndarray:
    """Python's own cells stay objects, unless all are numbers: NumPy would turn those beside a label into text."""
    if np.ma.isMA(item):
        return np.where(item.mask, None, item.data)  # type: ignore[call-overload, no-any-return]
    if not isinstance(item, list | tuple):
        return np.asarray(item)
    cells = np.asarray(item, object)
    return np.array(item) if cells.size and set(map(type, cells.flat)) <= {int, float} else cells


def _sizes(
    node: ast.Variable, block: object, shapes: Ints | None, declared: Mapping[str, object], bound: Mapping[str, object]
) -> Iterator[tuple[str, Ints]]:
    """A parameter that is an axis of a variable follows its examples, if they differ or it has no other value."""
    if shapes is None and (shape := getattr(block, "shape", ())):
        shapes = np.tile(shape[1:], (shape[0], 1))
    for axis, lengths in zip(node.axes, () if shapes is None or not len(shapes) else shapes.T, strict=False):
        param = declared.get(axis.text) if isinstance(axis, ast.Name) else None
        if isinstance(param, ast.Param) and (np.ptp(lengths) or not (param.default or param.name.text in bound)):
            yield param.name.text, lengths


def _expected(node: ast.Variable | ast.Data | ast.Param, lowering: Lowering) -> Expected:
    """What one example must be."""
    name = node.name.text
    if isinstance(node, ast.Param):
        return Expected(f"param {name}", ())
    if isinstance(node, ast.Variable):
        variable: Variable = lowering.declarer.variables[-1]
        return bindings.expected(node.span.summary(), variable.shape, variable.axis_domains, variable.domain)
    wanted = lowering.declarer.expected(node)[0]
    if wanted.cells == "new":
        hint = "declare the domain with `domain`, so that every example has the same one"
        raise ModelError(f"examples cannot give `{name}`, whose values make its own type", node.span, hint)
    return wanted


def _column(name: str, block: object, shapes: Ints | None, each: Expected, scope: Scope) -> Column:
    shape: Sequence[int | str] = (each.shape or ()) if shapes is None else shapes.max(axis=0).tolist()
    declaration = f"examples of {each.declaration}"
    members = (None, *each.axis_members)
    wanted = replace(
        each,
        declaration=declaration,
        shape=("examples", *shape),
        axis_members=members,
        square=False,
        keeps_empty_rows=True,
    )
    if not (isinstance(block, bindings.Typed | Cases | str | os.PathLike) or _is_array(block)):
        raise UsageError(f"the examples of `{name}` need a leading axis over examples", None, "give an array or a file")
    try:
        array = contents.contents(block, wanted, scope, Path())[0]
    except ModelError as error:
        array = _read_flat(block, wanted, scope, error)
    if not len(values := array.values):
        raise UsageError(f"there are no examples of `{name}`", None, "give at least one")
    shapes = np.tile(np.array(values.shape[1:], int), (len(values), 1)) if shapes is None else shapes
    return Column(values, shapes, array.truths)


def _read_flat(block: object, wanted: Expected, scope: Scope, error: ModelError) -> Array:
    """A table has two axes, so each row may hold all of an example's cells, in row-major order."""
    shape = [length for length in (wanted.shape or ())[1:] if isinstance(length, int)]
    if isinstance(error, ShapeError) and len(shape) > 1 and len(shape) + 1 == len(wanted.shape or ()):
        rows = replace(wanted, shape=("examples", math.prod(shape)), axis_members=())
        with suppress(ShapeError):
            flat = contents.contents(block, rows, scope, Path())[0]
            return replace(flat, values=flat.values.reshape(-1, *shape))
    raise error
