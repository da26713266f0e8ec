"""A model as fields, tables and formulas, with the values that its rules leave to each site."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Protocol, TypeGuard

import numpy as np
from numpy.typing import NDArray

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import OutOfEffort, effort
from isaxc.analysis.exact.formulas import MOST_FORMULAS, Formula, formulas
from isaxc.analysis.exact.given import Given, given_trains
from isaxc.analysis.exact.tables import Enumerated, Numbering, Table
from isaxc.analysis.rows import distinct
from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.terms.simplify import unrolled_reduction
from isaxc.analysis.terms.support import Support, support
from isaxc.model import Model, Term
from isaxc.model.algebra import renamed_apart, rewrite
from isaxc.model.bounds import can_forbid
from isaxc.model.evaluate import count_points
from isaxc.model.expr import ONE, Aggregate, Expr, ExternCall, Index, Site, inputs_of, is_wide, sites_of, volume, walk
from isaxc.model.objects import Bools, Input, Ints, Variable

LARGEST_LOCAL = 2**16  # choices of one term's sites; past this an automaton is tried first
MOST_ENUMERATED = 2**27  # assignments times the sites that each holds
MOST_SPELT_OUT = 2**25  # entries of the tables that stand for wide terms
MANY_FORMULAS = 16  # that many short ones are cheaper as tables
PRUNING_WORK, WORK_PER_CALL = 2**27, 5000
SECONDS_PER_FORMULA = 2e-3

Factor = Table | Enumerated | Formula


@dataclass(frozen=True)
class Budget:
    memory: float  # bytes
    seconds: float = math.inf

    def fits(self, plan: ContractionPlan) -> bool:
        return plan.seconds <= self.seconds and 8 * plan.numbers <= self.memory


@dataclass(frozen=True)
class Network:
    model: Model
    support: Support
    numbering: Numbering
    constants: tuple[Term, ...]
    fields: tuple[Term, ...]
    factors: tuple[Factor, ...]
    given: tuple[Given, ...] = ()
    probes: frozenset[Factor] = frozenset()
    hidden: tuple[Variable, ...] = ()  # the last variables, which the model does not declare
    length: Expr | None = None  # of a Markov chain whose tables run on past its end
    may_prune: bool = False  # whether it is only summed, so that barren sites may be dropped
    wanted: Ints | None = None  # the only sites whose marginals are needed
    frozen: frozenset[Input] | None = None  # if it is right only at this beta, and these values of some tunable inputs

    @cached_property
    def starts(self) -> dict[Factor, int]:
        """Where each table starts among all entries. The first entry is a 0, for pads to read."""
        return dict(zip(self.factors, accumulate((factor.size for factor in self.factors), initial=1), strict=False))

    @property
    def entry_count(self) -> int:
        return 1 + sum(factor.size for factor in self.factors)

    @property
    def numbers(self) -> float:
        """What working out its weights holds at once. An enumerated term needs every site of every assignment."""
        listed = max((factor.size for factor in self.factors if isinstance(factor, Enumerated)), default=0)
        return self.entry_count + self.numbering.count * (3.0 * self.numbering.widest + 1.7 * listed)

    @property
    def tables(self) -> list[Table | Enumerated]:
        return [factor for factor in self.factors if not isinstance(factor, Formula)]

    @property
    def formulas(self) -> list[Formula]:
        return [factor for factor in self.factors if isinstance(factor, Formula)]

    @property
    def extern_calls(self) -> int:
        listed = (factor for factor in self.factors if isinstance(factor, Enumerated))
        return sum(each.size for each in listed if any(isinstance(part, ExternCall) for part in walk(each.term.body)))

    @property
    def structure(self) -> set[Input]:
        return {item for formula in self.formulas for item in formula.structure}.union(self.frozen or ())

    def with_frozen(self, inputs: Iterable[Input]) -> Network:
        frozen = frozenset(inputs).union(self.frozen or ())
        tunable = tuple(item for item in self.model.tunable if item not in frozen)
        return replace(self, model=replace(self.model, tunable=tunable), frozen=frozen)

    def is_settled(self, factor: Factor) -> TypeGuard[Table]:
        """Whether it is a table whose entries are the same whatever the parameters are."""
        if not isinstance(factor, Table) or factor in self.probes:
            return False
        return set(self.model.tunable).isdisjoint(inputs_of(factor.entry))

    @cached_property
    def rules(self) -> dict[Table, Bools]:
        """The entries that each table allows, for those that forbid the same ones whatever the parameters are."""
        settled = (table for table in self.factors if self.is_settled(table) and can_forbid(table.entry))
        return {table: legal for table in settled if not (legal := table.values() != -np.inf).all()}

    @cached_property
    def allowed(self) -> Bools:
        """[sites, values], after observations, and after the rules have removed what has no support."""
        numbering, tunable = self.numbering, set(self.model.tunable)
        # A weight that is 0 now may not be so for other parameters or examples.
        settled = support(self.model, [term for term in self.fields if tunable.isdisjoint(inputs_of(term.body))])
        allowed = np.zeros((numbering.count, numbering.widest), bool)
        for variable in numbering.variables:
            allowed[numbering.rows(variable), : variable.domain.size] = settled.values_of(variable)
        # Unit propagation, for any table: each round looks again at the terms whose sites lost a value in the last.
        changed, work = np.ones(numbering.count, bool), 0
        while changed.any() and work < PRUNING_WORK:
            touched, changed = changed, np.zeros_like(changed)
            for table, legal in self.rules.items():
                terms = np.flatnonzero(touched[table.uses[1]].any(axis=0))
                work += WORK_PER_CALL + (len(table.uses[0]) // 8 + len(terms) * table.choices) * len(table.sizes)
                if len(terms) and work < PRUNING_WORK:
                    changed[_prune(table, terms, legal, allowed)] = True
        return allowed

    def with_probes(self, probes: Sequence[Factor]) -> Network:
        """The same network with further tables of weight 1, whose beliefs answer reports."""
        return replace(self, factors=(*self.factors, *probes), probes=frozenset(probes))


def network(model: Model, terms: Sequence[Term], support: Support, with_trains: bool = False) -> Network:
    """Without `with_trains`, a train is a wide term like any other."""
    numbering, given = Numbering(model.variables), list[Given]()
    if with_trains:
        parts = [given_trains(term, numbering) for term in terms]
        given, terms = [each for trains, _ in parts for each in trains], [term for _, left in parts for term in left]
    constants, fields, factors = [], [], []
    for term in terms:
        if not term.body.random:
            constants.append(term)
        elif not is_wide(term.body) and len(sites_of(term.body)) == 1:
            fields.append(term)
        else:
            factors += factors_of(term, model, numbering)
    return Network(model, support, numbering, tuple(constants), tuple(fields), tuple(factors), tuple(given))


def factors_of(term: Term, model: Model, numbering: Numbering, apart: Sequence[Index] = ()) -> list[Factor]:
    if is_wide(term.body) and volume(term.axes) > MANY_FORMULAS:
        bits = 10 if SECONDS_PER_FORMULA * volume(term.axes) < effort().left else 14  # if automata would take too long
        unrolled = rewrite(term.body, partial(unrolled_reduction, most=bits))
        term = replace(term, body=unrolled) if not is_wide(unrolled) and _choices(unrolled) <= 2**bits else term
    wide = is_wide(term.body)
    if not wide and (
        _choices(term.body) <= LARGEST_LOCAL
        or len(sites_of(term.body)) <= 3
        or any(site.size for site in sites_of(term.body))
    ):
        return [Table.summed(term, numbering, apart)]
    try:
        return _formulas(term, model, numbering)
    except TooLarge as reason:
        if not wide:
            return [Table.summed(term, numbering, apart)]
        numbers = _sites_read(term.body, term.axes, term, numbering)
        sizes = tuple(numbering.sizes[numbers].tolist())
        choices = math.prod(sizes) if len(sizes) < 900 else math.inf
        if choices * max(numbering.count, volume(term.axes)) > MOST_ENUMERATED:
            if not isinstance(reason, OutOfEffort):
                reason.numbers = reason.numbers or float(min(choices, 1e300))
            raise
        return [Enumerated(term, numbers, sizes)]


def as_tables(terms: Sequence[Term]) -> list[Term] | None:
    """With every wide term spelt out over its few sites, so that elimination applies. None if any has too many."""
    found, entries = [], 0
    for term in terms:
        if is_wide(term.body):
            term = replace(term, body=rewrite(term.body, partial(unrolled_reduction, most=16)))
            if is_wide(term.body) or _choices(term.body) > LARGEST_LOCAL:
                return None
            entries += volume(term.axes) * _choices(term.body)
        found.append(term)
    return found if 0 < entries <= MOST_SPELT_OUT else None


def _formulas(term: Term, model: Model, numbering: Numbering) -> list[Factor]:
    effort().spend(SECONDS_PER_FORMULA * count_points(term.axes, term.mask) * (volume(term.axes) <= MOST_FORMULAS))
    return list(formulas(term, numbering, frozenset(model.tunable), model.learned))


def _choices(expr: Expr) -> int:
    return math.prod(site.size or site.variable.domain.size for site in sites_of(expr))


def _sites_read(expr: Expr, axes: tuple[Index, ...], term: Term, numbering: Numbering) -> Ints:
    if isinstance(expr, Site):
        own = tuple(axis for axis in axes if axis in expr.free)
        return distinct(listing(own, ONE, [expr], term.span).sites[0]) + numbering.first[expr.variable]
    if isinstance(expr, Aggregate):
        expr = renamed_apart(expr, frozenset(axes))
        axes = (*axes, *expr.axes)
    parts = [_sites_read(child, axes, term, numbering) for child in expr.children if child.random]
    return distinct(*parts)


def _prune(table: Table, terms: Ints, legal: Bools, allowed: Bools) -> Ints:
    """Removes the values that no legal entry of one of these terms uses, and gives their sites."""
    rows, sites = (part[..., terms] for part in table.uses)
    possible = legal[rows].reshape(len(rows), *table.sizes) & table.among(sites, allowed)
    axes, changed = range(1, possible.ndim), []
    for axis, column, size in zip(axes, sites, table.sizes, strict=True):
        own, values = np.nonzero(
            allowed[column, :size] & ~possible.any(axis=tuple(other for other in axes if other != axis))
        )
        allowed[column[own], values] = False
        changed.append(column[own])
    return np.concatenate(changed)


class ContractionPlan(Protocol):
    """A way to contract a network."""

    @property
    def kernel(self) -> str:
        """The name of the class in `kernels.exact` that reads its arrays."""
        ...

    @property
    def seconds(self) -> float: ...
    @property
    def numbers(self) -> float: ...
    @property
    def arrays(self) -> Mapping[str, NDArray[Any]]: ...
    def describe(self) -> Iterator[tuple[str, list[str]]]: ...

    def bond_sizes(self, label: str) -> dict[str, NDArray[Any]]:
        """Curves to draw, if it runs along a line. `label` says what the network holds."""
        return {}

    @property
    def largest_step(self) -> float:
        """The numbers that one step works on."""
        return 0

    @property
    def unrolled_steps(self) -> int:
        """Those that are compiled one by one, where it contracts many examples at once."""
        return 0

    @property
    def seconds_in_stack(self) -> float:
        """For one of those examples."""
        return self.seconds
