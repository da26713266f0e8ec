"""What every solver reads, and where it keeps what it finds. Solvers minimise a cost, which is never negative."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array


class CostNetwork:
    """An assignment has a position for each site. Its score is `most` less its cost, and an infinite cost forbids.

    `unary` has a cost for each value of each site. A term of several sites costs its weight times an entry of its
    table. A linear rule limits the total of the amounts that the chosen values add. A clause has a cost if none of its
    values is chosen.
    """

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays, self.unary, self.rules, self.clauses = arrays, arrays["unary"], None, None
        self.most, self.typical, self.unit = (float(arrays[name]) for name in ("most", "typical", "unit"))
        if "rule_low" in arrays:
            rows = arrays["rule_amounts"], arrays["rule_cells"], arrays["rule_starts"]
            self.rules = csr_array(rows, (len(arrays["rule_low"]), self.unary.size))
        if "clause_costs" in arrays:
            rows = np.ones(len(arrays["clause_cells"])), arrays["clause_cells"], arrays["clause_starts"]
            self.clauses = csr_array(rows, (len(arrays["clause_costs"]), self.unary.size))

    def term_costs(self, positions: Any) -> Any:
        arrays = self.arrays
        places = np.add.reduceat(positions[arrays["scopes"]] * arrays["strides"], arrays["scope_starts"][:-1])
        return arrays["weights"] * arrays["entries"][arrays["table_starts"] + places]

    def cost_of(self, positions: Any) -> float:
        cells = np.arange(len(positions)) * self.unary.shape[1] + positions
        if (cost := float(self.unary.ravel()[cells].sum())) == math.inf:
            return cost
        chosen = np.bincount(cells, minlength=self.unary.size)
        if self.clauses is not None:
            cost += float(self.arrays["clause_costs"][self.clauses @ chosen == 0].sum())
        if self.rules is not None:
            totals, rounding = self.rules @ chosen, 1e-12 * (abs(self.rules) @ chosen)
            if ((totals < self.arrays["rule_low"] - rounding) | (totals > self.arrays["rule_high"] + rounding)).any():
                return math.inf
        return cost + float(self.term_costs(positions).sum())


class Incumbent:
    """The cheapest assignment so far, and a `lower` bound on the cost of every assignment."""

    def __init__(self, network: CostNetwork, seconds: float = math.inf, memory: float = 2**32) -> None:
        self.network, self.deadline, self.memory = network, time.perf_counter() + seconds, memory
        self.cost, self.lower = math.inf, 0.0
        self.positions: Any = None
        self.running: list[Any] = []  # the structures of native loops, which `halt` stops

    def offer(self, positions: Any) -> None:
        if (cost := self.network.cost_of(positions)) < self.cost:
            self.cost, self.positions = cost, positions.copy()

    def tighten(self, lower: float) -> None:
        """If every cost is a multiple of a unit, so is the bound."""
        if (unit := self.network.unit) and abs(lower) < 1e9 * unit:
            lower = unit * math.ceil(lower / unit - 5e-4)
        self.lower = max(self.lower, lower)

    def rounding(self, cost: float) -> float:
        """How far sums in float64 may leave a bound from the cost that it proves."""
        return 1e-9 * self.network.typical + 1e-13 * min(cost, 1e300)

    def cutoff(self) -> float:
        """Only an assignment that costs less than this is an improvement."""
        return self.cost - max(
            self.rounding(self.cost) / 2, 0.999 * self.network.unit * (self.cost < 1e9 * self.network.unit)
        )

    def is_closed(self) -> bool:
        return self.lower >= self.cost - self.rounding(self.cost)

    def is_proved(self) -> bool:
        """A closed gap proves nothing if the cost is so large that the small terms are lost in it."""
        return self.is_closed() and self.rounding(self.cost) <= max(0.01 * self.network.typical, 1e-6)

    def seconds_left(self) -> float:
        return self.deadline - time.perf_counter()

    def is_over(self) -> bool:
        return self.is_closed() or self.seconds_left() <= 0

    def halt(self) -> None:
        """Another thread may call this."""
        self.deadline = -math.inf
        for structure in self.running:
            structure.now.must_stop = 1
