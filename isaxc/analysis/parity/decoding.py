"""The plan of a decoder: the best assignment of a model with only parity rules and fields."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse import block_array, csgraph

from isaxc.analysis.messages.parities import Parities, listed_parities, parity_equation
from isaxc.analysis.messages.plan import is_forest
from isaxc.analysis.parity.equations import Equations
from isaxc.analysis.parity.plan import parity_rules, require_bits
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError
from isaxc.model import Model, Term
from isaxc.model.expr import inputs_of, is_wide, sites_of
from isaxc.model.objects import Floats, Input

TANGLED_WIDTH, LARGEST_DEGREE = 128, 64


@dataclass(frozen=True)
class DecodingPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    fields: tuple[Term, ...]
    losses: Floats  # of each site, from observations and from other terms that come to a field
    equations: Equations  # `odd` is for the first of them, which are the same in all examples
    syndromes: tuple[Term, ...]  # for the others, in order: each one's body is whether its parity must be odd
    structure: tuple[Input, ...]
    searches: bool  # whether it goes on from the first legal word


def plan_decoder(problem: Problem, moving: Collection[Input] = ()) -> DecodingPlan:
    """`moving` has the inputs that differ between examples. They may be in fields, and on one side of a parity rule."""
    require_bits(problem)
    fields, fixed, varied = list[Term](), list[Term](), list[Term]()
    for term in (term for term in problem.terms if term.body.random):
        if not set(moving).isdisjoint(inputs_of(term.mask)):
            raise Unsuitable
        is_field = not is_wide(term.body) and len(sites_of(term.body)) == 1
        (fields if is_field else fixed if set(moving).isdisjoint(inputs_of(term.body)) else varied).append(term)
    if any(not (term.hard or term in problem.support.rules) for term in fixed):
        raise Unsuitable("some terms are neither fields nor parity rules")
    forms = list(map(parity_equation, varied))
    read = [part for form in forms if form for part in form.structure]
    if not all(forms) or not set(moving).isdisjoint(inputs_of(*read)):
        raise Unsuitable("some terms are neither fields nor parity rules")
    unrestricted = replace(problem, support=replace(problem.support, allowed={}))
    equations, graph = parity_rules(unrestricted, fixed, are_known=bool(varied))
    if graph.tables or graph.parities or graph.counts or graph.unread:
        raise Unsuitable("some terms are neither fields nor parity rules")
    pairs = [(term, form) for term, form in zip(varied, forms, strict=True) if form]
    blocks = [Parities(equations.members, np.zeros((len(equations.odd), 2)))]
    blocks += [listed_parities(term, form, graph.numbering) for term, form in pairs]
    with np.errstate(invalid="ignore"):
        losses = graph.fields[:, 0] - graph.fields[:, 1]
    return DecodingPlan(
        problem.model,
        tuple(problem.terms),
        problem.support,
        tuple(fields),
        losses,
        replace(equations, members=Parities.together(blocks, graph.numbering.count).members),
        tuple(replace(term, body=form.odd) for term, form in pairs),
        tuple(inputs_of(*read, *(term.body for term in fixed), *(term.mask for term in problem.terms))),
        problem.options.method != "bp",
    )


def choose_decoder(problem: Problem) -> DecodingPlan:
    """Under `auto`, a reason would only distract from that of the method which is chosen."""
    try:
        return plan_decoder(problem)
    except Unsuitable as why:
        if problem.options.method == "auto":
            raise Unsuitable from None
        raise InferenceError(f"this model cannot be decoded: {why}", None, "use `--method auto`") from None


def choose_tangled_code(problem: Problem) -> DecodingPlan:
    """For a code that is too tangled to contract, which a search for an order would take seconds to find out."""
    if problem.options.method != "auto" or problem.model.site_count < TANGLED_WIDTH:
        raise Unsuitable
    plan = choose_decoder(problem)
    if not is_tangled(plan):
        raise Unsuitable
    return plan


def is_tangled(plan: DecodingPlan) -> bool:
    """Whether many sites of one layer of a breadth-first search are joined up again further out, and not by a hub."""
    members = plan.equations.members[:, np.flatnonzero(np.isfinite(plan.losses))]
    if not members.nnz or max(np.diff(members.indptr).max(), np.bincount(members.indices).max()) > LARGEST_DEGREE:
        return False
    links = block_array([[None, members], [members.T, None]], format="csr")
    depths = csgraph.dijkstra(links, indices=int(np.diff(links.indptr).argmax()), unweighted=True)
    depth = np.bincount(depths[np.isfinite(depths)].astype(int)).argmax() - 1
    outer = np.flatnonzero(depths >= depth)
    parts = csgraph.connected_components(links[outer][:, outer], directed=False)[1]
    return bool(np.bincount(parts, depths[outer] == depth).max() >= TANGLED_WIDTH)


def plan_propagated_code(problem: Problem, moving: Collection[Input] = ()) -> DecodingPlan:
    """For `bp`, whose sums find the words of a code with loops more surely than its maxima do."""
    if problem.task != "optimize":
        raise Unsuitable
    plan = plan_decoder(problem, moving)
    if is_forest(*plan.equations.members.nonzero()):
        raise Unsuitable
    return plan
