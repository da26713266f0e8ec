"""An exact answer for a model with parity rules, if its other terms depend on few of the bits that they leave free."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.plan import CHEAP_SECONDS, ExactPlan, blame, plan_within
from isaxc.analysis.parity.elimination import Solutions, solve
from isaxc.analysis.parity.spectrum import MOST_WEIGHED, Spectrum, spectrum_of
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.rows import distinct
from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.simplify import HUGE, LARGE, simple_terms
from isaxc.analysis.terms.support import Support, support
from isaxc.diagnostics import InferenceError, ModelError, plural
from isaxc.model import Model, Term
from isaxc.model.algebra import affine
from isaxc.model.expr import is_wide, sites_of, volume
from isaxc.model.objects import Variable
lazy from isaxc.analysis.messages.graph import FactorGraph
lazy from isaxc.analysis.messages.parities import by_parity
lazy from isaxc.analysis.parity.equations import Equations, equations_apart, has_equations

MOST_SITES, MOST_RULES, ALWAYS_LISTED = 2**20, 2**21, 2**12
MOST_GENERATOR_BITS, MOST_MEMBERS = 2**31, 2**23
ALWAYS_SOLVED = 2**13  # members of all equations; so few are worth solving just to see if they contradict each other
SECONDS_PER_ENTRY = 8e-9  # of one transform
RIVAL_PLANNING, RIVAL_SECONDS = 0.2, 0.02  # a contraction that needs no more is preferred


@dataclass(frozen=True)
class ParityPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    equations: int
    freedom: int
    spectrum: Spectrum
    seconds: float


def plan_parity(problem: Problem) -> ParityPlan:
    """For when it is asked for by name."""
    try:
        return _plan(problem, problem.options.time_limit or math.inf)
    except Unsuitable as why:
        message = f"elimination over GF(2) cannot answer this model: {why}"
        raise InferenceError(message, None, "use `--method auto`") from None


def choose_parity(problem: Problem) -> ParityPlan:
    """As a way to an exact answer. It gives no reason for passing a model over, since contraction comes next."""
    try:
        if problem.task == "fit" or problem.options.query:
            raise Unsuitable
        plan = _plan(problem, problem.time_limit)
    except Unsuitable:
        raise Unsuitable from None
    # A contraction gives more reports exactly, and a program whose parameters can be changed.
    seconds = max(plan.seconds, CHEAP_SECONDS if problem.model.reports else RIVAL_SECONDS)
    if quick_contraction(problem, seconds, plan.seconds / 4):
        raise Unsuitable
    return plan


def quick_contraction(problem: Problem, seconds: float, looking: float = 0) -> ExactPlan | None:
    """One that is found in a brief look, or in so many seconds of `looking`."""
    allowance = effort()
    before, spent = allowance.allowed, allowance.spent
    allowance.allowed = min(before, spent + max(looking, RIVAL_PLANNING))
    try:
        return plan_within(problem, seconds)
    except TooLarge:
        return None
    finally:
        allowance.allowed, allowance.spent = before, spent


def require_bits(problem: Problem) -> None:
    model, rules = problem.model, problem.support.rules
    if any(variable.domain.size != 2 for variable in model.variables):
        raise Unsuitable("some sites do not have two values")
    if model.site_count > MOST_SITES or sum(volume(rule.axes) for rule in rules) > MOST_RULES:
        raise Unsuitable("it is too large")
    is_small = sum(volume(rule.axes) for rule in rules) <= ALWAYS_LISTED
    if not any(is_small or _may_be_parity(rule) for rule in rules):
        raise Unsuitable("it has no parity rules")


def _may_be_parity(rule: Term) -> bool:
    """Without listing its terms. Pairs and lattices are written by hand, so only lists may spell one in parts."""
    sites = sites_of(rule.body)
    is_listed = not all(affine(at) for site in sites for at in site.subscripts)
    return (is_listed and (len(sites) > 2 or is_wide(rule.body))) or by_parity(score_of(rule), rule.axes) is not None


def parity_rules(problem: Problem, terms: Sequence[Term], are_known: bool = False) -> tuple[Equations, FactorGraph]:
    """Unless some `are_known` to be there, it first reads only the rules, so that it can soon raise `Unsuitable`."""
    model = problem.model
    require_bits(problem)
    if not (are_known or _has_parities(model.variables, problem.support.rules)):
        raise Unsuitable("it has no parity rules")
    return equations_apart(model.variables, terms, problem.support)


@lru_cache(maxsize=1)  # several methods ask in turn
def _has_parities(variables: tuple[Variable, ...], rules: tuple[Term, ...]) -> bool:
    return has_equations(variables, rules)


def _plan(problem: Problem, most_seconds: float) -> ParityPlan:
    model = problem.model
    equations, graph = parity_rules(problem, problem.terms)
    count, sites, too_many = len(equations.odd), model.site_count, Unsuitable("too many of its free bits are weighed")
    tilted = np.flatnonzero((graph.fields > -np.inf).all(axis=1) & (graph.fields[:, 0] != graph.fields[:, 1]))
    weighed = len(distinct(tilted, *(block.sites for block in graph.tables))) - count  # about, at the least
    if equations.members.nnz > ALWAYS_SOLVED and (graph.unread or weighed > MOST_WEIGHED):
        raise too_many
    bits = sites * (max(sites - count, 0) + sites / 8)
    if equations.members.nnz > MOST_MEMBERS or bits > min(MOST_GENERATOR_BITS, 2 * problem.options.memory):
        raise Unsuitable("it is too large")
    if not (solutions := _solutions(equations, graph)):
        raise contradiction(model)
    if graph.unread:
        raise Unsuitable(f"line {graph.unread[0].span.line} is no parity, count or small table")
    if not (spectrum := spectrum_of(graph, solutions)):
        raise too_many
    if not _keeps_digits(spectrum, problem):
        raise Unsuitable("its scores differ too much in size")
    transforms = len(spectrum.amplitudes) + 2 * len(spectrum.tables)
    passes = 1 if problem.task == "optimize" else 3 + 2 * bool(problem.options.draws) + 3 * len(model.reports)
    seconds = 2.0 ** len(spectrum.weighed) * transforms * passes * SECONDS_PER_ENTRY
    if seconds > most_seconds:
        raise Unsuitable(f"weighing {plural(len(spectrum.weighed), 'free bit')} would take about {seconds:.2g} s")
    return ParityPlan(model, tuple(problem.terms), problem.support, count, solutions.freedom, spectrum, seconds)


def _keeps_digits(spectrum: Spectrum, problem: Problem) -> bool:
    """A transform adds every amplitude to every other."""
    sizes = abs(spectrum.amplitudes[0])
    if problem.task == "optimize":
        return bool(sizes.sum() <= HUGE * max(sizes[sizes > 0].min(initial=np.inf), 1))
    return bool(abs(problem.model.beta) * sizes.sum() <= LARGE)


def _solutions(equations: Equations, graph: FactorGraph) -> Solutions | None:
    is_barred = graph.fields == -np.inf
    if graph.constant == -np.inf or is_barred.all(axis=1).any():
        return None
    return solve(equations, np.where(is_barred.any(axis=1), is_barred[:, 0], -1))


def contradiction(model: Model) -> ModelError:
    def is_impossible(kept: Model) -> bool:
        return not _solutions(*equations_apart(kept.variables, terms := simple_terms(kept), support(kept, terms)))

    return blame(model, is_impossible)
