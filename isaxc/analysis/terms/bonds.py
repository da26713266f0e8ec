"""Terms on two sites of one variable as a coupling times a table, and the involutions that leave the tables alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.terms.families import Agreement, Family, General, Product
from isaxc.analysis.terms.simplify import scale_and_rest
from isaxc.model.algebra import op, with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, Expr, Index, inputs_of
from isaxc.model.objects import Floats, Input, Ints

ROUNDING = 1e-14  # of a table's largest entry, as in the cosines of a clock model
MOST_PERMUTED_VALUES = 8  # they have 763 involutions


@dataclass(frozen=True, eq=False)
class Bond(Family):
    """`coefficient` times the sum of `table[a, b]`, `margins[0, a]` and `margins[1, b]`, up to a constant.

    The table's rows and columns sum to 0, so it has nothing that a field could say. The mean of its diagonal is 1 or 0,
    so a coefficient above 0 attracts.
    """

    coefficient: Expr
    table: Floats
    margins: Floats
    inputs: tuple[Input, ...]  # those that the table was made from

    @property
    def coupling_axes(self) -> tuple[Index, ...]:
        return tuple(axis for axis in self.axes if axis in self.coefficient.free)


def as_bond(family: Family) -> Bond | None:
    """None unless every term is a multiple of one finite table, which is more than two fields."""
    variable = family.sites[0].variable
    if [site.variable for site in family.sites] != [variable] * 2 or not (found := factored(family)):
        return None
    scale, table, inputs = found
    if not np.isfinite(table).all():
        return None
    margins = np.stack([table.mean(axis=1), table.mean(axis=0)])
    noise, table = ROUNDING * np.abs(table).max(), table - margins[0, :, None] - margins[1] + table.mean()
    if np.abs(table).max() <= noise:
        return None
    unit = float(diagonal) if abs(diagonal := table.diagonal().mean()) > noise else 1.0
    return Bond(
        family.axes, family.mask, family.sites, family.span, op("*", unit, scale), table / unit, margins / unit, inputs
    )


def factored(family: Family) -> tuple[Expr, Floats, tuple[Input, ...]] | None:
    """A coefficient, the table of the sites' values that it multiplies, and the inputs that this reads."""
    match family:
        case Agreement():
            return family.coefficient, np.eye(family.sites[0].variable.domain.size), ()
        case Product():
            scale, core = family.coefficient, op("*", ONE, *family.sites)
        case General(gives="score"):
            scale, core = scale_and_rest(family.score, family.mask)
        case _:
            return None
    (fixed,), slots = with_slots(core)
    if fixed.free - set(slots.values()) or slots.keys() != set(family.sites):
        return None
    return scale, tabulate_fully(fixed, [slots[site] for site in family.sites]), tuple(inputs_of(fixed))


def is_invariant(table: Floats, mirror: Ints) -> bool:
    mirrored = table[np.ix_(*[mirror] * table.ndim)]
    return bool(np.abs(mirrored - table).max() <= ROUNDING * np.abs(table).max())


def mirrors_of(bonds: Sequence[Bond]) -> Ints:
    """[mirror, value] involutions under which every table is invariant.

    Reflections of the values are enough for Ising, Potts, clock and Blume-Capel models, so others are a last resort.
    """
    values = np.arange(len(bonds[0].table))

    def holds(mirror: Ints) -> bool:
        return all(is_invariant(bond.table, mirror) for bond in bonds)

    def kept(mirrors: Ints) -> Ints:
        return np.compress((mirrors != values).any(axis=1), mirrors, axis=0)

    reflections = (values[:, None] - values) % len(values)
    if holds(reflections[0]) and holds(reflections[1]):  # those generate the rest
        return kept(reflections)
    found = reflections[list(map(holds, reflections))]
    if not len(kept(found)) and len(values) <= MOST_PERMUTED_VALUES:
        found = np.array(list(filter(holds, _involutions(values, 0))))
    return kept(found)


def _involutions(mirror: Ints, first: int) -> Iterator[Ints]:
    """All that add swaps to `mirror` among the values from `first` on."""
    if first == len(mirror):
        yield mirror
        return
    yield from _involutions(mirror, first + 1)
    for other in range(first + 1, len(mirror)):
        if mirror[first] == first and mirror[other] == other:
            swapped = mirror.copy()
            swapped[[first, other]] = other, first
            yield from _involutions(swapped, first + 1)
