"""Values that enter from outside an expression: bindings, random arrays, externs and trains."""

import math

import numpy as np

from isaxc.frontend.syntax import tree as ast
from oracle.arrays import Array, Axis, flat, shape_of
from oracle.values import MISSING, Random, as_number, lift, position_of, reader, sites_of, tidy, whole

GENERATORS = ("normal", "uniform", "choice")


def from_python(value):
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return Array.stack([from_python(item) for item in value])
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    return tidy(value)


def written_value(scope, statement):
    node = statement.value
    if not (isinstance(node, ast.Call) and node.name.text in GENERATORS):
        return scope.literal(node)
    *arguments, seed = map(scope.literal, node.arguments)
    arguments = [argument.flat if isinstance(argument, Array) else argument for argument in arguments]
    shape = [len(Axis.declared(scope.evaluate(axis))) for axis in statement.axes]
    draw = getattr(np.random.default_rng(whole(seed)), node.name.text)
    return from_python(draw(*arguments, size=shape))


def extern(function):
    """Calls `function` with a batch of one row."""

    def call(*arguments):
        def at(state):
            result = function(*(_to_numpy(argument, state) for argument in arguments))
            return float(np.asarray(result).item())

        sites = sites_of(cell for argument in arguments for cell in flat(argument))
        return Random(at, sites) if sites else at(None)

    return call


def train(cores):
    cores = [np.asarray(core).tolist() for core in cores]

    def entry(*positions):
        row = [1.0]
        for core, position in zip(cores, positions, strict=True):
            columns = zip(*(fibre[position] for fibre in core), strict=True)
            row = [sum(a * b for a, b in zip(row, column, strict=True)) for column in columns]
        (value,) = row
        return value

    return lambda *lines: lift(entry, *(position_of(site) for line in lines for site in flat(line)))


def _to_numpy(argument, state):
    cells = flat(argument)
    numbers = [math.nan if cell is MISSING else as_number(reader(cell)(state)) for cell in cells]
    array = np.array(numbers).reshape(shape_of(argument))
    return array[None] if sites_of(cells) else array[()]
