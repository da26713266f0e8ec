"""Rectangles of a lattice, redrawn together: for pictures with data on each site, and for sections under a blur."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from isaxc.analysis.native.pairwise import PairModel, Squares, pairs_and_squares, reaches
from isaxc.analysis.native.shortening import shortened
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.model import Model, Term
from isaxc.model.algebra import with_slots
from isaxc.model.expr import inputs_of, is_wide
from isaxc.model.objects import Floats, Input

SITES, VALUES = range(256, 2**22 + 1), range(2, 33)
WHOLE_PATCHES = ((9, 14), (12, 20))  # the sites that the messages remember, and the lines
MOST_LINE_STATES = 2**8
LENGTHS, LINES = (12, 24, 48), (3, 8, 24)  # of the patches that grow line by line
PICTURE_PERIOD = 8  # sweeps
PICTURE_BUDGET, SECTION_BUDGET = 20.0, 4000.0  # nanoseconds for each site in a period
SMALL_PICTURE = 2**15  # sites; a smaller one gets as many patches, since its islands are no easier
SLOW, UNAIMED = 4, 0.1  # times the typical site's autocorrelation time; and the share of patches that go anywhere
LARGEST_LOG_WEIGHT = 300.0
WEAKEST_DATA = 0.1  # the spread of the log odds that the fields give a site
RARE = 0.01  # a probability
MEMBER, LINK, STATE = 200.0, 4.0, 0.2  # nanoseconds


class Shape(NamedTuple):
    along: int  # the axis of its lines
    length: int
    across: int
    lines: int
    memory: int  # sites


@dataclass(frozen=True, eq=False)
class PatchRedraws(Move):
    """A picture's patches are drawn whole, between two values. A section's grow line by line, among all values."""

    name, when, is_sequential = "patch redraws", "after each period", True

    pairs: PairModel
    shapes: tuple[Shape, ...]
    is_whole: bool
    guide: PairModel | None = None  # proposes the lines that are longer than their memory
    replaces_sweeps: bool = False  # since single sites are far dearer through their sums than through their pairs
    inputs: tuple[Input, ...] = ()  # of the terms

    def cost(self, prices: Prices) -> Cost:
        return Cost(self.counts["attempts"] * self._attempt + 2 * prices.score, memory=8 * self.pairs.variable.size)

    @property
    def period(self) -> int:
        return PICTURE_PERIOD if self.is_whole else 1

    @property
    def structure(self) -> set[Input]:
        """Stale pairs are only a poor proposal, unless nothing else moves the sites."""
        return set(self.inputs) if self.replaces_sweeps else set()

    @property
    def choices(self) -> int:
        return 2 if self.is_whole else self.pairs.variable.domain.size

    @property
    def arrays(self) -> dict[str, Any]:
        """By the names of `kernels.native.patches.Patches`."""
        sides, guide = self.pairs.variable.shape, len(self.pairs.fields) if self.guide else 0
        strides = [math.prod(sides[axis + 1 :]) for axis in range(len(sides))]
        rows = [
            (
                strides[a],
                sides[a],
                length,
                strides[b],
                sides[b],
                lines,
                memory,
                self.is_whole,
                guide * (length > memory + 1),
            )
            for a, length, b, lines, memory in self.shapes
        ]
        both = self.pairs.followed_by(self.guide) if self.guide else self.pairs
        found = both.arrays | {"coldest": np.array([LARGEST_LOG_WEIGHT / both.largest_sum])}
        found |= {"shapes": np.ravel(rows).astype(np.int32), "shape_odds": cumulative_odds(1 / self._costs)}
        return found | {"aims": cumulative_odds(np.ones(self.pairs.fields.shape))}

    @property
    def counts(self) -> dict[str, int]:
        """The attempts in a period, and the most that a patch has of each thing that needs room."""
        sites = self.pairs.variable.size
        budget = max(sites, SMALL_PICTURE) * PICTURE_BUDGET if self.is_whole else sites * SECTION_BUDGET
        steps = [shape.length * (shape.lines if self.is_whole else 1) + 1 for shape in self.shapes]
        states = [self.choices**shape.memory for shape in self.shapes]
        return {
            "attempts": math.ceil(budget / self._attempt),
            "members": max(shape.length * shape.lines for shape in self.shapes),
            "memory": max(shape.memory for shape in self.shapes),
            "states": max(states),
            "messages": int(np.multiply(steps, states).max()),
        }

    @cached_property
    def _costs(self) -> Floats:
        """Of each shape. A patch of several stages filters each for both the old values and the new."""
        links, found = len((self.guide or self.pairs).links.own) / self.pairs.variable.size, []
        for shape in self.shapes:
            each = MEMBER + LINK * links * self.choices**2 + STATE * self.choices ** (shape.memory + 1)
            found.append((1 if self.is_whole or shape.lines == 1 else 2) * shape.length * shape.lines * each)
        return np.array(found)

    @property
    def _attempt(self) -> float:
        """Each shape gets an equal share of the time."""
        return float(len(self.shapes) / (1 / self._costs).sum())


def patch_redraws(model: Model, terms: Sequence[Term]) -> tuple[PatchRedraws, ...]:
    """For near pairs and the squares of short sums, under data that varies from site to site."""
    variable = model.variables[0]
    is_sized = variable.size in SITES and variable.domain.size in VALUES
    if not (is_sized and any(map(_reads_data, terms)) and (found := pairs_and_squares(model, terms))):
        return ()
    local, squares = found
    pairs = local.with_squares(squares) if squares else local
    reach = reaches(variable, pairs.links.own, pairs.links.other)
    is_near = all(2 * far <= side or far <= 1 for far, side in zip(reach, variable.shape, strict=True))
    if not (is_near and any(reach) and _has_data(local, squares, model.beta)):
        return ()
    if not squares:
        shapes = _fitted(_whole_shapes(reach), variable.shape)
        return (PatchRedraws(pairs, shapes, True),) if shapes else ()
    memory = max(int(math.log(MOST_LINE_STATES + 0.5, variable.domain.size)), 1)
    shapes = _fitted(_grown_shapes(reach, memory), variable.shape)
    guide, inputs = shortened(local, squares, shapes[0].along, memory), inputs_of(*(term.body for term in terms))
    return (PatchRedraws(pairs, shapes, False, guide, squares.is_exact, tuple(inputs)),)


def odds_of_slow_sites(marginals: Floats, errors: Floats, earlier: Floats | None) -> Floats:
    """[site, value] odds that aim patches at the sites that the chains agree on least, and at their usual values.

    The `earlier` odds keep a share, since a site that patches have made quick still needs them.
    """
    shares, errors = (each.reshape(-1, each.shape[-1]) for each in (marginals, errors))
    slowness = (errors**2 / np.maximum(shares * (1 - shares), RARE)).max(axis=1)
    excess = np.log(np.maximum(slowness / (SLOW * np.median(slowness)), 1))  # so that the slowest do not take all
    odds = np.c_[excess + UNAIMED * (excess.mean() or 1)] * (shares + RARE)
    return np.asarray(odds / odds.sum() if earlier is None else (odds / odds.sum() + earlier) / 2)


def cumulative_odds(odds: Floats) -> Floats:
    return np.cumulative_sum(odds.ravel(), include_initial=True)


def _reads_data(term: Term) -> bool:
    """Whether a term that is no pair differs from place to place, which can be told without listing it."""
    if is_wide(term.body):
        return True
    (body,), slots = with_slots(term.body)
    return len(slots) != 2 and not body.free.isdisjoint(term.axes)


def _has_data(local: PairModel, squares: Squares | None, beta: float) -> bool:
    """Where nothing pins the sites, the slow changes are as large as the lattice, and no patch holds them."""
    odds = np.diff(np.clip(beta * (local.fields - np.c_[local.fields.max(axis=1)]), -1, 0))
    return bool(odds.std(axis=0).max() >= WEAKEST_DATA or (squares and np.ptp(squares.offsets)))


def _fitted(shapes: Iterable[Shape], sides: Sequence[int]) -> tuple[Shape, ...]:
    cut = (s._replace(length=min(s.length, sides[s.along]), lines=min(s.lines, sides[s.across])) for s in shapes)
    return tuple(dict.fromkeys(shape._replace(memory=min(shape.memory, shape.length)) for shape in cut))


def _whole_shapes(reach: Sequence[int]) -> Iterator[Shape]:
    """Each lies in a plane of neighbours."""
    for along, across in permutations((axis for axis, far in enumerate(reach) if far == 1), 2):
        yield from (Shape(along, width, across, lines, width) for width, lines in WHOLE_PATCHES)


def _grown_shapes(reach: Sequence[int], memory: int) -> Iterator[Shape]:
    """Lines follow the sums. A line can be drawn without the later ones only if no long sum joins it to them."""
    for along in (axis for axis, far in enumerate(reach) if far == max(reach)):
        own = min(memory, reach[along])
        for length in (own + 1, *LENGTHS):
            yield Shape(along, length, along, 1, own)
            for across in (axis for axis, far in enumerate(reach) if far == 1 and axis != along):
                yield from (Shape(along, length, across, lines, own) for lines in LINES)
