"""Two sites of one rule changed at once, which keeps a count, a parity or a permutation as no single change can."""

from isaxc.kernels.native.chain import Chain
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import (
    HAS_AGREEMENTS,
    HAS_MANY_VALUES,
    HAS_PAIR_RULES,
    HAS_PAIR_TABLES,
    HAS_SHIFTS,
    SEARCHES,
    SWAPS_KEEP_TOTALS,
)
from isaxc.kernels.native.random import is_below, is_hopeless, log_weight_change, next_below, next_uniform
from isaxc.kernels.native.scores import RECENT, displace, local_effect, reassess, settle, update_neighbours


@inlined
def mutual_effect(chain: Chain, first: int, second: int, new_a: int, new_b: int) -> tuple[float, float]:
    """What the local scores of two sites miss, since each takes the other to stay as it is."""
    a, b, gain, harm = chain.values[first], chain.values[second], 0.0, 0.0
    low, end = chain.link_starts[first] + 0, chain.link_starts[first + 1]
    span = end - low
    while span > 8:
        low += span // 2 if chain.link_sites[low + span // 2] < second else 0
        span -= span // 2
    for link in range(low, end):
        if chain.link_sites[link] == second:
            if HAS_AGREEMENTS:
                change = 1.0 * (new_a == new_b) - (new_a == b) - (a == new_b) + (a == b)
            if HAS_PAIR_TABLES and chain.link_tables[link] >= 0:
                size = chain.cells[second + 1] - chain.cells[second]
                old, new = chain.link_tables[link] + a * size, chain.link_tables[link] + new_a * size
                change = chain.numbers[new + new_b] - chain.numbers[new + b]
                change -= chain.numbers[old + new_b] - chain.numbers[old + b]
            if HAS_PAIR_RULES and chain.link_cells[link] >= chain.cell_count:
                harm += change
                continue
            gain += chain.link_weights[link] * change
        elif end - low > 8 and chain.link_sites[link] > second:
            break
    if SEARCHES and HAS_PAIR_RULES:
        harm *= chain.weights[chain.term_count]
    return gain, harm


@native
def try_values(chain: Chain, first: int, second: int, new_a: int, new_b: int) -> tuple[float, float]:
    a, b = chain.values[first], chain.values[second]
    displace(chain, first, new_a)
    displace(chain, second, new_b)
    (gain, harm), (more, worse) = reassess(chain, first, a), reassess(chain, second, b)
    return gain + more, harm + worse


@inlined
def try_exchange(chain: Chain, first: int, second: int, new_a: int, new_b: int) -> bool:
    a, b = chain.values[first] + 0, chain.values[second] + 0
    if new_a == a or first == second or chain.fixed[first] or chain.fixed[second]:
        return False
    (gain, harm), (more, worse) = local_effect(chain, first, new_a), local_effect(chain, second, new_b)
    gain, harm = gain + more, harm + worse
    if HAS_AGREEMENTS or HAS_PAIR_TABLES:
        more, worse = mutual_effect(chain, first, second, new_a, new_b)
        gain, harm = gain + more, harm + worse
    point = next_uniform(chain)
    if not SWAPS_KEEP_TOTALS:
        if is_hopeless(chain, point, gain):
            return False
        more, worse = try_values(chain, first, second, new_a, new_b)
        gain, harm = gain + more, harm + worse
    if is_below(point, log_weight_change(chain, gain, harm)):
        chain.values[first], chain.values[second] = new_a, new_b
        update_neighbours(chain, first, a, new_a)
        update_neighbours(chain, second, b, new_b)
        settle(chain, gain, harm)
        return True
    if not SWAPS_KEEP_TOTALS:
        try_values(chain, first, second, a, b)
    return False


@inlined
def sort_partners(chain: Chain) -> None:
    """Each rule's sites at 0 go first, and `zero_counts` says how many they are."""
    start = 0
    while start < chain.partner_count:
        low = high = start + chain.partner_counts[start]
        zeros = 0
        for entry in range(start, high):
            site = chain.partners[entry]
            chain.sorted_partners[start + zeros] = chain.sorted_partners[low - 1] = site
            zeros, low = zeros + 1 - chain.values[site], low - chain.values[site]
        chain.zero_counts[start], start = zeros, high


@native
def exchange(chain: Chain, count: int) -> None:
    """Swaps two sites' values or, where a rule needs it, moves an amount between them or shifts each at random."""
    if SWAPS_KEEP_TOTALS and not HAS_MANY_VALUES:
        sort_partners(chain)
    for number in range(count):
        entry = next_below(chain, chain.partner_count)
        start, members = chain.partner_starts[entry], chain.partner_counts[entry]
        # A site may draw itself, or moves that all succeeded would make the chain periodic.
        if SWAPS_KEEP_TOTALS and not HAS_MANY_VALUES:
            # A 0 and a 1, which keeps the number of each, so that no try is wasted.
            zeros = chain.zero_counts[start]
            entry, other = (
                start + next_below(chain, max(zeros, 1)),
                start + zeros + next_below(chain, members - zeros + 1),
            )
            first, second = (
                chain.sorted_partners[entry],
                chain.sorted_partners[other if other < start + members else entry],
            )
        else:
            first, second = chain.partners[entry], chain.partners[start + next_below(chain, members)]
        if SEARCHES and not (HAS_MANY_VALUES or SWAPS_KEEP_TOTALS) and number % 4:
            # Most sites soon settle for good, so those that are still in doubt get most of the tries.
            first, second = chain.recent[next_below(chain, RECENT)], chain.recent[next_below(chain, RECENT)]
        new_b, new_a = chain.values[first] + 0, chain.values[second] + 0
        if not SWAPS_KEEP_TOTALS:
            size = chain.cells[first + 1] - chain.cells[first]
            if size != chain.cells[second + 1] - chain.cells[second]:  # as in a UAI file
                continue
        if HAS_SHIFTS:
            kind = next_below(chain, 4)
            if kind == 0 or (kind == 1 and size > 2):
                up = 1 + next_below(chain, size - 1)
                down = size - up if kind else 1 + next_below(chain, size - 1)
                new_a, new_b = (new_b + up) % size, (new_a + down) % size
        if SWAPS_KEEP_TOTALS and not HAS_MANY_VALUES:
            if try_exchange(chain, first, second, new_a, new_b):
                chain.sorted_partners[entry], chain.sorted_partners[other] = second, first
        else:
            try_exchange(chain, first, second, new_a, new_b)


@native
def exchange_neighbours(chain: Chain, count: int) -> None:
    """Kawasaki's swaps. Where sites are crowded, a value can often hop when it could land nowhere far away."""
    for _ in range(count):
        pair = 2 * next_below(chain, chain.neighbour_count)
        first, second = chain.neighbours[pair] + 0, chain.neighbours[pair + 1] + 0
        try_exchange(chain, first, second, chain.values[second], chain.values[first])
