"""Minimum cuts: one for a submodular model of two values, and one for each expansion move over many labels."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from isaxc.kernels.native.chain import HostStructure
from isaxc.kernels.native.cuts import IN_NO_TREE, FlowGraph
from isaxc.kernels.optima.buckets import BUCKET_ROUNDS, close_gap
from isaxc.kernels.optima.messages import DualAscent
from isaxc.kernels.optima.network import CostNetwork, Incumbent

FEWEST_PASSES = 24  # of messages; on a large image, more would raise the bound but hardly improve the labels
CHEAP_ENTRIES = 2**26  # of messages, over all passes
MOST_CLOSED_PAIRS = 2**12  # with no more, mini-buckets are quick to try


def flow_structure(incumbent: Incumbent, given: Mapping[str, Any]) -> HostStructure:
    count = len(incumbent.network.unary)
    by_node = ("parents", "in_sink", "stamps", "depths", "is_active", "actives", "orphans")
    structure = HostStructure(
        FlowGraph, {"node_count": count, **{f"{name}.size": count + 1 for name in by_node}, **given}
    )
    incumbent.running.append(structure)
    return structure


def minimum_cut(network: CostNetwork, incumbent: Incumbent, run_cut: Callable[[int], int]) -> None:
    """No cut is less than any flow, so an assignment that costs as much as the flow is optimal."""
    arrays = network.arrays
    own = {"residuals": arrays["capacities"].copy(), "excesses": arrays["excesses"].copy()}
    graph = flow_structure(incumbent, {**arrays, **own, **dict.fromkeys(("labels", "label_costs", "arc_slots"), ())})
    run_cut(graph.words.ctypes.data)
    in_source = (graph.arrays["parents"] != IN_NO_TREE) & (graph.arrays["in_sink"] == 0)
    incumbent.offer(np.where(in_source[:-1], arrays["choices"][:, 1], arrays["choices"][:, 0]))
    incumbent.tighten(float(arrays["least"] + graph.now.flow) if graph.now.flow < math.inf else math.inf)


def expand_labels(
    network: CostNetwork, incumbent: Incumbent, run_expansion: Callable[[int], int], run_messages: Callable[[int], int]
) -> None:
    """Expansion moves until none helps. Messages then give a bound, and a second start for the moves."""
    arrays, (count, size) = network.arrays, network.unary.shape
    own = {"label_count": size, "label_costs": network.unary.T.ravel(), "least_gain": 1e-9 * network.typical}
    own |= {"labels.size": count, "excesses.size": count, "residuals.size": len(arrays["heads"])}
    graph = flow_structure(incumbent, {**arrays, **own})

    def expand(start: Any) -> None:
        labels, unchanged = graph.arrays["labels"], 0
        labels[:] = start
        while unchanged < size and not incumbent.is_over():
            unchanged = 1 if run_expansion(graph.words.ctypes.data) else unchanged + 1
            graph.now.label = (graph.now.label + 1) % size
            if graph.now.label == 0:
                incumbent.offer(labels)
        incumbent.offer(better_regions(network, incumbent.positions, labels))

    incumbent.offer(network.unary.argmin(axis=1))
    expand(incumbent.positions)
    if "message_starts" in arrays and not incumbent.is_over():
        dual = DualAscent(network, incumbent, run_messages)
        dual.ascend(max(FEWEST_PASSES, CHEAP_ENTRIES // (int(arrays["message_starts"][-1]) + 2**16)), prunes=False)
        expand(better_regions(network, incumbent.positions, dual.values))
        if len(arrays["weights"]) <= MOST_CLOSED_PAIRS:
            close_gap(dual, BUCKET_ROUNDS[:2])
            expand(incumbent.positions)


def better_regions(network: CostNetwork, first: Any, second: Any) -> Any:
    """Takes each connected region in which two assignments differ from the one that is cheaper there."""
    ends, differs, sites = network.arrays["scopes"].reshape(-1, 2).T, first != second, np.arange(len(first))
    inner = ends[:, differs[ends].all(axis=0)]
    links = coo_array((np.ones(inner.shape[1], bool), inner), shape=(len(first),) * 2)
    count, regions = csgraph.connected_components(links, directed=False)
    gains = np.bincount(regions, network.unary[sites, first] - network.unary[sites, second], count)
    owners = regions[np.where(differs[ends[0]], ends[0], ends[1])]
    gains += np.bincount(owners, network.term_costs(first) - network.term_costs(second), count)
    return np.where(gains[regions] > 0, second, first)
