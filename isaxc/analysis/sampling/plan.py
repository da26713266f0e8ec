"""The plan of a block Gibbs sampler: its layout, each variable's conditional, and its precision."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from isaxc import limits
from isaxc.analysis.sampling.layouts.graph import BYTE_TILES, GraphLayout, graph_layout
from isaxc.analysis.sampling.layouts.lanes import LaneLayout
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout, lattice_layout
from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.sampling.layouts.multispin import Packing
from isaxc.analysis.sampling.layouts.native import NativeLayout, native_layout
from isaxc.analysis.sampling.layouts.replicas import ReplicaLayout
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.terms.clauses import Clause, clauses_apart
from isaxc.analysis.terms.families import Agreement, Family, General, Opaque, Product, families, is_binary
from isaxc.analysis.terms.gathering import MANY_TERMS
from isaxc.analysis.terms.observables import uses_twin
from isaxc.analysis.terms.pairs import multiplied_out, pair_by_pair
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.bounds import Bounds, all_values, bounds, bounds_of_values
from isaxc.model.evaluate import count_points
from isaxc.model.expr import Expr, inputs_of, volume
from isaxc.model.objects import Input, Variable

FLOAT32_REACH = 4096.0  # sums up to this size keep log odds to about 2e-4 in float32
FLOAT32_LARGEST = 1e30
MOST_VARIED_SITES = 2**16
FEWEST_WIDE_SHARE = 1 / 64  # of the sites; fewer under wide terms are not worth the vector speed of all the others
MOST_COMPILED_READS = 16  # each takes about a third of a second
SMALL_FAMILY = 2**12  # terms
MOST_POTTS_NEIGHBOURS = 12  # that kernel's cost grows with the square of this

Conditional = Literal["two-valued", "potts", "categorical"]


@dataclass(frozen=True)
class GibbsPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    fields: tuple[Family, ...]  # the terms on single sites, which are summed ahead of the run
    layout: LatticeLayout | GraphLayout | LaneLayout | NativeLayout | ReplicaLayout
    layout_reason: str
    conditionals: Mapping[Variable, Conditional]
    sampled_terms: tuple[Term, ...]  # as the conditionals count them
    largest_sum: float  # of the terms that join one site to others
    moves: tuple[Move, ...]
    device: str
    tempering: bool = False
    annealing: bool = False  # the sweeps are for a search, which sets their temperature
    freezing_rule: Term | None = None  # one that the moves may not get round
    reasons: tuple[str, ...] = ()  # for the moves
    packing: Packing | None = None  # 32 sites in a word on a lattice, and 32 chains on a graph
    beta_min: float | None = 0.0  # where a ladder starts, or None to work that out when one is added

    @property
    def is_packed(self) -> bool:
        """Whether it uses multi-spin coding, which works out its odds ahead."""
        return bool(self.packing) or isinstance(self.layout, ReplicaLayout)

    def uses(self, kind: type[Move]) -> bool:
        return any(isinstance(move, kind) for move in self.moves)

    @property
    def move_names(self) -> list[str]:
        return [*dict.fromkeys(move.name for move in self.moves), *["parallel tempering"] * self.tempering]

    @property
    def reads_scores(self) -> bool:
        """Whether its sweeps compare whole assignments."""
        return self.tempering or self.annealing or any(move.reads_scores for move in self.moves)

    @property
    def measures_words(self) -> bool:
        """Whether the score comes from the packed words. A graph's tiles leave out the observed sites."""
        is_whole = not (self.layout.skips_observed and self.support.observed)
        return bool(self.packing) and is_whole and not uses_twin(self.model)

    @property
    def needs_float64(self) -> bool:
        if isinstance(self.layout, NativeLayout):
            return True
        if self.annealing:  # it ends cold enough for the smallest terms to count
            around = (members for v in self.model.variables for members, _ in self.layout.neighbourhood(v))
            spreads = [_spread(family) for members in (self.fields, *around) for family in members]
            return self.largest_change > FLOAT32_REACH * min(filter(None, spreads), default=math.inf)
        return self.model.beta * self.largest_sum > FLOAT32_REACH or self.model.beta > FLOAT32_LARGEST

    @property
    def largest_change(self) -> float:
        """About the most that changing one site can add to the score."""
        return 2 * (self.largest_sum + sum(map(_spread, self.fields)))

    @property
    def structure(self) -> set[Input]:
        """The inputs whose values the plan was made from, which a caller therefore cannot change."""
        if isinstance(self.layout, ReplicaLayout):
            return set(inputs_of(*(term.body for term in self.terms)))
        around = (members for v in self.model.variables for members, _ in self.layout.neighbourhood(v))
        clauses = (family for members in around for family in members if isinstance(family, Clause))
        found = set(inputs_of(*(literal.body for clause in clauses for literal in clause.literals)))
        found.update(*(move.structure for move in self.moves))
        return found | self.packing.structure if self.packing else found

    @property
    def potts_neighbours(self) -> int:
        """The most that a site with the Potts conditional has."""
        potts = (variable for variable, kind in self.conditionals.items() if kind == "potts")
        return max(sum(count for _, count in self.layout.neighbourhood(variable)) for variable in potts)

    @property
    def updates_per_sweep(self) -> int:
        return self.free_sites * self.layout.rounds

    @property
    def free_sites(self) -> int:
        observed = sum(int((positions >= 0).sum()) for positions in self.support.observed.values())
        return self.model.site_count - observed


def interactions_of(model: Model, terms: Sequence[Term]) -> tuple[list[Family], list[Family]]:
    """The families on single sites, and the others."""
    clauses, others = clauses_apart(terms)
    tunable = set(model.tunable)
    found = families([part for term in others for part in multiplied_out(pair_by_pair(term), tunable)], tunable)
    return list(filter(_is_field, found)), [*(family for family in found if not _is_field(family)), *clauses]


def plan_gibbs(
    model: Model,
    terms: Sequence[Term],
    support: Support,
    device: str,
    moves: tuple[Move, ...] = (),
    *,
    tempering: bool = False,
    annealing: bool = False,
    layout: Literal["lattice", "graph", "native"] | None = None,
) -> GibbsPlan:
    """`layout` overrides the choice that speed would make. What goes site by site stays on the CPU."""
    device = "cpu" if any(move.is_sequential for move in moves) else device
    fields, interactions = interactions_of(model, terms)
    chosen: LatticeLayout | GraphLayout | str = "it was asked for"
    has_moves = any(move.when == "in each sweep" for move in moves)
    wide = {site.variable for family in interactions if isinstance(family, Opaque) for site in family.sites}
    is_needed = has_moves or layout == "native"
    is_varied = not (layout or annealing) and has_unlike_terms(model, interactions)
    if is_needed or is_varied or sum(variable.size for variable in wide) > FEWEST_WIDE_SHARE * model.site_count:
        native = native_layout(model, terms, moves)
        if is_needed or not native.engine.opaque:
            reason = "it has many unlike terms" if is_varied else "a term over many sites joins them all"
            reason = "its moves pick sites one by one" if has_moves else reason
            parts = native, reason, dict[Variable, Conditional](), tuple(terms), _largest_pair_sum(model, interactions)
            return GibbsPlan(model, tuple(terms), support, tuple(fields), *parts, moves, "cpu", tempering, annealing)
    if layout != "graph":
        chosen = lattice_layout(model.variables, interactions, layout == "lattice")
    reason = chosen if isinstance(chosen, str) else "every term is the same offsets at each site"
    if isinstance(chosen, str):
        hint = "only a lattice, with the same offsets at every site, can be larger"
        limits.require_within(model.site_count, limits.LISTED_SITES, "listed sites", None, hint)
        free = {v: support.observed[v] < 0 if v in support.observed else np.ones(v.size, bool) for v in model.variables}
        chosen = graph_layout(free, interactions, BYTE_TILES[device], in_turn=not annealing)
    conditionals = {variable: _conditional(variable, fields, chosen, annealing) for variable in model.variables}
    largest = max(_largest_sum(variable, chosen) for variable in model.variables)
    sampled = tuple(map(pair_by_pair, terms))
    return GibbsPlan(
        model,
        tuple(terms),
        support,
        tuple(fields),
        chosen,
        reason,
        conditionals,
        sampled,
        largest,
        moves,
        device,
        tempering,
        annealing,
    )


def has_unlike_terms(model: Model, interactions: Sequence[Family]) -> bool:
    """Whether blocks would take longer to compile than they save. They need code for each site of each family."""
    reads = sum(len(family.sites) for family in interactions if not isinstance(family, Clause))
    if len(model.terms) <= MANY_TERMS or reads <= MOST_COMPILED_READS:
        return False
    terms = sum(volume(family.axes) for family in interactions)
    is_small = terms <= SMALL_FAMILY * len(interactions) and model.site_count <= MOST_VARIED_SITES
    return is_small and isinstance(lattice_layout(model.variables, interactions, False), str)


def _is_field(family: Family) -> bool:
    return len(family.sites) == 1 and not isinstance(family, Opaque)


def _conditional(variable: Variable, fields: Sequence[Family], layout: Layout, annealing: bool) -> Conditional:
    if is_binary(variable.domain):
        return "two-valued"
    around = layout.neighbourhood(variable)
    only_agreements = all(isinstance(members[0], Agreement) for members, _ in around)
    has_field = any(family.sites[0].variable is variable for family in fields)
    few = 0 < sum(count for _, count in around) <= MOST_POTTS_NEIGHBOURS
    return "potts" if only_agreements and few and not (has_field or annealing) else "categorical"


def _largest_sum(variable: Variable, layout: Layout) -> float:
    return sum(count * max(map(_spread, members)) for members, count in layout.neighbourhood(variable))


def _largest_pair_sum(model: Model, interactions: Sequence[Family]) -> float:
    """Roughly, by the terms that the average site has."""
    shares = (count_points(family.axes, family.mask) * len(family.sites) / model.site_count for family in interactions)
    return sum(max(share, 1) * _spread(family) for share, family in zip(shares, interactions, strict=True))


def _spread(family: Family) -> float:
    """How much one term can add in float32. Wide terms are evaluated in float64 anyway."""
    match family:
        case Product(coefficient=coefficient) | Agreement(coefficient=coefficient):
            return _finite_bounds(coefficient, family.mask).magnitude
        case Clause(weight=Expr() as weight):
            return _finite_bounds(weight, family.mask).magnitude
        case General(score=score):
            found = _finite_bounds(score, family.mask)
            return found.high - found.low
    return 0.0


def _finite_bounds(expr: Expr, mask: Expr) -> Bounds:
    if bounds(expr).magnitude < 16 or (values := all_values(expr, mask)) is None:
        return bounds(expr)
    return bounds_of_values(values[np.isfinite(values)])
