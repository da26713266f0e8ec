"""What each name means at a point in a model, and which inputs have become structure."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from isaxc.diagnostics import ModelError, Span, suggestion
from isaxc.frontend.syntax import tree as ast
from isaxc.model.algebra import op, rewrite, site_at
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Derived, Expr, Index, Lookup, has_moment, inputs_of
from isaxc.model.externs import Extern
from isaxc.model.objects import Automaton, Domain, Floats, Input, Ints, Train, Variable
lazy from isaxc.frontend.checks.validate import validated

CONSTANTS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "pi": 3.141592653589793}


@dataclass(frozen=True)
class Value:
    """A lowered expression: a number or, in a domain of labels, a position."""

    expr: Expr
    domain: Domain | None = None
    position: Expr | None = None  # of a number in `domain`, where that is known without a search

    @property
    def labels(self) -> Domain | None:
        return self.domain if self.domain and self.domain.labelled else None


@dataclass(frozen=True)
class Axis:
    """The subscripts `start` to `stop` of one axis of an array."""

    owner: str
    number: int
    stop: int
    start: int = 0
    domain: Domain | None = None
    periodic: bool = False
    of_variable: bool = False
    through: tuple[tuple[Axis, int], ...] = ()  # the axes, with offsets, that a random `let` stands for


def inside(subscripts: Iterable[Expr], axes: Iterable[Axis]) -> tuple[Expr, ...]:
    """The subscripts, wrapped round along each periodic axis."""
    pairs = zip(subscripts, axes, strict=True)
    return tuple(op("%", at, a.stop) if a.periodic and not bounds(at).within(a.stop) else at for at, a in pairs)


@dataclass(frozen=True)
class Array:
    """Anything that takes subscripts, with or without axes: a parameter, data, variable, let or report."""

    kind: str
    axes: tuple[Axis, ...]
    read: Callable[[Sequence[Expr], Span], Expr]
    domain: Domain | None = None
    variable: Variable | None = None
    random: bool = False

    @staticmethod
    def of_values(
        kind: str,
        source: Input | Derived,
        domains: Sequence[Domain | None] = (),
        domain: Domain | None = None,
        periodic: Sequence[bool] = (),
    ) -> Array:
        axes = tuple(
            Axis(source.name, k, length, 0, domains[k] if domains else None, bool(periodic and periodic[k]))
            for k, length in enumerate(source.shape)
        )
        return Array(kind, axes, lambda at, span: Lookup(source, inside(at, axes), span=span), domain)

    @staticmethod
    def of_variable(variable: Variable) -> Array:
        described = zip(variable.shape, variable.axis_domains, variable.periodic, strict=True)
        axes = tuple(
            Axis(variable.name, k, length, 0, domain, periodic, of_variable=True)
            for k, (length, domain, periodic) in enumerate(described)
        )
        return Array(
            "variable", axes, lambda at, span: site_at(variable, at, span=span), variable.domain, variable, True
        )


@dataclass(frozen=True)
class Machine:
    """A declared automaton. Its moves get their meaning from the domain and length of the line it reads."""

    build: Callable[[Domain, int, Span], Automaton]


@dataclass(frozen=True)
class Broken:
    """A name whose declaration failed."""


class AlreadyReported(Exception):
    """A statement uses a broken name, so its own error would only repeat an earlier one."""


Symbol = Array | Domain | Machine | Train | Extern | Broken


@dataclass
class Declarations:
    symbols: dict[str, Symbol] = field(default_factory=dict)
    places: dict[str, Span] = field(default_factory=dict)
    later: Mapping[str, Span] = field(default_factory=dict)  # every name that the file declares
    used: set[str] = field(default_factory=set)
    domains: dict[object, Domain] = field(default_factory=dict)  # by name, or else by members
    learned: list[Input] = field(default_factory=list)
    structure: set[Input] = field(default_factory=set)
    truths: set[object] = field(default_factory=set)  # the inputs that were given as true and false
    names: dict[Expr, str] = field(default_factory=dict)
    edge_lists: list[tuple[Ints, Floats, Span]] = field(default_factory=list)  # as read, and as written
    weighted_graphs: list[ast.Data] = field(default_factory=list)  # that were read as edges alone
    ranges: dict[range, tuple[float, ...]] = field(default_factory=dict)  # each is listed once
    sources: dict[Input, list[Input]] = field(default_factory=dict)  # what a default was computed from
    has_periodic_data: bool = False
    averaged: str | None = None

    def declare(self, name: ast.Name, symbol: Symbol) -> None:
        if name.text in self.places:
            hint = f"choose another name; the first is on line {self.places[name.text].line}"
            raise ModelError(f"`{name.text}` is declared twice", name.span, hint)
        if name.text in ("true", "false", "inf", "NA", "energy"):
            raise ModelError(f"`{name.text}` is built in", name.span, f"choose another name, such as `{name.text}_`")
        if name.text == "beta" and not (isinstance(symbol, Array) and symbol.kind == "param"):
            raise ModelError("`beta` is the inverse temperature", name.span, "set it with `param beta = ...`")
        if name.text in self.used:
            raise ModelError(f"`{name.text}` is declared after its first use", name.span, "move this line up")
        self.symbols[name.text], self.places[name.text] = symbol, name.span

    def add_domain(self, domain: Domain) -> Domain:
        """Domains that are written in place with the same members are one domain."""
        return self.domains.setdefault(domain.name or domain.members, domain)

    def homes(self, label: str) -> list[Domain]:
        return [domain for domain in self.domains.values() if label in domain.positions]

    def is_settled(self, expr: Expr) -> bool:
        """Whether it keeps its value through a run: no variable, nothing learned and no beta."""
        moving = any(item in self.learned or item.name == "beta" for item in inputs_of(expr))
        return not (moving or expr.random or has_moment(expr))

    def mark_structure(self, inputs: Iterable[Input], span: Span) -> None:
        pending = list(inputs)
        while pending:
            if (item := pending.pop()) in self.structure:
                continue
            shaping = "cannot set a size, range, subscript, filter, seed or requirement"
            if item in self.learned:
                hint = "declare it with `param` or `data`"
                raise ModelError(f"`{item.name}` is learned, so it {shaping}", span, hint)
            if item.name == "beta":
                hint = "give the number a name of its own: `param b = 1`, then `param beta = b`"
                raise ModelError(f"`beta` may change during a run, so it {shaping}", span, hint)
            self.structure.add(item)
            pending += self.sources.get(item, ())


@dataclass(frozen=True)
class Scope:
    """The declarations so far, and the indices of the enclosing `for` clauses."""

    declared: Declarations
    indices: Mapping[str, Value] = field(default_factory=dict)
    axes: tuple[Index, ...] = ()
    whole_arrays: bool = False  # whether an array may stand without subscripts, elementwise

    def with_index(self, name: str, value: Value, axis: Index) -> Scope:
        return replace(self, indices={**self.indices, name: value}, axes=(*self.axes, axis))

    def elementwise(self, allowed: bool = True) -> Scope:
        return replace(self, whole_arrays=allowed)

    def peek(self, name: str) -> Symbol | None:
        return None if name in self.indices else self.declared.symbols.get(name)

    def knows(self, name: str) -> bool:
        is_built_in = name in CONSTANTS or name == "energy" or self.is_log_z(name)
        return name in self.indices or name in self.declared.symbols or is_built_in

    def is_log_z(self, name: str) -> bool:
        """A model that has its own use for the name keeps it."""
        return name == "log_z" and not (
            name in self.indices or name in self.declared.symbols or self.declared.homes(name)
        )

    def symbol(self, name: ast.Name) -> Symbol:
        symbol = self.peek(name.text)
        if symbol is None:
            raise self.unknown(name)
        if isinstance(symbol, Broken):
            raise AlreadyReported
        self.declared.used.add(name.text)
        return symbol

    def variable(self, name: ast.Name) -> Variable:
        symbol = self.symbol(name)
        if isinstance(symbol, Array) and symbol.variable:
            return symbol.variable
        raise ModelError(f"`{name.text}` is not a variable", name.span, "name a `spin`, `bit` or `var` here")

    def unknown(self, name: ast.Name) -> ModelError:
        text = name.text
        if self.knows(text):
            what = "an index" if text in self.indices else "a single number"
            return ModelError(f"`{text}` is {what} here", name.span, "use it on its own, or rename one of them")
        if homes := self.declared.homes(text):
            return ModelError(f"`{text}` is a label of {homes[0]}", name.span, "name a declaration here")
        if (place := self.declared.later.get(text)) and place.start > name.span.start:
            hint = f"move its declaration, on line {place.line}, above this one"
            return ModelError(f"`{text}` is used before it is declared", name.span, hint)
        return ModelError(f"`{text}` is not declared", name.span, self._hint_at(name.span) or self._hint_for(name))

    def _hint_at(self, span: Span) -> str | None:
        """From the text around an unknown name."""
        after = span.source.text[span.start : span.start + 200]
        if (word := re.match(r"[-+/*%\w]+", after)) and self.declared.homes(word[0]):
            return f'put the label in quotes: "{word[0]}"'
        before = span.source.text[span.start - span.column + 1 : span.start]
        return "a comment starts with `#`" if before.strip() in ("--", "%", "//") else None

    def _hint_for(self, name: ast.Name) -> str:
        unknown, is_subscripted = name.text, name.span.source.text.startswith("[", name.span.end)
        if unknown == "NA":
            return "`NA` stands only in a list; test for a missing cell with `known(...)`"
        if not unknown.isidentifier():
            return "write a power with `**`, and a subscript in brackets"
        domains = (domain for domain in self.declared.domains.values() if domain.labelled)
        labels = (str(label) for domain in domains for label in domain.members[:500])
        known = [*self.indices, *self.declared.symbols, *CONSTANTS, "energy", "log_z", *labels]
        if len(unknown) == 1:  # any single letter is near any other
            known = [other for other in known if other.casefold() == unknown.casefold()]
        near = suggestion(unknown, known)
        if is_subscripted:
            return near or "declare it first; a function takes round brackets"
        if near and len(unknown) == 1:
            return f"{near} Or add `for {unknown}`"
        return near or f"declare it first or, for an index, add `for {unknown}`"

    def structural(self, expr: Expr, span: Span) -> Expr:
        """An expression that shapes the model: its inputs become structure, and its parameters numbers."""
        if has_moment(expr):
            raise ModelError("this must be known before the run", span, "it cannot use a report or `expect`")
        self.declared.mark_structure(inputs_of(expr), span)

        def fold(part: Expr) -> Expr | None:
            is_parameter = isinstance(part, Lookup) and not part.subscripts
            return Const(float(tabulate(validated(part)))) if is_parameter else None

        return rewrite(expr, fold)
