"""The native loops of bucket elimination, over any number of cases and on all cores."""

from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from isaxc.analysis.exact.evidence import EvidencePlan
from isaxc.kernels.common.host import core_count
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.native import compiled_kernel

LEAST_SHARED = 2**20  # entries, for which another thread is worth starting
ENTRIES_PER_CALL, MOST_PER_CALL = 2**26, 1024  # so that Ctrl-C is heard; the second is in cases
MOST_AXES = 40  # of a message that fits in any memory
LONGEST_RUN = 256  # entries of a message that are worked out together


class Answers(NamedTuple):
    totals: Floats  # log Z or the best score of each case, and NaN if the case is too large
    positions: Ints  # [cases, sites]: the best assignments
    marginals: Floats  # [cases, each value of each site]


class Buckets:
    """The memory that the loops work in, for calls of about so many `cases`. `wanted` is marginals, best or uses."""

    def __init__(self, plan: EvidencePlan, wanted: str, cases: int, most_entries: float, memory: int) -> None:
        self.plan, self.wanted, loops = plan, wanted, compiled_kernel("run_evidence")
        work = min(plan.entries, most_entries) + 10 * len(plan.table_rows)
        threads = int(max(min(core_count(), cases, cases * work // LEAST_SHARED), 1))
        self.per_call = int(max(min(ENTRIES_PER_CALL // work, MOST_PER_CALL, -(-cases // threads)), 1))
        self.cell_count = int(plan.numbering.sizes.sum()) * (wanted == "marginals")
        # A message has at most half of its step's entries, and each has a weight and a probability.
        most_entries = min(most_entries, memory / 8 / threads, 1.001 * plan.entries)
        self.trees = [
            loops.HostStructure(loops.BucketTree, self._structure() | self._scratch(most_entries))
            for _ in range(threads)
        ]
        self.loop = loops.run_evidence.ctypes
        self.set_logs(plan.logs)

    def set_logs(self, logs: Floats) -> None:
        """In place of the plan's own log weights."""
        for tree in self.trees:
            tree.arrays["pool"][: len(logs)], tree.now.is_scaled = logs, 0

    def answers(self, seen: Ints, weights: Floats | None = None) -> Answers:
        """`seen` is [cases, sites], with a position or -1."""
        count, is_single = len(seen), self.plan.sizes == 1
        found = Answers(np.empty(count), np.empty_like(seen), np.empty((count, self.cell_count)))

        def work(tree: Any, start: int) -> None:
            own, arrays = slice(start, start + self.per_call), tree.arrays
            tree.now.case_count = size = len(seen[own])
            arrays["seen"][:size], arrays["marginals"][:size] = np.where(is_single & (seen[own] < 0), 0, seen[own]), 0
            arrays["case_weights"][:size] = 1 if weights is None else weights[own]
            self.loop(tree.words.ctypes.data)
            for whole, name in zip(found, ("totals", "seen", "marginals"), strict=True):
                whole[own] = arrays[name][:size]

        with ThreadPoolExecutor(len(self.trees)) as pool:
            for starts in batched(range(0, count, self.per_call), len(self.trees), strict=False):
                list((pool.map if len(starts) > 1 else map)(work, self.trees, starts))
        return found

    def uses(self, seen: Ints, weights: Floats) -> tuple[Floats, Floats]:
        """log Z of each case, and how often each log weight is used, summed over the cases with their weights."""
        parts = [tree.arrays["uses"][: 2 * len(self.plan.logs)].reshape(2, -1) for tree in self.trees]
        for part in parts:
            part[:] = 0
        return self.answers(seen, weights).totals, np.concatenate(parts).sum(axis=0)

    def _structure(self) -> dict[str, object]:
        plan, order, sizes = self.plan, self.plan.order, self.plan.numbering.sizes
        return {
            "site_count": len(order),
            "table_count": len(plan.table_rows),
            "row_count": len(plan.row_starts) - 1,
            "domain_sizes": plan.sizes[order],
            "declared": order,
            "first_cells": (np.cumsum(sizes) - sizes)[order],
            "table_rows": plan.table_rows,
            "row_starts": plan.row_starts,
            "scope_starts": plan.scope_starts,
            "scopes": np.argsort(order)[plan.scopes],
            "scope_strides": plan.strides,
            "longest_run": LONGEST_RUN,
            "maximises": self.wanted == "best",
            "cell_count": self.cell_count,
            "seen": np.zeros((self.per_call, len(order)), np.int32),
            "case_weights": np.zeros(self.per_call),
            "totals": np.zeros(self.per_call),
            "marginals": np.zeros((self.per_call, self.cell_count)),
        }

    def _scratch(self, most_entries: float) -> dict[str, object]:
        """Most of it is never touched, and so takes no memory."""
        plan = self.plan
        sites, run = len(plan.order) + 1, max(LONGEST_RUN, int(plan.sizes.max()))
        inputs, room = len(plan.table_rows) + sites, 2 * len(plan.logs) + int(most_entries) // 2 + sites
        floats = {"pool": room, "uses": room, "floors": inputs, "scales": sites, "products": run}
        floats |= dict.fromkeys(("row_tops", "row_floors"), len(plan.row_starts))
        integers = dict.fromkeys(("first_inputs", "message_sizes", "digits", "marks"), sites)
        integers |= dict.fromkeys(("next_inputs", "bases", "axis_starts"), inputs)
        integers |= dict.fromkeys(("axes", "axis_strides"), len(plan.scopes) + MOST_AXES * sites)
        integers["offsets"] = run * (int(np.bincount(plan.scopes, minlength=1).max()) + sites)
        found: dict[str, object] = {name: np.zeros(size) for name, size in floats.items()}
        return (
            found | {name: np.zeros(size, np.int32) for name, size in integers.items()} | {"most_entries": most_entries}
        )
