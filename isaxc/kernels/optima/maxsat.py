"""Core-guided MaxSAT: the OLL algorithm (Morgado, Dodaro and Marques-Silva, 2014), with weights taken in strata.

It assumes that no cost is paid. Each core of those assumptions raises the lower bound, and gives way to a count that
lets one of them fail for free.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from isaxc.kernels.native.cdcl import CLAUSE_HEAD, SAT_CORE, SAT_PAUSED, SAT_SATISFIED, SatState
from isaxc.kernels.native.chain import HostStructure
from isaxc.kernels.optima.network import CostNetwork, Incumbent

SPARE_VARIABLES = 2**20
SPARE_WORDS = 2**25  # for the clauses that are learnt and counted; pages that stay unused take no memory
CALL_CONFLICTS = 20_000
SHRINKING_CONFLICTS = 300  # for each literal that a core might do without
LARGEST_SHRUNK = 300


class SatSolver:
    def __init__(self, run: Callable[[int], int], variables: int, words: int) -> None:
        self.run, self.most_variables, room = run, variables + SPARE_VARIABLES, CLAUSE_HEAD * words + SPARE_WORDS
        sizes = {"incoming": room, "arena": room}
        arrays = {
            name: np.zeros(sizes.get(name, 2 * self.most_variables), float if name == "activities" else np.int32)
            for name, kind in SatState.__annotations__.items()
            if kind not in (int, float)
        }
        numbers = {"variable_count": variables, "arena_end": CLAUSE_HEAD, "arena_size": room, "bump": 1.0}
        self.state = HostStructure(SatState, arrays | numbers)
        self.now, self.arrays = self.state.now, self.state.arrays

    def new_literal(self) -> int:
        if self.now.variable_count == self.most_variables - 2:
            raise MemoryError("too many counts")
        self.now.variable_count += 1
        return 2 * int(self.now.variable_count) - 1

    def add(self, words: Any) -> None:
        """Clauses, each ended by -1."""
        start, self.now.incoming_end = int(self.now.incoming_end), self.now.incoming_end + len(words)
        if self.now.arena_end + CLAUSE_HEAD * self.now.incoming_end > self.now.arena_size:
            raise MemoryError("too many clauses")
        self.arrays["incoming"][start : start + len(words)] = words

    def solve(self, assumptions: Sequence[int], conflicts: int) -> int:
        self.arrays["assumptions"][: len(assumptions)] = assumptions
        self.now.assumption_count, self.now.budget = len(assumptions), conflicts
        return self.run(self.state.words.ctypes.data)

    def core(self) -> list[int]:
        return list(self.arrays["learnt"][: self.now.learnt_end].tolist())


class Totalizer:
    """`outputs[k]` is true if more than k of the inputs are. Outputs are made only when they are asked for."""

    def __init__(self, solver: SatSolver, inputs: Sequence[int]) -> None:
        self.solver, self.size, half = solver, len(inputs), len(inputs) // 2
        self.halves = [Totalizer(solver, part) for part in (inputs[:half], inputs[half:])] if half else []
        self.outputs = [] if half else list(inputs)

    def output(self, k: int) -> int:
        while len(self.outputs) <= k:
            count, literal, (left, right) = len(self.outputs) + 1, self.solver.new_literal(), self.halves
            for own in range(max(count - right.size, 0), min(count, left.size) + 1):
                causes = [half.output(n - 1) ^ 1 for half, n in ((left, own), (right, count - own)) if n]
                self.solver.add([*causes, literal, -1])
            self.outputs.append(literal)
        return self.outputs[k]


class CoreSearch:
    """An assignment costs at least `lower` and the `weights` of the literals that are false in it."""

    def __init__(self, network: CostNetwork, incumbent: Incumbent, run: Callable[[int], int]) -> None:
        arrays, self.incumbent, self.sites = network.arrays, incumbent, len(network.unary)
        is_soft = arrays["clause_costs"] < np.inf
        excuses = 2 * (self.sites + np.arange(is_soft.sum())) + 1  # a soft clause holds if its own literal does
        ends = arrays["clause_starts"][1:]
        places, added = np.append(ends[is_soft], ends), np.append(excuses, np.full(len(ends), -1))
        words = np.insert(arrays["clause_cells"], places, added)
        self.solver = SatSolver(run, self.sites + len(excuses), len(words) + 2 * self.sites)
        self.solver.add(words)
        cells = np.flatnonzero(network.unary)
        paid, costs = np.append(cells, excuses), np.append(network.unary.flat[cells], arrays["clause_costs"][is_soft])
        self.weights: dict[int, float] = dict(zip((paid ^ 1).tolist(), costs.tolist(), strict=True))
        self.solver.arrays["phases"][: self.sites] = network.unary.argmin(axis=1)
        self.counts: dict[int, tuple[Totalizer, int]] = {}  # for each literal that denies an output
        self.lower, self.cutoff = 0.0, math.inf

    def search(self) -> None:
        """Cores are counted only once no more can be found without that, which keeps them apart and small."""
        stratum, cores = math.inf, list[tuple[list[int], float]]()
        while not self.incumbent.is_over():
            self.harden()
            outcome = self.solve([k for k, weight in self.weights.items() if weight >= stratum], CALL_CONFLICTS)
            if outcome == SAT_CORE:
                core = self.shrunk(self.solver.core())
                cores.append((core, weight := min((self.weights[k] for k in core), default=math.inf)))
                self.lower += weight
                self.incumbent.tighten(min(self.lower, self.cutoff))
                for literal in core:
                    self.weights[literal] -= weight
                if not core:
                    return
            elif outcome == SAT_SATISFIED and cores:
                while cores:
                    self.relax(*cores.pop())
            elif outcome == SAT_SATISFIED:
                if not (lighter := [weight for weight in self.weights.values() if 0 < weight < stratum]):
                    return
                stratum = max(lighter) / 2
            elif outcome != SAT_PAUSED:
                return

    def solve(self, assumptions: Sequence[int], conflicts: int) -> int:
        if (outcome := self.solver.solve(assumptions, conflicts)) == SAT_SATISFIED:
            self.incumbent.offer(self.solver.arrays["phases"][: self.sites])
        return outcome

    def harden(self) -> None:
        """A literal must hold if its weight alone would rule out an improvement."""
        self.cutoff = self.incumbent.cutoff()
        for literal in [k for k, weight in self.weights.items() if weight and self.lower + weight >= self.cutoff]:
            self.solver.add([literal, -1])
            self.weights[literal] = 0.0

    def shrunk(self, core: Iterable[int]) -> list[int]:
        needed, untried = list[int](), sorted(core, key=self.weights.__getitem__, reverse=True)
        while untried and 1 < len(needed) + len(untried) <= LARGEST_SHRUNK and not self.incumbent.is_over():
            literal = untried.pop()
            if self.solve(needed + untried, SHRINKING_CONFLICTS) == SAT_CORE:
                kept = set(self.solver.core())
                needed, untried = ([k for k in each if k in kept] for each in (needed, untried))
            else:
                needed.append(literal)
        return needed + untried

    def relax(self, core: Sequence[int], weight: float) -> None:
        self.solver.add([*(literal ^ 1 for literal in core), -1])
        counts = [self.counts[literal] for literal in core if literal in self.counts]
        for totalizer, k in [*counts, (Totalizer(self.solver, [literal ^ 1 for literal in core]), 0)]:
            if k + 1 < totalizer.size:
                literal = totalizer.output(k + 1) ^ 1
                self.weights[literal], self.counts[literal] = self.weights.get(literal, 0) + weight, (totalizer, k + 1)


def core_guided_search(network: CostNetwork, incumbent: Incumbent, run_clauses: Callable[[int], int]) -> None:
    CoreSearch(network, incumbent, run_clauses).search()
