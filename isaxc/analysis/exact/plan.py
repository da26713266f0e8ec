"""Choosing how to contract a model, and refusing before anything large is made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations

from isaxc.analysis.exact import TooLarge, elimination, trains
from isaxc.analysis.exact.effort import effort, planning
from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.hybrid import HybridPlan, train_wiring
from isaxc.analysis.exact.network import ContractionPlan, Network, network
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.exact.trains import MarkovPlan
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.all_to_all import FEWEST_CONTRACTED, with_totals
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.analysis.terms.support import Support, forbids_now, impossible, support
from isaxc.diagnostics import InferenceError, ModelError, in_bytes
from isaxc.model import Model, Term
from isaxc.model.algebra import affine
from isaxc.model.expr import TrainEntry, volume, walk

ALWAYS_SEARCHED = 1000  # sites; a larger model is searched only if nothing shows it to be hopeless
MOST_BLAMED = 24
TREE_LIKE = 1.1  # tables for each site
CHEAP_SECONDS, CHEAP_BYTES = 5.0, 2**31
MAXIMISING_SHARE = 0.5
CHEAP_EXTERN_CALLS = 2**14


@dataclass(frozen=True)
class Budget:
    memory: float  # bytes
    seconds: float = math.inf


@dataclass(frozen=True)
class ExactPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    network: Network
    schedule: ContractionPlan
    budget: Budget


class _NoAssignment(Exception):
    pass


def plan_exact(model: Model, terms: Sequence[Term], restrictions: Support, budget: Budget, summing: bool) -> ExactPlan:
    """Raises `TooLarge`, or a `ModelError` if the rules alone show that Z = 0."""
    try:
        # The cores of a train give sums of its entries, but neither other powers of them nor the largest.
        with planning(budget.seconds):
            found = network(model, terms, restrictions, with_trains=summing and model.beta == 1)
            return ExactPlan(model, tuple(terms), restrictions, found, schedule(found, budget), budget)
    except _NoAssignment:
        raise conflict(model, lambda _: False, budget) from None


def conflict(model: Model, is_impossible: Callable[[ExactPlan], bool], budget: Budget) -> ModelError:
    """Z = 0, blamed on a set of statements from which none can be dropped."""
    suspects = list(
        dict.fromkeys([*(t.span for t in model.terms if forbids_now(t)), *(seen.span for seen in model.observations)])
    )

    def still_impossible(spans: list[object]) -> bool:
        kept = replace(
            model,
            terms=tuple(term for term in model.terms if term.span in spans),
            observations=tuple(seen for seen in model.observations if seen.span in spans),
        )
        try:
            terms = simple_terms(kept)
            found = network(kept, terms, restrictions := support(kept, terms), with_trains=True)
            return is_impossible(ExactPlan(kept, tuple(terms), restrictions, found, schedule(found, budget), budget))
        except _NoAssignment, ModelError:
            return True
        except TooLarge:
            return False

    with planning(budget.seconds):
        for span in list(suspects) if 1 < len(suspects) <= MOST_BLAMED else ():
            if len(suspects) > 1 and still_impossible([other for other in suspects if other != span]):
                suspects.remove(span)
    what = "these statements contradict each other" if len(suspects) > 1 else "nothing satisfies this"
    return impossible(suspects, what)


def schedule(found: Network, budget: Budget, like: ContractionPlan | None = None) -> ContractionPlan:
    require_fits(found.numbers, 0, budget)
    with planning(budget.seconds):
        chosen = _hybrid(found, budget) if found.given else trains.plan_markov(found) or _searched(found, budget, like)
    require_fits(chosen.numbers, chosen.seconds, budget)
    if isinstance(chosen, MarkovPlan) and found.rules and found.numbering.count <= ALWAYS_SEARCHED:
        _require_values(found)
    return chosen


def require_fits(numbers: float, seconds: float, budget: Budget) -> None:
    if 8 * numbers > budget.memory:
        raise TooLarge("", numbers)
    if seconds > budget.seconds:
        raise TooLarge(f"it would take about {seconds:.2g} s")


def _require_values(found: Network) -> None:
    if not found.allowed.any(axis=1).all():
        raise _NoAssignment


def _hybrid(found: Network, budget: Budget) -> HybridPlan:
    _require_values(found)
    wiring, product = train_wiring(found)
    if not (diagram := trains.plan_diagram(wiring, budget.memory, budget.seconds)):
        raise _NoAssignment
    return HybridPlan(diagram, product)


def _searched(found: Network, budget: Budget, like: ContractionPlan | None) -> ContractionPlan:
    count = found.numbering.count
    terms = sum(volume(factor.term.axes) for factor in found.tables)
    if count > ALWAYS_SEARCHED and not (found.support.observed or found.support.allowed):
        require_fits(_lattice_bond(found), 0, budget)
    require_fits(0, 0.2 * (count + terms) * trains.SECONDS_PER_STEP, budget)
    _require_values(found)
    wiring = trains.best_wiring(found)
    by_line, by_graph = trains.seconds_along(wiring), None
    free = int((found.allowed.sum(axis=1) > 1).sum())
    # Ordering a large graph takes long, and is likely to help only if it has few cycles or sampling is unsure.
    is_hopeful = found.support.rules or sum(len(table.uses[0]) for table in found.tables) < TREE_LIKE * count
    ordering = min(by_line, budget.seconds, math.inf if is_hopeful else max(CHEAP_SECONDS, effort().left))
    if not found.formulas and free * elimination.SECONDS_PER_SITE < ordering:
        by_graph = elimination.plan_elimination(
            found,
            min(budget.memory / 4, budget.seconds / elimination.SECONDS_PER_ENTRY),
            like if isinstance(like, EliminationPlan) else None,
        )
    if by_graph:
        fits = 8 * by_graph.numbers <= budget.memory and by_graph.seconds <= budget.seconds
        may_suit_a_line = found.rules or by_line < max(by_graph.seconds, budget.seconds)
        if by_graph.seconds < by_line if fits else not may_suit_a_line:
            return by_graph
    try:
        planned = trains.plan_diagram(wiring, budget.memory, budget.seconds)
    except TooLarge:
        if by_graph:
            return by_graph
        raise
    if planned is None:
        raise _NoAssignment
    return planned


def _lattice_bond(found: Network) -> float:
    """The least bond of a lattice whose terms join neighbours along two or more axes, from its shape alone."""
    bond = 1.0
    for variable in found.numbering.variables:
        joined = set()
        for table in found.tables:
            if not isinstance(table, Table) or table.term.mask.free or 2 * volume(table.term.axes) < variable.size:
                continue
            reads = [
                [part for at in site.subscripts if (part := affine(at))]
                for site in table.sites
                if site.variable is variable
            ]
            for first, second in permutations(reads, 2):
                if len(first) == len(second) == len(variable.shape) and all(
                    a[0] == b[0] for a, b in zip(first, second, strict=True)
                ):
                    steps = [abs(a[1] - b[1]) for a, b in zip(first, second, strict=True)]
                    joined |= {steps.index(1)} if sum(steps) == 1 else set()
        sides = sorted(variable.shape[axis] for axis in joined)
        if len(sides) > 1:
            bond = max(bond, 2.0 ** min(math.prod(sides[:-1]) * math.log2(variable.domain.size), 1000))
    return bond


def choose_cheap_exact(problem: Problem) -> ExactPlan:
    """Under `auto`, a dear plan waits for the methods that may be exact sooner."""
    plan = problem.plans["exact"] = _choose_exact(problem)
    seconds, size = plan.schedule.seconds * _passes(problem.task), 8 * plan.schedule.numbers
    if problem.options.method == "auto" and (seconds > CHEAP_SECONDS or size > CHEAP_BYTES):
        cost = f"about {seconds:.2g} s and {in_bytes(size)}"
        raise Unsuitable(f"a contraction is not cheap, but it fits the limits: it should take {cost}")
    return plan


def choose_dear_exact(problem: Problem) -> ExactPlan:
    if "exact" not in problem.plans:
        raise Unsuitable("no contraction fits the limits")
    plan: ExactPlan = problem.plans["exact"]
    return plan


def _passes(task: str) -> float:
    """As a share of a plan's estimate. The best assignment needs no exponentials, and no pass for marginals."""
    return MAXIMISING_SHARE if task == "optimize" else 1


def _choose_exact(problem: Problem) -> ExactPlan:
    insists, memory = problem.options.method == "exact", problem.options.memory
    # Examples share the time, unless rules or trains would make sampling slow or unsure.
    has_train = any(isinstance(part, TrainEntry) for part in walk(*(term.body for term in problem.terms)))
    is_shared = problem.options.examples and not (insists or problem.support.rules or has_train)
    try:
        plan = plan_within(problem, min(problem.time_limit, CHEAP_SECONDS if is_shared else math.inf))
        if not insists and (calls := plan.network.extern_calls) > CHEAP_EXTERN_CALLS:
            raise TooLarge(f"it would evaluate an extern {calls:,} times")
    except TooLarge as error:
        if not insists:
            raise Unsuitable(f"an exact answer is not cheap: {error.against(memory)}") from None
        instead = f"{'anneal' if problem.task == 'optimize' else 'sample'} it instead, with `--method auto`"
        hint = f"{instead}; or observe some sites, narrow the model, or raise the limit"
        message = f"this model is too large for an exact answer: {error.against(memory)}"
        raise InferenceError(message, None, hint) from None
    return plan


def plan_within(problem: Problem, seconds: float) -> ExactPlan:
    terms = with_totals(problem.terms, FEWEST_CONTRACTED)
    budget = Budget(problem.options.memory, seconds / _passes(problem.task))
    return plan_exact(problem.model, terms, problem.support, budget, summing=problem.task != "optimize")
