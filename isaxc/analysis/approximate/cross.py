"""The plan of `cross`: a prior that can be contracted along a line, and the terms that a train must stand in for."""

from collections.abc import Sequence
from dataclasses import dataclass

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import OutOfEffort
from isaxc.analysis.exact.network import LARGEST_LOCAL, Network, factors_of, network
from isaxc.analysis.exact.plan import Budget, along, conflict, require_fits
from isaxc.analysis.exact.tables import Enumerated, Numbering, Table
from isaxc.analysis.exact.trains import DiagramPlan, best_wiring
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.expr import is_wide, sites_of

MOST_SITES = 5000
MOST_STATES = 2**14  # of a bond of the prior; each holds a matrix over the train's ranks


@dataclass(frozen=True)
class CrossPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    schedule: DiagramPlan  # of the prior
    fitted: tuple[Term, ...]
    budget: Budget

    @property
    def network(self) -> Network:
        return self.schedule.network


def plan_cross(model: Model, terms: Sequence[Term], support: Support, budget: Budget, most_states: int) -> CrossPlan:
    """Whatever automata can read stays exact, unless that leaves nothing to fit or makes the prior too large."""
    if model.site_count > MOST_SITES:
        raise TooLarge(f"it has over {MOST_SITES:,} sites")
    needed = too_wide(model, terms)
    soft = [term for term in terms if term in needed or (is_wide(term.body) and not term.hard)]

    def plan(fitted: list[Term]) -> CrossPlan:
        prior = network(model, [term for term in terms if term not in fitted], support)
        require_fits(prior.entry_count, 0, budget)
        if not prior.allowed.any(axis=1).all() or not (schedule := along(best_wiring(prior), budget)):
            raise conflict(model, lambda _: False, budget)
        if (states := int(schedule.cores.states.max())) > most_states:
            raise TooLarge(f"its other terms need bonds of {states:,} states")
        require_fits(schedule.numbers, schedule.seconds, budget)
        return CrossPlan(model, tuple(terms), support, schedule, tuple(fitted), budget)

    try:
        return plan(needed or soft)
    except TooLarge:
        if not needed or needed == soft:
            raise
    return plan(soft)


def too_wide(model: Model, terms: Sequence[Term]) -> list[Term]:
    """The terms that are neither small tables nor automata."""
    numbering = Numbering(model.variables)
    return [term for term in terms if _is_too_wide(term, model, numbering)]


def _is_too_wide(term: Term, model: Model, numbering: Numbering) -> bool:
    if not term.body.random or (not is_wide(term.body) and len(sites_of(term.body)) <= 3):
        return False
    try:
        factors = factors_of(term, model, numbering)
    except OutOfEffort:
        raise
    except TooLarge:
        return True
    return any(isinstance(f, Enumerated) or (isinstance(f, Table) and f.choices > LARGEST_LOCAL) for f in factors)
