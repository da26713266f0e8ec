"""Gibbs sweeps of one variable whose terms each read a few sites. Sites go one at a time, with a chain in each lane."""

from typing import Any

import numpy as np

from isaxc.kernels.native.chain import Bytes, Ints, Singles, chain_in_call, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import HAS_MANY_VALUES, HAS_PAIR_TABLES
from isaxc.kernels.native.lanes import (
    LANES,
    bits_of_singles,
    bytes_as_ints,
    ints_as_bytes,
    ints_as_singles,
    lane_count,
    lanes_at,
    lanes_where,
    logistic_variates,
    multiply_add,
    narrow_zeros,
    next_words,
    picked_lanes,
    rounded_to_zero,
    row_at,
    set_lanes,
    set_row,
    singles_of_bits,
    stacked_rows,
    stacked_words,
    truths_as_ints,
    two_to_the,
    zero_lanes,
)

# A program has its own model's values of these.
SITE_VALUES = 2
OTHER_SITES = 1  # of the widest term
TABLE_WIDTH = 2  # the ways in which those sites can be set
LOW_CODE = -1  # of a spin or a bit

WIDE_LANES = 16  # float32s in a line of the cache
VISITS_AT_ONCE = 64  # their random numbers are made in a loop of their own, whose turns the processor can overlap
wide_zeros = zero_lanes(WIDE_LANES)


class LaneSweep:
    """Each *visit* redraws one site of every chain, and has its own list of terms."""

    visit_count: int
    chain_count: int  # a multiple of the lanes
    row_count: int
    given_codes: Bytes  # [row, chain]. A site is a row, and one more row stands in for sites that a term lacks.
    seeds: Ints  # [4, chain]
    slopes: Singles  # [chain]: what turns a score into a power of 2
    visited: Ints  # [visit]: its row
    fields: Singles  # [visit], or [visit, value] with many values
    term_starts: Ints
    other_rows: Ints  # [term, other site]
    coefficients: Singles  # [term]
    table_starts: Ints  # [term]
    tables: Singles  # each is [value of the visited site, value of each other one]
    codes: Bytes
    random: Ints
    values: Singles  # [row, lane], for some of the chains


lane_sweep_at = structure_at(LaneSweep)


@native
def redraw_two_values(sweep: LaneSweep, first: int, zeros: Any) -> None:
    """A sweep of as many chains as `zeros` has lanes. A site becomes 1 if its log odds pass a logistic variate."""
    values, chains, variates, random = sweep.values, sweep.chain_count, stacked_rows(), stacked_words()
    others, width, slopes, ones = sweep.other_rows, lane_count(zeros), lanes_at(sweep.slopes, first, zeros), zeros + 1
    for word in range(4):
        set_lanes(random, word * width, lanes_at(sweep.seeds, word * chains + first, zeros))
    for row in range(sweep.row_count):
        set_lanes(values, row * width, ints_as_singles(lanes_at(sweep.given_codes, row * chains + first, zeros)))
    for start in range(0, sweep.visit_count, VISITS_AT_ONCE):
        for k in range(VISITS_AT_ONCE):
            set_lanes(variates, k * width, singles_of_bits(next_words(random, 0, width, zeros)))
        for k in range(VISITS_AT_ONCE):
            set_lanes(variates, k * width, logistic_variates(bits_of_singles(lanes_at(variates, k * width, zeros))))
        for visit in range(start, min(start + VISITS_AT_ONCE, sweep.visit_count)):
            field = zeros + sweep.fields[visit]
            for term in range(np.int64(sweep.term_starts[visit]), np.int64(sweep.term_starts[visit + 1])):
                product = lanes_at(values, others[OTHER_SITES * term] * width, zeros)
                for other in range(1, OTHER_SITES):
                    product *= lanes_at(values, others[OTHER_SITES * term + other] * width, zeros)
                field = multiply_add(product, sweep.coefficients[term], field)
            is_high = field * slopes > lanes_at(variates, (visit - start) * width, zeros)
            set_lanes(values, sweep.visited[visit] * width, lanes_where(is_high, ones, LOW_CODE))
    for row in range(sweep.row_count):
        codes = rounded_to_zero(lanes_at(values, row * width, zeros))
        set_lanes(sweep.codes, row * chains + first, ints_as_bytes(codes))


@inlined
def other_codes(sweep: LaneSweep, term: int, other: int, first: int) -> Any:
    row = sweep.other_rows[OTHER_SITES * term + other]
    return bytes_as_ints(lanes_at(sweep.codes, row * sweep.chain_count + first, narrow_zeros()))


@inlined
def add_term(sweep: LaneSweep, term: int, first: int, scores: Any) -> None:
    """To each chain's score of each value."""
    places, coefficient, zeros = other_codes(sweep, term, 0, first), sweep.coefficients[term], narrow_zeros()
    if HAS_PAIR_TABLES:
        for other in range(1, OTHER_SITES):
            places = places * SITE_VALUES + other_codes(sweep, term, other, first)
        lanes = places & LANES - 1
        for value in range(SITE_VALUES):
            at = sweep.table_starts[term] + TABLE_WIDTH * value
            entries = picked_lanes(lanes_at(sweep.tables, at, zeros), lanes)
            for place in range(LANES, TABLE_WIDTH, LANES):
                later = picked_lanes(lanes_at(sweep.tables, at + place, zeros), lanes)
                entries = lanes_where(places < place, entries, later)
            set_row(scores, value, multiply_add(entries, coefficient, row_at(scores, value)))
    else:
        for value in range(SITE_VALUES):
            set_row(scores, value, row_at(scores, value) + lanes_where(places == value, zeros + coefficient, 0))


@inlined
def drawn_values(scores: Any, slopes: Any, words: Any) -> Any:
    top, total = row_at(scores, 0), narrow_zeros()
    for value in range(1, SITE_VALUES):
        top = lanes_where(top > row_at(scores, value), top, row_at(scores, value))
    for value in range(SITE_VALUES):
        power = (row_at(scores, value) - top) * slopes
        total += lanes_where(power > -92, two_to_the(power), 0)  # no random number could resolve less
        set_row(scores, value, total)
    points, drawn = multiply_add(ints_as_singles(words >> 9), 2.0**-23, 2.0**-24) * total, words & 0
    for value in range(SITE_VALUES - 1):
        drawn += truths_as_ints(row_at(scores, value) < points)
    return ints_as_bytes(drawn)


@native
def redraw_many_values(sweep: LaneSweep) -> None:
    """All chains visit a site together, so that its tables are fetched once."""
    chains, scores, zeros = sweep.chain_count, stacked_rows(), narrow_zeros()
    for at in range(0, sweep.row_count * chains, LANES):
        set_lanes(sweep.codes, at, lanes_at(sweep.given_codes, at, zeros))
    for at in range(0, 4 * chains, LANES):
        set_lanes(sweep.random, at, lanes_at(sweep.seeds, at, zeros))
    for visit in range(sweep.visit_count):
        for first in range(0, chains, LANES):
            for value in range(SITE_VALUES):
                set_row(scores, value, zeros + sweep.fields[SITE_VALUES * visit + value])
            for term in range(np.int64(sweep.term_starts[visit]), np.int64(sweep.term_starts[visit + 1])):
                add_term(sweep, term, first, scores)
            words = next_words(sweep.random, first, chains, zeros)
            drawn = drawn_values(scores, lanes_at(sweep.slopes, first, zeros), words)
            set_lanes(sweep.codes, sweep.visited[visit] * chains + first, drawn)


def run_lane_sweep(call: int) -> int:
    address = chain_in_call(call)
    if address:
        sweep = lane_sweep_at(address)
        if HAS_MANY_VALUES:
            redraw_many_values(sweep)
        else:
            for first in range(0, sweep.chain_count - LANES, WIDE_LANES):
                redraw_two_values(sweep, first, wide_zeros())
            if sweep.chain_count % WIDE_LANES:
                redraw_two_values(sweep, sweep.chain_count - LANES, narrow_zeros())
    return 0
