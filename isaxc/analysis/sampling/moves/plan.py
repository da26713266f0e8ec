"""The moves that a sampler makes beyond redrawing single sites, and the arrays that each needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from isaxc.analysis.sampling.irreducibility import scopes
from isaxc.analysis.sampling.layouts.incidence import listing
from isaxc.analysis.terms.families import Agreement, Family, Product, score_of
from isaxc.analysis.terms.support import Support
from isaxc.model import Term
from isaxc.model.algebra import op, renamed_apart, with_slots
from isaxc.model.bounds import tight_bounds
from isaxc.model.evaluate import evaluate, list_points, site_numbers, tabulate_fully
from isaxc.model.expr import Match, Op, Site, is_wide, sites_of, volume, walk
from isaxc.model.objects import Floats, Ints, Variable

MOST_WINDOW_STATES = 2**14  # automaton states times pairs of values
MOST_CLUSTER_BONDS = 2**27


@dataclass(frozen=True)
class Window:
    """Lines of a variable, the product of their automata, and the terms that lie along them."""

    variable: Variable
    sites: Ints
    moves: Ints
    accepting: Ints
    fields: Floats
    pairs: Floats
    rules: frozenset[Term]  # that every proposal obeys


@dataclass(frozen=True)
class Bonds:
    """A variable's pair terms. `numbers` places each bond among all the terms of `families`, or is -1 for a pad."""

    families: tuple[Product | Agreement, ...]
    ends: Ints
    numbers: Ints


@dataclass(frozen=True)
class Moves:
    partners: Mapping[Variable, Ints] = field(default_factory=dict)  # [2, n]: terms of rules, and their free sites
    windows: tuple[Window, ...] = ()
    relabel: bool = False
    clusters: Mapping[Variable, Bonds] = field(default_factory=dict)
    jumps: bool = False  # between modes; they come only with `relabel`
    tempering: bool = False
    tours: tuple[Variable, ...] = ()  # lines of distinct values, in which a stretch may be reversed or moved
    annealing: bool = False  # the sweeps are for a search, which sets their heat

    @property
    def names(self) -> list[str]:
        present = {
            "pair moves": self.partners, "window redraws": self.windows, "global flips": self.relabel,
            "cluster moves": self.clusters, "mode jumps": self.jumps, "reversals": self.tours,
            "tempering": self.tempering,
        }  # fmt: skip
        return [name for name, used in present.items() if used]

    @property
    def method(self) -> str:
        return "tempering" if self.tempering else "cluster" if self.clusters else "gibbs"


def partners(support: Support, windows: Sequence[Window]) -> dict[Variable, Ints]:
    """For each variable, the free sites that share a term of a rule which no window obeys."""
    found: dict[Variable, list[Ints]] = {}
    for term in support.rules:
        if any(term in window.rules for window in windows) or any(isinstance(part, Match) for part in walk(term.body)):
            continue
        for variable, scope in scopes(term).items():
            scope = scope[:, support.observed[variable][scope[1]] < 0] if variable in support.observed else scope
            scope = scope[:, np.bincount(scope[0])[scope[0]] > 1]
            if scope.size and variable.domain.size > 1:
                earlier = found.setdefault(variable, [])
                earlier.append(scope + np.array([[earlier[-1][0, -1] + 1 if earlier else 0], [0]]))
    return {variable: np.hstack(parts) for variable, parts in found.items()}


def windows(support: Support, terms: Sequence[Term]) -> tuple[Window, ...]:
    by_lines: dict[tuple[Variable, tuple[int, ...], bytes], tuple[Ints, list[Term]]] = {}
    for term in support.rules:
        if (lines := _lines(term)) is not None and lines.shape[1] > 1:
            by_lines.setdefault((sites_of(term.body)[0].variable, lines.shape, lines.tobytes()), (lines, []))[1].append(
                term
            )
    made = (_window(variable, lines, rules, support, terms) for (variable, _, _), (lines, rules) in by_lines.items())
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


def _window(
    variable: Variable, lines: Ints, rules: list[Term], support: Support, terms: Sequence[Term]
) -> Window | None:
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
    pairs, fields = np.zeros((size, size)), np.where(support.values_of(variable), 0, -np.inf)
    for term in terms:
        if (table := _pair_table(term, variable, lines)) is not None:
            pairs = pairs + table
            obeyed |= {term} if volume(term.axes) == lines[:, 1:].size else set()
        elif not is_wide(term.body) and [site.variable for site in sites_of(term.body)] == [variable]:
            (entry,), slots = with_slots(score_of(term))
            ((site, slot),), (points, count) = slots.items(), list_points(term.axes, term.mask)
            given = {**{axis: at[:, None] for axis, at in points.items()}, slot: np.arange(size)}
            np.add.at(fields, site_numbers(site, points, count), evaluate(entry, given, 2))
    is_useful = len(accepting) > 1 or np.isinf(pairs).any()
    return (
        Window(variable, lines, moves, accepting.astype(int), fields, pairs, frozenset(obeyed)) if is_useful else None
    )


def windows_reach_everything(support: Support, found: Sequence[Window]) -> bool:
    """A whole line may be proposed, so it is enough that lines share no site and that the proposals obey every rule."""
    for variable in {window.variable for window in found}:
        if np.bincount(np.concatenate([w.sites.ravel() for w in found if w.variable is variable])).max() > 1:
            return False
    return all(any(term in window.rules for window in found) for term in support.rules)


def cluster_bonds(variable: Variable, interactions: Sequence[Family]) -> Bonds | str:
    """The bonds for cluster moves, or why a variable has none."""
    own = [family for family in interactions if any(site.variable is variable for site in _all_sites(family))]
    bonds = [
        f for f in own if isinstance(f, Product | Agreement) and [site.variable for site in f.sites] == [variable] * 2
    ]
    if not own or len(bonds) < len(own):
        line = next((family.span.line for family in own if family not in bonds), None)
        return (
            f"line {line} is no Ising or Potts bond within `{variable.name}`"
            if line
            else f"`{variable.name}` has no bonds"
        )
    for family in bonds:
        if isinstance(family, Agreement) and tight_bounds(family.coefficient, family.mask).low < 0:
            return f"line {family.span.line} has Potts couplings below 0"
    if sum(volume(family.axes) for family in bonds) > MOST_CLUSTER_BONDS:
        return f"`{variable.name}` has over {MOST_CLUSTER_BONDS:,} bonds"
    listed = [listing(family.axes, family.mask, family.sites, family.span) for family in bonds]
    firsts = np.cumsum([0, *(volume(family.axes) for family in bonds)])
    numbers = np.concatenate([terms.numbers + first for terms, first in zip(listed, firsts, strict=False)])
    ends = np.sort(np.hstack([np.stack(terms.sites) for terms in listed]), axis=0)[::-1]
    # One bond of each site, to its nearest earlier neighbour, goes first: those need no search to be joined.
    order = np.lexsort((-ends[1], ends[0]))
    leading = order[np.diff(ends[0, order], prepend=-1) != 0]
    first_ends, first_numbers = np.tile(np.arange(variable.size), (2, 1)), np.full(variable.size, -1)
    first_ends[1, ends[0, leading]], first_numbers[ends[0, leading]] = ends[1, leading], numbers[leading]
    rest = order[np.diff(ends[0, order], prepend=-1) == 0]
    return Bonds(tuple(bonds), np.hstack([first_ends, ends[:, rest]]), np.concatenate([first_numbers, numbers[rest]]))


def _all_sites(family: Family) -> list[Site]:
    return [*family.sites, *sites_of(*getattr(family, "totals", ()))]


def is_frustrated(variable: Variable, bonds: Bonds) -> bool:
    """Whether no assignment satisfies every bond. Clusters then grow over everything, and gain nothing."""
    from scipy.sparse import coo_array, csgraph

    parts = (tabulate_fully(op("where", f.mask, f.coefficient, 0), f.axes).ravel() for f in bonds.families)
    couplings = np.concatenate([*parts, [0]])[bonds.numbers]
    if (couplings >= 0).all():
        return False
    (first, second), opposed = bonds.ends[:, couplings != 0], couplings[couplings != 0] < 0
    links = np.hstack([[2 * first + side, 2 * second + (side ^ opposed)] for side in (0, 1)])
    labels = csgraph.connected_components(
        coo_array((np.ones(links.shape[1]), links), shape=(2 * variable.size,) * 2), False
    )[1]
    return bool((labels[::2] == labels[1::2]).any())
