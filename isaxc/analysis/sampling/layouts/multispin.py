"""Whether a sampler can keep 32 spins or bits in a word: it can if a site's field takes only a few values.

Each term then adds a small whole number, its level, to one of a few counts, and the counts pick a threshold.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.terms.families import Family, Product
from isaxc.model.algebra import op
from isaxc.model.evaluate import tabulate
from isaxc.model.expr import Const, Expr, Op, inputs_of
from isaxc.model.objects import Floats, Input

MOST_CASES = 33  # each costs as much as a few rounds of the random numbers
WORD = 32


@dataclass(frozen=True)
class Count:
    """Terms over equally many sites, each of which adds `scale` * (`least` + `step` * its level) to a site's field."""

    families: tuple[Product, ...]
    scale: Expr
    least: float
    step: float
    top: int  # the highest level
    terms: int  # at each site

    @property
    def largest(self) -> int:
        return self.terms * self.top


@dataclass(frozen=True)
class Packing:
    counts: tuple[Count, ...]

    @property
    def structure(self) -> set[Input]:
        """The inputs whose values chose the levels."""
        return {item for count in self.counts for f in count.families for item in inputs_of(pattern_of(f))}


def factors_of(family: Product) -> tuple[Expr, Expr]:
    """A coefficient as a number that a caller may change, times the rest."""
    factors, sign = [family.coefficient], 1
    while found := [f for f in factors if isinstance(f, Op) and f.name in ("*", "neg")]:
        factors.remove(found[0])
        factors, sign = [*factors, *found[0].arguments], -sign if found[0].name == "neg" else sign
    scales = [factor for factor in factors if not (factor.free or isinstance(factor, Const))]
    return op("*", *scales), op("*", sign, *(factor for factor in factors if factor not in scales))


def pattern_of(family: Product) -> Expr:
    return op("where", family.mask, factors_of(family)[1], 0)


def packing(groups: Mapping[tuple[Family, ...], tuple[int, bool]], low: float) -> Packing | None:
    """`groups` maps families that are read together to their terms at a site, and whether some are absent."""
    alike: dict[object, Count] = {}
    for members, (terms, has_gaps) in groups.items():
        products = [family for family in members if isinstance(family, Product)]
        if len(products) < len(members) or len({factors_of(family)[0] for family in products}) > 1:
            return None
        if not (levels := _levels(products, low, has_gaps)):
            return None
        key = (scale := factors_of(products[0])[0], len(products[0].sites), levels)
        earlier = alike.get(key, Count((), scale, *levels, 0))
        alike[key] = Count((*earlier.families, *products), scale, *levels, earlier.terms + terms)
    counts = tuple(alike.values())
    return Packing(counts) if math.prod(count.largest + 1 for count in counts) <= MOST_CASES else None


def _levels(families: Sequence[Product], low: float, has_gaps: bool) -> tuple[float, float, int] | None:
    """The least that a term adds, the step, and the most steps."""
    weights = np.concatenate([_few_values(tabulate(pattern_of(f), f.axes)) for f in families] + [np.zeros(+has_gaps)])
    values = np.unique(np.outer(weights, [1] if len(families[0].sites) == 1 else [1, low]))
    for top in range(len(values) - 1, MOST_CASES):
        step = float(np.ptp(values) / top) if top else 1.0
        levels = (values - values[0]) / step
        if np.allclose(levels, np.rint(levels), rtol=0, atol=1e-13):
            return float(values[0]), step, top
    return None


def _few_values(array: Floats) -> Floats:
    """The distinct values, or at least enough of them to show that they are too many."""
    first = np.unique(array.ravel()[:1000])
    return first if len(first) > MOST_CASES else np.unique(array)
