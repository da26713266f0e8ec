"""Boykov and Kolmogorov's (2004) maximum flow, and Boykov, Veksler and Zabih's (2001) expansion move.

Two trees of unsaturated arcs grow from the source and the sink. Where they meet, flow is pushed, and the nodes that
this cuts off from their roots look for new parents.
"""

import math

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native

AT_TERMINAL = -1  # these three stand in place of the arc to a node's parent
ORPHANED = -2
IN_NO_TREE = -3


class FlowGraph:
    """Each arc has a *sister*, which points the other way."""

    node_count: int
    arc_starts: Ints
    heads: Ints
    sisters: Ints
    residuals: Floats
    excesses: Floats  # what the source can still give each node, or minus what the sink can take
    parents: Ints
    in_sink: Ints  # which tree a node is in
    stamps: Ints  # when its depth was last known to be right
    depths: Ints
    is_active: Ints
    actives: Ints  # two queues, each a ring with a place more than there are nodes
    first_active: int
    active_end: int
    orphans: Ints
    first_orphan: int
    orphan_end: int
    clock: int
    flow: float
    flow_error: float  # Kahan's correction
    must_stop: int
    label: int  # the rest is for expansion moves
    labels: Ints
    label_count: int
    label_costs: Floats  # [label, node]
    arc_slots: Ints
    weights: Floats
    table_starts: Ints
    entries: Floats
    least_gain: float


flow_graph_at = structure_at(FlowGraph)


@inlined
def ring_next(graph: FlowGraph, place: int) -> int:
    return place + 1 if place < graph.node_count else 0


@inlined
def activate_node(graph: FlowGraph, node: int) -> None:
    if not graph.is_active[node]:
        graph.is_active[node], graph.actives[graph.active_end] = 1, node
        graph.active_end = ring_next(graph, graph.active_end)


@inlined
def orphan_node(graph: FlowGraph, node: int) -> None:
    graph.parents[node], graph.orphans[graph.orphan_end] = ORPHANED, node
    graph.orphan_end = ring_next(graph, graph.orphan_end)


@inlined
def along_flow(graph: FlowGraph, arc: int, in_sink: int) -> int:
    """Of an arc from a parent to its child, and its sister, the one that points from the source to the sink."""
    return int(graph.sisters[arc] if in_sink else arc)


@inlined
def add_flow(graph: FlowGraph, amount: float) -> None:
    corrected = amount - graph.flow_error
    total = graph.flow + corrected
    graph.flow_error, graph.flow = total - graph.flow - corrected, total


@inlined
def push_along(graph: FlowGraph, arc: int, amount: float) -> None:
    graph.residuals[arc] -= amount
    graph.residuals[graph.sisters[arc]] += amount


@inlined
def grow_tree(graph: FlowGraph, node: int) -> int:
    """Adopts the free neighbours. It returns an arc from the source's tree to the sink's, or -1."""
    in_sink = graph.in_sink[node]
    for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
        forward, other = along_flow(graph, arc, in_sink), graph.heads[arc]
        if graph.residuals[forward] > 0:
            if graph.parents[other] == IN_NO_TREE:
                graph.in_sink[other] = in_sink
                activate_node(graph, other)
            elif graph.in_sink[other] != in_sink:
                return forward
            elif graph.stamps[other] > graph.stamps[node] or graph.depths[other] <= graph.depths[node]:
                continue
            graph.parents[other] = graph.sisters[arc]
            graph.stamps[other], graph.depths[other] = graph.stamps[node], graph.depths[node] + 1
    return -1


@inlined
def augment_path(graph: FlowGraph, bridge: int) -> None:
    """Subtracting the least residual from itself leaves exactly 0, so real capacities need no tolerance."""
    amount = graph.residuals[bridge]
    for in_sink in range(2):
        node = graph.heads[along_flow(graph, bridge, 1 - in_sink)]
        while graph.parents[node] != AT_TERMINAL:
            arc = graph.parents[node]
            amount, node = min(amount, graph.residuals[along_flow(graph, arc, 1 - in_sink)]), graph.heads[arc]
        amount = min(amount, abs(graph.excesses[node]))
    add_flow(graph, amount)
    push_along(graph, bridge, amount)
    for in_sink in range(2):
        node = graph.heads[along_flow(graph, bridge, 1 - in_sink)]
        while graph.parents[node] != AT_TERMINAL:
            arc = graph.parents[node]
            forward = along_flow(graph, arc, 1 - in_sink)
            push_along(graph, forward, amount)
            if graph.residuals[forward] == 0:
                orphan_node(graph, node)
            node = graph.heads[arc]
        graph.excesses[node] += amount if in_sink else -amount
        if graph.excesses[node] == 0:
            orphan_node(graph, node)


@inlined
def rooted_depth(graph: FlowGraph, start: int) -> int:
    """How far a node is from its terminal, or -1 if an orphan lies between. The path remembers the answer."""
    node, depth = start, 0
    while graph.stamps[node] != graph.clock:
        arc = graph.parents[node]
        if arc == ORPHANED:
            return -1
        if arc == AT_TERMINAL:
            graph.stamps[node], graph.depths[node] = graph.clock, 1
        else:
            node, depth = graph.heads[arc], depth + 1
    depth += graph.depths[node]
    node, left = start, depth
    while graph.stamps[node] != graph.clock:
        graph.stamps[node], graph.depths[node] = graph.clock, left
        node, left = graph.heads[graph.parents[node]], left - 1
    return depth


@inlined
def adopt_orphan(graph: FlowGraph, node: int) -> None:
    in_sink, parent, least = graph.in_sink[node], IN_NO_TREE, graph.node_count + 1
    for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
        other = graph.heads[arc]
        is_kin = graph.in_sink[other] == in_sink and graph.parents[other] != IN_NO_TREE
        if is_kin and graph.residuals[along_flow(graph, arc, 1 - in_sink)] > 0:
            depth = rooted_depth(graph, other)
            if 0 <= depth < least:
                parent, least = arc, depth
    graph.parents[node] = parent
    if parent >= 0:
        graph.stamps[node], graph.depths[node] = graph.clock, least + 1
        return
    for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
        other = graph.heads[arc]
        if graph.in_sink[other] == in_sink and graph.parents[other] != IN_NO_TREE:
            if graph.residuals[along_flow(graph, arc, 1 - in_sink)] > 0:
                activate_node(graph, other)
            if graph.parents[other] == graph.sisters[arc]:
                orphan_node(graph, other)


@inlined
def plant_trees(graph: FlowGraph) -> None:
    """Paths of one arc are saturated first, since they need no trees. The sink's tree waits to be reached."""
    graph.first_active = graph.active_end = graph.first_orphan = graph.orphan_end = graph.clock = 0
    graph.flow = graph.flow_error = 0.0
    for node in range(graph.node_count):
        if graph.excesses[node] > 0:
            for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
                amount = max(min(graph.excesses[node], graph.residuals[arc], -graph.excesses[graph.heads[arc]]), 0.0)
                add_flow(graph, amount)
                push_along(graph, arc, amount)
                graph.excesses[node] -= amount
                graph.excesses[graph.heads[arc]] += amount
    for node in range(graph.node_count):
        graph.parents[node] = IN_NO_TREE if graph.excesses[node] == 0 else AT_TERMINAL
        graph.in_sink[node], graph.is_active[node] = graph.excesses[node] < 0, 0
        graph.stamps[node], graph.depths[node] = 0, 1
        if graph.excesses[node] > 0:
            activate_node(graph, node)


@inlined
def saturate(graph: FlowGraph) -> None:
    """Afterwards the source's tree is one side of a minimum cut. The flow is not finite if no cut is."""
    plant_trees(graph)
    while graph.first_active != graph.active_end and graph.flow < math.inf and not graph.must_stop:
        node = graph.actives[graph.first_active]
        bridge = -1 if graph.parents[node] == IN_NO_TREE else grow_tree(graph, node)
        if bridge < 0:
            graph.is_active[node], graph.first_active = 0, ring_next(graph, graph.first_active)
            continue
        graph.clock += 1
        augment_path(graph, bridge)
        while graph.first_orphan != graph.orphan_end:
            orphan = graph.orphans[graph.first_orphan]
            graph.first_orphan = ring_next(graph, graph.first_orphan)
            adopt_orphan(graph, orphan)


@inlined
def expansion_capacities(graph: FlowGraph) -> None:
    """A node on the source's side takes the label. A pair that is not submodular is overcharged for moving apart."""
    label, size, labels = graph.label, graph.label_count, graph.labels
    for node in range(graph.node_count):
        costs = graph.label_costs
        graph.excesses[node] = costs[labels[node] * graph.node_count + node] - costs[label * graph.node_count + node]
    for node in range(graph.node_count):
        for arc in range(graph.arc_starts[node], graph.arc_starts[node + 1]):
            if graph.arc_slots[arc] & 1:
                continue
            other, pair = graph.heads[arc], graph.arc_slots[arc] >> 1
            kept, taken = graph.table_starts[pair] + labels[node] * size, graph.table_starts[pair] + label * size
            weight, neither = graph.weights[pair], graph.entries[kept + labels[other]]
            first, second = graph.entries[taken + labels[other]] - neither, graph.entries[kept + label] - neither
            both = graph.entries[taken + label] - neither
            share = min(max(both / 2, both - second), first)  # of `both`, that this node pays
            graph.excesses[node] -= weight * share
            graph.excesses[other] -= weight * (both - share)
            graph.residuals[arc] = weight * (first - share)
            graph.residuals[graph.sisters[arc]] = weight * max(second - both + share, 0.0)


@native
def expand_label(graph: FlowGraph) -> int:
    """Gives the label to the set of nodes that gains most by it, and returns how many they are."""
    expansion_capacities(graph)
    saturate(graph)
    gain, moved = 0.0, 0
    for node in range(graph.node_count):
        gain += max(graph.excesses[node], 0.0)
    if gain > graph.least_gain + 1e-13 * graph.flow and not graph.must_stop:
        for node in range(graph.node_count):
            if graph.parents[node] != IN_NO_TREE and not graph.in_sink[node]:
                graph.labels[node], moved = graph.label, moved + 1
    return moved


def run_cut(address: int) -> int:
    saturate(flow_graph_at(address))
    return 0


def run_expansion(address: int) -> int:
    return expand_label(flow_graph_at(address))
