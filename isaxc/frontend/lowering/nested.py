"""An expectation inside another, rewritten so that one run measures them all and their errors carry through."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product

from isaxc.diagnostics import ModelError, Span
from isaxc.model.algebra import member_at, minus, op, position_in, rewrite, shifted
from isaxc.model.bounds import bounds
from isaxc.model.central_moments import central_moment
from isaxc.model.evaluate import REDUCTIONS
from isaxc.model.expr import (
    ONE,
    ZERO,
    Aggregate,
    Const,
    Deviations,
    Energy,
    Expr,
    ExternCall,
    Index,
    Moment,
    Op,
    Reduce,
    Site,
    fresh,
    has_moment,
    sites_of,
    volume,
    walk,
)

LONGEST_EXPANSION = 512
MOST_OUTCOMES = 2**14
MOST_COUNTED_VALUES = 16
OF_THOSE_PRESENT = {"sum": "+", "min": "min", "max": "max", "all": "and", "any": "or"}


def without_nesting(expr: Expr) -> Expr:
    """Multiply out, so that `expect((s - m)**2)` with a report `m` needs only central moments of `s`."""

    def rule(part: Expr) -> Expr | None:
        if not isinstance(part, Moment):
            return None
        if not part.body.random:
            return without_nesting(part.body) if part.name == "expect" else Const(0.0)
        if not has_moment(part.body):
            return part
        body = rewrite(without_nesting(part.body), _through_counts)
        mean = _expectation(body, part.span)
        return mean if part.name == "expect" else _expectation(op("**", minus(body, mean), 2), part.span)

    return rewrite(expr, rule)


def _through_counts(expr: Expr) -> Expr | None:
    """A reduction of `g(site, m)` depends only on how many of its sites take each value."""
    if not (expr.random and has_moment(expr)):
        return expr
    if not isinstance(expr, Reduce) or expr.name not in OF_THOSE_PRESENT:
        return None
    sites = sites_of(rewrite(expr.body, lambda part: ONE if isinstance(part, Moment) else None))
    if len(sites) != 1 or (domain := sites[0].variable.domain).size > MOST_COUNTED_VALUES:
        return None
    items = [_outside_moments(expr.body, {sites[0]: Const(number)}) for number in domain.numbers.tolist()]
    if any(item.random or item.free.intersection(expr.axes) for item in items):
        return None
    counted = (op("==", position_in(domain, sites[0]), k) for k in range(1, domain.size))
    counts: list[Expr] = [Reduce(expr.axes, expr.mask, body, "sum") for body in counted]
    counts.insert(0, minus(Reduce(expr.axes, expr.mask, ONE, "sum"), op("+", *counts)))
    if expr.name == "sum":
        return op("+", *(op("*", count, item) for count, item in zip(counts, items, strict=True)))
    neutral = REDUCTIONS[expr.name][1]
    present = (op("where", op(">", count, 0), item, neutral) for count, item in zip(counts, items, strict=True))
    return op(OF_THOSE_PRESENT[expr.name], *present)


def _outside_moments(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    return rewrite(expr, lambda part: part if isinstance(part, Moment) else values.get(part))


def _expectation(expr: Expr, span: Span | None) -> Expr:
    terms = []
    for factors, count in _like_products(_products(expr, span)):
        random = [factor for factor in factors if factor.random]
        fixed = [Const(float(count)), *(factor for factor in factors if not factor.random)]
        deviations = [part for factor in random if isinstance(factor, Deviations) for part in factor.parts]
        plain = op("*", *(_uncentred(factor) for factor in random))
        if deviations and not any(map(has_moment, random)):
            terms += _about_means(fixed, deviations, [f for f in random if not isinstance(f, Deviations)])
        elif isinstance(plain, Reduce) and plain.name == "sum" and has_moment(plain):
            terms.append(op("*", *fixed, replace(plain, body=_expectation(plain.body, span))))
        elif has_moment(plain):
            terms.append(op("*", *fixed, _over_outcomes(plain, span)))
        else:
            terms.append(op("*", *fixed, Moment("expect", plain) if plain.random else ONE))
    return op("+", *terms)


def _like_products(products: list[list[Expr]]) -> Iterable[tuple[list[Expr], int]]:
    """Each distinct product, and how often it comes."""
    groups = defaultdict[object, list[list[Expr]]](list)
    for factors in products:
        groups[frozenset(Counter(factors).items())].append(factors)
    return ((group[0], len(group)) for group in groups.values())


def _uncentred(factor: Expr) -> Expr:
    return minus(factor.parts[0], Moment("expect", factor.parts[0])) if isinstance(factor, Deviations) else factor


def _about_means(fixed: list[Expr], deviations: list[Expr], others: list[Expr]) -> list[Expr]:
    """The other random factors are their mean plus their deviation."""
    terms = [[central_moment(deviations)]]
    if others:
        other = op("*", *others)
        terms = [[central_moment([*deviations, other])], [Moment("expect", other), *terms[0]]]
    return [op("*", *fixed, *factors) for factors in terms if ZERO not in factors]


def _summands(parts: tuple[Expr, ...], span: Span | None) -> list[list[Expr]]:
    """`y + a` is the deviation of `y`, plus one fixed number in which the mean of `y` and `a` cancel."""
    measured = [part for part in parts if not has_moment(part)]
    nested = [factors for part in parts if part.random and has_moment(part) for factors in _products(part, span)]
    fixed = [part for part in parts if not part.random]
    if not (random := op("+", *(part for part in measured if part.random))).random:
        return [[op("+", *fixed)]] * bool(fixed) + nested
    whole, offset = op("+", *measured), [part for part in fixed if has_moment(part)]
    if offset in ([op("neg", Moment("expect", whole))], [Moment("expect", op("neg", whole))]):
        return [[Deviations((random,))], *nested]
    return [[Deviations((random,))], [op("+", Moment("expect", random), *fixed)], *nested]


def _products(expr: Expr, span: Span | None) -> list[list[Expr]]:
    if not (expr.random and has_moment(expr)):
        return [[expr]]
    match expr:
        case Op("+", parts):
            return _summands(parts, span)
        case Op("neg", (part,)):
            return _products(op("*", -1, part), span)
        case Op("/", (part, divisor)) if not divisor.random:
            return _products(op("*", part, op("/", 1, divisor)), span)
        case Op("**", (base, Const(power))) if power in range(9):
            return _products(op("*", *[base] * int(power)), span)
        case Op("*", parts):
            found: list[list[Expr]] = [[]]
            for part in parts:
                found = [left + right for left, right in product(found, _products(part, span))]
                if len(found) > LONGEST_EXPANSION:
                    return [[expr]]
            return found
    return [[expr]]


def _over_outcomes(expr: Expr, span: Span | None) -> Expr:
    """The expectation of `g(y, m)` is the sum of `P(y) * g(y, m)`, over the values of its random parts `y`."""
    taken = {index for part in walk(expr) for index in part.free}
    axes: list[Index] = []
    values: dict[Expr, Expr] = {}
    happens = []
    for part in dict.fromkeys(_countable_parts(expr, span)):
        if isinstance(part, Site):
            domain = part.variable.domain
            axes.append(axis := fresh("y", domain.size, [*taken, *axes]))
            values[part] = member_at(domain, axis)
            happens.append(op("==", position_in(domain, part), axis))
        else:
            axes.append(axis := fresh("y", _outcome_count(part), [*taken, *axes]))
            values[part] = shifted(axis, bounds(part).low)
            happens.append(op("==", part, values[part]))
    if volume(axes) > MOST_OUTCOMES:
        raise _too_nested(span)
    chance = Moment("expect", op("and", *happens))
    value = _outside_moments(expr, values)
    # A value that never occurs may be one where `g` is not defined.
    return Reduce(tuple(axes), ONE, op("where", op(">", chance, 0), op("*", chance, value), 0), "sum")


def _countable_parts(expr: Expr, span: Span | None) -> Iterator[Expr]:
    if isinstance(expr, Site) or (expr.random and not has_moment(expr) and 0 < _outcome_count(expr) <= MOST_OUTCOMES):
        yield expr
    elif expr.random and isinstance(expr, Aggregate | Energy | ExternCall):
        raise _too_nested(span)
    elif expr.random:
        for child in expr.children:
            yield from _countable_parts(child, span)


def _outcome_count(expr: Expr) -> int:
    """0 unless it is a bounded whole number."""
    known = bounds(expr)
    return int(known.high - known.low) + 1 if known.whole and known.finite else 0


def _too_nested(span: Span | None) -> ModelError:
    hint = (
        "beyond sums, products and powers, an expectation can meet only a few sites or sums of whole numbers; "
        "run once, and give its value to a `param`"
    )
    return ModelError("this needs one expectation before another can be measured", span, hint)
