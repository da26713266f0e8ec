"""A model of one variable as fields and pair tables, with the squares of its sums multiplied out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import coo_array, diags_array, vstack

from isaxc.analysis.native.tables import Points, lists
from isaxc.analysis.native.terms import native_terms
from isaxc.analysis.terms.simplify import scale_and_rest, split
from isaxc.model import Model, Term
from isaxc.model.algebra import with_slots
from isaxc.model.evaluate import evaluate, site_numbers
from isaxc.model.expr import Const, Op, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints, Variable

MOST_NUMBERS = 2**24  # in the fields, the links, or the items of a square
LONGEST_SUM = 128  # items
FORBIDDEN = -30.0  # the score that stands for a pair that breaks a rule
ROUNDING = 1e-12


class PairLinks(NamedTuple):
    """Each pair is listed at both of its sites."""

    own: Ints
    other: Ints
    weights: Floats
    starts: Ints  # of each link's table of [own value, other value]
    tables: Floats

    def plus(self, more: PairLinks) -> PairLinks:
        return PairLinks._make(map(np.append, self, more._replace(starts=more.starts + len(self.tables)), strict=True))


class Squares(NamedTuple):
    """The score is the sum of `scales * (offsets + amounts @ cells)**2`, where a site's own cell is 1."""

    scales: Floats
    offsets: Floats
    amounts: Any  # [squares, cells], and 0 on average over each site's values
    is_exact: bool


@dataclass(frozen=True, eq=False)
class PairModel:
    variable: Variable
    fields: Floats  # [site, value]
    links: PairLinks

    @property
    def arrays(self) -> dict[str, Any]:
        """By the names of `kernels.native.patches.Patches`."""
        links = self.links
        starts, order = lists(links.own, len(self.fields))
        whole = {"link_starts": starts, "link_sites": links.other[order], "link_tables": links.starts[order]}
        found = {"fields": self.fields.ravel(), "link_weights": links.weights[order], "pair_tables": links.tables}
        return found | {name: array.astype(np.int32) for name, array in whole.items()}

    @property
    def largest_sum(self) -> float:
        """Of the sizes of one site's pairs."""
        links, sizes = self.links, abs(self.links.tables)
        entries = (sizes[links.starts + k] for k in range(self.fields.shape[1] ** 2))
        return float(np.bincount(links.own, abs(links.weights) * reduce(np.maximum, entries)).max())

    def followed_by(self, other: PairModel) -> PairModel:
        """With a second row for each site."""
        links = other.links._replace(own=other.links.own + len(self.fields))
        return PairModel(self.variable, np.vstack([self.fields, other.fields]), self.links.plus(links))

    def with_squares(self, squares: Squares) -> PairModel:
        (sites, size), scaled = self.fields.shape, diags_array(squares.scales) @ squares.amounts
        products = (squares.amounts.T @ scaled).tobsr((size, size))
        fields = self.fields + (2 * squares.offsets @ scaled + products.diagonal()).reshape(sites, size)
        own = np.repeat(np.arange(sites), np.diff(products.indptr))
        tables = products.data[is_pair := own != products.indices].reshape(-1, size**2)
        # Lines that are alike share their tables, which then stay in the cache.
        _, firsts, kinds = np.unique((tables * np.random.default_rng(0).random(size**2)).sum(axis=1), True, True)
        ends, weights = (own[is_pair], products.indices[is_pair]), np.full(len(tables), 2.0)
        return PairModel(
            self.variable, fields, self.links.plus(PairLinks(*ends, weights, kinds * size**2, tables[firsts]))
        )


def reaches(variable: Variable, own: Ints, other: Ints) -> list[int]:
    """How far apart the sites of some pairs lie along each axis, at most."""
    ends, found = (np.unravel_index(sites, variable.shape) for sites in (own, other)), []
    for first, second, side, wraps in zip(*ends, variable.shape, variable.periodic, strict=True):
        gaps = abs(first - second)
        found.append(int((np.minimum(gaps, side - gaps) if wraps else gaps).max(initial=0)))
    return found


def pairs_and_squares(model: Model, terms: Sequence[Term]) -> tuple[PairModel, Squares | None] | None:
    """At the present values of the parameters. None unless each term has at most two sites, or is a short square."""
    variable, local = model.variables[0], [term for term in terms if _is_pair(term)]
    largest = max([variable.size * variable.domain.size, *(volume(term.axes) for term in terms)])
    if len(model.variables) > 1 or model.gathered or largest > MOST_NUMBERS:
        return None
    squared = [_parts_of_square(term) for term in terms if not _is_pair(term)]
    if not all(squared) or not (pairs := _pairs(model, local)):
        return None
    if not squared:
        return pairs, None
    with np.errstate(all="ignore"):
        scales, offsets, amounts, exact = zip(*(_squares(variable, *each) for each in squared if each), strict=True)
    squares = Squares(np.concatenate(scales), np.concatenate(offsets), vstack(amounts, "csr"), all(exact))
    return (pairs, squares) if np.isfinite(squares.offsets).all() else None


def _is_pair(term: Term) -> bool:
    """Or a field."""
    return not is_wide(term.body) and len(sites_of(term.body)) <= 2


def _pairs(model: Model, terms: Sequence[Term]) -> PairModel | None:
    variable, engine = model.variables[0], native_terms(model, terms, set(), set(model.variables))
    arrays, size = engine.arrays, variable.domain.size
    if engine.opaque or arrays["term_count"] or arrays["cell_count"] != variable.size * size:
        return None
    links = PairLinks(
        np.repeat(np.arange(variable.size), np.diff(arrays["link_starts"])),
        arrays["link_sites"],
        arrays["link_weights"] * np.where(arrays["link_cells"] >= arrays["cell_count"], FORBIDDEN, 1),
        np.where(arrays["link_tables"] < 0, 0, size**2 + arrays["link_tables"]),
        np.append(np.eye(size), arrays["numbers"]),
    )
    return PairModel(variable, arrays["fields"][:-1].reshape(-1, size), links)


def _parts_of_square(term: Term) -> tuple[Term, list[Term]] | None:
    """The factor on the square, and the families of items that are summed, which have at most two sites each."""
    scale, core = scale_and_rest(term.body, term.mask)
    match core:
        case Op("**", (base, Const(2))) if not term.hard:
            parts = split(replace(term, body=base), set())
        case _:
            return None
    if any(part.hard or not _is_pair(part) for part in parts):
        return None
    items, size = sum(volume(part.axes) for part in parts), sites_of(core)[0].variable.domain.size
    is_short = items <= LONGEST_SUM * volume(term.axes) and items * size**2 <= MOST_NUMBERS
    return (replace(term, body=scale), parts) if is_short else None


def _squares(variable: Variable, scale: Term, parts: Sequence[Term]) -> Squares:
    """An item of two sites counts as the nearest sum of a function of each, as the log of a ratio is exactly."""
    size, points, is_exact = variable.domain.size, Points.of(scale), True
    offsets, amounts = np.zeros(points.count), coo_array((points.count, variable.size * size)).tocsr()
    for part in parts:
        items, ((body,), slots) = Points.of(part), with_slots(part.body)
        owners, shape = points.owners(items, scale.axes), (items.count, *[size] * len(slots))
        given = {axis: at.reshape(-1, *[1] * len(slots)) for axis, at in items.at.items()}
        given |= dict(zip(slots.values(), np.indices((1, *shape[1:]), sparse=True)[1:], strict=True))
        rest, axes = np.broadcast_to(evaluate(body, given, len(shape)), shape), set(range(1, len(shape)))
        mean, largest = rest.mean(tuple(axes), keepdims=True), abs(rest).max(initial=0)
        offsets, rest = offsets + np.bincount(owners, mean.ravel(), points.count), rest - mean
        for axis, site in enumerate(slots, 1):
            effect = rest.mean(tuple(axes - {axis}), keepdims=True)
            cells, rest = site_numbers(site, items.at, items.count)[:, None] * size + np.arange(size), rest - effect
            amounts += coo_array((effect.ravel(), (owners.repeat(size), cells.ravel())), amounts.shape)
        is_exact &= bool(abs(rest).max(initial=0) <= ROUNDING * largest)
    return Squares(np.broadcast_to(evaluate(scale.body, points.at, 1), points.count), offsets, amounts, is_exact)
