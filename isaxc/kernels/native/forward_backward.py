"""The loop of `scaled_rows` in `kernels/exact/scaled.py`. The values of a site fill the lanes of a few vectors.

One loop serves both directions. Each pass leaves its messages in one half of a row, and then goes on through the other
half, where it meets those of the opposite pass. The two can therefore run at once, and need only one array.
"""

import math

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.doubles import (
    STATE_COUNT,
    STATE_VECTORS,
    exp_of_doubles,
    first_doubles,
    lanes_max,
    lanes_sum,
    set_first_doubles,
)
from isaxc.kernels.native.lanes import LANES, lanes_of, lanes_where, multiply_add, row_at, set_row


class MarkovPass:
    row_count: int
    site_count: int  # the room for each row
    direction: int  # 1 or -1
    is_meeting: int  # whether the opposite pass has been here
    with_tables: int
    floor: float
    firsts: Ints  # for each row: the site to begin at,
    counts: Ints  # and how many to take
    log_fields: Floats  # [rows, sites, values]
    marginals: Floats  # likewise. Until the passes meet at a site, it holds what arrived there first.
    transitions: Floats  # [vectors, values, lanes]
    arrivals: Floats  # [rows, vectors, lanes]: what arrives at the next site
    departures: Floats  # likewise: what left the last one, before the matrix and without the floor
    log_totals: Floats  # of each row
    overlaps: Floats  # the least in each row
    pair_sums: Floats  # [rows, values, vectors, lanes]: the uses of each transition, over its weight
    site_weights: Floats  # this and the rest are for one site
    message: Floats
    opposite: Floats


markov_pass_at = structure_at(MarkovPass)


@inlined
def take_site(own: MarkovPass, row: int, at: int) -> tuple[float, float]:
    """Weighs what arrives at a site. Gives the shift that was taken out of its logarithms, and the message's total."""
    tops, totals = lanes_of(-math.inf), lanes_of(0.0)
    for k in range(STATE_VECTORS):
        logs = first_doubles(own.log_fields, at + k * LANES, STATE_COUNT - k * LANES, -math.inf)
        tops = lanes_where(logs > tops, logs, tops)
    top = lanes_max(tops)
    for k in range(STATE_VECTORS):
        logs = first_doubles(own.log_fields, at + k * LANES, STATE_COUNT - k * LANES, -math.inf)
        weights, arriving = exp_of_doubles(logs - top), row_at(own.arrivals, row * STATE_VECTORS + k)
        floors = lanes_where(arriving > 0, lanes_where(logs > -math.inf, lanes_of(own.floor), 0), 0)
        message = lanes_where(arriving * weights < floors, floors, arriving * weights)
        set_row(own.site_weights, k, weights)
        set_row(own.message, k, message)
        totals += message
    return top, lanes_sum(totals)


@inlined
def meet_at_site(own: MarkovPass, row: int, at: int) -> None:
    first, overlaps = row * STATE_VECTORS, lanes_of(0.0)
    for k in range(STATE_VECTORS):
        opposite = first_doubles(own.marginals, at + k * LANES, STATE_COUNT - k * LANES, 0.0)
        set_row(own.opposite, k, opposite * row_at(own.site_weights, k))
        overlaps += row_at(own.opposite, k) * row_at(own.arrivals, first + k)
    overlap = lanes_sum(overlaps)
    own.overlaps[row], scale = min(own.overlaps[row], overlap), 1 / overlap
    for k in range(STATE_VECTORS):
        opposite = row_at(own.opposite, k) * scale
        marginals = opposite * row_at(own.arrivals, first + k)
        set_first_doubles(own.marginals, at + k * LANES, STATE_COUNT - k * LANES, marginals)
        if own.with_tables:
            for value in range(STATE_COUNT):
                pair = (row * STATE_COUNT + value) * STATE_VECTORS + k
                uses = own.departures[first * LANES + value] * opposite
                set_row(own.pair_sums, pair, row_at(own.pair_sums, pair) + uses)


@inlined
def leave_site(own: MarkovPass, row: int, scale: float) -> None:
    for k in range(STATE_VECTORS):
        at, total = row * STATE_VECTORS + k, own.message[0] * row_at(own.transitions, k * STATE_COUNT)
        for value in range(1, STATE_COUNT):
            total = multiply_add(row_at(own.transitions, k * STATE_COUNT + value), own.message[value], total)
        set_row(own.departures, at, row_at(own.arrivals, at) * row_at(own.site_weights, k) * scale)
        set_row(own.arrivals, at, total * scale)


@native
def pass_along(own: MarkovPass, row: int) -> None:
    log_total, product = 0.0, 1.0
    for step in range(own.counts[row]):
        at = (row * own.site_count + own.firsts[row] + step * own.direction) * STATE_COUNT
        top, total = take_site(own, row, at)
        if own.is_meeting:
            meet_at_site(own, row, at)
        else:
            for k in range(STATE_VECTORS):
                arriving = row_at(own.arrivals, row * STATE_VECTORS + k)
                set_first_doubles(own.marginals, at + k * LANES, STATE_COUNT - k * LANES, arriving)
        leave_site(own, row, 1 / total)
        log_total += top
        if 1e-100 < product < 1e100 and total > 1e-200:
            product *= total
        else:
            log_total, product = log_total + math.log(product), total
    own.log_totals[row] += log_total + math.log(product)


def run_markov_pass(address: int) -> int:
    own = markov_pass_at(address)
    for row in range(own.row_count):
        pass_along(own, row)
    return 0
