"""Choosing how to contract a model, and refusing before anything large is made."""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import permutations

import numpy as np

from isaxc.analysis.exact import TooLarge, barren, elimination, trains
from isaxc.analysis.exact.barren import QUICK_SECONDS, PrunedPlan
from isaxc.analysis.exact.effort import effort, planning
from isaxc.analysis.exact.elimination import EliminationPlan
from isaxc.analysis.exact.network import Budget as Budget
from isaxc.analysis.exact.network import ContractionPlan, Network, as_tables, network
from isaxc.analysis.exact.noisy_or import with_chains
from isaxc.analysis.exact.queries import queried_sites
from isaxc.analysis.exact.reports import needs_draws, report_passes
from isaxc.analysis.exact.scopes import Scopes
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.exact.trains import DiagramPlan, MarkovPlan
from isaxc.analysis.exact.wiring import Wiring
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.all_to_all import FEWEST_CONTRACTED, with_totals
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.analysis.terms.support import Support, forbids_now, impossible, support
from isaxc.diagnostics import InferenceError, ModelError, in_bytes
from isaxc.model import Model, Term
from isaxc.model.algebra import affine
from isaxc.model.bounds import all_values, bounds
from isaxc.model.expr import TrainEntry, inputs_of, is_wide, volume, walk
from isaxc.model.objects import Ints
lazy from isaxc.analysis.exact.hybrid import HybridPlan, train_wiring
lazy from isaxc.analysis.exact.lengths import as_markov_chain, with_hidden_length

ALWAYS_SEARCHED = 1000  # sites; a larger model is searched only if nothing shows it to be hopeless
SOON_DONE = 0.05  # seconds of contraction, which a search for a better line would not repay
MOST_BLAMED = 24
TREE_LIKE = 1.1  # links for each site
MANY_AUTOMATA = 64
MOST_SPARSE_RULES = 10_000
CHEAP_SECONDS, CHEAP_BYTES = 5.0, 2**31
MAXIMISING_SHARE = 0.5
CHEAP_EXTERN_CALLS = 2**14


@dataclass(frozen=True)
class ExactPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    network: Network
    schedule: ContractionPlan
    budget: Budget
    queried: Ints | None = None  # the sites of a marginal MAP
    top: int = 0  # how many of the best assignments are asked for

    @property
    def is_searched(self) -> bool:
        """Whether the queried sites are found by branch and bound, since they cannot be eliminated last."""
        return self.queried is not None and not (isinstance(self.schedule, EliminationPlan) and self.schedule.queried)

    @property
    def has_best(self) -> bool:
        """Whether its contraction can maximise as well as sum."""
        return not self.network.given and self.network.frozen is None

    @cached_property
    def counts(self) -> bool:
        return self.queried is None and has_only_rules(self.model, self.terms)


class _NoAssignment(Exception):
    pass


def has_only_rules(model: Model, terms: Sequence[Term]) -> bool:
    """Whether every weight is 0 or 1, whatever the parameters are."""

    def is_rule(term: Term) -> bool:
        if term.hard or bounds(term.body).high > 0 or not set(model.tunable).isdisjoint(inputs_of(term.body)):
            return term.hard
        return (logs := all_values(term.body, term.mask)) is not None and bool(np.isin(logs, (0, -np.inf)).all())

    return all(map(is_rule, terms))


def plan_exact(
    model: Model,
    terms: Sequence[Term],
    restrictions: Support,
    budget: Budget,
    summing: bool,
    queried: Ints | None = None,
    keeps_params: bool = False,
) -> ExactPlan:
    """Raises `TooLarge`, or a `ModelError` if the rules alone show that Z = 0."""
    plans, refusals = list[ExactPlan](), list[TooLarge]()
    may_freeze = summing and not (model.learned or keeps_params)
    with planning(budget.seconds) as allowance:
        for tried, (form, is_plain) in enumerate(_forms(model, terms, restrictions, summing, may_freeze)):
            if tried:  # what the last one spent must not starve it
                allowance.spent /= 2
            try:
                found = replace(form(), may_prune=may_freeze, wanted=queried)
                chosen = (queried is not None and _queried_last(found, budget)) or schedule(found, budget)
            except _NoAssignment:
                raise conflict(model, lambda _: False, budget) from None
            except TooLarge as error:
                refusals.insert(0 if is_plain else len(refusals), error)
                continue
            found = chosen.network if isinstance(chosen, EliminationPlan | PrunedPlan) else found
            plans.append(ExactPlan(model, tuple(terms), restrictions, found, chosen, budget, queried))
            if chosen.seconds < (QUICK_SECONDS if is_plain else 3 * CHEAP_SECONDS):
                break
    if not plans:
        raise refusals[0]
    return min(plans, key=lambda plan: plan.schedule.seconds)


def _forms(
    model: Model, terms: Sequence[Term], restrictions: Support, summing: bool, may_freeze: bool
) -> Iterator[tuple[Callable[[], Network], bool]]:
    """The networks to try, each with whether it is the plain one. They differ in how they hold wide terms."""
    # The cores of a train give sums of its entries, but neither other powers of them nor the largest.
    is_linear = summing and model.beta == 1
    wide = [term for term in terms if is_wide(term.body)]
    if chain := as_markov_chain(model, terms, restrictions):
        yield lambda: chain, True
        return
    if model.padding and wide:
        yield partial(with_hidden_length, model, terms, restrictions, is_linear), True
        return
    # Many automata take long to build, and a step of theirs costs more than one of a table.
    tables_first = sum(volume(term.axes) for term in wide) > MANY_AUTOMATA
    if tables_first and (tables := as_tables(terms)):
        yield partial(network, model, tables, restrictions), False
    yield partial(network, model, terms, restrictions, with_trains=is_linear), True
    if not tables_first and (tables := as_tables(terms)):
        yield partial(network, model, tables, restrictions), False
    if is_linear and may_freeze and (chained := with_chains(model, terms)):
        frozen = set(model.tunable).intersection(inputs_of(*(term.body for term in wide)))
        hidden = chained[0].variables[len(model.variables) :]
        yield lambda: replace(network(*chained, restrictions), hidden=hidden).with_frozen(frozen), False


def conflict(model: Model, is_impossible: Callable[[ExactPlan], bool], budget: Budget) -> ModelError:
    def still_impossible(kept: Model) -> bool:
        try:
            terms = simple_terms(kept)
            found = network(kept, terms, restrictions := support(kept, terms), with_trains=True)
            return is_impossible(ExactPlan(kept, tuple(terms), restrictions, found, schedule(found, budget), budget))
        except _NoAssignment:
            return True
        except TooLarge:
            return False

    with planning(budget.seconds):
        return blame(model, still_impossible)


def blame(model: Model, is_impossible: Callable[[Model], bool]) -> ModelError:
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
            return is_impossible(kept)
        except ModelError:
            return True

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
    by_axes = trains.along_axes(found)
    if by_axes[1] and count <= ALWAYS_SEARCHED and (quick := elimination.plan_if_quick(found)) and budget.fits(quick):
        return quick
    wiring = by_axes[0] if trains.seconds_along(by_axes[0]) < SOON_DONE else trains.best_wiring(found, by_axes)
    by_line = trains.seconds_along(wiring)
    if (
        by_line > QUICK_SECONDS
        and not isinstance(like, EliminationPlan | PrunedPlan)
        and (sparse := _sparse_train(wiring, budget))
    ):
        return sparse
    by_graph = _by_elimination(found, budget, like, by_line)
    if by_graph:
        may_suit_a_line = found.rules or by_line < max(by_graph.seconds, budget.seconds)
        if by_graph.seconds < by_line if budget.fits(by_graph) else not may_suit_a_line:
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


def _sparse_train(best: Wiring, budget: Budget) -> DiagramPlan | None:
    """Where most terms are rules, so few states may be legal that a train beats any elimination."""
    found = best.network
    rules, terms = (sum(len(table.uses[0]) for table in own) for own in (found.rules, found.tables))
    if found.formulas or found.numbering.count > ALWAYS_SEARCHED or not terms / 2 < rules < MOST_SPARSE_RULES:
        return None
    wiring = trains.sparsest_wiring(best)
    likely = wiring.likely_states * found.numbering.widest * trains.SECONDS_TO_BUILD
    if likely > min(budget.seconds, CHEAP_SECONDS):
        return None
    with effort().share(0.7), suppress(TooLarge):
        rival = replace(budget, seconds=min(budget.seconds, max(likely, QUICK_SECONDS / 2)))
        if not ((dense := elimination.plan_within_budget(Scopes.of(found), rival)) and rival.fits(dense)):
            worth = min(budget.seconds, dense.seconds if dense else math.inf, 2 * CHEAP_SECONDS)
            if not (plan := trains.plan_diagram(wiring, budget.memory, worth)):
                raise _NoAssignment
            return plan if budget.fits(plan) else None
    return None


def _by_elimination(
    found: Network, budget: Budget, like: ContractionPlan | None, by_line: float, queried: Set[int] = frozenset()
) -> EliminationPlan | PrunedPlan | None:
    """`by_line` is the time that it has to beat."""
    free = int((found.allowed.sum(axis=1) > 1).sum())
    links = sum(len(table.uses[0]) * (len(table.sizes) - 1) for table in found.tables)
    is_tree_like = links < TREE_LIKE * found.numbering.count
    # Ordering a large graph takes long, and is likely to help only if it has few cycles or sampling is unsure.
    patience = math.inf if found.support.rules or is_tree_like else max(CHEAP_SECONDS, effort().left)
    if found.formulas or found.given or free * elimination.SECONDS_PER_SITE >= min(by_line, budget.seconds, patience):
        return None
    may_gain = found.may_prune and by_line > QUICK_SECONDS and free * barren.SECONDS_PER_TEST < effort().left / 4
    if may_gain and (pruned := barren.plan_without_barren(found, budget, queried)):
        return pruned
    like = like if isinstance(like, EliminationPlan) else None
    return elimination.plan_within_budget(Scopes.of(found), budget, like, queried)


def _queried_last(found: Network, budget: Budget) -> ContractionPlan | None:
    """Half of the planning is kept for a plan that only sums."""
    assert found.wanted is not None
    require_fits(found.numbers, 0, budget)
    _require_values(found)
    with effort().share(0.5):
        plan = _by_elimination(found, budget, None, math.inf, frozenset(found.wanted.tolist()))
    return plan if plan and budget.fits(plan) else None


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
    """Under `auto`, a dear plan waits for the methods that may be exact sooner. None of them lists the best few."""
    plan = problem.plans["exact"] = _choose_exact(problem)
    passes = _passes(problem) + (report_passes(problem.model) if problem.task == "infer" else 0)
    seconds, size = plan.schedule.seconds * passes, 8 * plan.schedule.numbers
    if problem.options.method == "auto" and not problem.options.top and (seconds > CHEAP_SECONDS or size > CHEAP_BYTES):
        cost = f"about {seconds:.2g} s and {in_bytes(size)}"
        raise Unsuitable(f"a contraction is not cheap, but it fits the limits: it should take {cost}")
    return plan


def choose_dear_exact(problem: Problem) -> ExactPlan:
    if "exact" not in problem.plans:
        raise Unsuitable("no contraction fits the limits")
    plan: ExactPlan = problem.plans["exact"]
    suits_chains = not (problem.support.rules or problem.options.log_z or isinstance(plan.schedule, MarkovPlan))
    if problem.task == "infer" and problem.options.method == "auto" and suits_chains and needs_draws(problem.model):
        raise Unsuitable("a report would come from draws all the same, and a sampler makes those sooner")
    return plan


def _is_summed(problem: Problem) -> bool:
    return problem.task != "optimize" or bool(problem.options.query)


def _passes(problem: Problem) -> float:
    """As a share of a plan's estimate. The best assignment needs no exponentials, and no pass for marginals."""
    return 1 if _is_summed(problem) else MAXIMISING_SHARE


def _choose_exact(problem: Problem) -> ExactPlan:
    insists, memory = problem.options.method == "exact" or bool(problem.options.query), problem.options.memory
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
        instead = "a query needs an exact sum, so use `infer` for the marginals" if problem.options.query else instead
        hint = f"{instead}; or observe some sites, narrow the model, or raise the limit"
        message = f"this model is too large for an exact answer: {error.against(memory)}"
        raise InferenceError(message, None, hint) from None
    return plan


def plan_within(problem: Problem, seconds: float) -> ExactPlan:
    terms = with_totals(problem.terms, FEWEST_CONTRACTED)
    budget = Budget(problem.options.memory, seconds / _passes(problem))
    queried = queried_sites(problem.model, problem.options.query) if problem.options.query else None
    plan = plan_exact(problem.model, terms, problem.support, budget, _is_summed(problem), queried, problem.is_embedded)
    return replace(plan, top=problem.options.top or 0)
