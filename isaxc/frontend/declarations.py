"""`param`, `data`, `learn`, `extern`, `domain` and variables."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from isaxc import limits
from isaxc.diagnostics import ModelError, UsageError, suggestion
from isaxc.frontend import bindings, data, expressions, sets
from isaxc.frontend import syntax as ast
from isaxc.frontend.bindings import Bundled, Typed
from isaxc.frontend.scope import Array, Scope
from isaxc.frontend.validate import validated
from isaxc.model.algebra import op
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Derived, Expr, Index, inputs_of
from isaxc.model.objects import BITS, SPINS, Domain, Extern, Input, Train, Variable

GENERATORS = {"normal": "mean, sd, seed", "uniform": "low, high, seed", "choice": "[values], seed"}


class Declarer:
    def __init__(self, scope: Scope, bound: Mapping[str, object], folder: Path) -> None:
        self.scope, self.declared, self.bound, self.folder = scope, scope.declared, bound, folder
        self.parameters: dict[str, float] = {}
        self.inputs: dict[str, Input] = {}
        self.variables: list[Variable] = []

    def predeclare_beta(self, name: ast.Name) -> None:
        """Unless the model declares it, beta is 1 or what the caller binds."""
        self.param(ast.Param(name, ast.Number(1.0, span=name.span), span=name.span))
        del self.declared.places["beta"]

    def param(self, node: ast.Param) -> None:
        name = node.name.text
        expr = self._parameter_value(node)
        value = float(tabulate(expr))
        span = None if name in self.bound or not node.default else node.default.span
        if math.isnan(value) or (name == "beta" and not 0 <= value < math.inf):
            wanted = "finite and at least 0" if name == "beta" else "a number"
            raise ModelError(f"`{name}` must be {wanted}, but it is {value:g}", span, "change its value")
        self.parameters[name] = value
        if name == "beta" or self.declared.is_settled(expr):
            source: Input | Derived = self._input(name, np.array(value), inputs_of(expr))
        else:
            source = Derived(name, (), expr)  # it follows whatever is learned
        self.declared.declare(node.name, Array.of_values("param", source))

    def extern(self, node: ast.Extern) -> None:
        name = node.name.text
        if name not in self.bound:
            raise bindings.Unbound(
                f"the extern `{name}` is not bound", node.span, f"bind it: `-D {name}=file.py:{name}`"
            )
        self.declared.declare(
            node.name, Extern(name, bindings.extern_function(name, self.bound[name], node.span))
        )

    def domain(self, node: ast.Domain) -> None:
        self.declared.declare(node.name, sets.domain(node.values, self.scope, node.name.text))

    def variable(self, node: ast.Variable) -> None:
        limits.require_within(len(node.axes), limits.AXES, "axes", node.span)
        axes = [self._axis(axis) for axis in node.axes]
        shape = tuple(length for length, _ in axes)
        total = math.prod(shape) + sum(variable.size for variable in self.variables)
        limits.require_within(total, limits.SITES, "sites", node.span)
        if 0 in shape:
            raise ModelError(
                f"`{node.name.text}` has no sites",
                node.axes[shape.index(0)].span,
                "make each size at least 1",
            )
        domain = (
            sets.domain(node.domain, self.scope)
            if node.domain
            else {"spin": SPINS, "bit": BITS}[node.keyword]
        )
        periodic = self._periodic(node)
        variable = Variable(node.name.text, shape, domain, periodic, tuple(d for _, d in axes), node.span)
        self.declared.declare(node.name, Array.of_variable(variable))
        self.variables.append(variable)

    def data(self, node: ast.Data) -> None:
        if node.name.text not in self.bound and node.value is None:
            raise bindings.unbound(node.name, "file.csv" if node.axes else "1")
        if node.type and node.type.text == "tt":
            self.declared.declare(node.name, self._train(node))
            return
        if node.keyword == "learn" and node.type:
            raise ModelError("what is learned is real", node.type.span, "remove the type")
        wanted, domains, domain = self._expected(node)
        items: list[Expr] = []
        array = self._array(node, wanted, items)
        if wanted.cells == "new" and node.type:
            domain = self._new_domain(node.type, array.members)
        for axis, size, length in zip(node.axes, wanted.shape or (), array.values.shape, strict=True):
            if isinstance(axis, ast.Name) and isinstance(size, str) and not self.scope.knows(size):
                count = self._input(size, np.array(float(length)), [])
                self.declared.mark_structure([count], axis.span)
                self.declared.declare(axis, Array.of_values("size", count))
        source: Input | Derived
        if node.keyword == "data" and not all(map(self.declared.is_settled, items)):
            source = _formula_array(node.name.text, array.values.shape, items)
        else:
            source = self._input(node.name.text, array.values, inputs_of(*items), array)
            if node.keyword == "learn":
                self.declared.learned.append(source)
            elif domain and domain.labelled:
                self.declared.mark_structure([source], node.span)
        self.declared.declare(node.name, Array.of_values(node.keyword, source, domains, domain))

    def _input(
        self, name: str, values: np.ndarray, sources: list[Input], array: data.Array | None = None
    ) -> Input:
        made = self.inputs[name] = Input(name, values, array.origin if array else None)
        self.declared.sources[made] = sources
        return made

    def _scalar(self, node: ast.Expr) -> Expr:
        return validated(expressions.fixed(expressions.number(node, self.scope), node, "this value"))

    def _parameter_value(self, node: ast.Param) -> Expr:
        name = node.name.text
        if name not in self.bound:
            if node.default is None:
                raise bindings.unbound(node.name, "1")
            return self._scalar(node.default)
        value = self.bound[name]
        value = value.value if isinstance(value, Bundled) else value
        try:
            if isinstance(value, Typed) and (typed := value.expression()):
                return self._scalar(typed)
            if not isinstance(value, str | Typed) and np.ndim(value) == 0:  # type: ignore[arg-type]
                return Const(float(value))  # type: ignore[arg-type]
        except (TypeError, ModelError):
            pass
        shown = f"`{value.text}`" if isinstance(value, Typed) else type(value).__name__
        hint = f"to try several values, scan them: `-D {name}=1,2` or `model.scan({name}=[1, 2])`"
        raise UsageError(f"the parameter `{name}` needs one number, not {shown}", None, hint)

    def _axis(self, node: ast.Expr) -> tuple[int, Domain | None]:
        if sets.is_set(node, self.scope):
            domain = sets.domain(node, self.scope)
            return domain.size, domain
        return expressions.whole_number(node, self.scope, "a size"), None

    def _periodic(self, node: ast.Variable) -> tuple[bool, ...]:
        rank = len(node.axes)
        if node.periodic is None or not node.periodic.axes:
            return (node.periodic is not None,) * rank
        return tuple(
            axis in expressions.axis_numbers(node.periodic.axes, rank, self.scope) for axis in range(rank)
        )

    def _expected(self, node: ast.Data) -> tuple[data.Expected, tuple[Domain | None, ...], Domain | None]:
        limits.require_within(len(node.axes), limits.AXES, "axes", node.span)
        axes: list[tuple[int | str, Domain | None]] = [
            (axis.text, None)
            if isinstance(axis, ast.Name) and not self.scope.knows(axis.text)
            else self._axis(axis)
            for axis in node.axes
        ]
        shape, domains = tuple(length for length, _ in axes), tuple(domain for _, domain in axes)
        limits.require_within(
            math.prod(n for n in shape if isinstance(n, int)), limits.ARRAY_CELLS, "cells", node.span
        )
        domain = None
        if node.type and self.scope.peek(node.type.text):
            domain = sets.domain(node.type, self.scope)
        header = node.span.text[: node.value.span.start - node.span.start] if node.value else node.span.text
        wanted = bindings.expected(" ".join(header.split()).rstrip("= "), shape, domains, domain)
        if node.type and not domain:
            near = [
                d.name
                for d in self.declared.domains
                if d.name and d.name.casefold() == node.type.text.casefold()
            ]
            if near or node.type.text in ("float", "real", "integer", "bool", "Int"):
                hint = (
                    suggestion(node.type.text, near)
                    or "reals need no type; the others are `int`, `tt` and domains"
                )
                raise ModelError(f"`{node.type.text}` is not a type", node.type.span, hint)
            wanted = replace(wanted, cells="int" if node.type.text == "int" else "new")
        return wanted, domains, domain

    def _new_domain(self, name: ast.Name, members: tuple[str, ...] | tuple[float, ...]) -> Domain:
        if not members:
            raise ModelError(
                f"the data has no values to make `{name.text}` from", name.span, "check the data"
            )
        domain = Domain(members, name.text)
        self.declared.domains.append(domain)
        self.declared.declare(name, domain)
        return domain

    def _array(self, node: ast.Data, wanted: data.Expected, items: list[Expr]) -> data.Array:
        """The values. The expressions that they were computed from, if any, are added to `items`."""
        value = self.bound.get(node.name.text, node.value)
        if isinstance(value, Typed):
            typed = value.expression()
            is_value = typed and not isinstance(typed, ast.Name) and not Path(value.text).exists()
            is_path = isinstance(typed, ast.Operators) and any(
                not self.scope.knows(n) for n in ast.names_in(typed)
            )
            value = typed if is_value and not is_path else value.text
        try:
            if isinstance(value, ast.String):
                return bindings.read_value(value.text, wanted, self.folder)
            if isinstance(value, ast.Call) and value.name.text in GENERATORS:
                return data.as_array(self._generated(value, wanted), wanted)
            if isinstance(value, ast.Expr):
                return data.as_array(self._literal(value, wanted, items), wanted)
            return bindings.read_value(value, wanted)
        except ModelError as error:
            error.place_at(node.span)
            raise

    def _literal(self, node: ast.Expr, wanted: data.Expected, items: list[Expr]) -> object:
        computed: dict[int, Expr] = {}

        def item(leaf: ast.Expr) -> object:
            if isinstance(leaf, ast.Name):
                if leaf.text in wanted.members:
                    return leaf.text
                if leaf.text == "NA":
                    return None
                if wanted.cells in ("member", "new") and not self.scope.knows(leaf.text):
                    return leaf.text
            computed[id(leaf)] = self._scalar(leaf)
            if math.isnan(value := float(tabulate(computed[id(leaf)]))):
                raise ModelError("this is not a number (NaN)", leaf.span, "write `NA` for a missing cell")
            return value

        def leaves(part: ast.Expr) -> list[ast.Expr]:
            return (
                [leaf for child in part.items for leaf in leaves(child)]
                if isinstance(part, ast.ListLiteral)
                else [part]
            )

        values = bindings.literal(node, item)
        if inputs_of(*computed.values()):
            items += [computed.get(id(leaf)) or self._scalar(leaf) for leaf in leaves(node)]
        return values

    def _generated(self, node: ast.Call, wanted: data.Expected) -> object:
        name = node.name.text
        usage = f"write `{name}({GENERATORS[name]})`"
        if node.clause or len(node.arguments) != GENERATORS[name].count(",") + 1:
            raise ModelError(f"`{name}` has the wrong number of arguments", node.span, usage)
        shape = tuple(length for length in wanted.shape or () if isinstance(length, int))
        if shape != wanted.shape:
            raise ModelError(
                "a generator needs every size to be known", node.span, "declare the sizes with `param`"
            )
        *settings, seed = node.arguments
        random = np.random.default_rng(expressions.whole_number(seed, self.scope, "a seed"))
        if name == "choice":
            items: list[Expr] = []
            options = self._literal(settings[0], wanted, items)
            self.declared.mark_structure(inputs_of(*items), node.span)
            if (
                not isinstance(options, list)
                or not options
                or any(isinstance(option, list) for option in options)
            ):
                raise ModelError(
                    "`choice` needs a flat list with at least one value", settings[0].span, usage
                )
            return np.array(options)[random.choice(len(options), shape)]
        first, second = (
            expressions.constant(setting, self.scope, f"an argument of `{name}`") for setting in settings
        )
        if not math.isfinite(first - second) or second < (0 if name == "normal" else first):
            raise ModelError(f"`{name}` cannot take {first:g} and {second:g}", node.span, usage)
        return (
            random.normal(first, second, shape) if name == "normal" else random.uniform(first, second, shape)
        )

    def _train(self, node: ast.Data) -> Train:
        if node.axes or node.keyword == "learn":
            raise ModelError("a train is `data` with no axes", node.span, 'write `data A: tt = "A.npz"`')
        value = self.bound.get(node.name.text, node.value)
        try:
            if isinstance(value, ast.String):
                return Train(node.name.text, data.read_train(value.text, self.folder))
            if isinstance(value, Typed | str | os.PathLike):
                path = value.text if isinstance(value, Typed) else os.fspath(value)
                return Train(node.name.text, data.read_train(path, Path()))
            return Train(node.name.text, data.as_train(value))
        except ModelError as error:
            error.place_at(node.span)
            raise


def _formula_array(name: str, shape: tuple[int, ...], items: list[Expr]) -> Derived:
    """A list whose items follow what is learned."""
    axes = tuple(
        Index(letter, length) for letter, length in zip(expressions.INDEX_NAMES, shape, strict=False)
    )
    position: Expr = Const(0.0)
    for axis in axes:
        position = op("+", op("*", position, axis.size), axis)
    return Derived(name, axes, items[0] if len(items) == 1 else op("pick", position, *items))
