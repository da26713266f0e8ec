"""Terms as tables, with one table for each set of sites. Two on the same sites would be a loop to a message."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from isaxc.analysis.rows import distinct_rows
from isaxc.model.objects import Bools, Floats, Ints

MOST_ABSORBING = 6  # sites; a wider table has too many subsets to look for
_ABSENT = 2**62


@dataclass(frozen=True)
class Factors:
    """Terms that may share their tables."""

    sites: Ints  # [arity, terms]
    rows: Ints  # [terms]
    logs: Floats  # [rows, *sizes]

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.logs.shape[1:]

    def take(self, chosen: Bools | Ints) -> Factors:
        rows = self.rows[chosen]
        first, kinds = distinct_rows([rows], len(rows))
        return Factors(self.sites[:, chosen], kinds, self.logs[rows[first]])

    def flat(self) -> Floats:
        return self.logs.reshape(len(self.logs), math.prod(self.sizes))


def merged_factors(families: Sequence[Factors]) -> list[Factors]:
    """One block for each tuple of sizes, from the fewest sites. No term's sites are among those of another."""
    alike: dict[tuple[int, ...], list[Factors]] = {}
    for block in (block for family in families for block, _ in sorted_by_site(family)):
        alike.setdefault(block.sizes, []).append(block)
    blocks = {sizes: _without_repeats(_concatenated(alike[sizes])) for sizes in sorted(alike, key=len)}
    for sizes in (sizes for sizes in list(blocks) if 2 < len(sizes) <= MOST_ABSORBING):
        for places in (each for count in range(2, len(sizes)) for each in combinations(range(len(sizes)), count)):
            if (part := tuple(sizes[k] for k in places)) in blocks:
                blocks[sizes], blocks[part] = _absorbed(blocks[sizes], places, blocks[part])
    return [block for block in blocks.values() if len(block.rows)]


def matches(wanted: Ints, among: Ints) -> Ints:
    """For each column of one array, an equal column of another, or -1."""
    first, kinds = distinct_rows(np.hstack([wanted, among]), wanted.shape[1] + among.shape[1])
    found = np.full(len(first), -1)
    found[kinds[wanted.shape[1] :]] = np.arange(among.shape[1])
    return found[kinds[: wanted.shape[1]]]


def sorted_by_site(family: Factors) -> Iterator[tuple[Factors, Ints]]:
    """Its terms with their sites in order of size and then of number, each once, and only those that change the score.

    Each block comes with the places of its terms in the family.
    """
    sizes, count = family.sizes, len(family.rows)
    if not sizes:
        yield family, np.arange(count)
        return
    axes = tuple(range(1, len(sizes) + 1))
    matters = np.array([(family.logs != family.logs.take([0], axis)).any(axes) for axis in axes])[:, family.rows]
    keys = np.where(matters, np.array(sizes)[:, None] << 32 | family.sites, _ABSENT)
    ordered = np.sort(keys, axis=0)
    ordered[1:][ordered[1:] == ordered[:-1]] = _ABSENT
    ordered.sort(axis=0)
    ranks = np.array([(ordered < own).sum(axis=0) for own in keys])
    strides = math.prod(sizes) // np.cumprod(sizes)
    examples, shapes = distinct_rows(np.where(ordered == _ABSENT, 0, ordered >> 32), count)
    for shape, example in enumerate(examples):
        own, kept = np.flatnonzero(shapes == shape), ordered[:, example][ordered[:, example] < _ABSENT] >> 32
        first, rows = distinct_rows([family.rows[own], *ranks[:, own]], len(own))
        digits = np.vstack([np.indices(kept.tolist()).reshape(len(kept), kept.prod()), np.zeros(kept.prod(), int)])
        places = sum(stride * digits[rank] for stride, rank in zip(strides, ranks[:, own[first]], strict=True))
        logs = family.flat()[family.rows[own[first], None], places]
        yield Factors(ordered[: len(kept), own] & 2**32 - 1, rows, logs.reshape(len(first), *kept)), own


def _concatenated(blocks: Sequence[Factors]) -> Factors:
    starts = np.cumsum([0, *(len(block.logs) for block in blocks)])
    rows = np.concatenate([block.rows + start for block, start in zip(blocks, starts, strict=False)])
    return Factors(np.hstack([each.sites for each in blocks]), rows, np.concatenate([each.logs for each in blocks]))


def _without_repeats(block: Factors) -> Factors:
    first, scopes = distinct_rows(block.sites, len(block.rows))
    if len(first) == len(scopes):
        return block
    logs = np.zeros((len(first), *block.sizes))
    np.add.at(logs, scopes, block.logs[block.rows])
    return Factors(block.sites[:, first], np.arange(len(first)), logs)


def _absorbed(whole: Factors, places: tuple[int, ...], part: Factors) -> tuple[Factors, Factors]:
    """Moves into `whole` each term of `part` whose sites are those at some `places` of one of its own."""
    hosts = matches(part.sites, whole.sites[list(places)])
    if not (is_moved := hosts >= 0).any():
        return whole, part
    logs = whole.logs[whole.rows]
    shape = [size if k in places else 1 for k, size in enumerate(whole.sizes)]
    logs[hosts[is_moved]] += part.logs[part.rows[is_moved]].reshape(-1, *shape)
    return replace(whole, rows=np.arange(len(logs)), logs=logs), part.take(~is_moved)
