"""The plan of `mps`, and whether `auto` should start with it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from isaxc.analysis.boundary.geometry import Geometry, geometry, require_few_neighbours, require_lattice_shapes
from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.network import Network, network
from isaxc.analysis.exact.tables import Numbering, Table
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.sampling.irreducibility import unproved_rule
from isaxc.analysis.sampling.moves.clusters import ClusterMoves, cluster_moves
from isaxc.analysis.sampling.plan import interactions_of
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError, in_bytes
from isaxc.model import Model, Term
from isaxc.model.expr import Aggregate, ExternCall, sites_of, volume, walk

FIRST_RANK, LARGEST_RANK, SEARCH_RANK = 8, 64, 12
SECONDS_PER_CELL, SECONDS_PER_PRODUCT = 1.2e-4, 5e-10  # of a contraction
CONTRACTIONS = {"infer": 8, "optimize": 2}  # about what the least useful run costs, in contractions at the first rank
TORUS_STEPS = 40  # times as many, for chains of patches
LONGEST_OVERRUN = 3  # times the limit; the estimate is too rough to refuse a named method for less
MOST_AGGREGATED, MOST_ENTRIES = 16, 2**25
COLD_COUPLING = 1.6  # see `_coupling`; a square ferromagnet is critical at 0.88, and a glass is slow from here


@dataclass(frozen=True)
class BoundaryPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    network: Network
    schedule: Geometry
    task: str
    largest_rank: int
    why: str = ""  # `auto` starts with it

    @property
    def is_torus(self) -> bool:
        return self.schedule.wraps[0]

    @property
    def cells(self) -> int:
        return math.prod(self.schedule.shape)

    @property
    def first_rank(self) -> int:
        return min(FIRST_RANK, self.largest_rank)

    def seconds(self, rank: int) -> float:
        """For one contraction."""
        vertical, horizontal = self.schedule.bond_sizes
        product = vertical * (rank * horizontal ** (1 + self.schedule.wraps[1])) ** 3
        return float(self.cells * (SECONDS_PER_CELL + SECONDS_PER_PRODUCT * product))

    def memory(self, rank: int) -> float:
        """Bytes for the trains of one contraction, the cells' weights, and the row that is being truncated."""
        (vertical, horizontal), copies = self.schedule.bond_sizes, self.schedule.bond_sizes[1] ** self.schedule.wraps[1]
        row = self.schedule.shape[1] * (horizontal * copies) ** 2 * ((vertical + 1) * rank**2 + 2 * vertical**2)
        return 8 * float(self.cells * (vertical * rank**2 + 8 * copies * self.schedule.configurations) + row)


def choose_boundary(problem: Problem) -> BoundaryPlan:
    is_named = problem.options.method == "mps"
    try:
        why = "" if is_named or problem.options.rank else _why_first(problem)
        return replace(_planned(problem, LONGEST_OVERRUN if is_named else 0.7, bool(why)), why=why)
    except Unsuitable as reason:
        if not is_named:
            raise Unsuitable(f"`mps` does not suit this model: {reason}") from None
        hint = "it needs short terms on a two-dimensional lattice of few values; try `--method auto`"
        raise InferenceError(f"`mps` cannot answer this model: {reason}", None, hint) from None


def _planned(problem: Problem, share_of_limit: float, must_be_open: bool) -> BoundaryPlan:
    options, seconds = problem.options, share_of_limit * problem.time_limit / CONTRACTIONS[problem.task]
    _require_local(problem, seconds)
    found = _tables(problem)
    rank = options.rank or (SEARCH_RANK if problem.task == "optimize" else LARGEST_RANK)
    plan = BoundaryPlan(
        problem.model, tuple(problem.terms), problem.support, found, geometry(found), problem.task, rank
    )
    if plan.is_torus and (options.log_z or must_be_open):
        raise Unsuitable("on a torus it redraws patches, which is slow and gives no log Z")
    steps = TORUS_STEPS if plan.is_torus and problem.task == "infer" else 1
    if (needed := steps * plan.seconds(plan.first_rank)) > seconds:
        raise Unsuitable(f"it would take at least {needed * CONTRACTIONS[problem.task]:.2g} s")
    if (needed := 2 * plan.memory(rank if problem.task == "optimize" else plan.first_rank)) > options.memory:
        raise Unsuitable(
            f"it would need about {in_bytes(needed)} of memory, and the limit is {in_bytes(options.memory)}"
        )
    return plan


def _require_local(problem: Problem, seconds: float) -> None:
    """What can be told without listing any term."""
    numbering = Numbering(problem.model.variables)
    require_lattice_shapes(numbering)
    if (cells := max(math.prod(sorted(each.shape)[-2:]) for each in numbering.variables)) * SECONDS_PER_CELL > seconds:
        raise Unsuitable(f"{cells:,} cells are too many for the time limit")
    for term in problem.terms:
        parts = [part for part in walk(term.body) if part.random]
        is_wide = any(isinstance(part, Aggregate) and volume(part.axes) > MOST_AGGREGATED for part in parts)
        if is_wide or any(isinstance(part, ExternCall) for part in parts):
            raise Unsuitable(f"line {term.span.line} reads too many sites at once")


def _tables(problem: Problem) -> Network:
    if "tables" not in problem.plans:
        try:
            found = network(problem.model, problem.terms, problem.support)
            for factor in found.factors:
                if not isinstance(factor, Table):
                    raise Unsuitable(f"line {factor.term.span.line} reads too many sites at once")
                if factor.size > MOST_ENTRIES or not factor.uses:
                    raise Unsuitable(f"line {factor.term.span.line} has too many values")
                require_few_neighbours(factor, found.numbering)
        except TooLarge as error:
            raise Unsuitable(error.against(problem.options.memory)) from None
        problem.plans["tables"] = found
    tables: Network = problem.plans["tables"]
    return tables


def _why_first(problem: Problem) -> str:
    """What would make chains of local moves slow. Otherwise they are the faster, and go first."""
    model, support = problem.model, problem.support
    if problem.options.examples:
        raise Unsuitable("each example would need its own trains")
    _require_local(problem, problem.time_limit / CONTRACTIONS[problem.task])
    if problem.task == "optimize":
        if support.rules and any(not term.hard and sites_of(term.body) for term in problem.terms):
            return f"line {support.rules[0].span.line} ties sites together, which traps single moves"
    elif problem.options.log_z:
        return "its draws give log Z, with no ladder of temperatures"
    elif rule := unproved_rule(support, pairs=False):
        return f"line {rule.span.line} ties sites together, which traps single moves"
    coupling = _coupling(_tables(problem))
    if not coupling or (problem.task == "infer" and abs(model.beta) * coupling < COLD_COUPLING):
        raise Unsuitable("the couplings are weak enough for single moves")
    fields, interactions = interactions_of(model, problem.terms)
    moves = [cluster_moves(v, fields, interactions, set(model.tunable), False) for v in model.variables]
    if all(isinstance(each, ClusterMoves) and not each.is_frustrated for each in moves):
        raise Unsuitable("the bonds are not frustrated")
    return "the couplings are strong and may be frustrated, which traps single moves"


def _coupling(found: Network) -> float:
    """The root mean square of the field on a site from its neighbours, leaving out whatever a fixed field could say."""
    total = 0.0
    for table in found.factors:
        if isinstance(table, Table) and not table.term.hard:
            values = table.values().reshape(-1, *table.sizes)
            values, axes = np.where(abs(values) < 1e100, values, 0), set(range(1, values.ndim))
            rest = values - sum(values.mean(tuple(axes - {axis}), keepdims=True) for axis in axes)
            total += len(axes) * rest.reshape(len(rest), -1).var(axis=1)[table.uses[0]].sum()
    return math.sqrt(total / found.numbering.count)
