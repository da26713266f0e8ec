"""Everything that the native loops read and write, and how it reaches them."""

from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from isaxc.kernels.native.compiling import native
from isaxc.kernels.native.features import (
    HAS_AGREEMENTS,
    HAS_DYNAMICS,
    HAS_EXCHANGES,
    HAS_FORMULAS,
    HAS_LINES,
    HAS_LOOPS,
    HAS_MANY_VALUES,
    HAS_NEIGHBOUR_EXCHANGES,
    HAS_PAIR_ITEMS,
    HAS_PAIR_TABLES,
    HAS_SQUARES,
    HAS_TOTALS,
    HAS_TOURS,
    HAS_WINDOWS,
    IS_PROPOSAL,
    SEARCHES,
    SWAPS_KEEP_TOTALS,
)

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Shorts = NDArray[np.uint16]
Bytes = NDArray[np.int8]
FIELD_TYPES = {int: np.int64, Ints: np.int32, Shorts: np.uint16, Bytes: np.int8, Singles: np.float32}  # or else float64
SLOT = 7  # the words of one field, which are as many as numba's arrays take
DATA = 4  # the word that holds its address or its value


class Chain:
    """One chain, with its model. Sites are numbered across all variables, and a *cell* is one value of one site.

    Lists are laid end to end, and an array of `starts` says where each begins.
    """

    task: int
    site_count: int
    cell_count: int
    term_count: int
    cells: Ints  # each site's first
    fields: Floats  # of each cell, and then the constant. A barred cell has -inf.
    numbers: Floats  # all tables
    is_rule: Ints  # of each term that is no field or pair
    values: Ints  # each site's position in its domain
    fixed: Ints  # whether a site is observed
    is_tied: Ints  # whether a legal chain need not try to change a site alone
    entries: Floats  # the present value of each term
    moved: Ints  # the sites of a proposal
    proposed: Ints  # and their values
    score: float
    violations: float
    beta: float
    penalty: float  # a chain's log weight is beta * score - penalty * violations
    counter: int  # of its random stream
    if HAS_AGREEMENTS or HAS_PAIR_TABLES:
        local: Floats  # each cell's field and pairs, given the other sites, and then the pair rules it would break
        link_starts: Ints  # by site, sorted by neighbour
        link_sites: Ints
        link_cells: Ints  # the neighbour's place in `local`
        link_weights: Floats
        link_tables: Ints  # where the table of [own value, neighbour's value] starts, or -1 for an agreement
    if HAS_TOTALS or HAS_LINES:
        first_totals: Ints  # before any site has added to them
        totals: Ints  # running sums, each as a place in `numbers`
    if HAS_TOTALS:
        amount_starts: Ints  # by cell
        amount_totals: Ints
        amounts: Ints
    if HAS_SQUARES:
        curvature: float
        centres: Ints  # twice the place at which each total's square is 0
    if HAS_PAIR_ITEMS:
        first_amounts: Ints  # before the other site of any pair has added to them
        item_starts: Ints  # by cell
        item_places: Ints  # in `amounts`, for the other cell of the pair
        item_amounts: Ints
    if HAS_LINES:
        place_count: int
        place_starts: Ints  # by site
        site_places: Ints  # where the site stands in the lines that automata read
        place_sites: Ints
        place_totals: Ints  # the count of the line's mismatches
        place_moves: Ints  # where the table of [state, value] starts
        automata: Ints
        states: Ints  # after each place, or -1 after a mismatch
    if HAS_FORMULAS:
        formula_starts: Ints  # two lists for each site: the items of sums that read it, and then the terms
        site_formulas: Ints
        kinds: Ints  # the function of each term, or -1
        sums: Ints  # the term that each item adds to, or -1
        argument_starts: Ints
        arguments: Ints
    if HAS_EXCHANGES:
        partner_count: int
        exchange_count: int  # in a sweep
        partners: Ints  # the sites of each rule
        partner_starts: Ints  # for each of those, where its rule's sites start
        partner_counts: Ints
    if HAS_NEIGHBOUR_EXCHANGES:
        neighbour_count: int
        neighbours: Ints  # pairs of sites that share a term and a rule
    if SWAPS_KEEP_TOTALS and not HAS_MANY_VALUES:
        sorted_partners: Ints
        zero_counts: Ints
    if HAS_WINDOWS:
        window_count: int
        window_starts: Ints  # by line
        window_sites: Ints
        window_states: Ints  # how many each line's automaton has
        window_tables: Ints  # where the table of [state, value] starts, for each of `window_sites`
        window_ends: Ints  # where each line's table of final states starts
        window_kinds: Ints  # alike for lines that may trade stretches, and -1 for those that overlap
        window_moves: Ints
        window_scores: Floats  # of each move
        messages: Floats
        chances: Floats
    if HAS_TOURS:
        tour_count: int
        tour_starts: Ints  # the first site of each line
        tour_lengths: Ints
        tour_is_closed: Ints
        tour_tables: Ints  # where its table of [value, next value] starts in `tour_scores`
        tour_scores: Floats
        near_starts: Ints
        near: Ints  # the values that score best beside each value
        places: Ints  # of each value in the line
    if HAS_LOOPS:
        loop_site_count: int
        loop_sites: Ints
        loop_ends: Ints  # the two conservation rules of each site, or -1
        loop_amounts: Ints  # what the site adds to each when it is 1
        is_conserved: Ints  # by term
        marks: Ints  # what the present worm has done to each site
        excess: Ints  # and to each total
    if HAS_LOOPS or SEARCHES:
        scope_starts: Ints  # by term
        scopes: Ints  # the sites of a rule
    if SEARCHES:
        sweeps: int  # still to do
        must_stop: int
        goal: float  # a score that ends the search
        ceilings: Floats  # the most that each site's local score can be
        weights: Floats  # of each rule, and last of all pair rules
        raising: float  # the factor on the weight of a rule for each sweep that ends with it violated
        easing: float  # the factor on the discount for every sweep
        discount: float  # on the weights of all rules
        has_score: int  # or else beta weighs only the rules
        betas: Floats  # of the sweeps that are still to do, from the last
        tried: int  # changes that steps have compared, since the last sweep was counted
        noise: float
        losses: int  # moves that were taken though they lowered the score
        clashes: float  # the violations of pair rules
        violated_count: int
        violated: Ints  # the other rules that do not hold
        violated_places: Ints
        steps: int
        tabu: Floats  # the step until which each cell is barred
        best: Ints  # the best values so far: those with the fewest violations, and then the highest score
        best_score: float
        best_violations: float
        recent: Ints  # the sites that changed last
        change_count: int
        changes: Ints  # the sites that may differ from `best`
    else:
        chain_count: int
        seeds: Ints  # two words for each chain
        temperatures: Floats  # each chain's beta and penalty
        all_fixed: Ints
        given_values: Ints
        new_values: Ints
        assessed: Floats  # each chain's score and violations
        gains: Floats  # of each value of one site
        harms: Floats
        odds: Floats
    if HAS_DYNAMICS:
        first_sweep: int
        last_sweep: int
        drawn: Ints  # the places of a batch of attempts
        points: Floats  # and their uniform numbers
        touched: int
    if IS_PROPOSAL:
        proposed_site_count: int
        proposed_sites: Ints  # those that terms outside the loops read


class ChainType(types.Record):
    dtype = np.dtype([])  # NumPy has none with pointers


@cache
def structure_type(structure: type) -> Any:
    """A C structure, so that a call passes one address. Arrays are bare pointers, unless numba checks bounds."""

    def field(slot: int, kind: Any) -> dict[str, Any]:
        item = numba.from_dtype(np.dtype(FIELD_TYPES.get(kind, np.float64)))
        if kind not in (int, float) and numba.config.BOUNDSCHECK:
            return {"type": item[::1], "offset": 8 * SLOT * slot}
        return {"type": item if kind in (int, float) else types.CPointer(item), "offset": 8 * (SLOT * slot + DATA)}

    fields = [(name, field(slot, kind)) for slot, (name, kind) in enumerate(structure.__annotations__.items())]
    register_model(ChainType)(models.RecordModel)
    return ChainType(fields, 8 * SLOT * len(fields), True)


def structure_at(structure: type) -> Any:
    """A function for compiled code, from an address to the structure that lies there."""

    def typed(_: Any, address: Any) -> Any:
        kind = structure_type(structure)
        return kind(address), lambda on, builder, _, given: builder.inttoptr(given[0], on.get_value_type(kind))

    return intrinsic(typed)


chain_at = structure_at(Chain)


@intrinsic
def words_at(_: Any, address: Any) -> Any:
    kind = types.CPointer(types.int64)
    return kind(address), lambda on, builder, _, given: builder.inttoptr(given[0], on.get_value_type(kind))


@native
def chain_in_call(address: int) -> int:
    """The address of the structure that XLA's buffers make up, or 0 if XLA only asks for the interface's version.

    The layouts are those of `xla/ffi/api/c_api.h`. The last argument says which field each buffer is, and the last
    result has room for the structure. A `HostStructure`, whose first word is 0, is one already.
    """
    frame = words_at(address)  # size, extension, api, context, stage, then five words each for arguments and results
    if frame[0] == 0:
        return address
    if frame[1] != 0 and words_at(frame[1])[1] & 0xFFFFFFFF == 1:
        version = words_at(words_at(frame[1])[3] + 24)
        version[0], version[1] = 1 << 32, version[1] & -1 << 32  # 0.1, with no traits
        return 0
    given, arguments, results = frame[7] - 1, words_at(frame[9]), words_at(frame[14])
    slots, address = words_at(words_at(arguments[given])[3]), words_at(results[frame[12] - 1])[3]
    for k in range(given + frame[12] - 1):
        buffer = words_at(arguments[k] if k < given else results[k - given])  # size, extension, type, data, rank, shape
        field = words_at(address + 8 * SLOT * slots[k])
        field[DATA] = buffer[3] if buffer[4] else words_at(buffer[3])[0]
        field[0], field[1], field[2], field[5] = 0, 0, 0, words_at(buffer[5])[0] if buffer[4] else 0
    return int(address)


def dtype_of(structure: type, name: str) -> Any:
    return FIELD_TYPES.get(structure.__annotations__[name], np.float64)


class HostStructure:
    """One whose memory Python owns. Its numbers are the fields of `now`, and its arrays are in `arrays`."""

    def __init__(self, structure: type, given: Mapping[str, Any]) -> None:
        self.words = np.zeros((len(structure.__annotations__), SLOT), np.int64)
        self.structure, self.slots = structure, {name: slot for slot, name in enumerate(structure.__annotations__)}
        self.arrays: dict[str, Any] = {}
        numbers: Any = {}
        for slot, (name, kind) in enumerate(structure.__annotations__.items()):
            if kind in (int, float):
                numbers[name] = dtype_of(structure, name), 8 * (SLOT * slot + DATA)
                self.words[slot].view(dtype_of(structure, name))[DATA] = given.get(name, 0)
            else:
                array = np.zeros(given[f"{name}.size"]) if f"{name}.size" in given else given.get(name, ())
                self.point(name, array)
        self.now: Any = np.ndarray((), np.dtype(numbers), self.words).view(np.recarray)[()]

    def point(self, name: str, array: Any) -> None:
        """Gives a field another array."""
        self.arrays[name] = array = np.ascontiguousarray(array, dtype_of(self.structure, name))
        self.words[self.slots[name], 2:] = array.size, array.itemsize, array.ctypes.data, array.size, array.itemsize


HostChain = partial(HostStructure, Chain)
