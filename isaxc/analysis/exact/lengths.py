"""The terms of a padded model, rewritten so that one contraction serves every length."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from isaxc.analysis.exact.network import Network, network
from isaxc.analysis.exact.trains import plan_markov
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.algebra import each_site, minus, op, rewrite, shifted, site_at
from isaxc.model.evaluate import REDUCTIONS
from isaxc.model.expr import ONE, Const, Expr, Index, Op, Reduce, inputs_of, is_wide, sites_of, walk
from isaxc.model.objects import Domain, Variable
from isaxc.model.padding import inside, reading_padding


def as_markov_chain(model: Model, terms: Sequence[Term], support: Support) -> Network | None:
    """With bonds and automata that run to the longest length, for a kernel that is told where to stop."""
    (variable, *others), padding = model.variables, model.padding
    if others or not padding or list(model.ragged.get(variable, ())) != [len(variable.shape) - 1]:
        return None
    whole = [_without_end(term, padding) for term in terms]
    rules = [term.body for term in whole if is_wide(term.body)]
    if not set(inputs_of(padding)).isdisjoint(inputs_of(*rules)):
        return None
    found = replace(network(model, whole, support), length=minus(variable.shape[-1], padding))
    return found if plan_markov(found) else None


def _without_end(term: Term, padding: Expr) -> Term:
    def whole(body: Expr, neutral: float) -> Expr | None:
        match body:
            case Op("where", (condition, inner, Const(otherwise))) if otherwise == neutral and inner.random:
                along = sites_of(inner)[0].subscripts[-1].free
                return inner if condition in (inside(axis, padding) for axis in along) else None
        return None

    def rule(expr: Expr) -> Expr | None:
        if isinstance(expr, Reduce) and expr.random and expr.name in REDUCTIONS:
            return replace(expr, body=whole(expr.body, REDUCTIONS[expr.name][1]) or expr.body)
        return reading_padding(expr, padding)

    if is_wide(term.body):
        return replace(term, body=rewrite(term.body, rule))
    is_bond = len(sites_of(term.body)) == 2
    return replace(term, body=whole(term.body, term.hard) or term.body) if is_bond else term


def with_hidden_length(model: Model, terms: Sequence[Term], support: Support, with_trains: bool) -> Network:
    """Automata cannot read a value that changes, so they read hidden bits, which say whether the line goes on.

    Only the fields of those bits then depend on the length.
    """
    padding = model.padding
    assert padding
    parts = list(walk(*(term.body for term in terms)))
    ends = {part: axis for part in parts for axis in part.free if part == inside(axis, padding)}
    longest = max(axis.size for axis in ends.values())
    goes_on = Variable("the line goes on", (longest - 1,), Domain((0.0, 1.0)), (False,), (None,))

    def hidden_end(expr: Expr) -> Expr | None:
        if not (axis := ends.get(expr)):
            return None
        if axis.size < longest:
            return op("==", site_at(goes_on, [shifted(axis, longest - axis.size - 1)]), 1)
        return op("or", op("==", axis, 0), op("==", site_at(goes_on, [op("max", shifted(axis, -1), 0)]), 1))

    def hiding(term: Term) -> Term:
        if not (is_wide(term.body) or len(sites_of(term.body)) > (not term.hard)):
            return term
        body = rewrite(term.body, hidden_end)
        if term.hard and is_wide(body) and not set(inputs_of(padding)).isdisjoint(inputs_of(body)):
            # The outcomes of a score are looked up in a table, which may follow the length. A rule's are not.
            return replace(term, body=op("where", body, 0, -np.inf), hard=False)
        return replace(term, body=body)

    ((axis,), bit), span = each_site(goes_on), next(term.span for term in terms if is_wide(term.body))
    bond = Index(axis.name, axis.size - 1)
    added = [Term((axis,), ONE, op("==", bit, inside(axis, padding)), span, hard=True)]
    if bond.size:
        stays_ended = op(">=", site_at(goes_on, [bond]), site_at(goes_on, [shifted(bond, 1)]))
        added.append(Term((bond,), ONE, stays_ended, span, hard=True))
    model = replace(model, variables=(*model.variables, goes_on))
    return replace(network(model, [*map(hiding, terms), *added], support, with_trains), hidden=(goes_on,))
