"""Exact means and variances over the solutions of parity rules. Whatever is averaged becomes a sum of signs."""

import numpy as np
from scipy.sparse import csr_array

from isaxc.analysis.exact.tables import Numbering
from isaxc.analysis.messages.graph import SMALL_TABLE, tabulated
from isaxc.analysis.messages.moments import NotLocal, summands
from isaxc.analysis.messages.parities import Parities, by_parity, listed_parities
from isaxc.analysis.native.tables import joined
from isaxc.analysis.parity.elimination import parity_rows
from isaxc.analysis.parity.equations import subsets
from isaxc.analysis.parity.spectrum import MOST_WORDS, walsh_coefficients
from isaxc.analysis.rows import distinct_rows
from isaxc.analysis.terms.observables import Observable
from isaxc.kernels.parity.solutions import ParitySolutions
from isaxc.model import Report
from isaxc.model.expr import volume
from isaxc.model.objects import Ints
from isaxc.runtime.estimates.precision import SUMMING
from isaxc.runtime.estimates.reports import Rounded


def moment(solutions: ParitySolutions, numbering: Numbering, report: Report, of: Observable, name: str) -> Rounded:
    """`name` is `expect` or `variance`. Raises `NotLocal` if the signs are too many."""
    signs, entries = _as_signs(report, of, numbering)
    _require_few(signs.members.nnz + len(entries), solutions)
    if not np.isfinite(signs.logs).all():
        raise NotLocal
    rows, (even, odd) = parity_rows(solutions.generator, signs.members), signs.logs.T / 2
    if name == "expect":
        parts = even + odd + (even - odd) * solutions.sign_means(rows)
        sizes = abs(even) + abs(odd)
    else:
        # Two signs are uncorrelated unless they have the same unweighed bits.
        unweighed = solutions.unweighed_bits(rows).view(np.uint32).astype(np.int64)
        groups = distinct_rows([entries, *unweighed.T], len(entries))[1]
        _require_few(int((np.bincount(groups) ** 2).sum()), solutions)
        grouped = csr_array((np.ones(len(groups), bool), groups, np.arange(len(groups) + 1)), (len(groups),) * 2)
        first, second = (grouped @ grouped.T).nonzero()
        means, products = np.split(solutions.sign_means(np.vstack([rows, rows[first] ^ rows[second]])), [len(rows)])
        sizes, entries = (even - odd)[first] * (even - odd)[second], entries[first]
        parts = sizes * (products - means[first] * means[second])
    value, size = (np.bincount(entries, each, volume(of.axes)) for each in (parts, abs(sizes)))
    shape = [axis.size for axis in of.axes]
    return Rounded(np.maximum(value, -np.inf if name == "expect" else 0).reshape(shape), SUMMING * size.reshape(shape))


def _require_few(rows: int, solutions: ParitySolutions) -> None:
    if rows * (solutions.generator.shape[1] + 8) > MOST_WORDS:
        raise NotLocal


def _as_signs(report: Report, observable: Observable, numbering: Numbering) -> tuple[Parities, Ints]:
    """And the entry that each adds to."""
    blocks, entries = [], []
    for term, own in summands(report, observable):
        if form := by_parity(term.body, term.axes):
            blocks.append(listed_parities(term, form, numbering))
            entries.append(own)
        elif (table := tabulated(term, numbering, SMALL_TABLE)) and np.isfinite(table.logs).all():
            coefficients = walsh_coefficients(table.flat())
            blocks.append(subsets(table, coefficients, numbering.count))
            entries.append(np.repeat(own, np.count_nonzero(coefficients, axis=1)[table.rows]))
        else:
            raise NotLocal
    return Parities.together(blocks, numbering.count), joined(entries)
