"""The schedule of eliminating sites one by one, for graphs of small width."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from isaxc.analysis.exact import orders
from isaxc.analysis.exact.buckets import BARREN, LARGEST_BATCHED, QUERIED, SUMMED, Buckets, shared_kinds
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.exact.network import Budget, ContractionPlan, Network
from isaxc.analysis.exact.scopes import Scopes
from isaxc.diagnostics import plural
from isaxc.model.objects import Ints

SECONDS_PER_ENTRY, SECONDS_PER_PRODUCT = 25e-9, 3e-9
SECONDS_PER_SITE = 60e-6  # to order and schedule it
SECONDS_PER_LISTED, NUMBERS_PER_LISTED = 20e-9, 3  # to list the place in the pool of one entry of one term
FEWEST_TRIES, MOST_TRIES = 24, 200  # past the fewest, tries go on only while they keep gaining
MOST_SECONDS_ORDERING = 8.0
QUICK_ENTRIES, QUICK_PAIRS, QUICK_ORDER_SECONDS = 2**21, 3000, 0.05
MOST_COUNTED = 200  # sites, up to which an order is finished however large it turns out
MOST_MERGED = 50_000  # pairs of sites, up to which the width is bounded one merge at a time
HOPELESS = 1e4  # times the limit
MOST_CASES = 2**12  # of a cutset
LONGEST_CONDITIONED = 600.0  # seconds, where there is no time limit


@dataclass(frozen=True)
class EliminationPlan(ContractionPlan):
    scopes: Scopes
    order: list[int]
    entries: float  # in one case of the cutset
    found_by: str
    queried: Set[int] = frozenset()  # they end the order
    barren: Sequence[int] = ()  # they go before the order, children first
    cutset: Sequence[int] = ()  # the sites that it conditions on
    slack: float = 0.0  # by how much log Z may be off, where barren sites' tables add up only to within their rounding

    @property
    def kernel(self) -> str:
        return "Conditioned" if self.cutset else "Elimination"

    @property
    def network(self) -> Network:
        return self.scopes.network

    @property
    def cases(self) -> int:
        return math.prod(self.scopes.sizes[list(self.cutset)].tolist())

    @property
    def seconds(self) -> float:
        steps = (len(self.order) + len(self.barren)) * SECONDS_PER_SITE
        each = SECONDS_PER_PRODUCT if self.entries < 1.1 * self._in_matrices else SECONDS_PER_ENTRY
        return self.cases * (self.entries * each + steps + self._listed * SECONDS_PER_LISTED)

    @cached_property
    def _in_matrices(self) -> float:
        """The entries of the terms that share a large matrix. If there is little else, steps are matrix products."""
        sizes, pairs = np.append(self.scopes.sizes, 1.0), enumerate(self.scopes.joined)
        entries = [sizes[own].prod(axis=0) for k, own in pairs if len(own) == 2 and shared_kinds(self.scopes, k)]
        return sum(float(own[own > LARGEST_BATCHED].sum()) for own in entries)

    @cached_property
    def _listed(self) -> float:
        """Terms are listed one by one, with the values that their sites have left, unless they can share a table."""
        sizes, total = np.append(self.scopes.sizes, 1.0), 0.0
        for number, joined in enumerate(self.scopes.joined):
            kinds = shared_kinds(self.scopes, number)
            total += float(sizes[joined[:, kinds[0]] if kinds else joined].prod(axis=0).sum())
        return total

    @property
    def is_complete(self) -> bool:
        return len(self.order) + len(self.barren) + len(self.cutset) == len(self.scopes.free)

    @property
    def numbers(self) -> float:
        """The pool of messages, and the few copies of the largest step that NumPy holds at once."""
        if self.entries > 2**36 or not self.is_complete:
            return self.entries
        buckets = self.buckets
        listed = (NUMBERS_PER_LISTED + len(self.cutset)) * buckets.listed_entries
        listed += NUMBERS_PER_LISTED * self.network.entry_count + 4 * self.network.allowed.size
        return buckets.pool + 2 * buckets.shared + 6 * buckets.largest + listed

    @property
    def largest_step(self) -> float:
        return self.buckets.largest

    @property
    def width(self) -> int:
        return self.buckets.width

    @cached_property
    def arrays(self) -> dict[str, Ints]:
        return self.buckets.arrays("elimination")

    def describe(self) -> Iterator[tuple[str, list[str]]]:
        yield "schedule", [f"variable elimination of width {self.width}; order: {self.found_by}"]
        if self.barren:
            yield "barren", [f"{len(self.barren):,} of {plural(len(self.scopes.free), 'free site')} cannot change Z"]
        if self.cutset:
            names = ", ".join(map(self.network.numbering.name, self.cutset))
            yield "cutset", [f"to save memory, it runs for each of the {self.cases:,} choices of {names}"]

    @property
    def unrolled_steps(self) -> int:
        return len(self.order) * self.cases

    @property
    def seconds_in_stack(self) -> float:
        """Without the cost of each step's own call, which all examples share."""
        return self.cases * self.entries * SECONDS_PER_ENTRY

    @cached_property
    def buckets(self) -> Buckets:
        roles = [BARREN] * len(self.barren) + [QUERIED if site in self.queried else SUMMED for site in self.order]
        return Buckets(self.scopes, [*self.barren, *self.order], roles, self.cutset)


def most_entries(budget: Budget) -> float:
    return min(budget.seconds / SECONDS_PER_ENTRY, max(budget.memory / 4, LONGEST_CONDITIONED / SECONDS_PER_ENTRY))


def plan_within_budget(
    scopes: Scopes, budget: Budget, like: EliminationPlan | None = None, queried: Set[int] = frozenset()
) -> EliminationPlan | None:
    """It may not fit, and then it shows how far off it is. Marginal MAP cannot be cut into cases."""
    plan = _plan_order(scopes, max(most_entries(budget), 1), like, queried)
    if not plan or queried or plan.entries > most_entries(budget):
        return plan
    return _conditioned(plan, budget.memory, budget.seconds if budget.seconds < math.inf else LONGEST_CONDITIONED)


def plan_if_quick(network: Network) -> EliminationPlan | None:
    """The first order, if contracting along it takes less time than a search among other orders and trains would."""
    if network.formulas or network.given:
        return None
    scopes = Scopes.of(network)
    if scopes.pairs.shape[1] > QUICK_PAIRS:
        return None
    bits = np.log2(scopes.sizes).tolist()
    order, entries, _ = orders.greedy_order(scopes.graph, bits, 0, QUICK_ENTRIES, QUICK_ORDER_SECONDS)
    is_quick = len(order) == len(scopes.free) and entries <= QUICK_ENTRIES
    return EliminationPlan(scopes, order, entries, "least fill") if is_quick else None


def _conditioned(plan: EliminationPlan, memory: float, seconds: float) -> EliminationPlan:
    """Conditions on one site after another until it fits. If that would take too long, it gives the plan as it was."""
    found, sizes = plan, plan.scopes.sizes.tolist()
    bits = np.log2(sizes).tolist()
    while found.is_complete and found.order and found.cases <= MOST_CASES and found.seconds <= seconds:
        if 8 * found.numbers <= memory:
            return found
        graph, savings = plan.scopes.graph, Counter[int]()
        for site, others in orders.cliques_along(graph, found.order):
            size = math.prod(sizes[each] for each in (site, *others))
            savings.update(dict.fromkeys((site, *others), size))
        site = max(savings, key=lambda each: (savings[each] * (1 - 1 / sizes[each]) / bits[each], each))
        if savings[site] < found.entries / 20:  # no site is in much of it, so each would only multiply the time
            break
        order = [each for each in found.order if each != site]
        entries = orders.entries_along(graph, bits, order, math.inf)
        found = replace(found, order=order, entries=entries, cutset=(*found.cutset, site))
    return plan


def _least_entries(scopes: Scopes, enough: float) -> float:
    """Of the largest step, in any order."""
    narrowest = math.log2(scopes.sizes[scopes.free].min())
    wide = math.ceil(math.log2(enough) / narrowest)
    if scopes.pairs.shape[1] > MOST_MERGED:
        width = orders.minor_density(scopes.pairs, len(scopes.sizes), wide)
    else:
        width = orders.least_width(scopes.graph, wide)
    return float(2 ** min((width + 1) * narrowest, 1000))


@lru_cache(maxsize=1)
def _first_order(
    graph: tuple[tuple[int, tuple[int, ...]], ...], bits: tuple[float, ...], cap: float, seconds: float, last: Set[int]
) -> tuple[list[int], float, float]:
    """The points of a scan often share their graph, and need not each find out that it is too wide."""
    return orders.greedy_order({site: set(others) for site, others in graph}, bits, 0, cap, seconds, last)


def _plan_order(
    scopes: Scopes, limit: float, like: EliminationPlan | None, queried: Set[int]
) -> EliminationPlan | None:
    """The best order found in a time that is small beside the contraction's own, if any. `limit` is in entries."""
    network, sizes, free = scopes.network, scopes.sizes, scopes.free
    bits = np.log2(sizes).tolist()
    if like and set(free.tolist()) == set(like.order):
        entries = orders.entries_along(scopes.graph, bits, like.order, limit)
        if entries <= 2 * like.entries:
            return EliminationPlan(scopes, like.order, entries, like.found_by)
    if len(free) > MOST_COUNTED and (least := _least_entries(scopes, HOPELESS * limit)) > limit:
        return EliminationPlan(scopes, [], least, "no order")
    graph = scopes.graph
    # Counting goes on well past the limit, so that a refusal can say how far off it is.
    cap = math.inf if len(free) <= MOST_COUNTED else HOPELESS * limit
    seconds = effort().left * (0.4 if network.rules else 0.9)  # rules may leave small bonds, which are tried next
    frozen = tuple((site, tuple(others)) for site, others in graph.items())
    order, entries, spent = _first_order(frozen, tuple(bits), cap, seconds, frozenset(queried))
    is_cut_short = len(order) < len(free) and entries <= cap
    best = EliminationPlan(scopes, order, math.inf if is_cut_short else entries, "least fill")
    if best.entries * SECONDS_PER_ENTRY > 4 * len(free) * SECONDS_PER_SITE:
        lines = [("along the axes", line) for line in orders.axis_orders(network.numbering)]
        if network.hidden:
            declared = network.numbering.first[network.hidden[0]]
            lines.append(("cause by cause", orders.hidden_first(scopes.pairs, len(sizes), declared)))
        for name, line in lines + [("by breadth", line) for line in orders.graph_orders(scopes.pairs, len(sizes))]:
            order = sorted(line[np.isin(line, free)].tolist(), key=queried.__contains__)
            if (entries := orders.entries_along(graph, bits, order, min(best.entries, cap))) < min(best.entries, cap):
                best = EliminationPlan(scopes, order, entries, name)
    last_gain, one_try = 0, max(spent, len(free) * SECONDS_PER_SITE)
    for seed in range(1, MOST_TRIES):
        worth = min(0.4 * min(best.entries, limit) * SECONDS_PER_ENTRY, seconds, MOST_SECONDS_ORDERING)
        if spent + one_try > worth or best.entries > 300 * limit or seed > FEWEST_TRIES + 3 * last_gain:
            break
        order, entries, work = orders.greedy_order(graph, bits, seed, best.entries, seconds - spent, queried)
        spent += work
        if len(order) == len(free) and entries < best.entries:
            best, last_gain = EliminationPlan(scopes, order, entries, f"least fill, best of {seed + 1} tries"), seed
    effort().spent += spent
    return replace(best, queried=queried) if best.entries < math.inf else None
