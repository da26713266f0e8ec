"""What the formats share: nodes and their tables, checked and made into a model."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import numpy as np

from isaxc import limits
from isaxc.data.spelling import parse_number, spell
from isaxc.diagnostics import ModelError, Source, Span, UsageError, plural, suggestion
from isaxc.frontend.importers.lines import number_or_nan
from isaxc.frontend.lowering.bindings import Typed, expected
from isaxc.frontend.lowering.lower import ModelFile, require_bindable
from isaxc.frontend.lowering.scope import Declarations, Scope
from isaxc.frontend.syntax.tree import Statement
from isaxc.model import Model, Term
from isaxc.model.algebra import position_in, site_at
from isaxc.model.expr import ONE, Lookup, inputs_of
from isaxc.model.objects import Domain, Floats, Input, Variable
lazy from isaxc.frontend.lowering import contents

ROUNDING = 0.021  # how far from 1 a row may add up, if its entries have two digits


@dataclass(frozen=True)
class NodeTable:
    """It has an axis for each parent, and then one for the child."""

    nodes: tuple[Variable, ...]
    chances: Floats = field(repr=False)
    span: Span

    @property
    def name(self) -> str:
        """Under which it is learned and bound. That is the child's, unless the parameter beta has it."""
        return "P(beta)" if self.nodes[-1].name == "beta" else self.nodes[-1].name

    @cached_property
    def logs(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.chances)

    @cached_property
    def term(self) -> Term:
        places = tuple(position_in(node.domain, site_at(node, ())) for node in self.nodes)
        return Term((), ONE, Lookup(Input(f"log_p_{self.nodes[-1].name}", self.logs), places), self.span)

    def bound_to(self, value: object) -> NodeTable:
        name, domains = self.nodes[-1].name, tuple(node.domain for node in self.nodes)
        text = value.text if isinstance(value, Typed) else value
        if isinstance(text, str | int) and (text in domains[-1].positions or parse_number(str(text)) is not None):
            raise UsageError(
                f"binding `{name}` would replace its table", None, f"for evidence, `observe` {name}={text}"
            )
        wanted = expected(f"the table of {name}", self.chances.shape, domains, None)
        table = contents.contents(value, wanted, Scope(Declarations()), Path())[0].values
        if not ((table >= 0) & (table < np.inf)).all():
            raise UsageError(f"the table of `{name}` must hold probabilities", None, "give numbers from 0 to 1")
        return replace(self, chances=_normalised(table, name, None))


@dataclass(frozen=True)
class NetworkFile(ModelFile):
    """Its nodes may have any names, which the language cannot spell, so it has no statements."""

    nodes: tuple[Variable, ...] = ()
    tables: tuple[NodeTable, ...] = field(default=(), repr=False)

    @cached_property
    def statements(self) -> tuple[Statement, ...]:
        return ()

    @cached_property
    def imported_variables(self) -> Mapping[str, Variable]:
        return {node.name: node for node in self.nodes}

    @cached_property
    def bindable(self) -> set[str]:
        return self.parameters | {table.name for table in self.tables}

    def tables_at(self, bound: Mapping[str, object]) -> list[NodeTable]:
        return [table.bound_to(bound[table.name]) if table.name in bound else table for table in self.tables]

    def lower(self, bound: Mapping[str, object]) -> Model:
        require_bindable(bound, self.bindable)
        terms = tuple(table.term for table in self.tables_at(bound))
        inputs = tuple(item for term in terms for item in inputs_of(term.body))
        return Model(Path(self.source.name).stem, self.nodes, terms, self.parameters_at(bound), inputs=inputs)


class Network:
    """Takes a file's nodes, and then its tables."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.nodes: dict[str, Variable] = {}
        self.labels: dict[str, dict[str, int]] = {}
        self.parents: dict[str, Sequence[str]] = {}
        self.tables: list[NodeTable] = []

    def add_node(self, name: str, labels: Sequence[str], span: Span) -> None:
        if name in self.nodes:
            raise ModelError(f"the node `{name}` is declared twice", span, "keep one, or rename the other")
        members = tuple(unicodedata.normalize("NFC", label) for label in labels)
        if not (name and members and all(members)) or len(set(members)) < len(members):
            raise ModelError(f"the node `{name}` needs a name, and states that differ", span, "name each state once")
        self.nodes[name] = Variable(name, (), _domain(members), (), (), span)
        self.labels[name] = {label: place for place, label in enumerate(labels)}

    def shape_of(self, names: Sequence[str], span: Span) -> tuple[int, ...]:
        for name in names:
            if name not in self.nodes:
                raise ModelError(f"there is no node `{name}`", span, suggestion(name, self.nodes) or "declare it")
        limits.require_within(len(names), limits.FILE_AXES, "nodes in one table", span)
        shape = tuple(self.nodes[name].domain.size for name in names)
        limits.require_within(math.prod(shape), limits.ARRAY_CELLS, "entries", span)
        return shape

    def add_table(
        self, child: str, parents: Sequence[str], table: Floats, span: Span, are_counts: bool = False
    ) -> None:
        """`table` has an axis for each parent, and then one for the child. Rows are scaled to add up to 1."""
        if child in self.parents or len({child, *parents}) <= len(parents):
            problem = "has two tables" if child in self.parents else "has a table that names a node twice"
            raise ModelError(f"`{child}` {problem}", span, "keep one")
        chances = _normalised(table, child, span, are_counts)
        scope = tuple(self.nodes[name] for name in (*parents, child))
        self.tables.append(NodeTable(scope, chances, span))
        self.parents[child] = parents

    def file(self) -> NetworkFile:
        if not self.nodes:
            raise ModelError("this network has no nodes", Span(self.source, 0, 0), "check the kind of file")
        for name, node in self.nodes.items():
            if name not in self.parents:
                raise ModelError(f"the node `{name}` has no table", node.span, "the file may be cut short")
        try:
            TopologicalSorter(self.parents).prepare()
        except CycleError as error:
            cycle = error.args[1]
            message = f"the arcs {' -> '.join(cycle)} make a cycle"
            raise ModelError(message, self.nodes[cycle[0]].span, "a Bayesian network has none") from None
        return NetworkFile(self.source, Path(), {}, tuple(self.nodes.values()), tuple(self._summarised()))

    def _summarised(self) -> Iterator[NodeTable]:
        """Messages show a table as `P(child | parents)`, at its own line, so these point into a text that has those."""
        places, parts, length, read = {}, list[str](), 0, 0
        for table in sorted(self.tables, key=lambda table: table.span.start):
            *parents, child = (node.name for node in table.nodes)
            gap = "\n" * table.span.source.text.count("\n", read, table.span.start) or " " * bool(parts)
            parts += [gap, f"P({child}{' | ' * bool(parents)}{', '.join(parents)})"]
            read, length = table.span.start, length + len(gap) + len(parts[-1])
            places[child] = length - len(parts[-1]), length
        source = Source(self.source.name, "".join(parts))
        return (replace(table, span=Span(source, *places[table.nodes[-1].name])) for table in self.tables)


def _normalised(table: Floats, child: str, span: Span | None, are_counts: bool = False) -> Floats:
    sums = table.sum(axis=-1, keepdims=True)
    # Some networks leave a row of zeros for states of the parents that cannot occur together.
    if not are_counts and (odd := (abs(sums - 1) > ROUNDING) & (sums > 0)).any():
        hint = "check its entries, and the order in which they are listed"
        raise ModelError(f"a row in the table of `{child}` adds up to {sums[odd][0]:.4g}, and not to 1", span, hint)
    return np.asarray(table / np.where(sums > 0, sums, 1))


def _domain(states: tuple[str, ...]) -> Domain:
    """The number 1 must never pick the state `2`, or the `no` of `yes, no`, as the label at that position."""
    numbers = tuple(map(number_or_nan, states))
    if all(map(math.isfinite, numbers)) and tuple(map(spell, numbers)) == states:
        return Domain(numbers)
    return Domain(
        states, takes_positions=not (any(map(math.isfinite, numbers)) or states[0].lower() in ("yes", "true"))
    )


def probabilities(text: str, shape: Sequence[int], span: Span) -> Floats:
    """Numbers in row-major order, between spaces or commas."""
    words = text.replace(",", " ").split()
    numbers = np.fromiter(map(number_or_nan, words), float)
    if not (valid := (numbers >= 0) & (numbers < np.inf)).all():
        raise ModelError(f"`{words[valid.argmin()]}` is not a probability", span, "write a number of at least 0")
    if len(numbers) != math.prod(shape):
        message = f"this has {plural(len(numbers), 'entry', 'entries')}, but its nodes call for {math.prod(shape):,}"
        raise ModelError(message, span, "check the states of its nodes, and write decimals with a point")
    return numbers.reshape(shape)
