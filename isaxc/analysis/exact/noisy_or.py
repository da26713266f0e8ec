"""A noisy OR as a chain of hidden bits, so that elimination never meets all its causes at once (Heckerman, 1993).

A weight W that is linear in a product P of factors between 0 and 1 is P W(1) + (1 - P) W(0). So P is the chance that
some independent coins all come up, and each hidden bit says whether they all have so far.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.simplify import split
from isaxc.model import Model, Term
from isaxc.model.algebra import minus, op, rewrite, row_major, substitute
from isaxc.model.bounds import all_values
from isaxc.model.evaluate import count_points, evaluate, list_points
from isaxc.model.expr import ONE, ZERO, Expr, Index, Lookup, Op, Reduce, Site, is_wide, volume, walk
from isaxc.model.objects import Domain, Input, Ints, Variable

MOST_LINKS = 10**5
MOST_LISTED_LINKS = 2**24  # before their filter


def with_chains(model: Model, terms: Sequence[Term]) -> tuple[Model, list[Term]] | None:
    """The same sum over more variables, at beta 1 and the inputs' present values. None if no term is of this kind."""
    variables, found = list(model.variables), []
    for term in terms:
        chained = _chained(term, f"hidden {len(variables) - len(model.variables) + 1}") if is_wide(term.body) else None
        variables += [chained[0]] if chained else []
        found += chained[1] if chained else [term]
    return (replace(model, variables=tuple(variables)), found) if len(variables) > len(model.variables) else None


def _chained(term: Term, name: str) -> tuple[Variable, list[Term]] | None:
    if term.hard or not (isinstance(term.body, Op) and term.body.name == "log"):
        return None
    (weight,) = term.body.arguments
    product = next((part for part in walk(weight) if _is_product(part)), None)
    if product is None or not _is_linear(weight, product):
        return None

    def given(value: Expr) -> Expr:
        return rewrite(weight, lambda part: value if part == product else None)

    logarithm = product.arguments[0] if isinstance(product, Op) else op("log", product)
    coins = split(replace(term, body=logarithm), ())
    if any(volume(coin.axes) > MOST_LISTED_LINKS or coin.axes[: len(term.axes)] != term.axes for coin in coins):
        return None
    never_negative = [(given(end), term.mask) for end in (ZERO, ONE)] + [
        (op("neg", score_of(c)), c.mask) for c in coins
    ]
    if not all((values := all_values(*each)) is not None and (values >= 0).all() for each in never_negative):
        return None
    if sum(count_points(coin.axes, coin.mask) for coin in coins) > MOST_LINKS:
        return None
    # Each term has a stretch of hidden bits: one that is always 1, and then one for each of its coins.
    listed = [list_points(each.axes, each.mask) for each in (term, *coins)]
    owners = [np.broadcast_to(evaluate(row_major(term.axes), points, 1), count) for points, count in listed]
    order = np.argsort(np.concatenate(owners), kind="stable")
    firsts, *places = np.split(np.argsort(order), np.cumsum([count for _, count in listed])[:-1])
    hidden = Variable(name, (len(order),), Domain((0.0, 1.0)), (False,), (None,), term.span)

    def over(points: dict[Index, Ints], *columns: Ints) -> tuple[Term, dict[Index, Expr], list[Expr]]:
        """A family with a term for each point, what stands for their indices, and the hidden bits at `columns`."""
        link = Index("link", len(columns[0]))
        at = {axis: Lookup(Input(f"link_{axis.name}", own.astype(float)), (link,)) for axis, own in points.items()}
        sites = [Site(hidden, (Lookup(Input("hidden_place", own.astype(float)), (link,)),)) for own in columns]
        return Term((link,), ONE, ZERO, term.span), {**at}, [*sites]

    family, at, (first, last) = over(listed[0][0], firsts, np.append(firsts[1:], len(order)) - 1)
    found = [replace(family, body=op("==", first, 1), hard=True)]
    found.append(replace(family, body=op("log", substitute(given(last), at))))
    for coin, (points, _), own in zip(coins, listed[1:], places, strict=True):
        family, at, (before, now) = over(points, own - 1, own)
        chance = op("*", before, op("exp", substitute(score_of(coin), at)))
        found.append(replace(family, body=op("log", op("where", op("==", now, 1), chance, minus(ONE, chance)))))
    return hidden, found


def _is_product(expr: Expr) -> bool:
    return isinstance(expr, Op | Reduce) and expr.name in ("exp", "prod") and is_wide(expr)


def _is_linear(expr: Expr, product: Expr) -> bool:
    """Whether all else in it is local."""
    if expr == product or not is_wide(expr):
        return True
    match expr:
        case Op("+" | "neg", parts):
            return all(_is_linear(part, product) for part in parts)
        case Op("*", parts):
            return sum(map(is_wide, parts)) == 1 and all(_is_linear(part, product) for part in parts)
        case Op("/", (top, bottom)):
            return not is_wide(bottom) and _is_linear(top, product)
        case Op("where", (condition, *branches)):
            return not is_wide(condition) and all(_is_linear(part, product) for part in branches)
    return False
