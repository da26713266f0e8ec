"""Proofs that some moves can get from any legal assignment to any other. Without one, a run must temper."""

import math
from functools import partial

import numpy as np

from isaxc.analysis.rows import distinct
from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.terms.families import outermost_aggregates, score_of
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.analysis.terms.support import Support, legal_table
from isaxc.model import Term
from isaxc.model.algebra import op, renamed_apart, substitute, with_slots
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import evaluate, list_points, site_numbers, tabulate, tabulate_fully
from isaxc.model.expr import Aggregate, Expr, Index, Op, Reduce, Site, is_wide, ordered, sites_of, volume
from isaxc.model.objects import Bools, Ints, Variable

LONGEST_RANGE = 2**22
MOST_ASSIGNMENTS, MOST_LISTED_RULES = 2**16, 2**8


def scopes(term: Term) -> dict[Variable, Ints]:
    """For each variable, [2, n]: the number of each term of a family, and each site that it reads, once."""
    found: dict[Variable, list[Ints]] = {}

    def visit(expr: Expr, inner: tuple[Index, ...], mask: Expr) -> None:
        if isinstance(expr, Site):
            listed = listing((*term.axes, *inner), mask, [expr], term.span)
            keys = (listed.numbers // volume(inner)).astype(np.int64) * expr.variable.size + listed.sites[0]
            found.setdefault(expr.variable, []).append(keys)
        elif isinstance(expr, Aggregate):
            expr = renamed_apart(expr, frozenset((*term.axes, *inner)))
            inner, mask = (*inner, *expr.axes), op("and", mask, expr.mask)
        for child in expr.children:
            if child.random:
                visit(child, inner, mask)

    visit(term.body, (), term.mask)
    return {v: np.stack(np.divmod(distinct(*keys), v.size)) for v, keys in found.items()}


def unproved_rule(support: Support, pairs: bool) -> Term | None:
    """A rule that may cut the legal assignments apart, for single-site moves or with pair moves too."""
    proofs = (_has_safe_values, _has_spare_colours, partial(_are_lone_rules, pairs=pairs), _are_few_and_linked)
    return support.rules[0] if support.rules and not any(proof(support) for proof in proofs) else None


def _are_few_and_linked(support: Support) -> bool:
    """Lists every assignment of the sites under local rules, and joins the legal ones that differ in one site."""
    if any(is_wide(rule.body) or volume(rule.axes) > MOST_LISTED_RULES for rule in support.rules):
        return False
    scoped = (each for rule in support.rules for each in scopes(rule).items())
    read = ((variable, site) for variable, (_, sites) in scoped for site in sites.tolist())
    axis_of = {key: axis for axis, key in enumerate(dict.fromkeys(read))}
    shape = [variable.domain.size for variable, _ in axis_of]
    if len(shape) > 16 or math.prod(shape) > MOST_ASSIGNMENTS:
        return False
    grids, legal = np.indices(shape, sparse=True), np.ones(shape, bool)
    for (variable, site), grid in zip(axis_of, grids, strict=True):
        legal &= support.values_of(variable)[site][grid]
    for rule in support.rules:
        (score,), slots = with_slots(score_of(rule))
        points, count = list_points(rule.axes, rule.mask)
        numbers = {site: site_numbers(site, points, count).tolist() for site in slots}
        for k in range(count):
            given = {slot: grids[axis_of[site.variable, numbers[site][k]]] for site, slot in slots.items()}
            legal &= evaluate(score, given | {axis: at[k] for axis, at in points.items()}, len(shape)) != -np.inf
    reached, count = np.arange(legal.size).reshape(shape) == legal.argmax(), 0
    while count < (count := int(reached.sum())):
        for axis in range(len(shape)):
            reached = legal & reached.any(axis=axis, keepdims=True)
    return count == int(legal.sum()) > 0


def _has_safe_values(support: Support) -> bool:
    """Whether each variable has a value that a free site can always take, as an empty site in a hard-core gas."""
    safe: dict[Variable, Bools] = {}
    for term in support.rules:
        for variable, values in _safe_under(term):
            if not values.any():
                return False
            free = support.observed.get(variable, np.array([-1])) < 0
            possible = np.all(support.values_of(variable), axis=0, where=free[:, None], keepdims=True)[0]
            safe[variable] = safe.get(variable, possible) & values
            if not safe[variable].any():
                return False
    return True


def _safe_under(term: Term) -> list[tuple[Variable, Bools]]:
    sites = sites_of(term.body)
    if (table := legal_table(term)) is not None and not any(site.size for site in sites):
        found = []
        for k, site in enumerate(sites):
            by_value = np.moveaxis(table, k - len(sites), -1)
            by_value = np.broadcast_to(by_value, (*by_value.shape[:-1], site.variable.domain.size))
            found.append((site.variable, np.asarray(by_value[by_value.any(axis=-1)].all(axis=0))))
        return found
    match term.body:
        case Op("<" | "<=" | ">" | ">=" as name, (left, right, *_)) if term.hard and left.random != right.random:
            scale, total = scale_and_rest(left if left.random else right, term.mask)
            if isinstance(total, Reduce) and total.name == "sum" and len(sites) == 1 and not is_wide(total.body):
                sign = 1 if ("<" in name) == left.random else -1
                (item,), slots = with_slots(op("where", total.mask, op("*", sign, scale, total.body), 0))
                axes = (*ordered(item.free - set(slots.values())), *slots.values())
                values = tabulate_fully(item, axes).reshape(-1, axes[-1].size)
                return [(sites[0].variable, (values == values.min(axis=1, keepdims=True)).all(axis=0))]
    return [(sites[0].variable, np.zeros(1, bool))]


def _has_spare_colours(support: Support) -> bool:
    """Proper colourings are connected once there are two more colours than any site has neighbours."""
    degrees: dict[Variable, Ints] = {}
    for term in support.rules:
        sites, table = sites_of(term.body), legal_table(term)
        variable, size = sites[0].variable, sites[0].variable.domain.size
        if table is None or len(sites) != 2 or sites[1].variable is not variable or variable in support.allowed:
            return False
        if not (table | np.eye(size, dtype=bool)).all():
            return False
        degrees[variable] = degrees.get(variable, 0) + np.bincount(scopes(term)[variable][1], minlength=variable.size)
    return all(degree.max() + 2 <= variable.domain.size for variable, degree in degrees.items())


def _are_lone_rules(support: Support, pairs: bool) -> bool:
    """Whether no two rules share a site, and each is a `distinct`, or on one plain sum that the moves can cross."""
    if not all(term.hard and _is_crossable(term, pairs) for term in support.rules):
        return False
    read: dict[Variable, list[Ints]] = {}
    for term in support.rules:
        for variable, (_, sites) in scopes(term).items():
            read.setdefault(variable, []).append(sites)
    return all(v not in support.allowed and np.bincount(np.concatenate(sites)).max() == 1 for v, sites in read.items())


def _is_crossable(term: Term, pairs: bool) -> bool:
    totals, sites = outermost_aggregates(term.body), sites_of(term.body)
    if len(totals) != 1 or len(sites) != 1 or not isinstance(total := totals[0], Reduce) or is_wide(total.body):
        return False
    if not _reads_each_once(term, total, sites[0]):
        return False
    if total.name == "distinct":
        return (
            term.body == total
            and total.body == sites[0]
            and (pairs or volume(total.axes) < sites[0].variable.domain.size)
        )
    (item,), slots = with_slots(total.body)
    if total.name != "sum" or item.free != set(slots.values()) or not bounds(total).finite:
        return False
    levels = np.unique(tabulate(item, list(slots.values())))
    step = levels[1] - levels[0] if len(levels) > 1 else 1.0
    if not np.array_equal(np.diff(levels), np.full(len(levels) - 1, step)) or total.mask.free:
        return False
    count = Index("the total", volume(total.axes) * (len(levels) - 1) + 1)
    legal = substitute(term.body, {total: op("+", volume(total.axes) * levels[0], op("*", step, count))})
    axes = (*ordered(legal.free - {count}), count)
    if volume(axes) > LONGEST_RANGE or legal.random:
        return False
    return all(_are_linked(np.flatnonzero(row), pairs) for row in tabulate_fully(legal, axes).reshape(-1, count.size))


def _reads_each_once(term: Term, total: Reduce, site: Site) -> bool:
    inner = renamed_apart(total, frozenset(term.axes))
    listed = listing((*term.axes, *inner.axes), op("and", term.mask, inner.mask), sites_of(inner.body), term.span)
    return len(listed.numbers) == len(scopes(term)[site.variable][0])


def _are_linked(totals: Ints, pairs: bool) -> bool:
    """A pair move keeps a total or shifts it by two. Single sites need a neighbouring total to pass through."""
    return bool(np.diff(totals).max(initial=0) <= 1 + pairs) and (pairs or len(totals) > 1)
