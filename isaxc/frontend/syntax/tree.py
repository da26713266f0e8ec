"""The syntax tree: what a model file says, before any name has a meaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from isaxc.diagnostics import Span


@dataclass(frozen=True, kw_only=True)
class Node:
    span: Span


@dataclass(frozen=True)
class Name(Node):
    text: str


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class String(Node):
    text: str


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Expr


@dataclass(frozen=True)
class Operators(Node):
    """A run of arithmetic or logical operators of one precedence, applied from the left."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Compare(Node):
    """A chain of comparisons, `in` and `not in` among them."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Conditional(Node):
    then: Expr
    condition: Expr
    otherwise: Expr


@dataclass(frozen=True)
class Matches(Node):
    line: Expr
    pattern: String | Name


@dataclass(frozen=True)
class ListLiteral(Node):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class PlainList(Node):
    """A long nested list of floats. As the value of data it may hold words too, with one node for each spelling."""

    cells: list[Any]


@dataclass(frozen=True)
class SetLiteral(Node):
    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Slice(Node):
    start: Expr | None
    stop: Expr | None


@dataclass(frozen=True)
class Subscript(Node):
    name: Name
    subscripts: tuple[Expr, ...]


@dataclass(frozen=True)
class Call(Node):
    """`name(arguments)`, or with a clause `name(argument for ...)`."""

    name: Name
    arguments: tuple[Expr, ...]
    clause: Clause | None


Expr = (
    Name | Number | String | Unary | Operators | Compare | Conditional | Matches
    | ListLiteral | PlainList | SetLiteral | Slice | Subscript | Call
)  # fmt: skip


@dataclass(frozen=True)
class Binder(Node):
    name: Name
    values: Expr | None


@dataclass(frozen=True)
class Clause(Node):
    binders: tuple[Binder, ...]
    filter: Expr | None


@dataclass(frozen=True)
class Option(Node):
    name: str
    value: Expr


@dataclass(frozen=True)
class Param(Node):
    name: Name
    default: Expr | None


@dataclass(frozen=True)
class Data(Node):
    """`data` or `learn`."""

    keyword: str
    name: Name
    axes: tuple[Expr, ...]
    type: Name | None
    value: Expr | None


@dataclass(frozen=True)
class Extern(Node):
    name: Name


@dataclass(frozen=True)
class Let(Node):
    name: Name
    axes: tuple[Expr, ...]
    value: Expr
    clause: Clause | None


@dataclass(frozen=True)
class Domain(Node):
    name: Name
    values: Expr


@dataclass(frozen=True)
class Periodic(Node):
    """No axes stands for all of them."""

    axes: tuple[Expr, ...]


@dataclass(frozen=True)
class Variable(Node):
    """`spin`, `bit` or, with a domain, `var`."""

    keyword: str
    name: Name
    axes: tuple[Expr, ...]
    domain: Expr | None
    periodic: Periodic | None


@dataclass(frozen=True)
class Move(Node):
    source: Expr
    target: Expr
    values: Expr


@dataclass(frozen=True)
class Automaton(Node):
    name: Name
    options: tuple[Option, ...]
    moves: tuple[Move, ...] | None


@dataclass(frozen=True)
class Term(Node):
    """`score`, `factor` or `require`."""

    keyword: str
    value: Expr
    clause: Clause | None


@dataclass(frozen=True)
class Observe(Node):
    target: Expr
    value: Expr
    clause: Clause | None


@dataclass(frozen=True)
class Along(Node):
    """`field` or `chain`."""

    keyword: str
    coefficient: Expr
    variable: Name


@dataclass(frozen=True)
class Hyperedge(Node):
    """`edge` or `potts` on listed sites."""

    keyword: str
    coefficient: Expr
    sites: tuple[Expr, ...]
    clause: Clause | None


@dataclass(frozen=True)
class Coupling(Node):
    """`edge` or `potts` over a graph."""

    keyword: str
    coefficient: Expr
    variable: Name
    graph: Expr


@dataclass(frozen=True)
class Report(Node):
    name: Name
    value: Expr
    clause: Clause | None


@dataclass(frozen=True)
class Run(Node):
    task: Name
    options: tuple[Option, ...]
    scan: Clause | None


Statement = (
    Param | Data | Extern | Let | Domain | Variable | Automaton
    | Term | Observe | Along | Hyperedge | Coupling | Report | Run
)  # fmt: skip


def children(node: Node) -> Iterator[Node]:
    for value in vars(node).values():
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, Node):
                yield part


def names_in(node: Node) -> set[str]:
    return {node.text} if isinstance(node, Name) else set().union(*map(names_in, children(node)))
