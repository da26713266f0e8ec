"""`for` clauses. Whatever a clause lists becomes a box of indices and a mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from isaxc import limits
from isaxc.diagnostics import ModelError, Span
from isaxc.frontend.checks import sizes
from isaxc.frontend.checks.validate import validated
from isaxc.frontend.lowering.scope import Scope, Value
from isaxc.frontend.syntax import tree as ast
from isaxc.model.algebra import member_at, minus, op, shifted
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import ONE, Const, Expr, Index, Lookup, fresh, inputs_of, ordered, volume
from isaxc.model.linear import factors_of
from isaxc.model.objects import Domain, Floats, Input
lazy from isaxc.frontend.lowering import expressions, ranges, sets


@dataclass
class Space:
    scope: Scope
    axes: tuple[Index, ...] = ()
    mask: Expr = ONE
    filter: Expr = ONE  # the part of the mask that the clause's `if` gives
    limits: dict[str, tuple[Expr, Expr]] = field(default_factory=dict)  # of each index that counts up by 1
    domains: dict[str, Domain] = field(default_factory=dict)  # of each index that runs over one

    def add(self, name: ast.Name, size: int) -> Index:
        axis = fresh(name.text, size, self.scope.axes)
        self.axes += (axis,)
        limits.require_within(
            len(self.scope.axes) + 1, limits.INDICES, "indices at once", name.span, "split the statement"
        )
        limits.require_within(volume((*self.scope.axes, axis)), limits.TERMS, "combinations of indices", name.span)
        return axis

    def bind(self, name: ast.Name, value: Value, *conditions: Expr) -> None:
        self.scope = self.scope.with_index(name.text, value, self.axes[-1])
        self.mask = op("and", self.mask, *conditions)


def open_clause(
    clause: ast.Clause | None,
    bodies: Sequence[ast.Expr],
    scope: Scope,
    *,
    as_subscripts: bool = False,
    is_reduced: bool = False,
) -> Space:
    """With `as_subscripts`, as for a `let`, each axis is the position that subscripts it."""
    space = Space(scope.elementwise(False))
    if clause is None:
        return space
    _check_binders(clause.binders)
    for binder in clause.binders:
        if binder.values is None:
            found = ranges.infer(binder.name, clause, bodies, scope)
            if isinstance(found, Domain):
                _over_domain(binder.name, found, space)
            else:
                _over_range(binder.name, *found, 1, binder.span, space, as_subscripts)
        elif sets.is_range(binder.values):
            start, stop, step = sets.range_limits(binder.values, space.scope)
            if as_subscripts and not (start.free or stop.free) and (step != 1 or tabulate(start) < 0):
                _over_domain(binder.name, sets.undeclared_domain(binder.values, space.scope), space)
            else:
                _over_range(binder.name, start, stop, step, binder.values.span, space, as_subscripts)
        elif isinstance(binder.values, ast.SetLiteral):
            if as_subscripts:
                space.domains[binder.name.text] = sets.undeclared_domain(binder.values, space.scope)
            _over_listed(binder.name, binder.values, space)
        else:
            _over_domain(binder.name, sets.domain(binder.values, space.scope), space)
    if clause.filter:
        condition = expressions.truth(clause.filter, space.scope)
        if condition.random:
            hint = "move the condition into the expression: `... if condition else 0`"
            raise ModelError("a filter must be fixed, but this depends on a variable", clause.filter.span, hint)
        space.filter = scope.structural(condition, clause.filter.span)
        space.mask = op("and", space.mask, space.filter)
    # A reduction need not list its points, so each of its conditions has the limit to itself.
    for condition in factors_of(space.mask) if is_reduced else [space.mask]:
        sizes.require_listable(condition.free, "combinations to filter", clause.span)
    return space


def _check_binders(binders: tuple[ast.Binder, ...]) -> None:
    for first, second in pairwise(binders):
        if second.values and not first.values:
            a, b, values = first.name.text, second.name.text, second.values.span.summary(30)
            hint = f"write `for {a} in {values}, {b} in {values}`, or `for {b} in {values}, {a}` to infer `{a}`"
            raise ModelError(f"this reads as if `{a}` had the set of `{b}` too", first.span.to(second.span), hint)
    names = [binder.name.text for binder in binders]
    for k, binder in enumerate(binders):
        if names[k] in names[:k]:
            raise ModelError(f"the index `{names[k]}` is listed twice", binder.name.span, "rename one")


def _over_domain(name: ast.Name, domain: Domain, space: Space) -> None:
    axis = space.add(name, domain.size)
    space.domains[name.text] = domain
    space.bind(name, Value(member_at(domain, axis), domain, axis))


def _over_listed(name: ast.Name, node: ast.SetLiteral, space: Space) -> None:
    scope = space.scope
    domain = None
    if sets.holds_labels(node, scope):
        labels = sets.members(node, scope)
        homes = [home for home in scope.declared.homes(str(labels[0])) if home.positions.keys() >= {*labels}]
        if not homes:
            for item, label in zip(node.items, labels, strict=True):
                if not scope.declared.homes(str(label)):
                    expressions.lower(item, scope)  # its own error suggests a near name
            raise ModelError("no one domain has all these labels", node.span, "list labels of a single domain")
        agree = len({tuple(home.positions[label] for label in labels) for home in homes}) == 1
        domain = homes[0] if agree else Domain(homes[0].members)
        items: list[Expr] = [Const(float(domain.positions[label])) for label in labels]
    else:
        items = [expressions.structural(item, scope, "a set") for item in node.items]
    axis = space.add(name, len(items))
    constants = [item.value for item in items if isinstance(item, Const)]
    if len(constants) == len(items):
        space.bind(name, Value(Lookup(Input(f"{name.text}_values", np.array(constants)), (axis,)), domain))
    else:
        space.bind(name, Value(op("pick", axis, *items)))


def _over_range(
    name: ast.Name, start: Expr, stop: Expr, step: int, span: Span, space: Space, as_subscripts: bool
) -> None:
    if not (start.free or stop.free):
        start, stop = (Const(float(tabulate(validated(end)))) for end in (start, stop))
    starts, stops = _limits(start, stop, space.mask, span)
    moving = bool(start.free or stop.free)
    longest = int(np.ceil((stops - starts) / step).max(initial=0))
    low, high = (int(starts.min()), int(stops.max())) if longest else (0, 0)
    if step == 1:
        space.limits[name.text] = start, stop
    even = bool(((stops - starts) == longest * step).all())
    if as_subscripts or (step == 1 and high - low <= 2 * longest and not (moving and even)):
        if step < 0 and as_subscripts:
            raise ModelError("the range of a `let` counts upwards here", span, "reverse this range")
        if as_subscripts and low < 0:
            raise ModelError("this range gives a `let` a negative subscript", span, "start it at `max(0, ...)`")
        low = 0 if as_subscripts else low
        value = shifted(space.add(name, high - low), low)
        conditions = [op("<=", start, value)] if start != Const(low) else []
        conditions += [op("<", value, stop)] if stop.free else []
        conditions += [op("==", op("%", minus(value, start), step), 0)] if step > 1 else []
    else:
        # Far-apart ranges, as in `range(i, i + 3)`, would leave most of one common box empty.
        value = op("+", op("*", step, space.add(name, longest)), start)
        # The mask is also what has the ends checked, if they read data.
        ragged = moving and (not even or inputs_of(start, stop))
        conditions = [op("<" if step > 0 else ">", value, stop)] if ragged else []
    space.bind(name, Value(value), *conditions)


def _limits(start: Expr, stop: Expr, mask: Expr, span: Span) -> tuple[Floats, Floats]:
    """The ends of a range at each point of the enclosing clauses that has them."""
    mask = mask if start.free or stop.free else ONE
    axes = ordered(start.free | stop.free | mask.free)
    sizes.require_listable(axes, "ranges", span)
    starts, stops, masked = np.broadcast_arrays(*(tabulate(expr, axes) for expr in (start, stop, mask)))
    # An end that reads a missing cell is NaN, and `validate` names that cell.
    kept = (masked != 0) & ~((np.isnan(starts) | np.isnan(stops)) & bool(inputs_of(start, stop)))
    starts, stops = starts[kept], stops[kept]
    for ends in (starts, stops):
        if (broken := ends[~(np.abs(ends) < 2**53) | (ends != np.floor(ends))]).size:
            message = f"a range needs whole numbers below 2**53, but this gives {broken[0]:.15g}"
            raise ModelError(message, span, "check its ends, and divide with `//`")
    return starts, stops
