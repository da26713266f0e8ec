"""What each term is to a sampler, whatever its keyword: a product, an agreement, or something general."""

import math
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from isaxc.analysis.terms.simplify import HUGE, floored_log, is_large, scale_and_rest
from isaxc.diagnostics import Span
from isaxc.model import Term
from isaxc.model.algebra import COMPARISONS, affine, is_truth, minus, op, rewrite, substitute, with_slots
from isaxc.model.bounds import bounds, can_forbid, is_finite, tight_bounds
from isaxc.model.evaluate import count_points, tabulate_fully
from isaxc.model.expr import (
    ONE,
    ZERO,
    Aggregate,
    Const,
    Expr,
    ExternCall,
    Index,
    Op,
    Reduce,
    Site,
    inputs_of,
    is_wide,
    sites_of,
    volume,
    walk,
)
from isaxc.model.objects import Domain, Input
from isaxc.model.rounding import error_of, is_exact, typical_step
lazy from isaxc.analysis.terms.violations import violation

MOST_MONOMIALS = 40
MOST_INTERPOLATED_SITES = 4
MOST_RESOLVED_SITES = 4  # with more, the ways in which sites can repeat are too many for a family each
MOST_ITEMS = 2**27  # in the running totals of one family
HARMLESS_DRIFT = 1e-7
WIDEST_ITEMS = 2**24  # the largest item of a running total, over a typical one

Gives = Literal["score", "score or -inf", "-inf", "violation"]


@dataclass(frozen=True, eq=False)
class Family:
    axes: tuple[Index, ...]
    mask: Expr
    sites: tuple[Site, ...]
    span: Span


@dataclass(frozen=True, eq=False)
class Product(Family):
    """A coefficient times distinct spins and bits."""

    coefficient: Expr


@dataclass(frozen=True, eq=False)
class Agreement(Family):
    """A coefficient wherever two distinct sites are equal."""

    coefficient: Expr


@dataclass(frozen=True, eq=False)
class General(Family):
    """Any function of a few sites, which may coincide. A score of -inf forbids."""

    score: Expr
    gives: Gives


@dataclass(frozen=True, eq=False)
class Opaque(Family):
    """A wide term. Unless the native engine takes it, it is evaluated whole for each value that a site might take."""

    score: Expr
    gives: Gives


def is_binary(domain: Domain) -> bool:
    """Whether a sampler stores its two values as themselves."""
    return domain.is_spin or (domain.size == 2 and domain.counts_up)


def families(terms: list[Term], tunable: set[Input]) -> list[Family]:
    return [family for term in terms if term.body.random for family in _classified(term, tunable)]


def score_of(term: Term) -> Expr:
    return op("where", term.body, 0, -math.inf) if term.hard else term.body


def _classified(term: Term, tunable: set[Input]) -> Iterator[Family]:
    if is_wide(term.body):
        yield _wide(term, tunable)
        return
    sites = tuple(sites_of(term.body))
    special = None if term.hard else _special(term, sites, tunable)
    if special is None:
        yield General(term.axes, term.mask, sites, term.span, score_of(term), gives(term, tunable))
        return
    for first, second in combinations(sites, 2):
        same = coincide(first, second)
        if not count_points(term.axes, op("and", term.mask, same)):
            continue
        if len(sites) <= MOST_RESOLVED_SITES:
            merged = replace(term, mask=op("and", term.mask, same), body=substitute(term.body, {second: first}))
            yield from families([merged], tunable)
        else:
            yield General(term.axes, op("and", term.mask, same), sites, term.span, term.body, "score")
        term = replace(term, mask=op("and", term.mask, op("not", same)))
    if count_points(term.axes, term.mask):
        yield from (replace(family, mask=term.mask) for family in special)


def gives(term: Term, tunable: set[Input]) -> Gives:
    """A score may be -inf now, or with other values of the parameters. Only wide rules are broken by degrees."""
    if term.hard:
        return "violation" if is_wide(term.body) else "-inf"
    logs = (part for part in walk(term.body, into_arrays=True) if isinstance(part, Op) and part.name == "log")
    may_vanish = any(not tunable.isdisjoint(inputs_of(part)) for part in logs)
    is_settled = tunable.isdisjoint(inputs_of(term.body))
    is_zero = can_forbid(term.body) and (not is_settled or tight_bounds(term.body, term.mask).low == -math.inf)
    return "score or -inf" if may_vanish or is_zero else "score"


def coincide(a: Site, b: Site) -> Expr:
    if a.variable is not b.variable:
        return ZERO
    same = []
    for x, y, length, wraps in zip(a.subscripts, b.subscripts, a.variable.shape, a.variable.periodic, strict=True):
        first, second = affine(x), affine(y)
        gap = Const(float(first[1] - second[1])) if first and second and first[0] == second[0] else minus(x, y)
        same.append(op("==", op("%", gap, length) if wraps else gap, 0))
    return op("and", *same)


Polynomial = dict[frozenset[Site], Expr]


def _special(term: Term, sites: tuple[Site, ...], tunable: set[Input]) -> list[Family] | None:
    def floored(expr: Expr) -> Expr | None:
        return floored_log(expr.arguments[0], tunable) if isinstance(expr, Op) and expr.name == "log" else None

    find = _products if all(is_binary(site.variable.domain) for site in sites) else _agreement
    found, body = find(term, sites), rewrite(term.body, floored)
    return found if found is None or body == term.body else find(replace(term, body=body), sites)


def _products(term: Term, sites: tuple[Site, ...]) -> list[Family] | None:
    polynomial = _polynomial(term.body)
    if polynomial is None or not all(is_finite(coefficient, term.mask) for coefficient in polynomial.values()):
        return None
    if sum(is_large(coefficient, HUGE) for monomial, coefficient in polynomial.items() if monomial) > 1:
        return None  # they would cancel only after a small field had been added to one of them
    return [
        Product(term.axes, term.mask, tuple(site for site in sites if site in monomial), term.span, coefficient)
        for monomial, coefficient in polynomial.items()
        if monomial and coefficient != ZERO
    ]


def _polynomial(expr: Expr) -> Polynomial | None:
    """In the variables' own values: rewriting bits as spins would lose a small field beside a large penalty."""
    match expr:
        case _ if not expr.random:
            return {frozenset(): expr}
        case Site():
            return {frozenset((expr,)): ONE}
        case Op("neg", (inner,)):
            return _polynomial(op("*", -1, inner))
        case Op("/", (inner, divisor)) if not divisor.random:
            return _polynomial(op("*", inner, op("/", 1, divisor)))
        case Op("**", (base, Const(2))):
            return _polynomial(op("*", base, base))
        case Op("where", (condition, then, Const(0))) if not then.random:
            return _polynomial(op("*", then, condition))
        case Op("+" | "*" as name, parts):
            result: Polynomial = {frozenset(): ONE} if name == "*" else {}
            for part in parts:
                if (other := _polynomial(part)) is None:
                    return None
                result = _collected([*result.items(), *other.items()]) if name == "+" else _times(result, other)
                if len(result) > MOST_MONOMIALS:
                    return None
            return result
    sites = sites_of(expr)
    if len(sites) > MOST_INTERPOLATED_SITES:
        return None
    site = sites[0]
    low, high = (substitute(expr, {site: Const(value)}) for value in site.variable.domain.numbers.tolist())
    if site.variable.domain.is_spin:
        return _polynomial(op("+", op("*", 0.5, op("+", high, low)), op("*", 0.5, minus(high, low), site)))
    return _polynomial(op("+", low, op("*", minus(high, low), site)))


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    def monomial(a: frozenset[Site], b: frozenset[Site]) -> frozenset[Site]:
        return (a | b) - {site for site in a & b if site.variable.domain.is_spin}

    return _collected(
        [(monomial(a, b), op("*", x, y)) for a, x in left.items() for b, y in right.items() if ZERO not in (x, y)]
    )


def _collected(monomials: list[tuple[frozenset[Site], Expr]]) -> Polynomial:
    result: Polynomial = {}
    for monomial, coefficient in monomials:
        result[monomial] = op("+", result.get(monomial, ZERO), coefficient)
    return result


def _agreement(term: Term, sites: tuple[Site, ...]) -> list[Family] | None:
    if len(sites) != 2 or sites[0].variable.domain.members != sites[1].variable.domain.members:
        return None
    scale, core = scale_and_rest(term.body, term.mask)
    match core:
        case Op("where", (condition, then, otherwise)) if not (then.random or otherwise.random):
            scale, core = op("*", scale, minus(then, otherwise)), condition
    if core != op("==", *sites):
        (table,), slots = with_slots(core)
        if inputs_of(table) or table.free != set(slots.values()) or volume(table.free) > 2**20:
            return None
        values = tabulate_fully(table, list(slots.values()))
        equal, unequal = values[0, 0], values[0, -1]
        if not np.array_equal(values, np.where(np.eye(len(values)), equal, unequal)):
            return None
        scale = op("*", scale, minus(equal, unequal))
    return [Agreement(term.axes, term.mask, sites, term.span, scale)] if is_finite(scale, term.mask) else None


def _wide(term: Term, tunable: set[Input]) -> Family:
    whole, kind = violation(term.body) if term.hard else term.body, gives(term, tunable)
    return Opaque(term.axes, term.mask, tuple(sites_of(whole)), term.span, whole, kind)


def running_sums(
    term: Term, reading: Callable[[Expr], Expr], tunable: Set[Input]
) -> tuple[Expr, tuple[Reduce, ...]] | None:
    """What is read of a term, as a function of sites and of sums that can be kept up to date, and those sums."""
    score = as_sums(reading(_allowing_drift(term.body)), tunable)
    totals = tuple(outermost_aggregates(score))
    sums = tuple(
        total
        for total in totals
        if isinstance(total, Reduce)
        and total.name == "sum"
        and not is_wide(total.body)
        and volume((*term.axes, *total.axes)) <= MOST_ITEMS
        and is_finite(total.body, op("and", term.mask, total.mask))
        and not _loses_items(total)
    )
    return (score, sums) if sums == totals else None


def _allowing_drift(root: Expr) -> Expr:
    """A running total keeps the rounding of items that left it earlier in the sweep, so a tie needs more slack."""

    def rule(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Op) and expr.name in COMPARISONS):
            return None
        sides = [_allowing_drift(side) for side in expr.arguments[:2]]
        plain = replace(expr, arguments=(*sides, *expr.arguments[2:]))  # so that no side is visited twice
        if not (totals := [total for total in outermost_aggregates(op("+", *sides)) if not is_exact(total)]):
            return plain
        drift = 2 * sum(error_of(side).at(bounds(side).magnitude) for side in sides)
        is_harmless = drift < HARMLESS_DRIFT * min(1, *map(typical_step, totals))
        return op(expr.name, *sides, float(f"{drift:.2g}")) if is_harmless else plain

    return rewrite(root, rule)


def _loses_items(total: Reduce) -> bool:
    """Whether a large item that passes through a running total would wipe out the digits of the others."""
    if not is_large(total.body) or (bounds(total).magnitude < 2**53 and is_exact(total)):
        return False
    return bounds(total.body).magnitude > WIDEST_ITEMS * typical_step(total)


def outermost_aggregates(expr: Expr) -> list[Expr]:
    found: list[Expr] = []

    def note(part: Expr) -> Expr | None:
        if part.random and isinstance(part, Aggregate | ExternCall):
            found.append(part)
            return part
        return None

    rewrite(expr, note)
    return found


def as_sums(expr: Expr, tunable: Set[Input]) -> Expr:
    """`all`, `any`, and the products and extremes of spins and bits, as functions of a count."""
    return rewrite(expr, partial(_as_sum, tunable))


def _as_sum(tunable: Set[Input], expr: Expr) -> Expr | None:
    if not (isinstance(expr, Reduce) and expr.random) or is_wide(expr.body):
        return None
    values = set(expr.body.variable.domain.members) if isinstance(expr.body, Site) else None

    def count(condition: Expr) -> Expr:
        return Reduce(expr.axes, expr.mask, condition, "sum")

    is_settled = is_truth(expr.body) or tunable.isdisjoint(inputs_of(expr.body))
    is_bit = is_settled and bounds(expr.body).within(2) and expr.mask == ONE
    if expr.name == "all" or (expr.name in ("prod", "min") and is_bit):
        return op("==", count(op("==", expr.body, 0)), 0)
    if expr.name == "any" or (expr.name == "max" and is_bit):
        return op(">", count(expr.body), 0)
    if expr.name == "prod" and values == {-1, 1}:
        return minus(1, op("*", 2, op("%", count(op("<", expr.body, 0)), 2)))
    return None
