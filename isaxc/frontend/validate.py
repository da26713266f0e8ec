"""Checks that need values: subscripts in range, no missing cell in use, truth that is 0 or 1.

They run on a whole statement, with its lets written out, so that its filters and conditions protect them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from isaxc.diagnostics import ModelError
from isaxc.model.algebra import op, renamed_apart, rewrite, substitute, with_slots
from isaxc.model.bounds import ENUMERATION_LIMIT, bounds
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import (
    ONE,
    Aggregate,
    Derived,
    Expr,
    Index,
    Lookup,
    Op,
    Position,
    Site,
    has_moment,
    is_wide,
    ordered,
    volume,
)
from isaxc.model.objects import Input


def validated(expr: Expr, mask: Expr = ONE, *, missing_ok: bool = False) -> Expr:
    """The expression, checked wherever `mask` holds, without the marks that only this check reads."""
    _Validator().visit(expr, mask, missing_ok)
    return _unmarked(expr)


def witness(condition: Expr, shown: Sequence[Expr]) -> list[float] | None:
    """The values of `shown` at the first point where `condition` can hold, if one can be proved."""
    parts = condition.arguments if isinstance(condition, Op) and condition.name == "and" else (condition,)
    # A condition on many sites may hold or not, so it protects nothing.
    provable = [part for part in parts if not (is_wide(part) or has_moment(part))]
    if any(is_wide(expr) or has_moment(expr) for expr in shown):
        return None
    roots, slots = with_slots(op("and", *provable), *shown)
    axes = ordered(frozenset[Index]().union(*(root.free for root in roots)))
    if volume(axes) == 0 or (slots and volume(axes) > ENUMERATION_LIMIT):
        return None
    holds = tabulate(roots[0], axes) != 0
    if not holds.any():
        return None
    point = {
        axis: op("+", int(at))
        for axis, at in zip(axes, np.unravel_index(holds.argmax(), holds.shape), strict=True)
    }
    return [float(tabulate(substitute(root, point))) for root in roots[1:]]


def _unmarked(expr: Expr) -> Expr:
    return rewrite(
        expr, lambda e: _unmarked(e.arguments[0]) if isinstance(e, Op) and e.name == "defined" else None
    )


class _Validator:
    def __init__(self) -> None:
        self.seen: set[tuple[Expr, Expr, bool]] = set()

    def visit(self, expr: Expr, guard: Expr, missing_ok: bool) -> None:
        if (expr, guard, missing_ok) in self.seen or volume(expr.free) == 0:
            return
        self.seen.add((expr, guard, missing_ok))
        match expr:
            case Op("where", (condition, then, otherwise)):
                self.visit(condition, guard, False)
                self.visit(then, op("and", guard, condition), missing_ok)
                self.visit(otherwise, op("and", guard, op("not", condition)), missing_ok)
            case Op("and" | "or" as name, parts):
                for k, part in enumerate(parts):
                    self.visit(part, guard, False)
                    if k < 16 or not part.random:  # a long formula's guard would be too big to enumerate
                        guard = op("and", guard, part if name == "and" else op("not", part))
            case Aggregate() if volume(expr.axes):
                inner = renamed_apart(expr, guard.free)
                self.visit(inner.mask, guard, False)
                self.visit(inner.body, op("and", guard, inner.mask), missing_ok)
            case Aggregate():
                pass
            case Site(variable, subscripts):
                self._subscripts(expr, variable.name, subscripts, variable.shape, variable.periodic, guard)
            case Lookup(array, subscripts):
                self._subscripts(expr, array.name, subscripts, array.shape, (False,) * len(subscripts), guard)
                if isinstance(array, Derived):
                    self._derived(array, subscripts, guard, missing_ok)
                elif not missing_ok and bounds(expr).undefined:
                    _require_known(expr, array, guard)
            case _:
                for child in expr.children:
                    self.visit(child, guard, missing_ok or (isinstance(expr, Op) and expr.name == "known"))
                if isinstance(expr, Op) and expr.name == "truth":
                    _require_truth(expr, guard)

    def _derived(self, array: Derived, subscripts: tuple[Expr, ...], guard: Expr, missing_ok: bool) -> None:
        try:
            self.visit(array.body, ONE, missing_ok)
        except ModelError:
            # Some entries are at fault, which matters only if this use reads them.
            self.seen.clear()
            self.visit(
                substitute(array.body, dict(zip(array.axes, subscripts, strict=True))), guard, missing_ok
            )

    def _subscripts(
        self,
        access: Expr,
        name: str,
        subscripts: tuple[Expr, ...],
        shape: tuple[int, ...],
        periodic: tuple[bool, ...],
        guard: Expr,
    ) -> None:
        for subscript in subscripts:
            self.visit(subscript, guard, False)
        for axis, (subscript, length, wraps) in enumerate(zip(subscripts, shape, periodic, strict=True)):
            known = bounds(subscript)
            if known.within(length) or (wraps and known.whole and known.finite):
                continue
            faults = [op("!=", op("%", subscript, 1), 0)]
            faults += [] if wraps else [op("<", subscript, 0), op(">=", subscript, length)]
            shown = [part.value if isinstance(part, Position) else part for part in subscripts]
            if found := witness(op("and", guard, op("or", *faults)), shown):
                raise _out_of_range(access, name, found, axis, length, isinstance(subscript, Position))


def _cell(name: str, subscripts: Sequence[float]) -> str:
    return f"`{name}[{', '.join(f'{at:.15g}' for at in subscripts)}]`" if subscripts else f"`{name}`"


def _out_of_range(
    access: Expr, name: str, at: list[float], axis: int, length: int, by_member: bool
) -> ModelError:
    if by_member:
        message = f"{_cell(name, at)} is read, but {at[axis]:g} is not in the domain of that axis"
        return ModelError(message, access.span, "subscript this axis with members of its domain")
    if at[axis] % 1:
        return ModelError(
            f"{_cell(name, at)} has a subscript that is not whole", access.span, "divide with `//`"
        )
    hint = "narrow the range, or add a filter"
    if at[axis] < 0:
        hint = "a negative subscript never counts from the end; " + hint
    elif at[axis] == length:
        hint = "subscripts start at 0; " + hint
    if isinstance(access, Site):
        hint += ", or declare the variable `periodic`"
    return ModelError(
        f"{_cell(name, at)} is out of range: axis {axis} has length {length}", access.span, hint
    )


def _require_known(lookup: Lookup, array: Input, guard: Expr) -> None:
    found = witness(op("and", guard, op("not", op("known", lookup))), lookup.subscripts)
    if found is not None:
        origin = array.origin(tuple(map(int, found))) if array.origin else ""
        message = f"{_cell(array.name, found)} is missing" + (f" ({origin})" if origin else "")
        raise ModelError(message, lookup.span, "skip missing cells with a filter, such as `if known(...)`")


def _require_truth(marked: Op, guard: Expr) -> None:
    (value,) = marked.arguments
    if bounds(value).within(2):
        return
    found = witness(op("and", guard, op("!=", value, 0), op("!=", value, 1)), [value])
    if found or is_wide(value):
        seen = f"{found[0]:g}" if found else "another number"
        message = f"this must be true or false (1 or 0), but it can be {seen}"
        raise ModelError(message, marked.span, "compare it with something, as in `s[i] == 1` or `w != 0`")
