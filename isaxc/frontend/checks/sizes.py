"""The limits on an expression. A `let` is shared in memory, but later stages may write it out at each use."""

from collections.abc import Iterable, Sequence

from isaxc import limits
from isaxc.diagnostics import Span
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Derived, Expr, Index, Lookup, volume
from isaxc.model.objects import Floats


def require_small(expr: Expr, span: Span) -> None:
    parts, depth = _measure(expr)
    if depth > limits.NESTING:
        raise limits.too_deep(span)
    _require_few(parts, span)


def operands(exprs: Iterable[Expr], span: Span) -> list[Expr]:
    """The operands of one operation, refused as soon as they are too large together."""
    found, parts = [], 0
    for expr in exprs:
        found.append(expr)
        parts += _measure(expr)[0]
        _require_few(parts, span)
    return found


def require_listable(axes: Iterable[Index], what: str, span: Span | None) -> None:
    limits.require_within(volume(axes), limits.LISTED_TERMS, what, span)


def table(expr: Expr, axes: Sequence[Index], span: Span | None) -> Floats:
    """`tabulate`, within the limit."""
    require_listable(expr.free, "combinations of indices to check", span)
    return tabulate(expr, axes)


def _require_few(parts: int, span: Span) -> None:
    hint = "each use of a `let` counts in full; use a `for` clause, or a power in place of a long product"
    limits.require_within(parts, limits.EXPRESSION_PARTS, "parts in one expression", span, hint)


def _measure(expr: Expr) -> tuple[int, int]:
    """Its parts and its depth. A fixed `let` is computed once, so it adds only to the depth."""
    # Kept on the node, since hashing by structure would compare whole towers of lets.
    if (found := expr.__dict__.get("measure")) is None:
        parts, depth = 1, 0
        for child_parts, child_depth in map(_measure, expr.children):
            parts, depth = parts + child_parts, max(depth, child_depth)
        if isinstance(expr, Lookup) and isinstance(expr.array, Derived):
            depth = max(depth, _measure(expr.array.body)[1])
        found = expr.__dict__["measure"] = parts, depth + 1
    measure: tuple[int, int] = found
    return measure
