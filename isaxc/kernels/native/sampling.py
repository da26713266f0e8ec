"""A sampler's sweep of some chains: Gibbs updates of one site after another, and then the moves."""

import math

import numpy as np

from isaxc.kernels.native.chain import Chain, chain_at, chain_in_call
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import (
    HAS_EXCHANGES,
    HAS_LOOPS,
    HAS_MANY_VALUES,
    HAS_NEIGHBOUR_EXCHANGES,
    HAS_TOURS,
    HAS_WINDOWS,
    IS_PROPOSAL,
)
from isaxc.kernels.native.moves.exchanges import exchange, exchange_neighbours
from isaxc.kernels.native.moves.loops import SHORT_LOOP, flip_loops
from isaxc.kernels.native.moves.tours import rearrange
from isaxc.kernels.native.moves.windows import redraw_line, swap_stretches
from isaxc.kernels.native.random import is_drawn, is_hopeless, log_weight_change, next_below, next_uniform
from isaxc.kernels.native.scores import assign, effect, leave_barred_values, load, local_effect

ASSESS = 0
SWEEP = 1
PROPOSE = 2


@inlined
def redraw_site(chain: Chain, site: int) -> None:
    """From an illegal start, a site takes one of the values that break the rules least."""
    old, size, point = chain.values[site], chain.cells[site + 1] - chain.cells[site], next_uniform(chain)
    if size == 2:
        if not is_hopeless(chain, point, local_effect(chain, site, 1 - old)[0]):
            gain, harm = effect(chain, site, 1 - old)
            if is_drawn(point, log_weight_change(chain, gain, harm)):
                assign(chain, site, 1 - old, gain, harm)
        return
    if HAS_MANY_VALUES:
        gains, harms, weights, least, top, total = chain.gains, chain.harms, chain.odds, 0.0, -np.inf, 0.0
        for value in range(size):
            gains[value], harms[value] = effect(chain, site, value) if value != old else (0.0, 0.0)
            least = min(least, harms[value]) if gains[value] > -np.inf else least
        for value in range(size):
            weights[value] = (
                log_weight_change(chain, gains[value], harms[value] - least) if gains[value] > -np.inf else -np.inf
            )
            top = max(top, weights[value])
        for value in range(size):
            total += math.exp(weights[value] - top) if weights[value] > -np.inf else 0.0
            weights[value] = total
        new = 0
        for value in range(size - 1):
            new += weights[value] <= point * total
        if new != old and total > 0:
            assign(chain, site, new, gains[new], harms[new])


@native
def redraw_sites(chain: Chain, first: int, end: int) -> None:
    for site in range(first, end):
        if not (chain.fixed[site] or (chain.is_tied[site] and chain.violations == 0 and chain.penalty == np.inf)):
            redraw_site(chain, site)


@native
def sweep_chain(chain: Chain) -> None:
    redraw_sites(chain, 0, chain.site_count)
    if HAS_EXCHANGES:
        exchange(chain, chain.exchange_count)
    if HAS_NEIGHBOUR_EXCHANGES:
        exchange_neighbours(chain, chain.neighbour_count // 2)
    if HAS_TOURS:
        for tour in range(chain.tour_count):
            rearrange(chain, tour, chain.tour_lengths[tour])
    if HAS_WINDOWS:
        for line in range(chain.window_count):
            redraw_line(chain, line, False)
            swap_stretches(chain, line)
    if HAS_LOOPS:
        flip_loops(chain, chain.loop_site_count // SHORT_LOOP, 2)


@native
def propose_move(chain: Chain) -> None:
    """One move at random. Each is reversible, so the terms that are left out can be given a Metropolis test."""
    kind = next_below(chain, 3)
    if HAS_EXCHANGES and kind == 0:
        exchange(chain, 1)
        return
    if HAS_WINDOWS and kind == 1:
        redraw_line(chain, next_below(chain, chain.window_count), True)
        return
    if HAS_LOOPS and next_below(chain, 2):
        flip_loops(chain, 0, 1)
        return
    site = chain.proposed_sites[next_below(chain, chain.proposed_site_count)]
    redraw_sites(chain, site, site + 1)


def run_sweep(address: int) -> int:
    """Does the task for one chain after another. XLA calls this directly."""
    address = chain_in_call(address)
    if address == 0:
        return 0
    chain = chain_at(address)
    for number in range(chain.chain_count):
        first = number * chain.site_count
        for site in range(chain.site_count):
            chain.values[site], chain.fixed[site] = chain.given_values[first + site], chain.all_fixed[first + site]
        chain.counter = np.int64(chain.seeds[2 * number]) << 32 ^ chain.seeds[2 * number + 1] & 0xFFFFFFFF
        chain.beta, chain.penalty = chain.temperatures[2 * number], chain.temperatures[2 * number + 1]
        was_barred = leave_barred_values(chain)
        load(chain)
        chain.assessed[2 * number], chain.assessed[2 * number + 1] = (
            chain.score,
            np.inf if was_barred else chain.violations,
        )
        if chain.task == SWEEP:
            sweep_chain(chain)
        if IS_PROPOSAL and chain.task == PROPOSE:
            propose_move(chain)
        for site in range(chain.site_count):
            chain.new_values[first + site] = chain.values[site]
    return 0
