"""The bound that every model has: each term at its own maximum."""

import math
from collections.abc import Sequence

import numpy as np

from isaxc.model import Term
from isaxc.model.algebra import with_slots
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import count_points, tabulate
from isaxc.model.expr import ONE, Reduce, is_wide, volume

MOST_ENUMERATED = 2**23  # entries of all tables; past that, intervals stand in, so that a bound never takes long


def ceiling(terms: Sequence[Term]) -> float:
    """A score that no assignment can pass. It is infinite if some term has no known limit."""
    maxima, left = [], MOST_ENUMERATED
    for term in (term for term in terms if not term.hard and count_points(term.axes, term.mask)):
        most = count_points(term.axes, term.mask) * bounds(term.body).high
        if not is_wide(term.body):
            (entry,), slots = with_slots(term.body)
            if (entries := volume({*entry.free, *term.mask.free, *slots.values()})) <= left:
                left -= entries
                most = np.fmin(most, _total(term, Reduce(tuple(slots.values()), ONE, entry, "max")))
        maxima.append(float(most))
    return math.fsum(maxima) if all(abs(most) < 1e300 for most in maxima) else math.inf


def _total(term: Term, maximum: Reduce) -> float:
    each = np.where(tabulate(term.mask, term.axes, bool), tabulate(maximum, term.axes), 0)
    return float(each.sum()) * (volume(term.axes) // each.size)
