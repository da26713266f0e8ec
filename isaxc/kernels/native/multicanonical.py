"""Chains that weigh an assignment by any function of its score (Berg and Neuhaus, 1992).

A model of fields and pairs has one chain in each lane of a vector. Any other has the native engine's single chain.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from isaxc.kernels.native.chain import Chain, Floats, HostChain, HostStructure, Ints, chain_at, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import (
    COPIES_NEIGHBOURS,
    HAS_AGREEMENTS,
    HAS_FIELDS,
    HAS_MANY_VALUES,
    HAS_ONE_COUPLING,
    HAS_PAIR_RULES,
    HAS_PAIR_TABLES,
    HAS_WIDE_RULES,
    IN_LANES,
)
from isaxc.kernels.native.lanes import (
    LANES,
    entries_at,
    ints_as_doubles,
    ints_as_singles,
    lanes_where,
    log_of_singles,
    narrow_zeros,
    next_words,
    rounded_to_zero,
    row_at,
    scaled_below,
    set_row,
    singles_as_doubles,
    truths_as_ints,
)
from isaxc.kernels.native.random import next_below, passes
from isaxc.kernels.native.scores import assign, effect, leave_barred_values, load

RANDOM_CHOICES = 2  # a value at random is offered as often as the values of this many neighbours
IDLE = 8  # a site of two values is offered its own once in this many times, or at beta 0 it would only alternate
MOST_PIECES = 4096  # of the log weight
LONGEST_WALK = 2**16  # sweeps in one call


class Walk:
    """The log weight is linear in the score on each of some pieces of one width. The first and last have no end.

    Each array from `values` on has a column for each lane.
    """

    chain: int  # its address
    first_edge: float
    pieces_per_score: float
    last_piece: float
    intercepts: Floats
    slopes: Floats
    lanes: int
    sweeps: int
    thin: int
    values: Ints
    random: Ints
    scores: Floats  # at the start, and after each sweep
    states: Ints  # after every `thin` sweeps


walk_at = structure_at(Walk)


@inlined
def log_weight_at(walk: Walk, score: float) -> Any:
    place = (score - walk.first_edge) * walk.pieces_per_score + 1
    piece = int(min(place if place > 0 else 0.0, walk.last_piece))
    return walk.intercepts[piece] + walk.slopes[piece] * score


@native
def sweep_one(chain: Chain, walk: Walk, sweep: int) -> None:
    """Metropolis's update of each site in turn."""
    log_weight = log_weight_at(walk, chain.score)
    for site in range(chain.site_count):
        old = chain.values[site]
        if HAS_MANY_VALUES:
            new = next_below(chain, chain.cells[site + 1] - chain.cells[site])
        else:
            new = old ^ (next_below(chain, IDLE) > 0 and chain.cells[site + 1] - chain.cells[site] > 1)
        if new != old and not chain.fixed[site]:
            gain, harm = effect(chain, site, new)
            offered = log_weight_at(walk, chain.score + gain)
            log_ratio = offered - log_weight
            if HAS_PAIR_RULES or HAS_WIDE_RULES:
                log_ratio -= chain.penalty * harm if harm != 0 else 0.0
            if passes(chain, log_ratio):
                assign(chain, site, new, gain, harm)
                log_weight, walk.values[site] = offered, new
    walk.scores[sweep + 1] = chain.score


@inlined
def log_weights_at(walk: Walk, scores: Any) -> Any:
    places = scores * walk.pieces_per_score + (1 - walk.first_edge * walk.pieces_per_score)
    places = lanes_where(places > 0, places, 0)
    pieces = rounded_to_zero(lanes_where(places < walk.last_piece, places, walk.last_piece))
    return entries_at(walk.intercepts, pieces) + entries_at(walk.slopes, pieces) * scores


@inlined
def offered_values(chain: Chain, walk: Walk, site: int, old: Any) -> Any:
    """Among many values, that of a neighbour is far likelier to be taken than any other."""
    words, size = next_words(walk.random, 0, LANES, narrow_zeros()), chain.cells[site + 1] - chain.cells[site]
    if COPIES_NEIGHBOURS:
        first, count = chain.link_starts[site], chain.link_starts[site + 1] - chain.link_starts[site]
        choices = scaled_below(words, count + RANDOM_CHOICES)
        new = scaled_below(words * (count + RANDOM_CHOICES), size)  # from the bits that the choice left unused
        for k in range(count):
            new = lanes_where(choices == k, row_at(walk.values, chain.link_sites[first + k]), new)
        return new
    if HAS_MANY_VALUES:
        return scaled_below(words, size)
    return lanes_where(scaled_below(words, IDLE) > 0, size - 1 - old, old)


@inlined
def gains_and_odds(chain: Chain, walk: Walk, site: int, old: Any, new: Any) -> Any:
    """What the new values add to the score, and how much likelier they were to be offered than the old would be."""
    with_old = with_new = old * 0
    gains, odds = ints_as_doubles(with_old), ints_as_singles(with_old + 1)
    if HAS_FIELDS:
        gains = entries_at(chain.fields, new + chain.cells[site]) - entries_at(chain.fields, old + chain.cells[site])
    for link in range(chain.link_starts[site], chain.link_starts[site + 1]):
        other = chain.link_sites[link]
        values = row_at(walk.values, other)
        if HAS_PAIR_TABLES and chain.link_tables[link] >= 0:
            size, column = chain.cells[other + 1] - chain.cells[other], values + chain.link_tables[link]
            changes = entries_at(chain.numbers, column + new * size) - entries_at(chain.numbers, column + old * size)
            gains += changes * chain.link_weights[link]
            continue
        if HAS_AGREEMENTS:
            left, joined = truths_as_ints(values == old), truths_as_ints(values == new)
            with_old, with_new = with_old + left, with_new + joined
            if not HAS_ONE_COUPLING:
                gains += ints_as_doubles(joined - left) * chain.link_weights[link]
    if HAS_ONE_COUPLING:
        gains += ints_as_doubles(with_new - with_old) * chain.link_weights[0]
    if COPIES_NEIGHBOURS:
        size = chain.cells[1]
        odds = ints_as_singles(with_new * size + RANDOM_CHOICES) / ints_as_singles(with_old * size + RANDOM_CHOICES)
    return gains, odds


@native
def sweep_lanes(chain: Chain, walk: Walk, sweep: int) -> None:
    """The update of Metropolis and Hastings, of each site in turn."""
    scores = row_at(walk.scores, sweep)
    log_weights = log_weights_at(walk, scores)
    for site in range(chain.site_count):
        if not chain.fixed[site]:
            old = row_at(walk.values, site)
            new = offered_values(chain, walk, site, old)
            gains, odds = gains_and_odds(chain, walk, site, old, new)
            points = (ints_as_singles(next_words(walk.random, 0, LANES, narrow_zeros()) >> 1) + 0.5) * 2.0**-31
            offered = log_weights_at(walk, scores + gains)
            is_taken = log_weights + singles_as_doubles(log_of_singles(points * odds)) < offered
            set_row(walk.values, site, lanes_where(is_taken, new, old))
            scores, log_weights = (
                lanes_where(is_taken, scores + gains, scores),
                lanes_where(is_taken, offered, log_weights),
            )
    set_row(walk.scores, sweep + 1, scores)


def run_walk(address: int) -> int:
    walk = walk_at(address)
    chain = chain_at(walk.chain)
    for lane in range(walk.lanes):
        for site in range(chain.site_count):
            chain.values[site] = walk.values[site * walk.lanes + lane]
        leave_barred_values(chain)
        load(chain)
        walk.scores[lane] = chain.score
        for site in range(chain.site_count):
            walk.values[site * walk.lanes + lane] = chain.values[site]
    size = chain.site_count * walk.lanes
    for sweep in range(walk.sweeps):
        if IN_LANES:
            sweep_lanes(chain, walk, sweep)
        else:
            sweep_one(chain, walk, sweep)
        if (sweep + 1) % walk.thin == 0:
            first = sweep // walk.thin * size
            for k in range(size):
                walk.states[first + k] = walk.values[k]
    return 0


class Walkers:
    """Some chains of one model. `values` has a row for each, with the position of every site's value."""

    def __init__(
        self, arrays: Mapping[str, Any], loops: Callable[[Any], Any], random: Any, chains: int, each: Any = map
    ) -> None:
        """`loops` compiles a function of one address, and `each` may be the `map` of some threads."""
        self.run, self.each, self.random, self.model = loops(run_walk).ctypes, each, random, arrays
        self.sizes, self.capacity, self.lanes = np.diff(arrays["cells"]), int(arrays["capacity"]), int(arrays["lanes"])
        self.values, self.violations, self.done = np.zeros((chains, len(self.sizes)), np.int32), np.zeros(chains), 0
        self.chains = [HostChain(arrays) for _ in range(0, chains, self.lanes)]
        rows = {"values": len(self.sizes), "random": 4, "scores": LONGEST_WALK + 1}
        rows |= {"states": self.capacity * len(self.sizes)}
        room = {f"{name}.size": count * self.lanes for name, count in rows.items()}
        room |= {"intercepts.size": MOST_PIECES, "slopes.size": MOST_PIECES, "lanes": self.lanes}
        self.walks = [HostStructure(Walk, room | {"chain": chain.words.ctypes.data}) for chain in self.chains]

    def place(self, positions: Any) -> None:
        """A site whose position is negative starts at random. Observed sites have their values."""
        drawn = self.random.integers(self.sizes, size=self.values.shape)
        self.values[:] = np.where(positions < 0, drawn, positions % self.sizes)
        self.values[:] = np.where(self.model["fixed"], self.model["observed"], self.values)

    def walk(self, weights: Any, sweeps: int, thin: int = LONGEST_WALK + 1, penalty: float = math.inf) -> Any:
        """The scores as [sweeps, chains], and the values after every `thin` sweeps as [..., chains, sites]."""
        (intercepts, slopes), (chains, sites) = weights.pieces(), self.values.shape
        starts = np.resize(self.values, (len(self.walks), self.lanes, sites))  # spare lanes repeat some chains
        for chain, walk, start in zip(self.chains, self.walks, starts, strict=True):
            chain.now.counter, chain.now.penalty = self.random.integers(2**63), penalty
            walk.arrays["random"][:] = self.random.integers(-(2**31), 2**31, 4 * self.lanes)
            walk.arrays["values"][:] = start.T.ravel()
            walk.arrays["intercepts"][: len(slopes)], walk.arrays["slopes"][: len(slopes)] = intercepts, slopes
            walk.now.first_edge, walk.now.pieces_per_score = weights.low, 1 / weights.width
            walk.now.last_piece, walk.now.sweeps, walk.now.thin = len(slopes) - 1, sweeps, thin
        is_brief = sweeps * sites < 2**13  # beside waking a thread
        list((map if is_brief else self.each)(self.run, [walk.words.ctypes.data for walk in self.walks]))
        self.values[:], self.done = self.columns("values", sites).T, self.done + sweeps
        self.violations = np.repeat([chain.now.violations for chain in self.chains], self.lanes)[:chains]
        states = self.columns("states", sweeps // thin * sites).reshape(-1, sites, chains)
        return self.columns("scores", sweeps + 1)[1:], states.swapaxes(1, 2)

    def columns(self, name: str, rows: int) -> Any:
        """The first rows of an array, for all chains."""
        parts = [walk.arrays[name].reshape(-1, self.lanes)[:rows] for walk in self.walks]
        return np.hstack(parts)[:, : len(self.values)]
