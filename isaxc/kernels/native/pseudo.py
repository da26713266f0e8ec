"""The loops of the pseudo-likelihood, over the `Incidences` of `analysis/fitting/pseudo.py`.

A site's logits are a sum of one row from each of its incidences. A row fills a few vectors, and the examples go in
blocks that keep their logits in the cache.
"""

import math
from typing import Any

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.doubles import STATE_VECTORS, exp_of_doubles, first_doubles, lanes_max, lanes_sum
from isaxc.kernels.native.lanes import LANES, lanes_of, lanes_where, row_at, set_row

EXAMPLE_BLOCK = 128


class SiteConditionals:
    first_site: int
    site_step: int  # each thread takes every so many sites
    site_count: int
    example_count: int
    other_count: int
    sizes: Ints
    starts: Ints
    others: Ints
    radices: Ints
    row_starts: Ints
    offsets: Ints  # the `entries` of the incidences
    strides: Ints
    entries: Floats
    positions: Ints  # [sites, examples]
    example_weights: Floats
    log_chances: Floats  # of each example
    slopes: Floats  # of each entry
    site_rows: Floats  # this and the rest are for one site
    row_slopes: Floats
    logits: Floats  # of each example in a block, and then their slopes
    picked: Ints  # [incidences, block]: the row that each example reads


site_conditionals_at = structure_at(SiteConditionals)


@inlined
def add_vectors(target: Any, row: int, source: Any, source_row: int) -> None:
    for k in range(STATE_VECTORS):
        at = row * STATE_VECTORS + k
        set_row(target, at, row_at(target, at) + row_at(source, source_row * STATE_VECTORS + k))


@native
def sum_logits(own: SiteConditionals, site: int, start: int, count: int) -> None:
    first, logits, rows = own.starts[site], own.logits, own.site_rows
    for k in range(count * STATE_VECTORS):
        set_row(logits, k, lanes_of(0.0))
    for term in range(first, own.starts[site + 1]):
        picked, at, base = own.picked, (term - first) * EXAMPLE_BLOCK, own.row_starts[term] - own.row_starts[first]
        for n in range(count):
            picked[at + n] = base
        for k in range(term * own.other_count, (term + 1) * own.other_count):
            positions, other, radix = own.positions, own.others[k] * own.example_count + start, own.radices[k]
            for n in range(count):
                picked[at + n] += radix * positions[other + n]
        for n in range(count):
            add_vectors(logits, n, rows, picked[at + n])


@inlined
def logits_to_slopes(own: SiteConditionals, site: int, example: int, row: int) -> None:
    first, size, tops, totals = row * STATE_VECTORS, own.sizes[site], lanes_of(-math.inf), lanes_of(0.0)
    seen, weight = first * LANES + own.positions[site * own.example_count + example], own.example_weights[example]
    logit = own.logits[seen]
    for k in range(STATE_VECTORS):
        logits = first_doubles(own.logits, (first + k) * LANES, size - k * LANES, -math.inf)
        set_row(own.logits, first + k, logits)
        tops = lanes_where(logits > tops, logits, tops)
    top = lanes_max(tops)
    for k in range(first, first + STATE_VECTORS):
        set_row(own.logits, k, exp_of_doubles(row_at(own.logits, k) - top))
        totals += row_at(own.logits, k)
    total = lanes_sum(totals)
    own.log_chances[example] += logit - top - math.log(total) if logit != -math.inf else logit
    for k in range(first, first + STATE_VECTORS):
        set_row(own.logits, k, row_at(own.logits, k) * (-weight / total))
    own.logits[seen] += weight


@native
def condition_site(own: SiteConditionals, site: int) -> None:
    first, stop, width = own.starts[site], own.starts[site + 1], STATE_VECTORS * LANES
    base, logits, slopes, picked = own.row_starts[first], own.logits, own.row_slopes, own.picked
    for term in range(first, stop):
        for row in range(own.row_starts[term], own.row_starts[term + 1]):
            for value in range(own.sizes[site]):
                own.site_rows[(row - base) * width + value] = own.entries[own.offsets[row] + value * own.strides[term]]
                slopes[(row - base) * width + value] = 0
    for start in range(0, own.example_count, EXAMPLE_BLOCK):
        count = min(EXAMPLE_BLOCK, own.example_count - start)
        sum_logits(own, site, start, count)
        for n in range(count):
            logits_to_slopes(own, site, start + n, n)
        for term in range(stop - first):
            for n in range(count):
                add_vectors(slopes, picked[term * EXAMPLE_BLOCK + n], logits, n)
    for term in range(first, stop):
        for row in range(own.row_starts[term], own.row_starts[term + 1]):
            for value in range(own.sizes[site]):
                own.slopes[own.offsets[row] + value * own.strides[term]] += slopes[(row - base) * width + value]


def run_conditionals(address: int) -> int:
    own = site_conditionals_at(address)
    for site in range(own.first_site, own.site_count, own.site_step):
        condition_site(own, site)
    return 0
