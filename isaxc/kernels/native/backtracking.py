"""A depth-first search for a legal assignment, with propagation of the rules.

Each cell is true, false or still open. It decides first on the site with the fewest open cells for each of its
failures (Boussemart and others, 2004), and it restarts after ever more failures.
"""

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native
from isaxc.kernels.native.features import HAS_AGREEMENTS, HAS_PAIR_RULES, HAS_PAIR_TABLES, HAS_WIDE_RULES
from isaxc.kernels.native.random import next_below

MOST_COMPARED = 1024  # undecided sites, for one decision
UNDECIDED = 0
SOLVED = 1
EXHAUSTED = 2


class SearchTree:
    """Where the search stands. The model's arrays are those of `Chain` with the same names."""

    site_count: int
    cell_count: int
    cells: Ints
    numbers: Floats
    values: Ints  # those to try first, and then the solution
    cell_sites: Ints
    first_truths: Ints  # from the observations and the rules on single sites
    truths: Ints  # 1, -1, or 0 for a cell that is open
    open_counts: Ints  # each site's cells that are not false
    failures: Floats  # that each site had a part in
    trail: Ints  # the cells that are not open, in order
    trail_size: int
    propagated: int  # of the trail
    decisions: Ints  # where each stands in the trail
    cursors: Ints  # the first undecided site, before each decision
    first_undecided: int
    depth: int
    has_failed: int
    failure_count: int  # since the last restart
    patience: int
    work_left: int
    counter: int  # of its random stream
    if HAS_PAIR_RULES:
        link_starts: Ints
        link_sites: Ints
        link_cells: Ints
        link_tables: Ints
    if HAS_WIDE_RULES:
        amount_starts: Ints
        amount_totals: Ints
        amounts: Ints
        term_starts: Ints  # by rule, with the largest amounts first
        term_cells: Ints
        term_amounts: Ints
        lows: Ints  # the least that each total can still be
        highs: Ints
        spans: Ints  # the first and the last place at which each total may be legal
        legal_counts: Ints  # how many of the numbers before each place are 0


tree_at = structure_at(SearchTree)


@native
def shift_bounds(tree: SearchTree, cell: int, sign: int) -> None:
    """Counts a cell's truth into the bounds of its totals and its site, or with a `sign` of -1 out of them."""
    tree.open_counts[tree.cell_sites[cell]] -= sign * (tree.truths[cell] < 0)
    if HAS_WIDE_RULES:
        for k in range(tree.amount_starts[cell], tree.amount_starts[cell + 1]):
            term, change = tree.amount_totals[k], tree.truths[cell] * tree.amounts[k]
            tree.lows[term] += sign * max(change, 0)
            tree.highs[term] += sign * min(change, 0)


@native
def imply(tree: SearchTree, cell: int, truth: int) -> None:
    """`truth` is 1 or -1."""
    if tree.truths[cell] == 0:
        tree.truths[cell], tree.trail[tree.trail_size] = truth, cell
        tree.trail_size += 1
        shift_bounds(tree, cell, 1)
    elif tree.truths[cell] != truth:
        tree.has_failed = 1


@inlined
def may_hold(tree: SearchTree, term: int, rise: int, fall: int) -> bool:
    """Whether a rule allows some total within its bounds, once they have closed in by so much."""
    low = max(tree.lows[term] + rise, tree.spans[2 * term])
    high = min(tree.highs[term] - fall, tree.spans[2 * term + 1])
    return bool(low <= high and tree.legal_counts[high + 1] > tree.legal_counts[low])


@inlined
def propagate_total(tree: SearchTree, term: int) -> None:
    first, end = tree.term_starts[term], tree.term_starts[term + 1]
    if first == end:
        return
    tree.has_failed |= not may_hold(tree, term, 0, 0)
    for k in range(first, first if tree.has_failed else end):
        cell, size, sign = tree.term_cells[k], abs(tree.term_amounts[k]), 1 if tree.term_amounts[k] > 0 else -1
        tree.work_left -= 1
        if tree.truths[cell] == 0:
            if not may_hold(tree, term, size, 0):
                imply(tree, cell, -sign)
            elif not may_hold(tree, term, 0, size):
                imply(tree, cell, sign)
            else:
                break
    for k in range(first, end if tree.has_failed else first):
        tree.failures[tree.cell_sites[tree.term_cells[k]]] += 1


@inlined
def propagate_pairs(tree: SearchTree, site: int, value: int) -> None:
    for link in range(tree.link_starts[site], tree.link_starts[site + 1]):
        other, table = tree.link_sites[link], tree.link_tables[link]
        first, size = tree.cells[other], tree.cells[other + 1] - tree.cells[other]
        if tree.link_cells[link] >= tree.cell_count:
            if HAS_AGREEMENTS and table < 0:
                imply(tree, first + value, -1)
            if HAS_PAIR_TABLES:
                for k in range(size if table >= 0 else 0):
                    if tree.numbers[table + value * size + k] > 0:
                        imply(tree, first + k, -1)


@inlined
def propagate_cell(tree: SearchTree, cell: int) -> None:
    site = tree.cell_sites[cell]
    if tree.truths[cell] > 0 or tree.open_counts[site] == 1:
        for other in range(tree.cells[site], tree.cells[site + 1]):
            if other != cell and (tree.truths[cell] > 0 or tree.truths[other] == 0):
                imply(tree, other, -tree.truths[cell])
    if tree.open_counts[site] == 0 or tree.has_failed:
        tree.has_failed = 1
        tree.failures[site] += 1
    if HAS_PAIR_RULES and tree.truths[cell] > 0:
        propagate_pairs(tree, site, cell - tree.cells[site])
    if HAS_WIDE_RULES:
        for k in range(tree.amount_starts[cell], tree.amount_starts[cell + 1]):
            if not tree.has_failed:
                propagate_total(tree, tree.amount_totals[k])


@native
def retract(tree: SearchTree, depth: int) -> int:
    """Undoes the decision at a depth and all that followed, and gives its cell."""
    while tree.trail_size > tree.decisions[depth]:
        tree.trail_size -= 1
        shift_bounds(tree, tree.trail[tree.trail_size], -1)
        tree.truths[tree.trail[tree.trail_size]] = 0
    tree.depth, tree.propagated, tree.has_failed = depth, tree.trail_size, 0
    tree.first_undecided = tree.cursors[depth]
    return int(tree.trail[tree.trail_size])


@inlined
def undecided_site(tree: SearchTree) -> int:
    """Or -1 if there is none."""
    while tree.first_undecided < tree.site_count and tree.open_counts[tree.first_undecided] == 1:
        tree.first_undecided += 1
    chosen, least, compared = -1, 1e300, 0
    for site in range(tree.first_undecided, tree.site_count):
        tree.work_left -= 1
        if tree.open_counts[site] > 1:
            ratio, compared = tree.open_counts[site] / (1 + tree.failures[site]), compared + 1
            chosen, least = site if ratio < least else chosen, min(ratio, least)
            if compared == MOST_COMPARED:
                break
    return chosen


@inlined
def decide(tree: SearchTree, site: int) -> None:
    first, size = tree.cells[site], tree.cells[site + 1] - tree.cells[site]
    cell = first + tree.values[site]
    while tree.truths[cell] != 0:
        cell = first + next_below(tree, size)
    tree.decisions[tree.depth], tree.cursors[tree.depth] = tree.trail_size, tree.first_undecided
    tree.depth += 1
    imply(tree, cell, 1)


@inlined
def take_solution(tree: SearchTree) -> None:
    for cell in range(tree.cell_count):
        if tree.truths[cell] > 0:
            tree.values[tree.cell_sites[cell]] = cell - tree.cells[tree.cell_sites[cell]]
    if tree.depth > 0:
        retract(tree, 0)


def run_backtracking(address: int) -> int:
    """Goes on from where it left off, or from the root if that was at a solution."""
    tree = tree_at(address)
    for cell in range(tree.cell_count if tree.trail_size == 0 else 0):
        if tree.first_truths[cell] != 0:
            imply(tree, cell, tree.first_truths[cell])
    while tree.work_left > 0:
        tree.work_left -= 4
        if tree.has_failed:
            tree.failure_count += 1
            if tree.depth == 0:
                return EXHAUSTED
            if tree.failure_count > 100 + tree.patience:
                tree.failure_count, tree.patience = 0, tree.patience * 5 // 4 + 25
                retract(tree, 0)
            else:
                imply(tree, retract(tree, tree.depth - 1), -1)
        elif tree.propagated < tree.trail_size:
            tree.propagated += 1
            propagate_cell(tree, tree.trail[tree.propagated - 1])
        else:
            site = undecided_site(tree)
            if site < 0:
                take_solution(tree)
                return SOLVED
            decide(tree, site)
    return UNDECIDED
