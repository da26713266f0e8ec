"""Tree-reweighted messages, which bound any model of local terms, and the mini-buckets that may close their gap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from isaxc.analysis.native.tables import joined, lists, starts_of
from isaxc.analysis.optima.network import Group, Network, require_local
from isaxc.analysis.optima.plan import Findings, Solver, planner
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.diagnostics import plural
from isaxc.model.expr import volume

BUCKETS = Solver("buckets", "Messages and mini-buckets", "bucket_search", ("run_messages",), is_beside_search=True)
MOST_WORK = 2**28  # table entries that one pass may read
MOST_BINARY_TERMS = 2**15
SPARSE_DEGREE = 8


@planner(BUCKETS)
def plan_buckets(problem: Problem) -> Findings:
    require_local(problem.terms)
    is_named, is_binary = problem.options.method != "auto", all(v.domain.size <= 2 for v in problem.model.variables)
    if not is_named and is_binary and sum(volume(term.axes) for term in problem.terms) > MOST_BINARY_TERMS:
        raise Unsuitable("it has too many terms for mini-buckets")
    network = Network(problem, problem.terms)
    if message_bytes(network) > problem.options.memory / 2:
        raise Unsuitable("its messages would take too much memory")
    if not is_named:
        _require_promise(network)
    arrays = network.arrays()
    parts = [plural(network.site_count, "site"), plural(network.term_count, "table")]
    return arrays | message_arrays(network, arrays), "its terms are small tables, which messages can bound", parts


def _require_promise(network: Network) -> None:
    """Otherwise the solver would only take time from the search."""
    if sum(len(group.sites) * group.tables[0].size for group in network.groups) > MOST_WORK:
        raise Unsuitable("its messages would take too long")
    if network.widest <= 2 and sum(g.sites.size for g in network.groups) > SPARSE_DEGREE * network.site_count:
        raise Unsuitable("it is too dense for messages to bound")
    if not any(map(_tells_values_apart, [network.unary, *(t for g in network.groups for t in _margins(g))])):
        raise Unsuitable("no term favours one value, so every message would be 0")


def _margins(group: Group) -> list[Any]:
    axes = range(1, group.arity + 1)
    return [group.tables.min(axis=tuple(set(axes) - {own})) for own in axes]


def _tells_values_apart(costs: Any) -> bool:
    return bool(((costs > 0) & (costs < np.inf)).any())


def message_bytes(network: Network) -> float:
    """Infinite if they are too many to number in 32 bits."""
    count = sum(len(group.sites) * sum(group.tables.shape[1:]) for group in network.groups)
    return 8.0 * (count + network.unary.size) if count < 2**31 else np.inf


def message_arrays(network: Network, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of `kernels.native.messages.MessageGraph`."""
    sizes = network.widest - np.isfinite(network.unary)[:, ::-1].argmax(axis=1)
    groups, scopes = network.groups, arrays["scopes"]
    site_starts, site_slots = lists(scopes, network.site_count)
    whole = {
        "sizes": sizes,
        "site_starts": site_starts,
        "site_slots": site_slots,
        "slot_terms": np.repeat(np.arange(network.term_count), np.diff(arrays["scope_starts"])),
        "message_starts": starts_of(sizes[scopes]),
        "first_sites": joined(group.sites.min(axis=1) for group in groups),
        "last_sites": joined(group.sites.max(axis=1) for group in groups),
        "is_potts": joined(_is_potts(g)[g.rows] & (sizes[g.sites[:, 0]] == sizes[g.sites[:, 1]]) for g in groups),
    }
    largest = joined(g.weights * g.tables.reshape(len(g.tables), -1).max(axis=1)[g.rows] for g in groups)
    return {name: array.astype(np.int32) for name, array in whole.items()} | {"largest": largest.astype(float)}


def _is_potts(group: Group) -> Any:
    """Which tables have 0 for equal values, and one cost for all others."""
    tables = group.tables
    if group.arity > 2 or tables.shape[1] != tables.shape[2]:
        return np.zeros(len(tables), bool)
    return (tables == np.where(np.eye(tables.shape[1], dtype=bool), 0, tables[:, :1, -1:])).all(axis=(1, 2))
