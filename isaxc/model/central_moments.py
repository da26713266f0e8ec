"""Formulas such as `expect(a * b) - expect(a) * expect(b)` in central moments, so that nothing large cancels."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from itertools import product

from isaxc.model.algebra import op, rewrite
from isaxc.model.expr import Const, Deviations, Expr, Moment, Op, has_moment, walk

HIGHEST_POWER = 8
MOST_MONOMIALS = 512

Monomial = frozenset[tuple[Expr, int]]  # each factor with its power
Polynomial = dict[Monomial, float]


def central_moment(parts: Sequence[Expr]) -> Expr:
    """The expectation of the product of each part less its own expectation."""
    if len(parts) < 2:
        return Const(float(not parts))
    if len(parts) == 2 and parts[0] == parts[1]:
        return Moment("variance", parts[0])
    return Moment("expect", Deviations(tuple(Counter(parts).elements())))


def choices(parts: Sequence[Expr]) -> Iterator[tuple[int, tuple[Expr, ...], tuple[Expr, ...]]]:
    """Each term of a binomial expansion: its count, the parts that it takes, and the others."""
    powers = Counter(parts)
    for own in product(*(range(power + 1) for power in powers.values())):
        taken = Counter(dict(zip(powers, own, strict=True)))
        count = math.prod(map(math.comb, powers.values(), own, strict=True))
        yield count, tuple(taken.elements()), tuple((powers - taken).elements())


def centred(formula: Expr) -> Expr:
    """Each sum in which all products of means cancel, without them."""
    means = {part.body for part in walk(formula) if isinstance(part, Moment) and part.name == "expect"}

    def products_of_means(monomial: Monomial) -> bool:
        moments = [(factor, power) for factor, power in monomial if isinstance(factor, Moment)]
        are_means = all(m.name == "expect" and not isinstance(m.body, Deviations) for m, _ in moments)
        return are_means and sum(power for _, power in moments) > 1

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Moment):
            return expr
        if not (isinstance(expr, Op) and expr.name == "+" and has_moment(expr)):
            return None
        expanded = _polynomial(expr, means)
        kept = {monomial: count for monomial, count in expanded.items() if count}
        if len(kept) == len(expanded) or any(map(products_of_means, kept)):
            return None
        place = {part: k for k, part in enumerate(walk(expr))}
        factors = (sorted(monomial, key=lambda each: place.get(each[0], -1)) for monomial in kept)
        return op("+", *(op("*", n, *(op("**", *f) for f in fs)) for n, fs in zip(kept.values(), factors, strict=True)))

    return rewrite(formula, rule)


def _polynomial(expr: Expr, means: Collection[Expr]) -> Polynomial:
    match expr:
        case Const(value) if value.is_integer():
            return {frozenset(): value}
        case Op("neg", (inner,)):
            return _polynomial(op("*", -1, inner), means)
        case Op("/", (top, bottom)) if top != Const(1.0):
            return _polynomial(op("*", top, op("/", 1, bottom)), means)
        case Op("**", (base, Const(power))) if power in range(2, HIGHEST_POWER + 1):
            return _polynomial(op("*", *[base] * int(power)), means)
        case Op("+", parts):
            return _collected([each for part in parts for each in _polynomial(part, means).items()])
        case Op("*", parts):
            factors = [_polynomial(part, means) for part in parts]
            if math.prod(map(len, factors)) <= MOST_MONOMIALS:
                return reduce(_times, factors)
        case Moment("expect", body) if len(factors_ := _factors(body, means)) > 1:
            terms = (
                op("*", count, central_moment(taken), *(Moment("expect", part) for part in others))
                for count, taken, others in choices(factors_)
                if len(taken) != 1
            )
            return _polynomial(op("+", *terms), ())
    return {frozenset({(expr, 1)}): 1.0}


def _factors(body: Expr, means: Collection[Expr]) -> list[Expr]:
    """A product of things whose own means the formula reads, taken apart."""
    found = [body]
    match body:
        case Op("**", (base, Const(power))) if power in range(2, HIGHEST_POWER + 1):
            found = _factors(base, means) * int(power)
        case Op("*", parts):
            found = [factor for part in parts for factor in _factors(part, means)]
    return found if all(factor in means for factor in found) else [body]


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    pairs = product(left.items(), right.items())
    return _collected([(frozenset((Counter(dict(a)) + Counter(dict(b))).items()), x * y) for (a, x), (b, y) in pairs])


def _collected(terms: Sequence[tuple[Monomial, float]]) -> Polynomial:
    found: Polynomial = {}
    for monomial, count in terms:
        found[monomial] = found.get(monomial, 0) + count
    return found
