"""The plan of an anneal: a sampler's sweeps for any model, and a leaner kernel for fields and pairs of spins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from isaxc.analysis.problem import Problem
from isaxc.analysis.sampling.costs import costs
from isaxc.analysis.sampling.layouts.graph import BYTE_TILES, GraphLayout, graph_layout
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.sampling.moves.pairs import pair_moves
from isaxc.analysis.sampling.moves.reversals import reversals
from isaxc.analysis.sampling.moves.windows import windows
from isaxc.analysis.sampling.plan import GibbsPlan, interactions_of, plan_gibbs
from isaxc.analysis.search.quadratic import Quadratic, quadratic_form
from isaxc.analysis.terms.all_to_all import FEWEST_SWEPT, with_totals
from isaxc.analysis.terms.clauses import as_clause
from isaxc.analysis.terms.families import Product
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.expr import ONE, Const, Index, Lookup, Match, Site, is_wide, walk
from isaxc.model.objects import SPINS, Floats, Input, Variable
from isaxc.options import Options

LANES = 32
PART_SECONDS = 0.1
FEWEST_STEPS = 64  # that the finest coupling must come to, once rounded to a whole number
FINELY_SEARCHED = 256  # with so few sites, a search gets as far as differences that 32 bits would round away


@dataclass(frozen=True)
class QuadraticPlan:
    """The core of a quadratic form in tiles. Its couplings and fields are whole multiples of `unit`."""

    model: Model
    terms: tuple[Term, ...]
    support: Support
    form: Quadratic
    layout: GraphLayout
    couplings: Floats  # of each edge that the layout lists
    fields: Floats
    unit: float
    bits: int  # of the integers that hold a site's sum
    device: str


@dataclass(frozen=True)
class AnnealPlan:
    sweeps: QuadraticPlan | GibbsPlan

    @property
    def model(self) -> Model:
        return self.sweeps.model

    @property
    def device(self) -> str:
        return self.sweeps.device

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.sweeps.terms


def search_moves(support: Support, terms: Sequence[Term], tying: Sequence[Term]) -> tuple[Move, ...]:
    """`tying` has the terms whose sites may exchange values."""
    has_pattern = any(isinstance(part, Match) for part in walk(*(rule.body for rule in support.rules)))
    lines = windows(support, terms) if has_pattern else ()
    return *pair_moves(replace(support, rules=tuple(tying)), lines), *lines, *reversals(terms)


def plan_annealer(problem: Problem) -> AnnealPlan:
    model, terms, support, device = (
        problem.model,
        with_totals(problem.terms, FEWEST_SWEPT),
        problem.support,
        problem.device,
    )
    fields, interactions = interactions_of(model, terms)
    if form := quadratic_form(model, [*fields, *interactions], support):
        return AnnealPlan(_plan_core(model, terms, support, form, device))
    # A penalty leads single sites round a narrow rule more cheaply than any further move would.
    moves = search_moves(support, terms, [rule for rule in support.rules if is_wide(rule.body) and not as_clause(rule)])
    return AnnealPlan(plan_gibbs(model, terms, support, device, moves, annealing=True))


def without_reduction(plan: AnnealPlan, device: str) -> AnnealPlan:
    """Observations shape a reduced core, whereas a sampler's sweeps serve any observed values."""
    if not isinstance(swept := plan.sweeps, QuadraticPlan):
        return plan
    return AnnealPlan(plan_gibbs(swept.model, swept.terms, swept.support, device, annealing=True))


def default_chains(plan: AnnealPlan, places: int) -> int:
    """A vector of chains for each core or GPU, and no more, so that each runs long."""
    sites = plan.model.site_count
    if plan.device == "gpu":
        return places * int(np.clip(2**24 // sites // LANES * LANES, LANES, 4096))
    if plan.sweeps.layout.chain_axis == 0:
        return places * int(np.clip(2**14 // sites, 1, 16))
    if plan.sweeps.layout.opaque and sweep_seconds(plan, LANES) > 1:  # each chain adds its whole cost
        return places * 4
    has_many_values = max(variable.domain.size for variable in plan.model.variables) > 16  # those fill the vectors
    return places * (LANES // 4 if has_many_values else LANES)


def annealer_defaults(plan: AnnealPlan, options: Options) -> dict[str, int]:
    """For a run that is not timed, on two cores or one GPU."""
    return {
        "chains": options.chains or default_chains(plan, 2 if plan.device == "cpu" else 1),
        "sweeps": untimed_sweeps(options),
    }


def untimed_sweeps(options: Options) -> int:
    return len(options.schedule) if isinstance(options.schedule, tuple) else options.sweeps or 1000


def sweep_seconds(plan: AnnealPlan, chains: int) -> float:
    """On one core of a CPU."""
    swept = plan.sweeps
    return 1e-9 * (costs(swept, chains).sweep if isinstance(swept, GibbsPlan) else 0.1 * chains * swept.couplings.size)


def sweep_parts(plan: AnnealPlan, chains: int) -> int:
    """A slow sweep is made in parts, so that the clock can be read between them."""
    swept = plan.sweeps
    if not isinstance(swept, GibbsPlan):
        return 1
    cost = costs(swept, chains)  # each part ends with a look at the scores, which must stay cheap beside it
    return max(min(int(cost.sweep / max(1e9 * PART_SECONDS, 5 * cost.measurement)), swept.layout.most_parts), 1)


def memory_needed(plan: AnnealPlan, chains: int) -> int:
    swept = costs(plan.sweeps, chains).memory if isinstance(plan.sweeps, GibbsPlan) else 32 * plan.sweeps.couplings.size
    return swept + 16 * chains * plan.model.site_count


def _plan_core(model: Model, terms: Sequence[Term], support: Support, form: Quadratic, device: str) -> QuadraticPlan:
    size, edges = len(form.core), form.couplings.tocoo()
    between = (edges.row < edges.col) & (edges.col < size - 1)
    core, edge = Variable("core", (size,), SPINS, (False,), (None,)), Index("edge", int(between.sum()))
    ends = tuple(Site(core, (Lookup(Input("ends", end[between]), (edge,)),)) for end in (edges.row, edges.col))
    pairs = [Product((edge,), ONE, ends, terms[0].span, Const(1.0))] if edge.size else []
    layout = graph_layout({core: np.arange(size) < size - 1}, pairs, BYTE_TILES[device])
    unit, bits = _unit(form)
    fields = form.couplings[[size - 1]].toarray()[0]
    return QuadraticPlan(
        model,
        tuple(terms),
        support,
        form,
        layout,
        np.rint(edges.data[between] / unit),
        np.rint(fields / unit),
        unit,
        bits,
        device,
    )


def _unit(form: Quadratic) -> tuple[float, int]:
    """The narrowest integers that hold every coupling exactly, or else finely enough."""
    sizes = np.abs(form.couplings.data)
    if not (widest := float(abs(form.couplings[:-1]).sum(axis=1).max(initial=0))):
        return 1.0, 16
    for parts in range(1, math.floor(2**14 * sizes.min() / widest) + 1)[:64]:
        steps = sizes / (sizes.min() / parts)
        if np.allclose(steps, np.rint(steps), rtol=1e-12, atol=0):
            return float(sizes.min() / parts), 16
    is_coarse = len(form.core) > FINELY_SEARCHED and form.finest > FEWEST_STEPS * widest / 2**30
    return (widest / 2**30, 32) if is_coarse else (widest / 2**60, 64)
