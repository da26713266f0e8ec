"""Many unlike terms as one list of tables, which a program adds up with a single look-up."""

from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np

from isaxc.analysis.exact.tables import Numbering, Table
from isaxc.model import Model, Term
from isaxc.model.expr import inputs_of, is_wide, volume
from isaxc.model.objects import Floats, Input, Ints

FEWEST_FAMILIES = 8
MOST_TERMS, MOST_ENTRIES = 2**12, 2**22  # in one family; a larger one repays its own code


class Tabulated(NamedTuple):
    """A term's entry is at its start plus its sites' positions times their strides. Padding has a stride of 0."""

    entries: Floats
    starts: Ints  # [terms]
    sites: Ints  # [terms, most sites]
    strides: Ints


def tabulated_apart(model: Model, terms: Sequence[Term], tunable: Set[Input]) -> tuple[Tabulated | None, list[Term]]:
    """The small local terms that no caller can change, if there are many, and the other terms."""
    if len(terms) < FEWEST_FAMILIES or len(model.terms) < 2 * FEWEST_FAMILIES:
        return None, list(terms)
    numbering = Numbering(model.variables)
    local = (term for term in terms if term.body.random and not is_wide(term.body) and volume(term.axes) <= MOST_TERMS)
    fixed = (Table.of(term, numbering) for term in local if tunable.isdisjoint(inputs_of(term.body)))
    tables = {table.term: table for table in fixed if table.size <= MOST_ENTRIES}
    if len(tables) < FEWEST_FAMILIES:
        return None, list(terms)
    width, first, parts = max(len(table.sizes) for table in tables.values()), 0, []
    for table in (tables[term] for term in terms if term in tables):
        rows, sites = table.uses
        strides, padding = table.choices // np.cumprod(table.sizes), ((0, 0), (0, width - len(sites)))
        by_term = (np.pad(each, padding) for each in np.broadcast_arrays(sites.T, strides))
        parts.append((table.values().ravel(), first + rows * table.choices, *by_term))
        first += table.size
    found = Tabulated(*map(np.concatenate, zip(*parts, strict=True)))
    return found, [term for term in terms if term not in tables]
