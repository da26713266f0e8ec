"""Multi-spin coding for parallel tempering. A word holds one site of 16 ladders at one temperature.

A bond is *broken* if it lowers the score. A site's chance to flip depends only on how many of its bonds are broken,
and on whether its field is, so logic on 16 words at once serves 256 replicas. If the couplings have many
sizes, each replica sums its bonds in float32 instead, eight replicas at a time.
"""

from typing import Any

from isaxc.kernels.native.chain import Ints, Shorts, Singles, chain_in_call, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import HAS_REAL_COUPLINGS
from isaxc.kernels.native.lanes import two_to_the
from isaxc.kernels.native.vectors import (
    as_singles,
    as_vector,
    clipped_singles,
    has_bits,
    load_vector,
    store_vector,
    whole_singles,
    zero_vector,
    zero_vectors,
)

# A program has its own model's values of these three.
SITE_BONDS = 6
MOST_BROKEN = 3  # a site with more flips no more readily
FIELD_CASES = 2  # or 1, if there are no fields

CHANCE_DIGITS = 48
DIGITS_AT_ONCE = 10  # these settle all 256 bits nearly four times in five
SITES_IN_A_SUM = 64  # float32 would lose digits in a longer one
SIGN_BITS = -0x7FFF_FFFF_8000_0000
FLIP_SITES = 0
SCORE_REPLICAS = 1
EXCHANGE_REPLICAS = 2


class Replicas:
    """A set bit is a spin of -1. The first and last rows are clear, and a field is a bond to the first."""

    task: int
    site_count: int
    lane_count: int  # the words of a row, for one group of ladders after another
    ladder_lanes: int  # those of one group: its temperatures, padded to a multiple of 16
    given_words: Shorts  # [row, lane]
    seeds: Ints
    bonds: Ints  # [site, bond]: twice the other row, plus 1 if the bond repels. The field's comes last.
    kinds: Ints  # [site]: its table of chances
    chances: Shorts  # [kind, 16 lanes, digit, field case, broken bonds, lane]: see `flip_chances`
    listed: Ints  # [bond, 2]: one row, and the other as in `bonds`
    list_starts: Ints  # of the bonds that share a counter, in fifteens
    counter_count: int
    moves: Shorts  # [3, lane]: the replicas that come from the next temperature, from the last one, and that flip
    words: Shorts
    broken: Shorts  # [counter, bit, lane]
    partner_starts: Ints  # of each site's. These and the rest are for real couplings.
    partners: Ints  # rows
    couplings: Singles
    fields: Singles
    exponents: Singles  # [16 lanes, odd lane, slope or offset, pair of lanes]: see `flip_exponents`
    sums: Singles  # [stretch of sites, bonds or fields, odd lane, bit, pair of lanes]


replicas_at = structure_at(Replicas)


@inlined
def broken_bond(words: Any, lanes: int, first: int, own: Any, bond: int) -> Any:
    return own ^ load_vector(words, (bond >> 1) * lanes + first) ^ -(bond & 1)


@inlined
def random_vector(stream: Any) -> Any:
    """Four streams of Doty-Humphrey's SFC64."""
    a, b, c, count = stream[0], stream[1], stream[2], stream[3]
    found = a + b + count
    stream[0], stream[1], stream[2], stream[3] = b ^ b >> 11, c + (c << 3), (c << 24 | c >> 40) + found, count + 1
    return found


@inlined
def chance_digit(chances: Any, at: int, at_least: Any) -> Any:
    digit = load_vector(chances, at)
    for count in range(1, MOST_BROKEN + 1):
        digit ^= at_least[count] & load_vector(chances, at + 16 * count)
    return digit


@inlined
def drawn_flips(stream: Any, chances: Any, at: int, at_least: Any, broken_field: Any) -> Any:
    """A random number is below a chance if the chance has a 1 at the first digit where the two differ."""
    flips, tied, first, last = zero_vector(), zero_vector() ^ -1, 0, DIGITS_AT_ONCE
    while last <= CHANCE_DIGITS and has_bits(tied):
        for place in range(first, last):
            start = at + 16 * place * FIELD_CASES * (MOST_BROKEN + 1)
            digit = chance_digit(chances, start, at_least)
            if FIELD_CASES > 1:
                digit ^= broken_field & chance_digit(chances, start + 16 * (MOST_BROKEN + 1), at_least)
            differs = tied & random_vector(stream)
            flips, tied = flips | differs & digit, tied ^ differs
        first, last = last, last + 2
    return flips


@inlined
def copy_and_seed(replicas: Replicas, stream: Any) -> None:
    for part in range(3):
        stream[part] = load_vector(replicas.seeds, 8 * part)
    for at in range(0, (replicas.site_count + 2) * replicas.lane_count, 16):
        store_vector(replicas.words, at, load_vector(replicas.given_words, at))


@native
def flip_by_counts(replicas: Replicas) -> None:
    """One Metropolis sweep."""
    words, bonds, lanes, stream = replicas.words, replicas.bonds, replicas.lane_count, zero_vectors()
    copy_and_seed(replicas, stream)
    table_size, ladder_lanes = 16 * CHANCE_DIGITS * FIELD_CASES * (MOST_BROKEN + 1), replicas.ladder_lanes
    for first in range(0, lanes, 16):
        lane = first % ladder_lanes
        for site in range(replicas.site_count):
            own, at_least = load_vector(words, (site + 1) * lanes + first), zero_vectors()
            at_least[0], start = zero_vector() ^ -1, site * (SITE_BONDS + 1)
            for bond in range(SITE_BONDS):
                broken = broken_bond(words, lanes, first, own, bonds[start + bond])
                for fewer in range(MOST_BROKEN):
                    at_least[MOST_BROKEN - fewer] |= at_least[MOST_BROKEN - fewer - 1] & broken
            broken_field = broken_bond(words, lanes, first, own, bonds[start + SITE_BONDS])
            table = (replicas.kinds[site] * ladder_lanes + lane) // 16 * table_size
            flips = drawn_flips(stream, replicas.chances, table, at_least, broken_field)
            store_vector(words, (site + 1) * lanes + first, own ^ flips)


@native
def count_broken(replicas: Replicas) -> None:
    """Fifteen bonds at a time are counted in four bits for each replica."""
    words, listed, lanes = replicas.given_words, replicas.listed, replicas.lane_count
    for first in range(0, lanes, 16):
        for counter in range(replicas.counter_count):
            totals = zero_vectors()
            for start in range(replicas.list_starts[counter], replicas.list_starts[counter + 1], 15):
                counts = zero_vectors()
                for bond in range(start, start + 15):
                    own = load_vector(words, listed[2 * bond] * lanes + first)
                    broken = broken_bond(words, lanes, first, own, listed[2 * bond + 1])
                    for bit in range(4):
                        counts[bit] += broken >> bit & 0x1111_1111_1111_1111
                for bit in range(16):
                    totals[bit] += counts[bit & 3] >> (bit & 12) & 0x000F_000F_000F_000F
            for bit in range(16):
                store_vector(replicas.broken, (16 * counter + bit) * lanes + first, totals[bit])


@inlined
def add_signed(sums: Any, differs: Any, weight: Any) -> None:
    """The weight, or minus it where two sites differ. `sums[k]` is for bit k of each of eight pairs of words."""
    if weight != 0:
        copies = as_vector(as_singles(zero_vector()) + weight)
        for bit in range(32):
            sums[bit] = as_vector(as_singles(sums[bit]) + as_singles(differs << 31 - bit & SIGN_BITS ^ copies))


@inlined
def add_site_bonds(replicas: Replicas, words: Any, first: int, site: int, sums: Any) -> None:
    own = load_vector(words, (site + 1) * replicas.lane_count + first)
    for bond in range(replicas.partner_starts[site], replicas.partner_starts[site + 1]):
        other = load_vector(words, replicas.partners[bond] * replicas.lane_count + first)
        add_signed(sums, own ^ other, replicas.couplings[bond])


@native
def flip_by_sums(replicas: Replicas) -> None:
    """One Metropolis sweep, with 31 random bits for each flip."""
    words, lanes, stream, zero = replicas.words, replicas.lane_count, zero_vectors(), as_singles(zero_vector())
    copy_and_seed(replicas, stream)
    for first in range(0, lanes, 16):
        table = 2 * (first % replicas.ladder_lanes)
        for site in range(replicas.site_count):
            own, sums, flips = load_vector(words, (site + 1) * lanes + first), zero_vectors(), zero_vector()
            add_site_bonds(replicas, words, first, site, sums)
            add_signed(sums, own, replicas.fields[site])
            for bit in range(32):
                slope = as_singles(load_vector(replicas.exponents, table + (bit & 16)))
                offset = as_singles(load_vector(replicas.exponents, table + (bit & 16) + 8))
                sums[bit] = as_vector(clipped_singles(as_singles(sums[bit]) * slope, zero - 64.0, zero) + offset)
            for bit in range(32):  # short loops let the processor work on several turns at once
                sums[bit] = as_vector(two_to_the(as_singles(sums[bit])) * 2.0**31)
            for bit in range(32):
                drawn = whole_singles(random_vector(stream) & ~SIGN_BITS) + 0.5
                flips |= (as_vector(drawn - as_singles(sums[bit])) & SIGN_BITS) >> 31 - bit
            store_vector(words, (site + 1) * lanes + first, own ^ flips)


@native
def sum_replica_terms(replicas: Replicas) -> None:
    """Each bond is summed from both of its ends."""
    words, lanes = replicas.given_words, replicas.lane_count
    for first in range(0, lanes, 16):
        for start in range(0, replicas.site_count, SITES_IN_A_SUM):
            bonds, fields, row = zero_vectors(), zero_vectors(), start // SITES_IN_A_SUM * 64
            for site in range(start, min(start + SITES_IN_A_SUM, replicas.site_count)):
                add_site_bonds(replicas, words, first, site, bonds)
                add_signed(fields, load_vector(words, (site + 1) * lanes + first), replicas.fields[site])
            for bit in range(32):
                store_vector(replicas.sums, ((row + bit) * lanes + first) // 2, bonds[bit])
                store_vector(replicas.sums, ((row + 32 + bit) * lanes + first) // 2, fields[bit])


@native
def exchange_replicas(replicas: Replicas) -> None:
    given, words, lanes = replicas.given_words, replicas.words, replicas.lane_count
    for first in range(0, lanes, 16):
        from_next, from_last = load_vector(replicas.moves, first), load_vector(replicas.moves, lanes + first)
        flips, end = load_vector(replicas.moves, 2 * lanes + first), (replicas.site_count + 1) * lanes + first
        for at in range(lanes + first, end, lanes):
            own = load_vector(given, at)
            change = (own ^ load_vector(given, at + 1)) & from_next | (own ^ load_vector(given, at - 1)) & from_last
            store_vector(words, at, own ^ change ^ flips)
        store_vector(words, first, zero_vector())
        store_vector(words, end, zero_vector())


def run_replicas(call: int) -> int:
    address = chain_in_call(call)
    if address:
        replicas = replicas_at(address)
        if replicas.task == FLIP_SITES:
            if HAS_REAL_COUPLINGS:
                flip_by_sums(replicas)
            else:
                flip_by_counts(replicas)
        if replicas.task == SCORE_REPLICAS:
            if HAS_REAL_COUPLINGS:
                sum_replica_terms(replicas)
            else:
                count_broken(replicas)
        if replicas.task == EXCHANGE_REPLICAS:
            exchange_replicas(replicas)
    return 0
