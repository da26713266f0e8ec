"""Drives the tree-reweighted messages, which raise a lower bound pass by pass."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from isaxc.kernels.native.chain import HostStructure
from isaxc.kernels.native.messages import MessageGraph
from isaxc.kernels.optima.network import CostNetwork, Incumbent

GROUP_PASSES = 4
STALL_GROUPS = 2
STALL_SHARE = 0.02  # of the gap, that so many groups must close


class DualAscent:
    """Values that cannot beat the incumbent are ruled out, so its bounds hold only up to the incumbent's cutoff."""

    def __init__(self, network: CostNetwork, incumbent: Incumbent, run: Callable[[int], int]) -> None:
        self.network, self.incumbent, self.run = network, incumbent, run
        (count, widest), arrays = network.unary.shape, network.arrays
        sizes = {"messages": arrays["message_starts"][-1], "least_costs": count, "values": count, "beliefs": widest}
        sizes |= {"minima": widest, "digits": np.diff(arrays["scope_starts"]).max(initial=0)}
        own = {"site_count": count, "widest": widest, "unary": network.unary.flatten(), "allowance": -1}
        self.graph = HostStructure(MessageGraph, {**arrays, **own, **{f"{name}.size": n for name, n in sizes.items()}})
        self.values, self.lower, self.cutoff = self.graph.arrays["values"], -math.inf, math.inf
        self.values[:] = network.unary.argmin(axis=1)

    def ascend(self, most_passes: int, prunes: bool) -> None:
        """Passes are made in groups. The first of a group prunes, and the last gives an assignment."""
        history, incumbent, now = [self.lower] * STALL_GROUPS, self.incumbent, self.graph.now
        for group in range(most_passes // GROUP_PASSES):
            if prunes and self.lower > -math.inf and incumbent.cost < math.inf:
                self.cutoff = incumbent.cutoff()
                now.allowance = max(self.cutoff - self.lower, 0)
            for number in range(1, GROUP_PASSES + 1):
                if incumbent.is_over():
                    return
                now.decodes = number == GROUP_PASSES
                self.run(self.graph.words.ctypes.data)
                self.lower, now.allowance = float(self.graph.arrays["least_costs"].sum()), -1
                incumbent.tighten(min(self.lower, self.cutoff))
            incumbent.offer(self.values)
            gap = incumbent.cost - self.lower if incumbent.cost < math.inf else 0.01 * self.lower
            if self.lower >= self.cutoff or self.lower - history[group] <= STALL_SHARE * gap:
                return
            history.append(self.lower)

    def remainder(self) -> tuple[list[Any], Iterator[tuple[tuple[int, ...], Any]]]:
        """Each site's remaining values, and the scopes and tables of all costs over those, with the messages added."""
        arrays, messages = self.graph.arrays, self.graph.arrays["messages"]
        unary, starts = arrays["unary"].reshape(self.network.unary.shape), arrays["message_starts"]
        live = [np.flatnonzero(row < np.inf) for row in unary]

        def tables() -> Iterator[tuple[tuple[int, ...], Any]]:
            beliefs = [row[own] for row, own in zip(unary, live, strict=True)]
            for term, weight in enumerate(arrays["weights"]):
                slots = range(*arrays["scope_starts"][term : term + 2])
                scope = tuple(arrays["scopes"][slots].tolist())
                grids = np.ix_(*(live[site] for site in scope))
                places, sent = arrays["table_starts"][term], 0.0
                for slot, site, grid in zip(slots, scope, grids, strict=True):
                    places, sent = places + grid * arrays["strides"][slot], sent + messages[starts[slot] + grid]
                    beliefs[site] -= messages[starts[slot] + live[site]]
                yield scope, weight * arrays["entries"][places] + sent
            yield from (((site,), belief) for site, belief in enumerate(beliefs))

        return live, tables()
