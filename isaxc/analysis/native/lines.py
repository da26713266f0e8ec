"""Terms that read whether an automaton accepts a line of sites. The engine keeps the automaton's states."""

from typing import Any

import numpy as np

from isaxc.analysis.native.tables import Points, Tables, joined, lists
from isaxc.analysis.native.totals import Reading, defined
from isaxc.analysis.terms.families import outermost_aggregates
from isaxc.model import Term
from isaxc.model.algebra import op, renamed_apart, substitute, with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import ONE, Match, fresh, is_wide, sites_of, volume
from isaxc.model.objects import Ints


class Lines:
    """Each line ends with one more place, whose table is a mismatch unless the state accepts. Place 0 is a pad."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.automata: list[Ints] = []
        self.columns: list[list[Any]] = []  # of each place: its site, its total, its table, whether it reads the site

    def add(self, term: Term, reading: Reading, is_rule: bool) -> bool:
        tables, found = self.tables, outermost_aggregates(term.body)
        if len(found) != 1 or not isinstance(found[0], Match) or is_wide(found[0].body):
            return False
        line = renamed_apart(found[0], frozenset(term.axes))
        length, sites = volume(line.axes), sites_of(line.body)
        mismatches = fresh("mismatches", length + 2, term.axes)
        outer, ((symbol,), slots) = substitute(term.body, {found[0]: op("==", mismatches, 0)}), with_slots(line.body)
        is_plain = len(sites) == 1 and symbol.free == set(slots.values()) and line.mask == ONE and length > 0
        if outer.random or not (is_plain and tables.is_fixed(symbol)):
            return False
        points, entry = (
            Points.of(term),
            mismatches if term.hard and term.body == found[0] else defined(reading(outer, None)),
        )
        if (starts := tables.tables(entry, points, [mismatches], term.span)) is None:
            return False
        automaton, symbols = found[0].automaton, tabulate_fully(symbol, list(slots.values())).astype(int)
        count = len(automaton.accepting)
        moves = np.where(automaton.moves < 0, -1, (automaton.moves - automaton.start) % count)[..., symbols]
        ending = np.where(automaton.accepting[None, :, None], 0 * symbols, -1)
        moves = np.roll(np.concatenate([moves, ending]), -automaton.start, axis=1)  # so that it starts in state 0
        steps = np.append(np.arange(length) % (len(moves) - 1), len(moves) - 1)
        listed = tables.sites(sites[0], Points.of(Term((*term.axes, *line.axes), term.mask, ONE, term.span)))
        listed = np.pad(listed.reshape(-1, length), [(0, 0), (0, 1)], mode="edge")
        totals = tables.new_terms(points.count, is_rule, starts) + np.arange(points.count)[:, None]
        own = sum(each.size for each in self.automata) + steps * moves[0].size
        self.columns.append(list(np.broadcast_arrays(listed, totals, own, steps < len(moves) - 1)))
        self.automata.append(moves)
        tables.scopes += [(self.columns[-1][1].ravel(), listed.ravel())] * is_rule
        return True

    def arrays(self) -> dict[str, Any]:
        sites, totals, moves, reads = (joined([[0], *(each[k] for each in self.columns)]) for k in range(4))
        places = np.flatnonzero(reads)
        starts, order = lists(sites[places], len(self.tables.sizes))
        return {
            "place_count": len(sites),
            "place_starts": starts,
            "site_places": places[order],
            "place_sites": sites,
            "place_totals": totals,
            "place_moves": moves,
            "automata": joined(self.automata),
            "states.size": len(sites),
        }
