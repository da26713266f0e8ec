"""Fields and terms of two sites. The engine keeps their sum for each value of each site."""

from dataclasses import replace
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import LARGEST_SUMMED, Points, Tables, joined, lists
from isaxc.analysis.terms.simplify import is_large, scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import op, with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, Expr, Index, volume
from isaxc.model.objects import Floats, Ints


class Fields:
    """The last entry is the constant."""

    def __init__(self, tables: Tables) -> None:
        self.tables, self.fixed = tables, np.zeros(tables.cell_count + 1)
        self.cells: list[Ints] = []  # those that tunable numbers add to
        self.numbers: list[Ints] = []

    def add(self, term: Term) -> bool:
        """A term of one site or of none. It may be -inf."""
        tables, points, ((body,), slots) = self.tables, Points.of(term), with_slots(term.body)
        slot, cells, kept = Index("no site", 1), np.full((points.count, 1), tables.cell_count), np.ones((1, 1), bool)
        for site, slot in slots.items():
            sites, values = tables.sites(site, points)[:, None], np.arange(slot.size)
            cells, kept = tables.cells[sites] + values, values < tables.sizes[sites]
        kept = np.broadcast_to(kept, cells.shape)
        if tables.is_fixed(body):
            self.fixed += np.bincount(cells[kept], points.by_value(body, slot)[kept], len(self.fixed))
        elif (starts := tables.tables(body, points, list(slots.values()), term.span)) is None:
            return False
        else:
            self.cells.append(cells[kept])
            self.numbers.append((starts[:, None] + np.arange(slot.size))[kept])
        return True

    def arrays(self) -> dict[str, Any]:
        tuned = {"field_cells": joined(self.cells), "field_numbers": joined(self.numbers)}
        return {"fields": self.fixed} | (tuned if self.cells else {})


class Links:
    """Each pair is listed at both of its sites."""

    def __init__(self, tables: Tables, fields: Fields) -> None:
        self.tables, self.fields = tables, fields
        self.columns: list[list[Any]] = []  # own site, other site, is a rule, weight, table
        self.has_rules = False

    def add(self, term: Term, takes_tables: bool) -> bool:
        """A term of two sites that are never the same. A hard one's body is its violation."""
        tables, points = self.tables, Points.of(term)
        scale, core = (ONE, term.body) if term.hard else scale_and_rest(term.body, term.mask)
        (table,), by_site = with_slots(core)
        sites, slots = [tables.sites(site, points) for site in by_site], list(by_site.values())
        is_whole = all((tables.sizes[own] == slot.size).all() for own, slot in zip(sites, slots, strict=True))
        if not is_whole or is_large(term.body, LARGEST_SUMMED):
            return False
        starts: list[Any] = [-1, -1]
        if (levels := self._agreement(table, slots)) and not (term.hard and levels[1]):
            self.fields.add(replace(term, body=op("*", scale, levels[1]), hard=False))
            if levels[0] == levels[1]:
                return True
            scale = op("*", scale, levels[0] - levels[1])
        elif not takes_tables:
            return False
        else:
            starts = [tables.tables(table, points, order, term.span) for order in (slots, slots[::-1])]
            if starts[0] is None:
                return False
        weights: Any = tables.tables(scale, points, (), term.span)
        for own, other, start in zip(sites, sites[::-1], starts, strict=True):
            self.columns.append(list(np.broadcast_arrays(own, other, term.hard, weights, start)))
        self.has_rules |= term.hard
        return True

    def _agreement(self, table: Expr, slots: list[Index]) -> tuple[float, float] | None:
        """The one number for equal values and the one for all others, if the table has no more."""
        is_shared = self.tables.is_fixed(table) and table.free == set(slots)
        if not is_shared or slots[0].size != slots[1].size or volume(slots) > 2**24:
            return None
        values = tabulate_fully(table, slots)
        equal, unequal = float(values[0, 0]), float(values[0, -1])
        is_agreement = np.array_equal(values, np.where(np.eye(len(values), dtype=bool), equal, unequal))
        return (equal, unequal) if is_agreement and np.isfinite(values).all() else None

    def arrays(self) -> dict[str, Any]:
        tables = self.tables
        own, other, is_rule, weights, starts = (joined(each[k] for each in self.columns) for k in range(5))
        by_other = np.argsort(other, kind="stable")
        link_starts, order = lists(own[by_other], len(tables.sizes))
        order = by_other[order]
        return {
            "link_starts": link_starts,
            "link_sites": other[order],
            "link_cells": (tables.cells[other] + tables.cell_count * is_rule)[order],
            "link_numbers": weights[order],
            "link_weights": tables.numbers[weights[order]],
            "link_tables": starts[order],
        }


def ceilings(arrays: dict[str, Any]) -> Floats:
    """The most that each site's field and agreements can add up to. A table could add anything."""
    cells, sites = arrays["cells"], np.repeat(np.arange(arrays["site_count"]), np.diff(arrays["link_starts"]))
    most = np.where(arrays["link_tables"] < 0, np.maximum(arrays["link_weights"], 0), np.inf)
    pairs = np.bincount(sites, np.where(arrays["link_cells"] < cells[-1], most, 0), len(cells) - 1)
    return np.asarray(np.maximum.reduceat(arrays["fields"][:-1], cells[:-1]) + pairs)
