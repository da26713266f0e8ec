"""Kolmogorov's sequential tree-reweighted messages (TRW-S, 2006), and their form for larger terms (SRMP, 2015).

A message moves cost from a site into one of its terms, which leaves the cost of every assignment as it was. After a
pass each term's least cost is 0, so the sum of the sites' least costs is a lower bound.
"""

import math

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native


class MessageGraph:
    """A *slot* is one site's place in one term."""

    site_count: int
    widest: int
    sizes: Ints
    unary: Floats  # [site, value], and infinite once a value has been ruled out
    scope_starts: Ints  # the first slot of each term
    scopes: Ints
    strides: Ints
    weights: Floats
    table_starts: Ints
    entries: Floats
    largest: Floats  # each term's greatest cost
    is_potts: Ints
    first_sites: Ints
    last_sites: Ints
    site_starts: Ints
    site_slots: Ints
    slot_terms: Ints
    message_starts: Ints
    messages: Floats
    least_costs: Floats  # of each site
    decodes: int  # whether the forward pass reads off `values`
    values: Ints
    beliefs: Floats  # the next three are for one site or term at a time
    minima: Floats
    digits: Ints
    allowance: float  # if not negative, rule out the values that would raise the bound by this much


message_graph_at = structure_at(MessageGraph)


@inlined
def lesser(first: float, second: float) -> float:
    """One instruction, whereas `min` also looks for NaN."""
    return first if first < second else second


@inlined
def least_of(numbers: Floats, start: int, count: int) -> float:
    """Two running minima, so that each comparison need not wait for the one before."""
    even = odd = numbers[start + count - 1]
    for k in range(count >> 1):
        even, odd = lesser(numbers[start + 2 * k], even), lesser(numbers[start + 2 * k + 1], odd)
    return lesser(even, odd)


@inlined
def lower_minima(graph: MessageGraph, slot: int, row: int, message: float) -> None:
    """By one row of the table, along this slot's values."""
    minima, entries = graph.minima, graph.entries
    weight, stride = graph.weights[graph.slot_terms[slot]], graph.strides[slot]
    for value in range(graph.sizes[graph.scopes[slot]]):
        minima[value] = lesser(message + weight * entries[row + value * stride], minima[value])


@inlined
def pair_minima(graph: MessageGraph, term: int, slot: int, size: int) -> None:
    other, messages, minima = 2 * graph.scope_starts[term] + 1 - slot, graph.messages, graph.minima
    theirs, count = graph.message_starts[other], graph.sizes[graph.scopes[other]]
    most = least_of(messages, theirs, count) + graph.largest[term]
    for value in range(size):
        minima[value] = most
    for value in range(count):
        if messages[theirs + value] < most:
            lower_minima(graph, slot, graph.table_starts[term] + value * graph.strides[other], messages[theirs + value])


@inlined
def table_minima(graph: MessageGraph, term: int, slot: int, size: int) -> None:
    first, end = graph.scope_starts[term], graph.scope_starts[term + 1]
    for value in range(size):
        graph.minima[value] = math.inf
    while True:
        message, row = 0.0, graph.table_starts[term]
        for other in range(first, end):
            if other != slot:
                message += graph.messages[graph.message_starts[other] + graph.digits[other - first]]
                row += graph.digits[other - first] * graph.strides[other]
        if message < math.inf:
            lower_minima(graph, slot, row, message)
        for other in range(first, end + 1):  # the next values of the other sites, which end where they began
            if other == end:
                return
            if other != slot:
                graph.digits[other - first] += 1
                if graph.digits[other - first] < graph.sizes[graph.scopes[other]]:
                    break
                graph.digits[other - first] = 0


@native
def slot_minima(graph: MessageGraph, slot: int) -> None:
    """The least cost of a term with the other sites' messages, for each value of this slot's site."""
    term, size = graph.slot_terms[slot], graph.sizes[graph.scopes[slot]]
    if graph.scope_starts[term + 1] - graph.scope_starts[term] == 2:
        pair_minima(graph, term, slot, size)
    else:
        table_minima(graph, term, slot, size)


@native
def rule_out(graph: MessageGraph, site: int, value: int) -> None:
    graph.unary[site * graph.widest + value] = graph.beliefs[value] = math.inf
    for k in range(graph.site_starts[site], graph.site_starts[site + 1]):
        graph.messages[graph.message_starts[graph.site_slots[k]] + value] = math.inf


@inlined
def decode_site(graph: MessageGraph, site: int) -> None:
    """Its best value, given those of the earlier sites."""
    size, costs, beliefs = graph.sizes[site], graph.minima, graph.beliefs
    messages, entries = graph.messages, graph.entries
    for value in range(size):
        costs[value] = beliefs[value]
    for k in range(graph.site_starts[site], graph.site_starts[site + 1]):
        slot = graph.site_slots[k]
        term, own = graph.slot_terms[slot], graph.message_starts[slot]
        if graph.last_sites[term] == site:
            row, weight, stride = graph.table_starts[term], graph.weights[term], graph.strides[slot]
            for other in range(graph.scope_starts[term], graph.scope_starts[term + 1]):
                row += graph.values[graph.scopes[other]] * graph.strides[other] * (other != slot)
            for value in range(size):
                costs[value] += messages[own + value] + weight * entries[row + value * stride]
    least = least_of(costs, 0, size)
    for value in range(size):
        if costs[value] == least and beliefs[value] < math.inf:
            graph.values[site] = value
            return


@native
def visit_site(graph: MessageGraph, site: int, is_forward: int) -> None:
    """Takes what it can from the terms of sites already visited, and shares its belief among those of the rest."""
    size, first, end, onward = graph.sizes[site], graph.site_starts[site], graph.site_starts[site + 1], 0
    starts, ends = (graph.first_sites, graph.last_sites) if is_forward else (graph.last_sites, graph.first_sites)
    messages, beliefs, minima = graph.messages, graph.beliefs, graph.minima
    for value in range(size):
        beliefs[value] = graph.unary[site * graph.widest + value]
    for k in range(first, end):
        slot = graph.site_slots[k]
        term, own = graph.slot_terms[slot], graph.message_starts[slot]
        onward += ends[term] != site
        if starts[term] == site:
            for value in range(size):
                beliefs[value] -= messages[own + value]
        elif graph.is_potts[term]:
            theirs = graph.message_starts[2 * graph.scope_starts[term] + 1 - slot]
            most = least_of(messages, theirs, size) + graph.largest[term]
            for value in range(size):
                cost = lesser(messages[theirs + value], most)
                messages[own + value], beliefs[value] = -cost, beliefs[value] + cost
        else:
            slot_minima(graph, slot)
            for value in range(size):
                messages[own + value], beliefs[value] = -minima[value], beliefs[value] + minima[value]
    for value in range(size):
        if not beliefs[value] < math.inf:
            rule_out(graph, site, value)
    graph.least_costs[site] = least = least_of(beliefs, 0, size)
    if is_forward and graph.decodes:
        decode_site(graph, site)
    share = 1 / max(onward, end - first - onward, 1)
    for k in range(first, end):
        slot = graph.site_slots[k]
        if ends[graph.slot_terms[slot]] != site and least < math.inf:
            own = graph.message_starts[slot]
            for value in range(size):
                messages[own + value] += share * (beliefs[value] - least)


@native
def prune_site(graph: MessageGraph, site: int) -> None:
    size, beliefs, minima = graph.sizes[site], graph.beliefs, graph.minima
    for value in range(size):
        beliefs[value] = graph.unary[site * graph.widest + value]
    for k in range(graph.site_starts[site], graph.site_starts[site + 1]):
        slot_minima(graph, graph.site_slots[k])
        for value in range(size):
            beliefs[value] += minima[value]
    for value in range(size):
        if beliefs[value] - graph.least_costs[site] >= graph.allowance:
            rule_out(graph, site, value)


def run_messages(address: int) -> int:
    """A pass backward, and then one forward."""
    graph = message_graph_at(address)
    if graph.allowance >= 0:
        for site in range(graph.site_count):
            prune_site(graph, site)
    for is_forward in range(2):
        for step in range(graph.site_count):
            visit_site(graph, step if is_forward else graph.site_count - 1 - step, is_forward)
    return 0
