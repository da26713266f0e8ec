"""Stretches of a line, redrawn by contraction, for patterns, automata and forbidden neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.sampling.moves.move import Cost, Move, Prices
from isaxc.analysis.terms.families import score_of
from isaxc.analysis.terms.support import Support
from isaxc.model import Term
from isaxc.model.algebra import renamed_apart, with_slots
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Match, Op, is_wide, sites_of, volume
from isaxc.model.objects import Floats, Ints, Variable

MOST_WINDOW_STATES = 2**14  # automaton states times pairs of values


@dataclass(frozen=True)
class Window(Move):
    """Lines of a variable, the product of their automata, and the terms that lie along them."""

    name, when, reads_scores = "window redraws", "in each sweep", False

    variable: Variable
    sites: Ints
    moves: Ints
    accepting: Ints
    pairs: Floats
    rules: frozenset[Term]  # that every proposal obeys

    def cost(self, prices: Prices) -> Cost:
        moves = self.moves[0].size * (len(self.pairs) + 1 if self.pairs.any() else 1)
        return Cost(prices.redraw(self.variable) + self.sites.size * (100 + 4 * moves))


def windows(support: Support, terms: Sequence[Term]) -> tuple[Window, ...]:
    by_lines: dict[tuple[Variable, tuple[int, ...], bytes], tuple[Ints, list[Term]]] = {}
    for term in support.rules:
        if (lines := _lines(term)) is not None and lines.shape[1] > 1:
            by_lines.setdefault((sites_of(term.body)[0].variable, lines.shape, lines.tobytes()), (lines, []))[1].append(
                term
            )
    made = (_window(variable, lines, rules, terms) for (variable, _, _), (lines, rules) in by_lines.items())
    return tuple(window for window in made if window)[:4]


def _pattern(term: Term) -> tuple[Match, bool] | None:
    """The pattern that a rule requires or, with False, forbids."""
    match term.body:
        case Match() as found if term.hard:
            return found, True
        case Op("not", (Match() as found,)) if term.hard:
            return found, False
    return None


def _lines(term: Term) -> Ints | None:
    sites = sites_of(term.body)
    variable = sites[0].variable
    if pattern := _pattern(term):
        line = renamed_apart(pattern[0], frozenset(term.axes))
        if (
            len(sites) > 1
            or is_wide(line.body)
            or sites[0].variable.domain.size != pattern[0].automaton.moves.shape[-1]
        ):
            return None
        numbers = listing((*term.axes, *line.axes), term.mask, sites_of(line.body), term.span).sites[0]
        lines = numbers.reshape(-1, volume(line.axes)).astype(np.int64)
        return lines if (np.diff(np.sort(lines), axis=1) > 0).all() else None
    for axis, length in enumerate(variable.shape):
        lines = np.moveaxis(np.arange(variable.size).reshape(variable.shape), axis, -1).reshape(-1, length)
        if _pair_table(term, variable, lines) is not None:
            return lines
    return None


def _pair_table(term: Term, variable: Variable, lines: Ints) -> Floats | None:
    """The table of a family that joins every two neighbours along the lines, each pair by the same table."""
    sites = sites_of(term.body)
    if is_wide(term.body) or len(sites) != 2 or any(site.variable is not variable or site.size for site in sites):
        return None
    (entry,), slots = with_slots(score_of(term))
    if not entry.free <= set(slots.values()) or variable.domain.size**2 > MOST_WINDOW_STATES:
        return None
    first, second = (column.astype(np.int64) for column in listing(term.axes, term.mask, sites, term.span).sites)
    wanted, table = lines[:, :-1] * variable.size + lines[:, 1:], tabulate_fully(entry, list(slots.values()))
    for keys, oriented in ((first * variable.size + second, table), (second * variable.size + first, table.T)):
        if wanted.size and np.isin(wanted, keys).all():
            return oriented
    return None


def _window(variable: Variable, lines: Ints, rules: list[Term], terms: Sequence[Term]) -> Window | None:
    size = variable.domain.size
    moves, accepting, obeyed = np.zeros((1, 1, size), np.int64), np.ones(1, bool), set()
    for term in rules:
        if pattern := _pattern(term):
            automaton, wanted = pattern[0].automaton, pattern[1]
            count = len(automaton.accepting) + 1
            if len(accepting) * count * size**2 > MOST_WINDOW_STATES:
                continue
            # With its dead state made explicit, and its states turned so that it starts at 0.
            own = np.roll(
                (np.pad(automaton.moves, ((0, 0), (0, 1), (0, 0)), constant_values=-1) - automaton.start) % count,
                -automaton.start,
                axis=1,
            )
            moves = (moves[:, :, None] * count + own[:, None]).reshape(-1, len(accepting) * count, size)
            accepting = np.outer(
                accepting, np.roll(np.append(automaton.accepting, False), -automaton.start) == wanted
            ).ravel()
            obeyed.add(term)
    pairs = np.zeros((size, size))
    for term in terms:
        if (table := _pair_table(term, variable, lines)) is not None:
            pairs = pairs + table
            obeyed |= {term} if volume(term.axes) == lines[:, 1:].size else set()
    is_useful = len(accepting) > 1 or np.isinf(pairs).any()
    return Window(variable, lines, moves, accepting.astype(int), pairs, frozenset(obeyed)) if is_useful else None


def windows_reach_everything(support: Support, found: Sequence[Window]) -> bool:
    """A whole line may be proposed, so it is enough that lines share no site and that the proposals obey every rule."""
    for variable in {window.variable for window in found}:
        if np.bincount(np.concatenate([w.sites.ravel() for w in found if w.variable is variable])).max() > 1:
            return False
    return all(any(term in window.rules for window in found) for term in support.rules)
