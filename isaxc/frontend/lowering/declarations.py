"""`param`, `data`, `learn`, `extern`, `domain` and variables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from isaxc import limits
from isaxc.data import Expected
from isaxc.data.declared import Origin, check_shape
from isaxc.diagnostics import ModelError, UsageError, suggestion
from isaxc.frontend.lowering.bindings import Bundled, Typed
from isaxc.frontend.lowering.scope import Array, Scope
from isaxc.frontend.syntax import tree as ast
from isaxc.model import Learning
from isaxc.model.evaluate import tabulate, tabulate_fully
from isaxc.model.expr import ONE, Const, Derived, Expr, Index, inputs_of
from isaxc.model.externs import Extern
from isaxc.model.objects import BITS, SPINS, Domain, Floats, Input, Train, Variable
lazy from isaxc.frontend.checks.validate import validated
lazy from isaxc.frontend.lowering import bindings, contents, expressions, labels, learning, sets, subscripts

FOREIGN_TYPES = ("float", "real", "double", "integer", "bool", "str", "string", "Int")


class Declarer:
    def __init__(self, scope: Scope, bound: Mapping[str, object], folder: Path) -> None:
        self.scope, self.declared, self.bound, self.folder = scope, scope.declared, bound, folder
        self.parameters: dict[str, float] = {}
        self.inputs: dict[str, Input] = {}
        self.learning: dict[str, Learning] = {}
        self.variables: list[Variable] = []
        self.sites = self.cells = 0

    def predeclare_beta(self, name: ast.Name) -> None:
        """Unless the model declares it, beta is 1 or what the caller binds."""
        self.param(ast.Param(name, None, span=name.span))
        del self.declared.places["beta"]

    def param(self, node: ast.Param) -> None:
        name = node.name.text
        expr = self.parameter_value(node)
        value = float(tabulate(expr))
        if math.isnan(value) or (name == "beta" and not 0 <= value < math.inf):
            wanted = "finite and at least 0" if name == "beta" else "a number"
            message = f"`{name}` must be {wanted}, but it is {value:g}"
            if name in self.bound or not node.default:
                raise UsageError(message, None, "bind another value")
            raise ModelError(message, node.default.span, "change its value")
        self.parameters[name] = value
        if name == "beta" or self.declared.is_settled(expr):
            source: Input | Derived = self._input(name, np.array(value), inputs_of(expr))
        else:
            source = Derived(name, (), expr)  # it follows whatever is learned
        given = self.bound.get(name, node.default)
        given = given.value if isinstance(given, Bundled) else given.expression() if isinstance(given, Typed) else given
        if labels.is_truth(expr, given, self.scope) if isinstance(given, ast.Expr) else np.asarray(given).dtype == bool:
            self.declared.truths.add(source)
        self.declared.declare(node.name, Array.of_values("param", source))

    def extern(self, node: ast.Extern) -> None:
        name = node.name.text
        if name not in self.bound:
            raise bindings.Unbound(
                f"the extern `{name}` is not bound", node.span, f"bind it: `-D {name}=file.py:{name}`"
            )
        function = bindings.extern_function(name, self.bound[name], node.span)
        self.declared.declare(node.name, Extern(name, function, node.span))

    def domain(self, node: ast.Domain) -> None:
        self.declared.declare(node.name, sets.domain(node.values, self.scope, node.name.text))

    def variable(self, node: ast.Variable) -> None:
        limits.require_within(len(node.axes), limits.AXES, "axes", node.span)
        axes = [self._axis(axis) for axis in node.axes]
        shape = tuple(length for length, _ in axes)
        limits.require_within(self.sites + math.prod(shape), limits.SITES, "sites", node.span)
        if 0 in shape:
            raise ModelError(
                f"`{node.name.text}` has no sites", node.axes[shape.index(0)].span, "make each size at least 1"
            )
        domain = sets.domain(node.domain, self.scope) if node.domain else {"spin": SPINS, "bit": BITS}[node.keyword]
        periodic, coordinate = (
            self._periodic(node),
            self._coordinate(node.coordinate, shape) if node.coordinate else None,
        )
        variable = Variable(
            node.name.text, shape, domain, periodic, tuple(d for _, d in axes), node.span, (), coordinate
        )
        self.declared.declare(node.name, Array.of_variable(variable))
        self.variables.append(variable)
        self.sites += variable.size

    def data(self, node: ast.Data) -> None:
        if node.name.text not in self.bound and node.value is None:
            raise bindings.unbound(node.name, "file.csv" if node.axes else "1", node.keyword == "learn")
        value = self.bound.get(node.name.text, node.value)
        if node.type and node.type.text == "tt":
            if node.axes or node.keyword == "learn":
                raise ModelError("a train is `data` with no axes", node.span, 'write `data A: tt = "A.npz"`')
            with _blaming(node, "a train is an .npz file of cores `core0`, `core1`, ..."):
                self.declared.declare(node.name, Train(node.name.text, contents.cores(value, self.folder)))
            return
        if node.keyword == "data" and node.prior:
            raise ModelError("only what is learned has a prior", node.prior.span, "declare it with `learn`")
        wanted, domains, domain = self.expected(node)
        self._count_cells(node, wanted)
        if not (has_value := value is not learning.UNSTARTED):
            value = learning.neutral(node, wanted.shape or ())
        with _blaming(node, _data_hint(node, wanted, value)):
            array, items = contents.contents(value, wanted, self.scope, self.folder)
        if array.drops_weights:
            self.declared.weighted_graphs.append(node)
        if wanted.cells == "new" and node.type:
            domain = self._new_domain(node.type, array.members)
        self._declare_sizes(node, wanted, array.values.shape)
        source: Input | Derived
        if node.keyword == "data" and not all(map(self.declared.is_settled, items)):
            source = _formula_array(node.name.text, array.values.shape, items)
        else:
            source = self._input(node.name.text, array.values, inputs_of(*items), array.origin)
            if node.keyword == "learn":
                self.declared.learned.append(source)
                self.learning[source.name] = learning.learning(node, source, has_value, self.scope)
            elif domain and domain.labelled:
                self.declared.mark_structure([source], node.span)
        periodic = self._periodic(node)
        self.declared.has_periodic_data |= any(periodic)
        if array.truths:
            self.declared.truths.add(source)
        self.declared.declare(node.name, Array.of_values(node.keyword, source, domains, domain, periodic))

    def cells_after(self, node: ast.Data) -> int:
        """How many cells there will be, as far as declarations and headers tell."""
        if node.type and node.type.text == "tt":
            return self.cells
        wanted = self.expected(node)[0]
        return self.cells + math.prod(
            n for n in self._stored_shape(node, wanted) or wanted.shape or () if isinstance(n, int)
        )

    def outline(self, node: ast.Data) -> None:
        """As much of `data` as needs no cell to be read."""
        if not (node.type and node.type.text == "tt"):
            self._count_cells(node, wanted := self.expected(node)[0])
            if shape := self._stored_shape(node, wanted):
                self._declare_sizes(node, wanted, shape)

    def _stored_shape(self, node: ast.Data, wanted: Expected) -> tuple[int, ...]:
        value = self.bound.get(node.name.text, node.value)
        with _blaming(node, _data_hint(node, wanted, value)):
            # Fewer cells may still fit: one fills any shape, and none takes any axes.
            if not (stored := contents.stored(value, self.folder)) or math.prod(stored.shape) < 2:
                return ()
            check_shape(stored.shape, wanted, stored.source)
        return stored.shape

    def _count_cells(self, node: ast.Data, wanted: Expected) -> None:
        self.cells += math.prod(n for n in wanted.shape or () if isinstance(n, int))
        limits.require_within(self.cells, limits.ARRAY_CELLS, "cells of data", node.span)

    def _declare_sizes(self, node: ast.Data, wanted: Expected, shape: tuple[int, ...]) -> None:
        axes = zip(node.axes, wanted.shape or (), shape, strict=True)
        for size, (axis, length) in {size: (axis, length) for axis, size, length in axes}.items():
            if isinstance(axis, ast.Name) and isinstance(size, str):
                count = self._input(size, np.array(float(length)), [])
                self.declared.mark_structure([count], axis.span)
                self.declared.declare(axis, Array.of_values("size", count))

    def _input(self, name: str, values: Floats, sources: list[Input], origin: Origin | None = None) -> Input:
        made = self.inputs[name] = Input(name, values, origin)
        self.declared.sources[made] = sources
        return made

    def parameter_value(self, node: ast.Param) -> Expr:
        name = node.name.text
        if name not in self.bound:
            if node.default is None and name != "beta":
                raise bindings.unbound(node.name, "1")
            return contents.scalar(node.default, self.scope) if node.default else ONE
        value: Any = self.bound[name]
        value = value.value if isinstance(value, Bundled) else value
        with suppress(TypeError, ValueError, OverflowError, ModelError):
            if isinstance(value, Typed) and (typed := value.expression()):
                return contents.scalar(typed, self.scope)
            if not isinstance(value, str | bytes | Typed) and np.ndim(value) == 0 and np.isrealobj(value):
                return Const(float(value))
        kind = "array" if getattr(value, "ndim", 0) else type(value).__name__
        shown = f"`{value.text}`" if isinstance(value, Typed) else f"this {kind}"
        hint = f"to try several values, scan them: `-D {name}=1,2` or `model.scan({name}=[1, 2])`"
        raise UsageError(f"the parameter `{name}` needs one number, not {shown}", None, hint)

    def _axis(self, node: ast.Expr) -> tuple[int, Domain | None]:
        if sets.is_set(node, self.scope):
            domain = sets.domain(node, self.scope)
            return domain.size, domain
        return expressions.whole_number(node, self.scope, "a size"), None

    def _coordinate(self, name: ast.Name, shape: tuple[int, ...]) -> Domain:
        value, axes = expressions.whole_array(name, self.scope)
        if len(shape) != 1 or tuple(axis.size for axis in axes) != shape:
            hint = "give a variable with one axis a number for each site, as in `var f[n] in Rock over depth`"
            raise ModelError(f"`{name.text}` is not a coordinate of this variable", name.span, hint)
        expr = expressions.fixed(expressions.as_number(value, name), name, "a coordinate")
        places = tabulate_fully(validated(expr), axes)
        steps = np.diff(places) * np.sign(places[-1] - places[0])
        if len(wrong := np.flatnonzero(~np.isfinite(places) | np.append(False, ~(steps > 0)))):
            message = f"a coordinate must only rise or only fall, but `{name.text}[{wrong[0]}]` is {places[wrong[0]]:g}"
            raise ModelError(message, name.span, "sort the rows by it, and drop any that repeat")
        return Domain(tuple(places.tolist()), name.text)

    def _periodic(self, node: ast.Variable | ast.Data) -> tuple[bool, ...]:
        rank = len(node.axes)
        if node.periodic is None or not node.periodic.axes:
            return (node.periodic is not None,) * rank
        wrapped = expressions.axis_numbers(node.periodic.axes, rank, self.scope)
        return tuple(axis in wrapped for axis in range(rank))

    def expected(self, node: ast.Data) -> tuple[Expected, tuple[Domain | None, ...], Domain | None]:
        limits.require_within(len(node.axes), limits.AXES, "axes", node.span)
        axes: list[tuple[int | str, Domain | None]] = [
            (axis.text, None) if isinstance(axis, ast.Name) and not self.scope.knows(axis.text) else self._axis(axis)
            for axis in node.axes
        ]
        shape, domains = tuple(length for length, _ in axes), tuple(domain for _, domain in axes)
        domain = None
        if node.keyword == "learn":
            learning.constraint_of(node)
            node = replace(node, type=None)
        if node.type and self.scope.peek(node.type.text):
            domain = sets.domain(node.type, self.scope)
        rest = node.value or node.prior
        header = node.span.text[: rest.span.start - node.span.start] if rest else node.span.text
        wanted = bindings.expected(" ".join(header.split()).rstrip("=~ "), shape, domains, domain)
        square = len(node.axes) == 2 and node.axes[0].span.text == node.axes[1].span.text
        wanted = replace(wanted, name=node.name.text, square=square)
        if node.type and not domain:
            near = [
                d.name
                for d in self.declared.domains.values()
                if d.name and d.name.casefold() == node.type.text.casefold()
            ]
            if near or node.type.text in FOREIGN_TYPES:
                hint = suggestion(node.type.text, near) or "reals need no type; the others are `int`, `tt` and domains"
                raise ModelError(f"`{node.type.text}` is not a type", node.type.span, hint)
            wanted = replace(wanted, cells="int" if node.type.text == "int" else "new")
        return wanted, domains, domain

    def _new_domain(self, name: ast.Name, members: tuple[str, ...] | tuple[float, ...]) -> Domain:
        if not members:
            raise ModelError(f"the data has no values to make `{name.text}` from", name.span, "check the data")
        domain = Domain(members, name.text)
        self.declared.declare(name, domain)
        return self.declared.add_domain(domain)


@contextmanager
def _blaming(node: ast.Data, hint: str) -> Iterator[None]:
    """The readers of data know neither the place of the statement nor, at times, what to advise."""
    try:
        yield
    except ModelError as error:
        error.place_at(node.span)
        error.diagnostics = [replace(found, hint=found.hint or hint) for found in error.diagnostics]
        raise


def _data_hint(node: ast.Data, wanted: Expected, value: object) -> str:
    name = node.name.text
    if isinstance(value, ast.String):
        return "check the file against the declaration; its path is relative to the model"
    if isinstance(value, Typed):
        return f"bind a file or a list: `-D {name}=file.csv` or `-D '{name}=[1, 2]'`"
    if not wanted.shape:
        return f"an array declares its axes, as in `{node.keyword} {name}[n] = ...`"
    return "change the value, or the axes and type that are declared"


def _formula_array(name: str, shape: tuple[int, ...], items: Sequence[Expr]) -> Derived:
    """A list whose items follow what is learned."""
    axes = tuple(map(Index, expressions.INDEX_NAMES, shape, strict=False))
    return Derived(name, axes, items[0] if len(items) == 1 else subscripts.picked(axes, items))
