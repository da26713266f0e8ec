"""Any other term of a few sites and sums. It becomes a scalar function, and so does each item of its sums."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import Points, Tables, joined, lists
from isaxc.analysis.rows import distinct
from isaxc.analysis.terms.subnormals import reads_subnormals
from isaxc.diagnostics import Span
from isaxc.model import Term
from isaxc.model.algebra import op, renamed_apart, rewrite, substitute, with_slots
from isaxc.model.bounds import bounds
from isaxc.model.expr import (
    Aggregate,
    Const,
    Derived,
    Expr,
    Index,
    Lookup,
    Op,
    Position,
    Reduce,
    inputs_of,
    ordered,
    walk,
)
from isaxc.model.objects import Input, Ints

NUMBERS = Input("numbers", np.array([-np.inf, 0.5, np.inf, np.nan]))  # these values say that nothing is known of them


@dataclass(frozen=True)
class Formula:
    """`body` has no sites left: it reads indices, the positions of sites, sums, and the array of numbers."""

    body: Expr
    indices: tuple[Index, ...]
    slots: tuple[Index, ...]
    sums: tuple[Expr, ...]
    span: Span


class Formulas:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.functions: list[Formula] = []
        self.families: list[tuple[int, Ints, Any]] = []  # of each function: its first term, arguments, and sums
        self.readers: list[Ints] = []  # [2, n]: a site's list, and a term in it

    def add(self, term: Term, sums: Sequence[Reduce], is_rule: bool) -> bool:
        """The body is what the engine adds up. Each of `sums` is of local items."""
        if any(isinstance(part, Op) and part.name == "log" and reads_subnormals(part) for part in walk(term.body)):
            return False
        tables, points = self.tables, Points.of(term)
        rows, read, firsts = np.arange(points.count), list[tuple[Ints, Ints]](), []
        for total in (renamed_apart(each, frozenset(term.axes)) for each in sums):
            firsts.append(tables.new_terms(points.count, False))
            item = Term((*term.axes, *total.axes), op("and", term.mask, total.mask), total.body, term.span)
            items = Points.of(item)
            owners = points.owners(items, term.axes)
            first, sites = self._define(item, items, {}, False, firsts[-1] + owners)
            self.readers += [np.stack([2 * own, first + np.arange(items.count)]) for own in sites]
            read += [(owners, own) for own in sites]
        totals = {total: first + rows for total, first in zip(sums, firsts, strict=True)}
        first, sites = self._define(term, points, totals, is_rule, -1)
        for owners, own in (*read, *((rows, own) for own in sites)):
            self.readers.append(np.stack([2 * own + 1, first + owners]))
            tables.scopes += [(first + owners, own)] * is_rule
        return True

    def _define(
        self, term: Term, points: Points, sums: Mapping[Reduce, Ints], is_rule: bool, adds_to: Any
    ) -> tuple[int, list[Ints]]:
        """The number of its first term, and the sites that each reads itself."""
        names = (Input(f"total_{k}" if k else "total", NUMBERS.values) for k in range(len(sums)))
        unknown = {total: Lookup(name, (Const(0.0),)) for total, name in zip(sums, names, strict=True)}
        (body,), slots = with_slots(substitute(term.body, unknown))
        body = rewrite(body, partial(self._from_numbers, [each.array for each in unknown.values()], term.span))
        indices, sites = (
            [axis for axis in term.axes if axis in body.free],
            [self.tables.sites(s, points) for s in slots],
        )
        self.functions.append(Formula(body, tuple(indices), tuple(slots.values()), tuple(unknown.values()), term.span))
        columns = [*(points.at[axis] for axis in indices), *sites, *sums.values()]
        first = self.tables.new_terms(points.count, is_rule)
        self.families.append((first, np.reshape(columns, (len(columns), points.count)).T, adds_to))
        return first, sites

    def _from_numbers(self, sums: Sequence[Input | Derived], span: Span, expr: Expr) -> Expr | None:
        """Every array is read from the one array of numbers, and within its bounds."""
        inner = partial(rewrite, rule=partial(self._from_numbers, sums, span))
        match expr:
            case Lookup(array) if array in sums:
                return expr
            case Lookup(array, subscripts):
                axes = tuple(Index(f"i{k}", length) for k, length in enumerate(array.shape))
                place: Expr = Const(float(self.tables.table(Lookup(array, axes), axes, span)))
                checks: list[Expr] = []
                for k, (given, length) in enumerate(zip(subscripts, array.shape, strict=True)):
                    at = inner(given)
                    if not bounds(given).within(length):
                        is_inside = op("and", op(">=", at, 0), op("<", at, length), op("==", op("%", at, 1), 0))
                        checks, at = [*checks, is_inside], op("where", is_inside, at, 0)
                    place = op("+", op("*", math.prod(array.shape[k + 1 :]), at), place)
                return op("where", op("and", *checks), Lookup(NUMBERS, (place,)), math.nan)
            case Position(value, numbers) if not set(sums).isdisjoint(inputs_of(value)):
                return op("+", -1, *(op("*", k + 1, op("==", inner(value), each)) for k, each in enumerate(numbers)))
            case Aggregate() | Position():
                axes = ordered(expr.free)
                return inner(Lookup(Derived("reduced", axes, expr), axes))
            case Op("pick", (position, *options)):
                found: Expr = Const(math.nan)
                for k, option in reversed(list(enumerate(options))):
                    found = op("where", op("==", inner(position), k), inner(option), found)
                return found
            case Op("defined", (value, _)):
                return inner(value)
            case Op():
                return replace(expr, arguments=tuple(map(inner, expr.arguments)))
        return None

    def arrays(self) -> dict[str, Any]:
        count = self.tables.term_count
        kinds, sums, starts, used = np.full(count, -1), np.full(count, -1), np.zeros(count, np.int64), 0
        for kind, (first, arguments, adds_to) in enumerate(self.families):
            own = slice(first, first + len(arguments))
            kinds[own], sums[own], starts[own] = kind, adds_to, used + arguments.shape[1] * np.arange(len(arguments))
            used += arguments.size
        owners, terms = np.divmod(distinct(*(each[0] * count + each[1] for each in self.readers)), count)
        return {
            "formula_starts": lists(owners, 2 * len(self.tables.sizes))[0],
            "site_formulas": terms,
            "kinds": kinds,
            "sums": sums,
            "argument_starts": starts,
            "arguments": joined(arguments.astype(np.int64) for _, arguments, _ in self.families),
        }
