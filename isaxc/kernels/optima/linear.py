"""Linear scores with linear rules, handed to SciPy: to its assignment solver, or to HiGHS."""

import math
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment, linprog, milp
from scipy.sparse import csr_array, diags_array, vstack

from isaxc.kernels.optima.network import CostNetwork, Incumbent

FIRST_CORE = 12  # columns, besides those whose reduced cost is 0
CORE_SHARE = 0.25  # of the time that is left, for a core that cannot settle the matter


def assign_optimally(network: CostNetwork, incumbent: Incumbent) -> None:
    """A site that is matched to nothing is a bit that stays at 0."""
    try:
        cells = network.arrays["match_cells"][linear_sum_assignment(network.arrays["match_costs"])]
    except ValueError:  # every matching has an infinite cost
        incumbent.tighten(math.inf)
        return
    positions = np.zeros(len(network.unary), int)
    positions[cells // network.unary.shape[1]] = cells % network.unary.shape[1]
    incumbent.offer(positions)
    if (cost := network.cost_of(positions)) < math.inf:
        incumbent.tighten(cost)


def solve_programme(network: CostNetwork, incumbent: Incumbent) -> None:
    """The LP relaxation gives a bound, and says how much moving each column off its limit would add to that.

    HiGHS then solves ever larger *cores* of the columns that would add least, with the others fixed.
    """
    programme = IntegerProgramme(network)
    if not len(programme.costs):
        incumbent.offer(programme.positions(np.zeros(0)))
        incumbent.tighten(incumbent.cost)
        return
    relaxed, reduced = programme.relax(CORE_SHARE * 2 * incumbent.seconds_left())
    incumbent.tighten(relaxed)
    prices, size = np.append(np.sort(abs(reduced)), np.inf), FIRST_CORE + int((reduced == 0).sum())
    while not incumbent.is_over():
        needed = int(prices.searchsorted(incumbent.cutoff() - relaxed))
        is_last = needed <= 2 * size
        price = max(prices[needed if is_last else size], np.nextafter(0, 1))  # of the cheapest column that is fixed
        seconds = (0.9 if is_last else CORE_SHARE) * incumbent.seconds_left()
        is_solved, lower, columns = programme.solve(np.where(abs(reduced) < price, 0, reduced), seconds)
        if columns is not None:
            incumbent.offer(positions := programme.positions(columns))
            cost = network.cost_of(positions)  # HiGHS's own figure is for columns that are only nearly whole
            lower = cost if is_solved and cost <= lower + 1e-5 * network.typical + 1e-9 * lower else lower
        incumbent.tighten(min(lower, relaxed + price))
        if is_last:
            return
        size = 2 * size if is_solved else len(prices)


class IntegerProgramme:
    """A site is one integer column if everything is linear in its position. Otherwise it has a column of 0 or 1 for
    each value but its first.
    """

    def __init__(self, network: CostNetwork) -> None:
        allowed, (count, widest) = np.isfinite(network.unary), network.unary.shape
        unary = np.where(allowed, network.unary, 0).ravel()
        whole = vstack([network.rules, csr_array(unary[None])], format="csc")
        self.firsts, counts = allowed.argmax(axis=1), allowed.sum(axis=1)
        origins = np.arange(count) * widest + self.firsts
        cells = np.setdiff1d(np.flatnonzero(allowed), origins, assume_unique=True)
        sites, steps = cells // widest, cells - origins[cells // widest]
        changes, slopes = (whole[:, own] - whole[:, origins[sites]] for own in (cells, origins[sites] + 1))
        is_bent = abs(changes - slopes @ diags_array(steps, dtype=float)) > 1e-14 * abs(changes)
        is_listed = np.bincount(sites, is_bent.sum(axis=0) + (steps >= counts[sites]), count) > 0
        kept = is_listed[sites] | (steps == 1)
        self.sites, self.steps, changes = sites[kept], steps[kept], changes[:, kept].tocsr()
        self.upper = np.where(is_listed, 1, counts - 1)[self.sites]
        constants = whole[:, origins].sum(axis=1)
        self.costs, self.offset = changes[[-1]].toarray()[0], constants[-1]
        self.scale = network.unit if network.unit > 1e-3 * network.typical else 1e-3 * network.typical
        choices = csr_array((np.ones(len(self.sites)), (self.sites, range(len(self.sites)))), (count, len(self.sites)))
        rules = vstack([changes[:-1], choices[is_listed]], format="csr")
        low = np.append(network.arrays["rule_low"] - constants[:-1], np.full(is_listed.sum(), -np.inf))
        high = np.append(network.arrays["rule_high"] - constants[:-1], np.ones(is_listed.sum()))
        # HiGHS's tolerances are absolute, and it ignores tiny entries. The limits widen by all that those could add.
        sizes = abs(rules).max(axis=1).toarray() if rules.nnz else np.zeros(len(low))
        factors = np.divide(sizes.clip(1, 1e6), sizes, out=np.ones(len(low)), where=sizes > 0)
        rules = diags_array(factors) @ rules
        tiny = rules.multiply((abs(rules) > 0) > (abs(rules) > 1e-8))
        slack = abs(tiny) @ self.upper
        self.rules, self.low, self.high = (rules - tiny).tocsr(), factors * low - slack, factors * high + slack

    def positions(self, columns: Any) -> Any:
        return self.firsts + np.bincount(self.sites, np.rint(columns) * self.steps, len(self.firsts)).astype(int)

    def relax(self, seconds: float) -> tuple[float, Any]:
        """A bound, and reduced costs. Both are worked out here from the LP's duals, and hold even if those are poor."""
        has_high, has_low = self.high < np.inf, self.low > -np.inf
        rules = vstack([self.rules[has_high], -self.rules[has_low]])
        limits, box = np.append(self.high[has_high], -self.low[has_low]), np.c_[0 * self.upper, self.upper]
        found = linprog(self.costs / self.scale, rules, limits, bounds=box, options={"time_limit": max(seconds, 0)})
        if found.status != 0:
            return 0.0, np.zeros(len(self.costs))
        duals = np.maximum(-found.ineqlin.marginals, 0) * self.scale
        reduced = self.costs + rules.T @ duals
        parts = np.concatenate([[self.offset], -duals * limits, np.minimum(reduced, 0) * self.upper])
        return math.fsum(parts) - 1e-14 * abs(parts).sum(), np.where(abs(reduced) > 1e-7 * self.scale, reduced, 0)

    def solve(self, fixing: Any, seconds: float) -> tuple[bool, float, Any]:
        """Whether it finished, its bound, and its columns. A sign in `fixing` fixes a column at 0 or at its limit."""
        found = milp(
            self.costs / self.scale,
            integrality=1,
            bounds=(self.upper * (fixing < 0), self.upper * (fixing <= 0)),
            constraints=(self.rules, self.low, self.high),
            options={"time_limit": max(seconds, 0), "mip_rel_gap": 0},
        )
        if found.status == 2:
            return True, math.inf, None
        has_bound = found.status < 2 and found.mip_dual_bound is not None
        return found.status == 0, self.offset + self.scale * found.mip_dual_bound if has_bound else 0.0, found.x
