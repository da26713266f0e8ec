"""Wide terms that a sampler does better to see pair by pair, since pairs can be coloured and totals cannot."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from isaxc.analysis.terms.families import is_binary
from isaxc.analysis.terms.simplify import HUGE, is_large, scale_and_rest, split
from isaxc.model import Term
from isaxc.model.algebra import minus, op, renamed_apart, substitute
from isaxc.model.bounds import is_finite
from isaxc.model.evaluate import count_points
from isaxc.model.expr import ZERO, Const, Expr, Index, Op, Reduce, fresh, is_wide, sites_of, volume
from isaxc.model.objects import Input

LONGEST_SQUARED_SUM = 128  # a site then has about as many neighbours as a running total costs
MOST_PARTS = 4
MOST_PAIRS = 2**23


def pair_by_pair(term: Term) -> Term:
    """`require distinct(...)` as one rule for each pair, which counts its violations and reads only two sites."""
    if not (term.hard and isinstance(term.body, Reduce) and term.body.name == "distinct") or is_wide(term.body.body):
        return term
    every = renamed_apart(term.body, frozenset(term.axes))
    item = replace(term, axes=(*term.axes, *every.axes), mask=op("and", term.mask, every.mask), body=every.body)
    return _paired(item, item, term.axes, "!=")


def multiplied_out(term: Term, tunable: set[Input]) -> list[Term]:
    """The square of a short sum of spins or bits, such as a penalty, as fields and pairs. Any other term as it is."""
    if term.hard or not is_wide(term.body):
        return [term]
    scale, core = scale_and_rest(term.body, term.mask)
    match core:
        case Op("**", (base, Const(2))) if not is_large(term.body, HUGE * LONGEST_SQUARED_SUM):
            parts = split(replace(term, body=base), tunable)
        case _:
            return [term]
    if len(parts) > MOST_PARTS or not all(map(_is_linear, parts)):
        return [term]
    items, terms = sum(count_points(part.axes, part.mask) for part in parts), count_points(term.axes, term.mask)
    boxes = sum(volume(part.axes) for part in parts)
    if items > (LONGEST_SQUARED_SUM + 1) * terms or boxes**2 > MOST_PAIRS * volume(term.axes):
        return [term]
    squares = [replace(part, body=op("*", scale, part.body, part.body)) for part in parts]
    pairs = [*combinations(parts, 2), *((part, part) for part in parts if part.axes != term.axes)]
    products = (_paired(a, b, term.axes, "*") for a, b in pairs)
    return squares + [replace(each, body=op("*", 2, scale, each.body)) for each in products]


def _is_linear(part: Term) -> bool:
    sites = sites_of(part.body)
    is_local = not part.hard and not is_wide(part.body) and len(sites) <= 1
    return is_local and all(is_binary(site.variable.domain) for site in sites) and is_finite(part.body, part.mask)


def _paired(first: Term, second: Term, shared: Sequence[Index], operation: str) -> Term:
    """An operation on each item of one family and each of another. Within one family, each pair counts once."""
    taken, copies = [*first.axes], dict[Index, Expr]()
    order: Expr = ZERO
    for axis in second.axes[len(shared) :]:
        taken.append(fresh(axis.name, axis.size, (*taken, *second.axes)))
        copies[axis], order = taken[-1], op("+", op("*", order, axis.size), minus(taken[-1], axis))
    mask = op("and", first.mask, substitute(second.mask, copies), op(">", order, 0) if first is second else 1)
    return replace(first, axes=tuple(taken), mask=mask, body=op(operation, first.body, substitute(second.body, copies)))
