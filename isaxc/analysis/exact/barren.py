"""Barren sites: those whose terms add up to the same over their values, whatever the other sites are.

In a Bayesian network these are the nodes with no observed descendant. The tables show them, so any model may have some.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from isaxc.analysis.exact import orders
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.elimination import SECONDS_PER_ENTRY, SECONDS_PER_SITE, EliminationPlan, plan_within_budget
from isaxc.analysis.exact.network import Budget, ContractionPlan, Network
from isaxc.analysis.exact.scopes import Scopes
from isaxc.analysis.exact.tables import Table
from isaxc.analysis.rows import packed
from isaxc.diagnostics import plural
from isaxc.model.objects import Bools, Floats, Ints

LARGEST_FAMILY = 2**18  # choices of a site and its parents
MOST_SPREAD = 2e-5  # of the logarithm of the sums; files round their probabilities to six digits or so
ROUNDING = 1e-9  # a total spread that is not worth a mention
MOST_RANKED = 500  # leaves
SECONDS_PER_TEST = 100e-6
QUICK_SECONDS, SECONDS_FOR_DIGITS = 0.5, 5.0  # for which the whole network is contracted; if its tables are rounded
CORE, DRAWN = -1, -2  # in place of a part's number


@dataclass(frozen=True)
class Barren:
    parents: dict[int, set[int]]  # of each barren site, children first
    slack: float  # by how much log Z may be off, where the sums are the same only to within the tables' rounding

    def core(self, scopes: Scopes) -> Bools:
        return ~np.isin(np.arange(len(scopes.sizes)), list(self.parents))

    def with_ancestors(self, sites: Sequence[int]) -> list[int]:
        """Those that are barren."""
        found, front = set(sites), list(sites)
        while front:
            front += (new := (self.parents[front.pop()] & self.parents.keys()) - found)
            found |= new
        return list(found)


def barren_sites(scopes: Scopes, kept: Set[int]) -> Barren:
    """Dropping a site and its terms may leave its parents barren. The network must have no tunable inputs."""
    network, sizes = scopes.network, scopes.sizes.tolist()
    terms: dict[int, set[tuple[int, int]]] = defaultdict(set)
    joined = [each.T.tolist() for each in scopes.joined]
    for number, own in enumerate(joined):
        for term, sites in enumerate(own):
            for site in sites:
                terms[site].add((number, term))
    families, parents, slack = _Families(scopes), dict[int, set[int]](), 0.0
    waiting = dict.fromkeys(scopes.free.tolist())
    while waiting and effort().left > SECONDS_PER_TEST:
        site, _ = waiting.popitem()
        others = {other for number, term in terms[site] for other in joined[number][term]} - {site, -1}
        is_known = site not in kept and all(network.is_settled(network.tables[k]) for k in {k for k, _ in terms[site]})
        if not is_known or sizes[site] * math.prod(sizes[other] for other in others) > LARGEST_FAMILY:
            continue
        effort().spend(SECONDS_PER_TEST)
        if (spread := families.spread([site, *others], terms[site])) <= MOST_SPREAD:
            parents[site], slack = others, slack + spread
            for other in others:
                terms[other] -= terms[site]
            waiting |= dict.fromkeys(others)
    return Barren(parents, slack * (slack > ROUNDING))


class _Families:
    def __init__(self, scopes: Scopes) -> None:
        self.scopes, self.network, self.values = scopes, scopes.network, dict[Table, Floats]()
        self.fields = np.zeros(self.network.allowed.shape)
        for table in (Table.of(term, self.network.numbering) for term in self.network.fields):
            rows, (sites,) = table.uses
            np.add.at(self.fields[:, : table.choices], sites, table.values()[rows])

    def spread(self, family: list[int], terms: Set[tuple[int, int]]) -> float:
        """How far the logarithm of the sum over the first site's values differs between choices of the others'."""
        allowed, beta = self.network.allowed, self.network.model.beta
        grids = dict(zip(family, np.ix_(*(np.flatnonzero(allowed[site]) for site in family)), strict=True))
        logs = self.fields[family[0], grids[family[0]]]
        for number, term in sorted(terms):
            table = self.network.tables[number]
            assert isinstance(table, Table)
            if table not in self.values:
                self.values[table] = table.values().reshape(-1, *table.sizes)
            rows, sites = table.uses
            at = (grids.get(site, allowed[site].argmax()) for site in sites[:, term].tolist())
            logs = logs + self.values[table][rows[term], *at]
        with np.errstate(all="ignore"):
            sums = np.logaddexp.reduce(np.where(logs == -np.inf, logs, beta * logs), axis=0)
            return float(np.ptp(sums)) if abs(sums).max() < 1e4 else math.inf  # large sums could hide a difference


@dataclass(frozen=True)
class PrunedPlan(ContractionPlan):
    kernel = "Pruned"
    core: EliminationPlan
    parts: list[EliminationPlan]
    part_of: Ints  # for each site, the part that gives its marginal

    @property
    def network(self) -> Network:
        return self.core.network

    @property
    def drawn(self) -> Ints:
        """The sites whose marginals are too dear to contract."""
        return np.flatnonzero(self.part_of == DRAWN)

    @property
    def seconds(self) -> float:
        return sum(each.seconds for each in (self.core, *self.parts))

    @property
    def numbers(self) -> float:
        stored = sum(part.buckets.listed_entries + self.network.allowed.size for part in self.parts)
        return max(each.numbers for each in (self.core, *self.parts)) + stored

    @property
    def largest_step(self) -> float:
        return self.core.largest_step

    @cached_property
    def arrays(self) -> dict[str, Ints]:
        found = self.core.arrays | packed("pruned.steps", [self.part_of])
        for k, part in enumerate(self.parts):
            found |= part.buckets.arrays(f"part{k}")
        return found

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        yield from self.core.describe()
        lines = []
        if self.parts:
            count, width = plural(len(self.parts), "further elimination"), max(part.width for part in self.parts)
            lines.append(f"of barren sites, from their ancestors: {count}, of width up to {width}")
        if len(self.drawn):
            lines.append(f"of {plural(len(self.drawn), 'barren site')}, from independent draws")
        yield "marginals", lines


def plan_core(scopes: Scopes, barren: Barren, budget: Budget, queried: Set[int]) -> EliminationPlan | None:
    """It gives log Z, draws, and the marginals of the sites that are not barren."""
    if not (found := plan_within_budget(scopes.among(barren.core(scopes)), budget, None, queried)):
        return None
    sizes = scopes.sizes.tolist()
    entries = sum(sizes[site] * math.prod(sizes[other] for other in own) for site, own in barren.parents.items())
    core = replace(
        found, scopes=scopes, barren=list(barren.parents), entries=found.entries + entries, slack=barren.slack
    )
    return core if budget.fits(core) else None


def with_parts(plan: EliminationPlan, barren: Barren, budget: Budget) -> PrunedPlan:
    """Each barren leaf joins an elimination with its ancestors, and cheap ones share an elimination.

    If that does not fit, draws are needed anyway, so they give the marginals of all barren sites.
    """
    scopes, parts, seconds = plan.scopes, list[EliminationPlan](), budget.seconds - plan.seconds
    core, bits = barren.core(scopes), np.log2(scopes.sizes).tolist()
    part_of = np.where(core, CORE, DRAWN)
    drawn = PrunedPlan(plan, [], part_of.copy())
    leaves = sorted(set(barren.parents).difference(*barren.parents.values()), reverse=True)
    deepest = max(leaves[:MOST_RANKED], key=lambda leaf: len(barren.with_ancestors([leaf])))
    groups = [[leaf for leaf in leaves if leaf != deepest], [deepest]]  # which is the likeliest not to fit
    while groups:
        if not (group := groups.pop()):
            continue
        included = core.copy()
        included[barren.with_ancestors(group)] = True
        own, left = scopes.among(included), replace(budget, seconds=seconds)
        effort().spent += len(own.free) * SECONDS_PER_SITE / 4
        if effort().left <= 0 or seconds <= 0:
            return drawn
        if group[1:]:  # apart, each would cost at least as much as the core and its own steps
            worth = len(group) * (plan.entries + len(own.free) * SECONDS_PER_SITE / SECONDS_PER_ENTRY)
            order, entries, work = orders.greedy_order(own.graph, bits, 0, worth, effort().left)
            effort().spent += work
            part = EliminationPlan(own, order, entries, "least fill") if entries <= worth else None
        else:
            with effort().share(0.25):
                part = plan_within_budget(own, left)
        if part and part.is_complete and left.fits(part):
            part_of[included & (part_of == DRAWN)], seconds = len(parts), seconds - part.seconds
            parts.append(part)
        elif group[1:]:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            return drawn
    return PrunedPlan(plan, parts, part_of)


def plan_without_barren(found: Network, budget: Budget, queried: Set[int]) -> EliminationPlan | PrunedPlan | None:
    """None unless dropping barren sites gains much, since the plan then holds only at the inputs' present values."""
    frozen = found.with_frozen(found.model.tunable)
    if not frozen.allowed.any(axis=1).all():
        return None
    scopes = Scopes.of(frozen)
    barren = barren_sites(scopes, set() if found.wanted is None else set(found.wanted.tolist()))
    if all(len(parents) < 2 for parents in barren.parents.values()):
        return None
    whole_within = partial(_whole_within, found, budget, queried)
    if whole := whole_within(SECONDS_FOR_DIGITS if barren.slack else QUICK_SECONDS):
        return whole
    if not (core := plan_core(scopes, barren, budget, queried)) or found.wanted is not None:
        return core
    pruned = with_parts(core, barren, budget)
    if pruned.seconds < QUICK_SECONDS and not len(pruned.drawn):
        return pruned
    return whole_within(math.inf if len(pruned.drawn) else pruned.seconds) or pruned


def _whole_within(found: Network, budget: Budget, queried: Set[int], seconds: float) -> EliminationPlan | None:
    scopes = Scopes.of(found)
    budget = replace(budget, seconds=min(budget.seconds, seconds + len(scopes.free) * SECONDS_PER_SITE))
    whole = plan_within_budget(scopes, budget, None, queried)
    return whole if whole and budget.fits(whole) else None
