"""Terms that depend only on whether an odd number of some two-valued sites have their second value.

They are recognised by algebra, so their length does not matter. Short ones are also found in tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, vstack

from isaxc.analysis.exact.tables import Numbering
from isaxc.model import Term
from isaxc.model.algebra import minus, op, renamed_apart, substitute
from isaxc.model.bounds import ENUMERATION_LIMIT, bounds
from isaxc.model.evaluate import evaluate, site_numbers, tabulate
from isaxc.model.expr import ONE, Const, Expr, Index, Lookup, Op, Position, Reduce, Site, ordered, volume
from isaxc.model.objects import Bools, Floats, Ints
lazy from isaxc.analysis.native.tables import Points, joined


@dataclass(frozen=True)
class Parities:
    members: Any  # a sparse [terms, sites] array
    logs: Floats  # [terms, 2]: the score where the parity is even, and where it is odd

    @staticmethod
    def of(owners: Ints, sites: Ints, logs: Floats, site_count: int) -> Parities:
        """A site that a term names twice cancels."""
        members = coo_array((np.ones(len(sites), np.int32), (owners, sites)), (len(logs), site_count)).tocsr()
        members.data %= 2
        members.eliminate_zeros()
        return Parities(members, logs)

    @staticmethod
    def together(blocks: Sequence[Parities], site_count: int) -> Parities:
        every = [Parities.of(joined([]), joined([]), np.zeros((0, 2)), site_count), *blocks]
        return Parities(vstack([each.members for each in every], "csr"), np.vstack([each.logs for each in every]))

    def take(self, chosen: Bools) -> Parities:
        return Parities(self.members[np.flatnonzero(chosen)], self.logs[chosen])


@dataclass(frozen=True)
class Member:
    """A site at each point of some further `axes` where `mask` holds."""

    axes: tuple[Index, ...]
    mask: Expr
    site: Site


@dataclass(frozen=True)
class ByParity:
    """An expression that is `even` or `odd`, both fixed, by the parity of its members."""

    members: tuple[Member, ...]
    even: Expr
    odd: Expr

    @property
    def structure(self) -> list[Expr]:
        """What says which sites are members."""
        return [part for each in self.members for part in (each.mask, each.site)]


def by_parity(expr: Expr, axes: Sequence[Index]) -> ByParity | None:
    return _Reader().function(expr, frozenset(axes))


def parity_equation(term: Term) -> ByParity | None:
    """A rule with two sides, of which `odd` says whether the parity must be odd."""
    is_equation = term.hard and isinstance(term.body, Op) and term.body.name in ("==", "!=")
    form = by_parity(term.body, term.axes) if is_equation else None
    return form if form and (len(form.members) > 1 or any(each.axes for each in form.members)) else None


def listed_parities(term: Term, form: ByParity, numbering: Numbering) -> Parities:
    terms, owners, sites = Points.of(term), [], []
    for member in form.members:
        points = Points.of(replace(term, axes=(*term.axes, *member.axes), mask=op("and", term.mask, member.mask)))
        owners.append(terms.owners(points, term.axes))
        sites.append(numbering.first[member.site.variable] + site_numbers(member.site, points.at, points.count))
    logs = [np.broadcast_to(evaluate(each, terms.at, 1), terms.count) for each in (form.even, form.odd)]
    return Parities.of(joined(owners), joined(sites), np.column_stack(logs), numbering.count)


type _Sum = tuple[tuple[Member, ...], Expr]  # modulo 2, the number of these members plus a fixed whole number


class _Reader:
    """`taken` has the indices in scope, which a reduction's own must not hide."""

    def __init__(self) -> None:
        self.known: dict[object, ByParity | None] = {}

    def function(self, expr: Expr, taken: frozenset[Index]) -> ByParity | None:
        if (expr, taken) not in self.known:
            self.known[expr, taken] = self._function(expr, taken)
        return self.known[expr, taken]

    def _function(self, expr: Expr, taken: frozenset[Index]) -> ByParity | None:
        random = [part for part in dict.fromkeys(expr.children) if part.random]
        match expr:
            case _ if not expr.random:
                return ByParity((), expr, expr)
            case Site(variable, twin=0) if variable.domain.size == 2 and expr.size in (None, 2):
                return ByParity((Member((), ONE, expr),), *map(Const, variable.domain.numbers.tolist()))
            case Op("%", (inner, Const(2))) | Op("**", (Const(-1), inner)) if total := self._sum(inner, taken):
                members, offset = total
                return ByParity(members, *(substitute(expr, {inner: op("+", offset, k)}) for k in range(2)))
            case Op("*", factors) if len(random) > 1:
                signs = [sign for factor in factors if (sign := self._sign(factor, taken))]
                if len(signs) < len(factors):
                    return None
                even = op("*", *(value for _, value in signs))
                return ByParity(tuple(each for members, _ in signs for each in members), even, op("neg", even))
            case Reduce(name="prod"):
                product = renamed_apart(expr, taken)
                if not (sign := self._sign(product.body, taken.union(product.axes))):
                    return None
                even = replace(product, body=sign[1])
                return ByParity(_within(sign[0], product.mask, product.axes), even, op("neg", even))
            case Op() | Lookup() | Position() if len(random) <= 2:
                return self._composed(expr, random, taken)
        return None

    def _composed(self, expr: Expr, parts: Sequence[Expr], taken: frozenset[Index]) -> ByParity | None:
        """Any function of one parity, or a function of two that sees only whether they differ."""
        forms = [form for part in parts if (form := self.function(part, taken))]
        if len(forms) < len(parts):
            return None

        def at(*parities: int) -> Expr:
            values = {part: (f.even, f.odd)[k] for part, f, k in zip(parts, forms, parities, strict=False)}
            return expr.map(lambda child: values.get(child, child))

        if len(forms) == 2 and not (_are_equal(at(0, 0), at(1, 1)) and _are_equal(at(0, 1), at(1, 0))):
            return None
        members = tuple(each for form in forms for each in form.members)
        return ByParity(members, _folded(at(0, 0)), _folded(at(1, 0)))

    def _sign(self, expr: Expr, taken: frozenset[Index]) -> _Sum | None:
        """The members that each flip its sign and change nothing else, and its value if none does."""
        if not expr.random:
            return (), expr
        form = self.function(expr, taken)
        if not (form and _are_equal(op("abs", form.even), op("abs", form.odd))):
            return None
        return _within(form.members, op("!=", form.even, form.odd)), form.even

    def _sum(self, expr: Expr, taken: frozenset[Index]) -> _Sum | None:
        match expr:
            case _ if not expr.random:
                return ((), expr) if _is_whole(expr) else None
            case Op("+" | "neg", parts):
                sums = [total for part in parts if (total := self._sum(part, taken))]
                members = tuple(each for own, _ in sums for each in own)
                return (members, op("+", *(offset for _, offset in sums))) if len(sums) == len(parts) else None
            case Op("*", factors) if len(random := [each for each in factors if each.random]) == 1:
                scale = op("*", *(each for each in factors if not each.random))
                if _is_whole(scale) and (total := self._sum(random[0], taken)):
                    return _within(total[0], _is_odd(scale)), op("*", scale, total[1])
            case Reduce(name="sum"):
                whole = renamed_apart(expr, taken)
                if not (total := self._sum(whole.body, taken.union(whole.axes))):
                    return None
                offset = total[1] if total[1] == Const(0.0) else replace(whole, body=total[1])
                return _within(total[0], whole.mask, whole.axes), offset
        form = self.function(expr, taken)
        if not (form and _is_whole(form.even) and _is_whole(form.odd)):
            return None
        return _within(form.members, _is_odd(minus(form.odd, form.even))), form.even


def _within(members: Sequence[Member], mask: Expr, axes: tuple[Index, ...] = ()) -> tuple[Member, ...]:
    return tuple(Member((*axes, *each.axes), op("and", mask, each.mask), each.site) for each in members)


def _folded(expr: Expr) -> Expr:
    return op(expr.name, *expr.arguments) if isinstance(expr, Op) else expr


def _is_odd(number: Expr) -> Expr:
    return op("==", op("%", number, 2), 1)


def _holds(formula: Expr) -> bool:
    return volume(formula.free) <= ENUMERATION_LIMIT and bool(tabulate(formula, ordered(formula.free), bool).all())


def _are_equal(left: Expr, right: Expr) -> bool:
    return _holds(op("==", left, right))


def _is_whole(number: Expr) -> bool:
    """And small enough that float64 keeps the last bit of a sum of many. A missing cell is never read."""
    if (known := bounds(number)).whole and known.magnitude < 2**32:
        return True
    is_whole = op("and", op("==", op("%", number, 1), 0), op("<", op("abs", number), 2**32))
    return _holds(op("or", op("not", op("known", number)), is_whole))
