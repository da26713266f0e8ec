"""The value of `data` or `learn`: a list, a scalar, a generator, a file, or what the caller bound."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from isaxc import data
from isaxc.data.files import locate
from isaxc.diagnostics import ModelError
from isaxc.frontend.checks.validate import validated
from isaxc.frontend.lowering import bindings, expressions, labels
from isaxc.frontend.lowering.bindings import Typed
from isaxc.frontend.lowering.scope import Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Expr, inputs_of
from isaxc.model.objects import Floats
lazy from isaxc.data.formats import stored_array
lazy from isaxc.data.stored import StoredArray

GENERATORS = {
    "normal": "mean, sd, seed",
    "uniform": "low, high, seed",
    "choice": "[values], seed",
    "bernoulli": "p, seed",
}


def contents(value: object, wanted: data.Expected, scope: Scope, folder: Path) -> tuple[data.Array, tuple[Expr, ...]]:
    """The array and, if any written cell reads a name, the formula of each.

    `folder` is the model's, which only the paths written in the model are relative to.
    """
    if isinstance(value, Typed):
        folder, value = value.folder, _typed(value, scope)
    elif not isinstance(value, ast.Expr):
        folder = Path()
    if isinstance(value, ast.String) or not isinstance(value, ast.Expr):
        return bindings.read_value(value.text if isinstance(value, ast.String) else value, wanted, folder), ()
    if isinstance(value, ast.Call) and value.name.text in GENERATORS:
        return data.as_array(_generated(value, wanted, scope), wanted), ()
    cells, formulas = _written(value, wanted, scope)
    array = data.as_array(cells, wanted)
    numbers = zip(_leaves(value), array.values.flat, strict=False) if inputs_of(*formulas.values()) else ()
    return array, tuple(formulas.get(id(leaf)) or Const(float(number)) for leaf, number in numbers)


def cores(value: object, folder: Path) -> tuple[Floats, ...]:
    if file := bindings.file_of(value, folder):
        return data.read_train(*file)
    if isinstance(value, ast.Expr):
        raise ModelError("a train comes from a file", value.span, 'write `data A: tt = "A.npz"`')
    if isinstance(value, bindings.Bundled):
        value = value.value.values if isinstance(value.value, StoredArray) else value.value
    return data.as_train(value)


def stored(value: object, folder: Path) -> StoredArray | None:
    """The array in a NumPy file that a value names, with only its header read."""
    if isinstance(value, bindings.Bundled):
        return value.value if isinstance(value.value, StoredArray) else None
    if not (file := bindings.file_of(value, folder)):
        return None
    path, pick = locate(*file)
    return stored_array(path, pick) if os.path.isfile(path) else None


def scalar(node: ast.Expr, scope: Scope) -> Expr:
    return validated(expressions.fixed(expressions.number(node, scope), node, "this value"))


def _typed(value: Typed, scope: Scope) -> ast.Expr | str:
    """An expression, or else a path or a label. `data/y` is a path unless both names are declared."""
    node = None if os.path.exists(value.folder / value.text) else value.expression()
    if isinstance(node, ast.Name | ast.Operators):
        names = ast.names_in(node) - {"NA"}
        if not (all(map(scope.knows, names)) or "(" in value.text):
            return value.text
    return node or value.text


def _leaves(node: object) -> Iterator[object]:
    match node:
        case ast.ListLiteral(items) | ast.PlainList(items) | list(items):
            for item in items:
                yield from _leaves(item)
        case _:
            yield node


def _written(node: ast.Expr, wanted: data.Expected, scope: Scope) -> tuple[object, dict[int, Expr]]:
    """A list or a scalar as Python's own, and the expression of each computed cell, by its node's id."""
    formulas: dict[int, Expr] = {}
    members = set(wanted.members)

    def cell(leaf: ast.Expr) -> object:
        if isinstance(leaf, ast.Name):
            if leaf.text == "NA" and "NA" not in members:
                return None
            if leaf.text in members or (wanted.cells in ("member", "new") and not scope.knows(leaf.text)):
                return leaf.text
            if wanted.cells == "real" and not scope.knows(leaf.text) and scope.declared.homes(leaf.text):
                hint = f"declare the data's type: `{wanted.declaration}: {scope.declared.homes(leaf.text)[0]}`"
                raise ModelError(f"`{leaf.text}` is a label, but this data holds numbers", leaf.span, hint)
        formulas[id(leaf)] = scalar(leaf, scope)
        if math.isnan(number := float(tabulate(formulas[id(leaf)]))):
            raise ModelError("this is not a number (NaN)", leaf.span, "write `NA` for a missing cell")
        return bool(number) if labels.is_truth(formulas[id(leaf)], leaf, scope) else number

    return bindings.literal(node, cell), formulas


def _generated(node: ast.Call, wanted: data.Expected, scope: Scope) -> object:
    name = node.name.text
    usage = f"write `{name}({GENERATORS[name]})`"
    if node.clause or len(node.arguments) != GENERATORS[name].count(",") + 1:
        raise ModelError(f"`{name}` has the wrong number of arguments", node.span, usage)
    shape = tuple(length for length in wanted.shape or () if isinstance(length, int))
    if shape != wanted.shape:
        hint = "declare the sizes with `param`"
        raise ModelError("a generator needs every size to be known", node.span, hint)
    *settings, seed = node.arguments
    random = np.random.default_rng(expressions.whole_number(seed, scope, "a seed"))
    if name == "choice":
        options, formulas = _written(settings[0], wanted, scope)
        scope.declared.mark_structure(inputs_of(*formulas.values()), node.span)
        if not isinstance(options, list) or not options or any(isinstance(each, list) for each in options):
            raise ModelError("`choice` needs a flat list with at least one value", settings[0].span, usage)
        return np.array(options, object if bool in map(type, options) else None)[random.choice(len(options), shape)]
    first, *others = (expressions.constant(each, scope, f"an argument of `{name}`") for each in settings)
    if name == "bernoulli":
        if not 0 <= first <= 1:
            raise ModelError(f"a probability lies between 0 and 1, but this is {first:g}", settings[0].span, usage)
        return (random.random(shape) < first).astype(float)
    (second,) = others
    if not math.isfinite(first - second) or second < (0 if name == "normal" else first):
        raise ModelError(f"`{name}` cannot take {first:g} and {second:g}", node.span, usage)
    return random.normal(first, second, shape) if name == "normal" else random.uniform(first, second, shape)
