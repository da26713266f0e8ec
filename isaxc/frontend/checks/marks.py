"""Marks that lowering leaves in an expression for `validate`, which checks them and takes them out.

They wait for it because a filter or a condition around them may skip the places where they fail.
"""

from dataclasses import dataclass, field

import numpy as np

from isaxc.diagnostics import Span
from isaxc.frontend.checks import sizes
from isaxc.model.algebra import op, rewrite
from isaxc.model.expr import Derived, Expr, Index, Lookup, Op, walk
from isaxc.model.objects import Domain, Input


@dataclass(frozen=True, eq=False)
class Holes(Input):
    """Shaped like a `let` or a report, with NaN where its `for` clause gives no entry."""

    @staticmethod
    def outside(mask: Expr, name: str, indices: tuple[Index, ...], span: Span) -> Holes:
        inside = np.where(sizes.table(mask, indices, span) != 0, 0.0, np.nan)
        return Holes(name, np.broadcast_to(inside, tuple(index.size for index in indices)))


@dataclass(frozen=True, eq=False)
class Membership(Input):
    """Read at a subscript's position in an axis's domain, or -1, and at the subscript itself."""

    domain: Domain = field(kw_only=True)
    labels: Domain | None = field(kw_only=True)  # of the subscript


@dataclass(frozen=True, eq=False)
class FixedLet(Derived):
    """Its entries may be at fault, which matters only if one is read."""

    marked: Expr  # the body, with its marks, and 0 at the holes
    holes: Holes
    sound: bool


def marked(value: Expr, mark: Input, at: tuple[Expr, ...], span: Span) -> Expr:
    return op("defined", value, Lookup(mark, at, span=span))


def unmarked(expr: Expr) -> Expr:
    if not any(map(_is_mark, walk(expr))):
        return expr
    return rewrite(expr, lambda part: unmarked(part.children[0]) if _is_mark(part) else None)


def _is_mark(expr: Expr) -> bool:
    return isinstance(expr, Op) and expr.name == "defined"
