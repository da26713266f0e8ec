"""Whatever weighs the solutions of parity rules, as sums of signs of the few free bits that it depends on."""

from dataclasses import dataclass

import numpy as np

from isaxc.analysis.parity.elimination import Solutions, Words, parity_rows
from isaxc.model.objects import Floats, Ints
lazy from isaxc.analysis.messages.counts import Counts
lazy from isaxc.analysis.messages.graph import FactorGraph
lazy from isaxc.analysis.messages.parities import Parities
lazy from isaxc.analysis.messages.tables import Factors
lazy from isaxc.analysis.parity.equations import subsets, walsh_transform

MOST_WEIGHED = 40  # bits; no time limit would allow for more
MOST_TOTALS = 16
MOST_WORDS = 2**26


@dataclass(frozen=True)
class Spectrum:
    """Each *series* is a sum of amplitudes, each negated where an odd number of the bits in its mask are set.

    The first series is a score. Each other one is a total, whose entry in a row of `tables` adds to that score.
    """

    generator: Words  # as that of `Solutions`, in a basis in which only some columns are weighed
    weighed: Ints  # those columns, which are the bits of a mask
    masks: Ints
    amplitudes: Floats  # [series, masks]
    tables: Floats
    constant: float


def spectrum_of(graph: FactorGraph, solutions: Solutions) -> Spectrum | None:
    """None if too many free bits matter."""
    count = graph.numbering.count
    is_level = (graph.fields == -np.inf).any(axis=1) | (graph.fields[:, 0] == graph.fields[:, 1])
    tilted = np.flatnonzero(~is_level)
    fields = Parities.of(np.arange(len(tilted)), tilted, graph.fields[tilted], count)
    series = [[fields, *graph.parities, *(_signs(block, _finite(block), count) for block in graph.tables)]]
    tables = []
    if rules := [block for block in graph.tables if (block.logs == -np.inf).any()]:  # a count of those that fail
        series.append([_signs(block, (block.flat() == -np.inf).astype(float), count) for block in rules])
        tables.append(np.array([0, -np.inf]))
    if sum(len(block.logs) for block in graph.counts) > MOST_TOTALS:
        return None
    for block in graph.counts:
        series += [[_total(block, term, count)] for term in range(len(block.logs))]
        tables += list(block.logs)
    parts = [Parities.together(blocks, count) for blocks in series]
    every = Parities.together(parts, count)
    if (every.members.nnz + len(every.logs)) * solutions.generator.shape[1] > MOST_WORDS:
        return None
    rows = parity_rows(solutions.generator, every.members)
    if (found := _rebased(solutions.generator, rows)) is None:
        return None
    generator, weighed = found
    masks, places = np.unique(np.append(0, bits_at(rows, weighed)), return_inverse=True)
    owners = np.repeat(np.arange(len(parts)), [len(part.logs) for part in parts])
    even, odd = np.where(rows[:, :1] & np.uint64(1), every.logs[:, ::-1], every.logs).T
    amplitudes, is_settled = np.zeros((len(parts), len(masks))), places[1:] == 0
    np.add.at(amplitudes, (owners, places[1:]), np.where(is_settled, 0, even / 2 - odd / 2))
    np.add.at(amplitudes[:, 0], owners, np.where(is_settled, even, even / 2 + odd / 2))
    constant = graph.constant + graph.fields[is_level].max(axis=1).sum() + amplitudes[0, 0]
    amplitudes[0, 0], length = 0, max(map(len, tables), default=0)
    padded = np.array([np.pad(table, (0, length - len(table)), "edge") for table in tables])
    return Spectrum(generator, weighed, masks, amplitudes, padded.reshape(len(tables), length), float(constant))


def bits_at(rows: Words, columns: Ints) -> Ints:
    """Some bits of each row, as one number."""
    bits = rows[:, columns // 64] >> (columns % 64).astype(np.uint64) & np.uint64(1)
    return np.asarray(bits.astype(np.int64) @ (1 << np.arange(len(columns))))


def _finite(block: Factors) -> Floats:
    """What a table has where it forbids is of no account, so it may as well add no variation."""
    logs = block.flat()
    return np.where(logs == -np.inf, np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0), logs)


def walsh_coefficients(tables: Floats) -> Floats:
    coefficients: Floats = walsh_transform(tables) / tables.shape[1]
    coefficients[abs(coefficients) <= 2**-52 * abs(tables).max(axis=1, keepdims=True)] = 0  # rounding alone
    return coefficients


def _signs(block: Factors, tables: Floats, site_count: int) -> Parities:
    return subsets(block, walsh_coefficients(tables), site_count)


def _total(block: Counts, term: int, site_count: int) -> Parities:
    own = np.flatnonzero(block.owners == term)
    return Parities.of(np.arange(len(own)), block.sites[own], block.amounts[own][:, [0, -1]].astype(float), site_count)


def _rebased(generator: Words, rows: Words) -> tuple[Words, Ints] | None:
    """A generator in which `rows` would have no free bits but some columns, where they keep their own bits."""
    generator, left, columns = generator.copy(), rows.copy(), list[int]()
    left[:, 0] &= ~np.uint64(1)
    basis = left[:0]
    while len(left := left[left.any(axis=1)]):
        if len(columns) == MOST_WEIGHED:
            return None
        row = left[0].copy()
        columns.append(int(np.unpackbits(row.view(np.uint8), bitorder="little").argmax()))
        for each in (left, basis):
            each[bits_at(each, np.array(columns[-1:])) == 1] ^= row
        basis = np.vstack([basis, row])
    for column, row in zip(columns, basis, strict=True):
        row[column // 64] ^= np.uint64(1 << column % 64)
        generator[bits_at(generator, np.array([column])) == 1] ^= row
    return generator, np.array(columns, np.int64)
