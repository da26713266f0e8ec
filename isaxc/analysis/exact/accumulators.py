"""Aggregates as machines that read their items one at a time, with as few states as their use allows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import effort
from isaxc.analysis.rows import distinct
from isaxc.model.objects import Automaton, Floats, Ints
from isaxc.model.rounding import FINEST_STEP

MOST_OUTCOMES = 2**22
LONGEST_PERIOD = 1024
SECONDS_PER_VALUE = 0.1e-6  # to sort one value of a sum into its class


@dataclass(frozen=True)
class Items:
    """A family of items. Each reads its sites, and its row of `values` lists what it is for each choice of theirs."""

    sites: Ints  # [sites of an item, items], numbered across all variables
    sizes: tuple[int, ...]
    rows: Ints
    values: Floats  # [rows, choices]


@dataclass(frozen=True)
class Accumulator:
    """`advance(states, symbols, row)` reads an item. `symbols` holds a [rows, choices] array for each family."""

    items: tuple[Items, ...]
    symbols: tuple[Ints, ...]
    start: int
    advance: Callable[[Ints, Ints, int], Ints]
    outcome: Callable[[Ints], Ints]  # from last states to positions in `values`
    values: Floats
    size: int  # roughly how many states it has
    in_order: bool = False
    suits_any_length: bool = True  # whether its outcomes are still right if it reads only the first few items


def total(items: Sequence[Items], classes: Callable[[Floats], Ints]) -> Accumulator:
    """A sum. `classes` tells which of its values the formula can tell apart."""
    lows, highs = ([getattr(each.values, end)(axis=1, keepdims=True) for each in items] for end in ("min", "max"))
    least, most = (
        sum(float(end[each.rows].sum()) for end, each in zip(ends, items, strict=True)) for ends in (lows, highs)
    )
    steps = [np.rint((each.values - low) / FINEST_STEP).astype(np.int64) for each, low in zip(items, lows, strict=True)]
    unit = max(math.gcd(*(int(np.gcd.reduce(part, axis=None)) for part in steps)), 1)
    reach, unit_size = round((most - least) / FINEST_STEP) // unit, unit * FINEST_STEP
    upward = [part // unit for part in steps]
    if reach >= 4 * MOST_OUTCOMES:
        return _sparse_total(items, upward, least, unit_size)
    effort().spend(SECONDS_PER_VALUE * reach)
    found = classes(least + unit_size * np.arange(reach + 1))
    # Counting from the nearer end keeps `at least n - 3` as small as `at most 3`.
    (first, period), sign = min((_lasso(found), 1), (_lasso(found[::-1]), -1), key=lambda option: sum(option[0]))
    symbols = upward if sign > 0 else [part.max(axis=1, keepdims=True) - part for part in upward]

    def advance(states: Ints, amounts: Ints, _: int) -> Ints:
        sums = states + amounts
        return np.where(sums < first, sums, first + (sums - first) % period)

    values = (least if sign > 0 else most) + sign * unit_size * np.arange(first + period)
    is_from_zero = sign > 0 and not any(low.any() for low in lows)
    return Accumulator(
        tuple(items),
        tuple(symbols),
        0,
        advance,
        lambda states: states,
        values,
        first + period,
        suits_any_length=is_from_zero,
    )


def _lasso(classes: Ints) -> tuple[int, int]:
    """Where the classes start to repeat, and with what period."""
    best = len(classes) - 1, 1
    for period in range(1, min(LONGEST_PERIOD, len(classes) // 2) + 1):
        if period >= sum(best):
            break
        # To do better, a period must hold at the last place that the best so far covers, and at the end.
        if all(classes[at] == classes[at - period] for at in (sum(best) - 1, -1)):
            changes = np.flatnonzero(classes[period:] != classes[:-period])
            best = min(best, (int(changes[-1]) + 1 if len(changes) else 0, period), key=sum)
    return best


def _sparse_total(items: Sequence[Items], symbols: Sequence[Ints], least: float, unit: float) -> Accumulator:
    """For large weights: only the sums that occur."""
    sums: Ints = np.zeros(1, np.int64)
    work = 0
    for each, amounts in zip(items, symbols, strict=True):
        for row in each.rows:
            sums = distinct(sums[:, None] + distinct(amounts[row]))
            if (work := work + len(sums)) > 2 * MOST_OUTCOMES:
                raise TooLarge("a sum can take too many values")
            effort().spend(SECONDS_PER_VALUE * len(sums))
    return Accumulator(
        tuple(items),
        tuple(symbols),
        0,
        lambda states, amounts, _: states + amounts,
        sums.searchsorted,
        least + unit * sums,
        len(sums),
        suits_any_length=False,
    )


def extreme(items: Items, sign: int) -> Accumulator:
    """A maximum, or with sign -1 a minimum. Of one item, it simply remembers that."""
    levels, symbols = np.unique(sign * items.values, return_inverse=True)
    symbols = symbols.reshape(items.values.shape)
    return Accumulator(
        (items,),
        (symbols,),
        0,
        lambda states, level, _: np.maximum(states, level),
        lambda states: states,
        sign * levels,
        len(levels),
    )


def all_different(items: Items) -> Accumulator:
    """The state is the set of values seen so far, or -1 once one has come twice."""
    levels, symbols = np.unique(items.values, return_inverse=True)
    size = math.comb(len(levels), min(len(items.rows), len(levels) // 2)) if len(levels) < 63 else math.inf
    if size > MOST_OUTCOMES:
        raise TooLarge("`distinct` is over too many values", min(2.0 ** min(len(levels), 1000), size * len(items.rows)))

    def advance(states: Ints, bits: Ints, _: int) -> Ints:
        return np.where(states & bits, -1, states | bits)

    bits = 1 << symbols.reshape(items.values.shape)
    return Accumulator(
        (items,), (bits,), 0, advance, lambda states: (states >= 0).astype(int), np.arange(2.0), int(size)
    )


def matcher(items: Items, automaton: Automaton) -> Accumulator:
    moves = automaton.moves
    if len(moves) > 1:  # each position has its own moves, so each item needs its own row
        items = Items(items.sites, items.sizes, np.arange(len(items.rows)), items.values[items.rows])

    def advance(states: Ints, positions: Ints, row: int) -> Ints:
        return np.asarray(np.where(states < 0, -1, moves[row % len(moves), states, positions]))

    def outcome(states: Ints) -> Ints:
        return ((states >= 0) & automaton.accepting[states]).astype(int)

    symbols = (items.values.astype(np.int64),)
    return Accumulator(
        (items,), symbols, automaton.start, advance, outcome, np.arange(2.0), moves.shape[1], in_order=True
    )
