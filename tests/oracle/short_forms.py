"""`field`, `chain`, `edge` and `potts`, each as a list of score terms."""

import math
from itertools import combinations

from isaxc.frontend.syntax import tree as ast
from oracle.arithmetic import log
from oracle.arrays import entry, shape_of
from oracle.values import MISSING, lift, position_of, whole

PLANE_OFFSETS = {"triangular": [(1, 0), (0, 1), (1, 1)], "king": [(1, 0), (0, 1), (1, 1), (1, -1)]}


def field(h, variable):
    sites = variable.sites.cells.items()
    if variable.keyword != "var":
        return [hyperedge("edge", entry(h, at), [site]) for at, site in sites]
    return [lift(lambda k, at=at: entry(h, (*at, k)), position_of(site)) for at, site in sites]


def chain(weights, variable):
    def bond(step, here, there):
        return lift(lambda a, b: log(entry(weights, (step, a, b))), position_of(here), position_of(there))

    along_last = _unit_offset(len(variable.shape) - 1, variable)
    return [bond(at[-1], *pair) for at, pair in _bonds(variable, along_last)]


def hyperedge(keyword, coupling, sites):
    if keyword == "edge":
        return lift(lambda *factors: math.prod(factors), coupling, *sites)
    return lift(lambda reward, *values: reward if len(set(values)) <= 1 else 0, coupling, *sites)


def over_graph(scope, statement, variable):
    couplings = scope.evaluate(statement.coefficient)
    return [
        hyperedge(statement.keyword, entry(couplings, at), sites)
        for at, sites in _edges(scope, statement.graph, variable, len(shape_of(couplings)))
    ]


def _edges(scope, graph, variable, coupling_axes):
    """Pairs of the position of an edge's coupling and the edge's sites."""
    match graph:
        case ast.Name("grid") if "grid" not in scope.names:
            return _lattice(variable, [_unit_offset(axis, variable) for axis in range(len(variable.shape))])
        case ast.Call(ast.Name("grid"), axes):
            return _lattice(variable, [_unit_offset(scope.evaluate(axis), variable) for axis in axes])
        case ast.Name("triangular" | "king" as name) if name not in scope.names:
            return _lattice(variable, PLANE_OFFSETS[name])
        case ast.Name("complete") if "complete" not in scope.names:
            sites = variable.sites.flat
            return [
                ((i, j) if coupling_axes == 2 else (number,), [sites[i], sites[j]])
                for number, (i, j) in enumerate(combinations(range(len(sites)), 2))
            ]
    return _listed(scope.evaluate(graph), variable)


def _lattice(variable, offsets):
    return [((*at, kind), pair) for kind, offset in enumerate(offsets) for at, pair in _bonds(variable, offset)]


def _listed(table, variable):
    sites = variable.sites.flat
    # A table typed by the variable's own domain names sites by value, even if the values are numbers.
    by_value = any(axis.values == table.domain for axis in variable.sites.axes)

    def is_pad(cell):
        return cell is MISSING or (cell == -1 and not by_value)

    def site(cell):
        return variable.sites.cell([cell]) if by_value or isinstance(cell, str) else sites[whole(cell)]

    count, width = table.shape
    rows = [[table.cells[row, column] for column in range(width)] for row in range(count)]
    return [((number,), [site(cell) for cell in row if not is_pad(cell)]) for number, row in enumerate(rows)]


def _unit_offset(axis, variable):
    return [int(k == axis) for k in range(len(variable.shape))]


def _bonds(variable, offset):
    axes, cells = variable.sites.axes, variable.sites.cells
    for at, site in cells.items():
        there = tuple(
            (k + step) % len(axis) if axis.periodic else k + step
            for k, step, axis in zip(at, offset, axes, strict=True)
        )
        if there in cells:
            yield at, [site, cells[there]]
