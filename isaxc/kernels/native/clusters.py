"""Cluster moves on any graph: Swendsen and Wang's (1987), and Wolff's (1989) with his embedding.

A *mirror* is an involution of the values that changes no pair table if both sites take it. Whether each site takes it
is then an Ising spin, and the clusters are those of that Ising model.
"""

import math

import numpy as np

from isaxc.kernels.native.chain import Floats, Ints, chain_in_call, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import HAS_FEW_COUPLINGS, HAS_TRIANGLES
from isaxc.kernels.native.random import next_below, next_uniform

QUANTILES = 1024
EXPONENTIAL_QUANTILES = np.append(-np.log1p(-np.arange(QUANTILES) / QUANTILES), np.inf)


class Clusters:
    """Some chains of one variable, with its bonds. A *link* is a bond as one of its two sites sees it."""

    site_count: int
    value_count: int
    mirror_count: int
    mirrors: Ints  # [mirror, value]
    link_starts: Ints  # by site, with earlier neighbours first
    link_sites: Ints
    link_kinds: Ints  # twice the place of its coupling, and one more at the bond's second site
    kind_tables: Ints  # where the table of [own value, neighbour's value] starts
    pair_tables: Floats
    coupling_count: int
    couplings: Floats
    fields: Floats  # [site, value]
    field_stride: int  # 0 if all sites have the same field
    rounds: int
    seed_count: int  # of a round of Wolff's
    wolff_share: float  # of the rounds
    chain_count: int
    seeds: Ints  # two words for each chain
    betas: Floats
    given_values: Ints
    new_values: Ints
    values: Ints
    weights: Floats  # the couplings times beta
    is_free: Ints  # whether a site may still be mirrored in this round
    members: Ints  # of the present cluster, or else all roots
    reached: Ints
    roots: Ints
    gains: Floats  # of mirroring each root's cluster
    beta: float
    counter: int  # of the chain's random stream
    if HAS_FEW_COUPLINGS:
        kind_count: int
        chances: Floats  # [kind, own value, neighbour's value]: that a bond holds, for this round's mirror
    if HAS_TRIANGLES:
        side_count: int  # three for each triangle, so a bond may be two sides
        side_ends: Ints
        side_couplings: Ints
        across: Ints  # the other side that each side's bond is, or -1 on a border
        border_count: int
        border: Ints
        link_sides: Ints  # or -1
        worm_count: int  # in a round
        longest_worm: int
        toggles: Floats  # what toggling each side would add to its triangle's log weight
        is_cut: Ints  # whether it was toggled


clusters_at = structure_at(Clusters)


@inlined
def is_joined(graph: Clusters, strength: float) -> bool:
    """True with probability 1 - exp(-strength). A table settles nearly all cases, with no branch to mispredict."""
    quantile = next_below(graph, QUANTILES)
    is_above = bool(strength >= EXPONENTIAL_QUANTILES[quantile + 1])
    if is_above != (strength > EXPONENTIAL_QUANTILES[quantile]):
        return bool(next_uniform(graph) < -QUANTILES * math.expm1(-strength) - quantile)
    return is_above


@inlined
def bond_strength(graph: Clusters, kind: int, value: int, other: int, mirror: int) -> float:
    """What the log weight would lose if only the end with `value` were mirrored."""
    column, size, mirrored = graph.kind_tables[kind] + other, graph.value_count, graph.mirrors[mirror + value]
    loss = graph.pair_tables[column + value * size] - graph.pair_tables[column + mirrored * size]
    return float(graph.weights[kind >> 1] * loss)


@inlined
def tabulate_chances(graph: Clusters, mirror: int) -> None:
    size = graph.value_count
    for k in range(graph.kind_count * size * size):
        strength = bond_strength(graph, k // (size * size), k // size % size, k % size, mirror)
        graph.chances[k] = -math.expm1(-strength) if strength > 0 else 0.0


@inlined
def link_holds(graph: Clusters, link: int, value: int, mirror: int) -> bool:
    kind, other = graph.link_kinds[link], graph.values[graph.link_sites[link]]
    if HAS_FEW_COUPLINGS:
        return bool(next_uniform(graph) < graph.chances[(kind * graph.value_count + value) * graph.value_count + other])
    return is_joined(graph, bond_strength(graph, kind, value, other, mirror))


@inlined
def free_links(graph: Clusters, first: int, end: int) -> int:
    """Lists in `reached` the links from some members to free sites, each with its member's value."""
    count = 0
    for member in range(first, end):
        site = graph.members[member]
        value = graph.values[site]
        for link in range(graph.link_starts[site], graph.link_starts[site + 1]):
            graph.reached[count], graph.reached[count + 1] = link, value
            count += 2 * graph.is_free[graph.link_sites[link]]
    return count


@inlined
def grow_cluster(graph: Clusters, seed: int, mirror: int) -> int:
    """Lists the seed's cluster in `members`, layer by layer, and returns its size. No step branches on a draw."""
    members, is_free, reached = graph.members, graph.is_free, graph.reached
    members[0], is_free[seed], done, size = seed, 0, 0, 1
    while done < size:
        count, done = free_links(graph, done, size), size
        for k in range(0, count, 2):
            other = graph.link_sites[reached[k]]
            is_new = is_free[other] & link_holds(graph, reached[k], reached[k + 1], mirror)
            is_free[other], members[size] = is_free[other] - is_new, other
            size += is_new
    return size


@native
def wolff_round(graph: Clusters, mirror: int) -> None:
    """Mirrors the clusters of a few random sites. They do not depend on the values, so it needs no test."""
    for site in range(graph.site_count):
        graph.is_free[site] = 1
    for _ in range(graph.seed_count):
        seed = next_below(graph, graph.site_count)
        if graph.is_free[seed]:
            for k in range(grow_cluster(graph, seed, mirror)):
                graph.values[graph.members[k]] = graph.mirrors[mirror + graph.values[graph.members[k]]]


@inlined
def unite(roots: Ints, first: int, second: int) -> None:
    """Rem's union and find, with splicing. A site's parent is never later than itself."""
    while roots[first] != roots[second]:
        is_later = roots[first] > roots[second]
        first, second = first if is_later else second, second if is_later else first
        parent, roots[first] = roots[first], roots[second]
        if parent == first:
            return
        first = parent


@inlined
def find_clusters(graph: Clusters, mirror: int) -> None:
    """Draws every bond once, and gives each site the first of its cluster as its root.

    As in Hoshen and Kopelman's labelling, a site takes the label of an earlier neighbour, so few labels need uniting.
    """
    roots, reached, count = graph.roots, graph.reached, 0
    for site in range(graph.site_count):
        own, value = site, graph.values[site]
        for link in range(graph.link_starts[site], graph.link_starts[site + 1]):
            if graph.link_sites[link] >= site:
                break
            other, holds = roots[graph.link_sites[link]], link_holds(graph, link, value, mirror)
            own += (other - own) * (holds & (own == site))
            reached[count], reached[count + 1] = own, other
            count += 2 * (holds & (own != other))
        roots[site] = own
    for k in range(0, count, 2):
        unite(roots, reached[k], reached[k + 1])
    for site in range(graph.site_count):
        roots[site] = roots[roots[site]]


@native
def swendsen_wang_round(graph: Clusters, mirror: int) -> None:
    """Mirrors each cluster or not, with the odds that the fields give it. A barred value is barred at any beta."""
    find_clusters(graph, mirror)
    roots, gains, values, count = graph.roots, graph.gains, graph.values, 0
    for site in range(graph.site_count):
        gains[site], graph.members[count] = 0.0, site
        count += roots[site] == site
    for site in range(graph.site_count):
        first = site * graph.field_stride
        gains[roots[site]] += (
            graph.fields[first + graph.mirrors[mirror + values[site]]] - graph.fields[first + values[site]]
        )
    for k in range(count):
        gain = gains[graph.members[k]]
        odds = 1.0 if gain == 0 else math.exp(-graph.beta * gain if abs(gain) < np.inf else -gain)
        graph.is_free[graph.members[k]] = next_uniform(graph) * (1 + odds) < 1
    for site in range(graph.site_count):
        values[site] += graph.is_free[roots[site]] * (graph.mirrors[mirror + values[site]] - values[site])


@inlined
def leave_triangle(graph: Clusters, entered: int) -> int:
    """The side to toggle after this one, by Metropolised Gibbs sampling. It is the same side if the worm bounces."""
    base, logs = entered - entered % 3, graph.toggles
    side, other = base + (entered + 1) % 3, base + (entered + 2) % 3
    top = max(logs[entered], max(logs[side], logs[other]))
    back, chosen, spare = math.exp(logs[entered] - top), math.exp(logs[side] - top), math.exp(logs[other] - top)
    if not next_uniform(graph) * (chosen + spare) < chosen:
        side, chosen, spare = other, spare, chosen
    return side if chosen >= back or next_uniform(graph) * (back + spare) < chosen + spare else entered


@inlined
def run_dual_worm(graph: Clusters) -> bool:
    """Toggles the bonds along a directed loop of the dual lattice. False if it grew too long, as its reverse would."""
    start = side = next_below(graph, graph.side_count)
    for _ in range(graph.longest_worm):
        graph.toggles[side], graph.is_cut[side] = -graph.toggles[side], 1 - graph.is_cut[side]
        side = leave_triangle(graph, side)
        graph.toggles[side], graph.is_cut[side] = -graph.toggles[side], 1 - graph.is_cut[side]
        if side == start or graph.across[side] == start or max(graph.across[side], graph.across[start]) < 0:
            return True
        # All that lies beyond the borders is one face.
        side = graph.across[side] if graph.across[side] >= 0 else graph.border[next_below(graph, graph.border_count)]
    return False


@inlined
def find_enclosed(graph: Clusters) -> bool:
    """Gives each site 0 or 1 in `roots`, so that just the cut bonds differ. One loop round a torus forbids that."""
    parities, members = graph.roots, graph.members
    for site in range(graph.site_count):
        parities[site] = -1
    for seed in range(graph.site_count):
        members[0], done, size, parities[seed] = seed, 0, int(parities[seed] < 0), max(parities[seed], 0)
        while done < size:
            site, done = members[done], done + 1
            for link in range(graph.link_starts[site], graph.link_starts[site + 1]):
                other, side = graph.link_sites[link], graph.link_sides[link]
                parity = parities[site] ^ (graph.is_cut[side] if side >= 0 else 0)
                if parities[other] < 0:
                    parities[other], members[size], size = parity, other, size + 1
                elif parities[other] != parity:
                    return False
    return True


@native
def worm_round(graph: Clusters) -> None:
    """Flips the two-valued sites that some worms enclose, as Wang, De Sterck and Melko (2012) do.

    Frustration does not hinder it. Two worms round a torus change the winding, which no small cluster can.
    """
    for side in range(graph.side_count):
        is_equal = graph.values[graph.side_ends[2 * side]] == graph.values[graph.side_ends[2 * side + 1]]
        share = graph.weights[graph.side_couplings[side]] * (1 if graph.across[side] >= 0 else 2)
        graph.toggles[side], graph.is_cut[side] = share * (1 - 2 * is_equal), 0
    for _ in range(graph.worm_count):
        if not run_dual_worm(graph):
            return
    if find_enclosed(graph):
        gain = 0.0
        for site in range(graph.site_count):
            first, value = site * graph.field_stride, graph.values[site]
            gain += graph.fields[first + 1 - value] - graph.fields[first + value] if graph.roots[site] else 0.0
        if gain >= 0 or (gain > -np.inf and next_uniform(graph) < math.exp(graph.beta * gain)):
            for site in range(graph.site_count):
                graph.values[site] ^= graph.roots[site]


@inlined
def mirror_clusters(graph: Clusters) -> None:
    if HAS_TRIANGLES and graph.side_count > 0:
        worm_round(graph)
        return
    mirror = next_below(graph, graph.mirror_count) * graph.value_count
    if HAS_FEW_COUPLINGS:
        tabulate_chances(graph, mirror)
    if next_uniform(graph) < graph.wolff_share:
        wolff_round(graph, mirror)
    else:
        swendsen_wang_round(graph, mirror)


def run_clusters(address: int) -> int:
    """Moves one chain after another. XLA calls this directly."""
    address = chain_in_call(address)
    if address == 0:
        return 0
    graph = clusters_at(address)
    for number in range(graph.chain_count):
        first, graph.beta = number * graph.site_count, graph.betas[number]
        graph.counter = np.int64(graph.seeds[2 * number]) << 32 ^ graph.seeds[2 * number + 1] & 0xFFFFFFFF
        for site in range(graph.site_count):
            graph.values[site] = graph.given_values[first + site]
        for bond in range(graph.coupling_count):
            graph.weights[bond] = graph.beta * graph.couplings[bond]
        for _ in range(graph.rounds):
            mirror_clusters(graph)
        for site in range(graph.site_count):
            graph.new_values[first + site] = graph.values[site]
    return 0
