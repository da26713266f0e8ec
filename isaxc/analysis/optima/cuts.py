"""Models that minimum cuts solve: submodular pairs of two values exactly, and metric labels by expansion moves."""

from typing import Any

import numpy as np

from isaxc.analysis.native.tables import lists
from isaxc.analysis.optima.messages import message_arrays, message_bytes
from isaxc.analysis.optima.network import Group, Network, require_local
from isaxc.analysis.optima.plan import Findings, Solver, planner
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.signed_graphs import side_labels
from isaxc.diagnostics import plural
from isaxc.model.objects import Bools, Floats, Ints

CUT = Solver("cut", "A minimum cut", "minimum_cut", ("run_cut",))
EXPANSION = Solver("expansion", "Expansion moves", "expand_labels", ("run_expansion", "run_messages"))
MANY_VALUES = "some site has more than two values"
ROUNDING = 1e-14  # what is left of costs that cancel
FIRST_SITES = 64, 4096  # frustration nearly always shows among these, and then the rest need no look
MOST_TRIPLES = 2**28  # of values, to test for the triangle inequality


@planner(CUT)
def plan_cut(problem: Problem) -> Findings:
    require_local(problem.terms, 2)
    if any((problem.support.values_of(v)[: FIRST_SITES[0]].sum(axis=1) > 2).any() for v in problem.model.variables):
        raise Unsuitable(MANY_VALUES)
    network = Network(problem, problem.terms)
    if network.widest > 2 and np.isfinite(network.unary).sum(axis=1).max() > 2:
        raise Unsuitable(MANY_VALUES)
    allowed = np.isfinite(network.unary)
    choices = np.stack([allowed.argmax(axis=1), network.widest - 1 - allowed[:, ::-1].argmax(axis=1)], axis=1)
    for count in [*(count for count in FIRST_SITES if count < network.site_count), network.site_count]:
        unary = np.take_along_axis(network.unary[:count], choices[:count], axis=1)
        ends, tables = _normal_form(unary, *_merged_pairs(network, choices, count))
        is_flipped = _flips(ends, tables[0, 0] + tables[1, 1] > 0, count)
    unary, choices = (np.where(is_flipped[:, None], each[:, ::-1], each) for each in (unary, choices))
    if (least := unary.min(axis=1)).max() == np.inf:
        raise Unsuitable("some site has no value left")
    # A site on the source's side takes its second choice, and an arc is cut if only its tail is on that side.
    by_first = tables.sum(axis=1)
    arrays = flow_graph(ends, network.site_count)
    capacities = np.where(is_flipped[ends[0]], by_first, by_first[::-1])
    arrays |= {"capacities": capacities.T.ravel()[arrays.pop("arc_slots")], "choices": choices.astype(np.int32)}
    arrays |= {"excesses": unary[:, 0] - unary[:, 1], "least": least.sum()}
    flipped = min(int(is_flipped.sum()), int((~is_flipped).sum()))
    why = "every site has two values and every pair is submodular"
    why += f", with {plural(flipped, 'site')} flipped" * bool(flipped)
    return network.arrays() | arrays, why, [plural(network.site_count, "node"), plural(capacities.size, "arc")]


@planner(EXPANSION)
def plan_expansion(problem: Problem) -> Findings:
    require_local(problem.terms, 2)
    is_named = problem.options.method != "auto"
    if not is_named and max(variable.domain.size for variable in problem.model.variables) <= 2:
        raise Unsuitable("its sites have only two values")
    if problem.support.rules:
        raise Unsuitable(f"line {problem.support.rules[0].span.line} forbids pairs of values")
    network = Network(problem, problem.terms)
    for group in network.groups:
        if group.tables.shape[1:] != (network.widest,) * 2 or not np.isfinite(group.tables).all():
            raise Unsuitable(f"line {group.line} does not give a finite score to every pair of labels")
        if not (is_named or _is_metric(group)):
            raise Unsuitable(f"line {group.line} is no metric")
    arrays = network.arrays()
    arrays |= flow_graph(arrays["scopes"].reshape(-1, 2).T, network.site_count)
    if message_bytes(network) < problem.options.memory / 2:
        arrays |= message_arrays(network, arrays)
    parts = [plural(network.site_count, "site"), plural(network.widest, "label"), plural(network.term_count, "pair")]
    return (
        arrays,
        "its terms are fields and pairs" if is_named else "the cost of every pair of labels is a metric",
        parts,
    )


def flow_graph(ends: Ints, count: int) -> dict[str, Any]:
    """Two arcs for each edge, listed by their tails. An arc's *slot* is twice its edge, plus 1 if it points back."""
    tails = ends.T.ravel()
    starts, slots = lists(tails, count)
    arcs = np.empty_like(slots)
    arcs[slots] = np.arange(len(slots))
    found = {"arc_starts": starts, "heads": tails[slots ^ 1], "sisters": arcs[slots ^ 1], "arc_slots": slots}
    return {name: array.astype(np.int32) for name, array in found.items()}


def _merged_pairs(network: Network, choices: Ints, count: int) -> tuple[Ints, Floats]:
    """Among the first sites, each pair's [2, pairs] ends, and the [2, 2, pairs] sum of its terms."""
    keys, parts = [np.zeros(0, np.int64)], [np.zeros((2, 2, 0))]
    for group in (each.some((each.sites < count).all(axis=1)) for each in network.groups):
        first, second = group.sites.T
        costs = group.weights * group.tables[group.rows, choices[first].T[:, None], choices[second].T]
        parts.append(np.where(first < second, costs, costs.swapaxes(0, 1)))
        keys.append(np.minimum(first, second) * count + np.maximum(first, second))
    pairs, places = np.unique(np.concatenate(keys), return_inverse=True)
    sums = [np.bincount(places, each, len(pairs)) for each in np.concatenate(parts, axis=2).reshape(4, -1)]
    return np.array(np.divmod(pairs, count)), np.array(sums, float).reshape(2, 2, -1)


def _normal_form(unary: Floats, ends: Ints, tables: Floats) -> tuple[Ints, Floats]:
    """Moves the minima of rows and columns to `unary`. A table then has zeros along one diagonal, or is dropped."""
    sizes = np.where(tables < np.inf, tables, 0)
    for own, other in ((0, 1), (1, 0)):
        minima = np.fmin.reduce(tables, axis=other, keepdims=True)
        with np.errstate(invalid="ignore"):  # NaN marks the entries of a value that is forbidden outright
            tables = tables - minima
        for value, costs in enumerate(minima.reshape(2, -1)):
            unary[:, value] += np.bincount(ends[own], np.where(np.isnan(costs), np.inf, costs), len(unary))
    tables = np.where(tables > ROUNDING * sizes, tables, 0)
    kept = tables.any(axis=(0, 1))
    return ends[:, kept], tables[:, :, kept]


def _flips(ends: Ints, repels: Bools, count: int) -> Bools:
    """Sites whose values must change places for every pair to attract."""
    if not repels.any():
        return np.zeros(count, bool)
    kept, flipped = side_labels(ends, repels, count)
    if (kept == flipped).any():
        raise Unsuitable("its pairs are frustrated, so no flips make them all submodular")
    return np.asarray(kept > flipped)


def _is_metric(group: Group) -> bool:
    """Whether every expansion is submodular: V(a, a) + V(b, c) <= V(b, a) + V(a, c) for all labels."""
    size = group.tables.shape[1]
    for tables in (group.tables[:1], group.tables[1:]):
        if np.array_equal(tables, tables[:, :1, -1:] * (1 - np.eye(size))):
            continue
        if tables.size * size > MOST_TRIPLES:
            return False
        for a in range(size):
            detours = tables[:, :, a, None] + tables[:, None, a]
            if (tables[:, a, a, None, None] + tables > detours * (1 + ROUNDING) + ROUNDING * tables).any():
                return False
    return True
