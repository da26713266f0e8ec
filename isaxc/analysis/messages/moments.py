"""What a report averages, as a sum of small terms, for the methods that know the marginals of a few sites."""

from collections.abc import Iterator

from isaxc.analysis.native.tables import Points
from isaxc.analysis.terms.observables import Observable
from isaxc.analysis.terms.simplify import split
from isaxc.model import Report, Term
from isaxc.model.expr import ONE, Deviations, Energy, Site, walk
from isaxc.model.objects import Ints


class NotLocal(Exception):
    """A report needs more than the marginals of a few sites."""


def summands(report: Report, observable: Observable) -> Iterator[tuple[Term, Ints]]:
    """Families that add up to it, each with the row-major number of the entry that each of its terms adds to."""
    parts = list(walk(observable.expr))
    if any(isinstance(part, Deviations) or (isinstance(part, Site | Energy) and part.twin) for part in parts):
        raise NotLocal
    mask = report.mask if report.mask.free <= set(observable.axes) else ONE
    for part in split(Term(observable.axes, mask, observable.written, report.span), ()):
        if part.hard:  # the logarithm of a truth value
            raise NotLocal
        yield part, Points.of(part).numbers(observable.axes)
