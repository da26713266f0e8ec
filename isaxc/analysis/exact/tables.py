"""Local terms as tables over their sites' values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.terms.families import score_of
from isaxc.model import Term
from isaxc.model.algebra import op, with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Expr, Index, Op, Reduce, Site, volume
from isaxc.model.objects import Bools, Floats, Ints, Variable

MOST_LISTED = 2**25


class Numbering:
    """One number for each site of a model, variable after variable."""

    def __init__(self, variables: Sequence[Variable]) -> None:
        self.variables = tuple(variables)
        self.first = dict(
            zip(variables, accumulate((variable.size for variable in variables), initial=0), strict=False)
        )
        self.count = sum(variable.size for variable in variables)
        self.widest = max(variable.domain.size for variable in variables)

    def rows(self, variable: Variable) -> slice:
        return slice(self.first[variable], self.first[variable] + variable.size)

    @cached_property
    def sizes(self) -> Ints:
        return np.repeat(
            [variable.domain.size for variable in self.variables], [variable.size for variable in self.variables]
        )

    def name(self, site: int) -> str:
        variable = next(variable for variable in reversed(self.variables) if self.first[variable] <= site)
        return variable.site_name(site - self.first[variable])


@dataclass(frozen=True, eq=False)
class Table:
    """`entry` over `axes` and then `slots`. Terms that differ only in their sites share a row."""

    term: Term
    axes: tuple[Index, ...]
    slots: tuple[Index, ...]
    entry: Expr
    sites: tuple[Site, ...]
    numbering: Numbering

    @staticmethod
    def of(term: Term, numbering: Numbering, apart: Sequence[Index] = ()) -> Table:
        """Terms with different values of the indices in `apart` get different rows."""
        (entry,), slots = with_slots(score_of(term))
        axes = tuple(axis for axis in term.axes if axis in entry.free or axis in apart)
        return Table(term, axes, tuple(slots.values()), entry, tuple(slots), numbering)

    @staticmethod
    def summed(term: Term, numbering: Numbering, apart: Sequence[Index] = ()) -> Table:
        """Terms on the very same sites, such as one for each observation, are added up into one."""
        whole = Table.of(term, numbering, apart)
        repeats = set(term.axes).difference(apart, *(site.free for site in whole.sites))
        conditions = term.mask.arguments if isinstance(term.mask, Op) and term.mask.name == "and" else (term.mask,)
        inner = op("and", *(condition for condition in conditions if condition.free & repeats))
        if not repeats or inner.free - repeats:
            return whole
        outer = op("and", *(condition for condition in conditions if not condition.free & repeats))
        return replace(
            whole,
            term=replace(term, axes=tuple(axis for axis in term.axes if axis not in repeats), mask=outer),
            axes=tuple(axis for axis in whole.axes if axis not in repeats),
            entry=Reduce(tuple(axis for axis in term.axes if axis in repeats), inner, whole.entry, "sum"),
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(slot.size for slot in self.slots)

    @property
    def choices(self) -> int:
        return math.prod(self.sizes)

    @property
    def size(self) -> int:
        return volume(self.axes) * self.choices

    def values(self) -> Floats:
        """[rows, choices], at the parameters' present values."""
        return tabulate_fully(self.entry, (*self.axes, *self.slots)).reshape(volume(self.axes), -1)

    def among(self, sites: Ints, allowed: Bools) -> Bools:
        """[terms, *sizes]: whether the sites of some of its terms are left each choice of values."""
        found = np.ones(sites.shape[1], bool)
        for k, (column, size) in enumerate(zip(sites, self.sizes, strict=True)):
            found = found[..., None] & allowed[column, :size].reshape(-1, *[1] * k, size)
        return found

    @cached_property
    def uses(self) -> tuple[Ints, Ints]:
        """The row of each term, and its sites as [sites of a term, terms]."""
        term = self.term
        if volume(term.axes) > MOST_LISTED:
            raise TooLarge(
                f"line {term.span.line} has too many terms", float(volume(term.axes)) * math.prod(self.sizes)
            )
        listed = listing(term.axes, term.mask, self.sites, term.span)
        rows, stride = np.zeros(len(listed.numbers), np.int64), volume(term.axes)
        for axis in term.axes:
            stride //= axis.size
            rows = rows * axis.size + listed.numbers // stride % axis.size if axis in self.axes else rows
        columns = [
            column + self.numbering.first[own] for column, own in zip(listed.sites, listed.variables, strict=True)
        ]
        return rows, np.array(columns, np.int64).reshape(len(columns), len(rows))


@dataclass(frozen=True, eq=False)
class Enumerated:
    """A wide term that is no automaton, as one table over every site that it reads."""

    term: Term
    numbers: Ints
    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def uses(self) -> tuple[Ints, Ints]:
        return np.zeros(1, np.int64), self.numbers[:, None]
