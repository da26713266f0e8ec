"""The plan of belief propagation: each factor in the block whose messages cost least."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from isaxc.analysis.messages.counts import Counts
from isaxc.analysis.messages.graph import Agreements, FactorGraph, factor_graph
from isaxc.analysis.messages.parities import Parities
from isaxc.analysis.messages.tables import Factors
from isaxc.analysis.native.tables import joined
from isaxc.analysis.problem import Problem
from isaxc.analysis.rows import distinct, distinct_rows, ranks
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError
from isaxc.model import Model, Term
from isaxc.model.objects import Bools, Floats, Ints

FEWEST_POTTS_VALUES, FEWEST_COUNTED_SITES = 5, 5  # with fewer, a table is as quick
LONGEST_PERIOD = 16
FEWEST_LONG_OUTCOMES, LEAST_LONG_WORK = 16, 2**14  # for a count to have a block of its own
LONG_ENTRIES = 64  # for each of its sites
MOST_COMPILED_BLOCKS, LEAST_COMPILED_WORK = 16, 2**17
WORK_OF_A_STEP = 2**10  # what one step of a loop in Python costs, in entries
COPIES = 6  # of a block's entries that a sweep holds at once


@dataclass(frozen=True)
class Block:
    kernel: str  # its class in `kernels.messages`
    kind: str  # what one of its terms is, in words
    arrays: dict[str, Any]  # the fields of that class
    entries: int  # that a sweep goes through
    steps: int = 0  # of a loop

    @property
    def terms(self) -> int:
        return int(self.arrays["sites"].shape[1])


@dataclass(frozen=True)
class PropagationPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    blocks: tuple[Block, ...]
    fields: Floats  # [values, sites and a pad]; each site's largest is 0
    constant: float
    scale: float  # the least of the typical sizes of each block's scores
    is_forest: bool

    @property
    def is_compiled(self) -> bool:
        work = sum(block.entries + WORK_OF_A_STEP * block.steps for block in self.blocks)
        can_be = len(self.blocks) <= MOST_COMPILED_BLOCKS and all(b.kernel != "LongCountFactor" for b in self.blocks)
        return can_be and work >= LEAST_COMPILED_WORK

    @property
    def memory(self) -> int:
        return 8 * COPIES * (self.fields.size + sum(block.entries for block in self.blocks))


def plan_propagation(problem: Problem) -> PropagationPlan:
    model = problem.model
    problem.options.require_memory(32 * model.site_count * max(v.domain.size for v in model.variables), "sites")
    graph = factor_graph(model.variables, problem.terms, problem.support)
    if graph.unread:
        hint = "it takes terms on a few sites, and functions of one sum of whole numbers; use `--method auto`"
        raise InferenceError("belief propagation has no message for this term", graph.unread[0].span, hint)
    blocks = list(_blocks(graph))
    top = np.nan_to_num(graph.fields.max(axis=1, keepdims=True), neginf=0)
    pad = np.where(np.arange(graph.fields.shape[1]) == 0, 0, -np.inf)
    fields, count = np.vstack([graph.fields - top, pad]).T.copy(), graph.numbering.count
    sizes = [size for logs in (fields, *(block.arrays["logs"] for block in blocks)) if (size := _typical_size(logs))]
    links = [block.arrays["sites"].T for block in blocks]
    owners = np.repeat(np.arange(sum(map(len, links))), joined(np.full(len(own), own.shape[1]) for own in links))
    is_real = joined(links) < count
    plan = PropagationPlan(
        model,
        tuple(problem.terms),
        problem.support,
        tuple(blocks),
        fields,
        graph.constant + float(top.sum()),
        min(sizes, default=1.0),
        is_forest(owners[is_real], joined(links)[is_real]),
    )
    problem.options.require_memory(plan.memory, "sites or values")
    return plan


def is_forest(owners: Ints, sites: Ints) -> bool:
    """Given the factor and the site at the ends of each link."""
    first = int(sites.max(initial=0)) + 1
    nodes = first + int(owners.max(initial=0)) + 1
    if len(sites) >= nodes:
        return False
    links = coo_array((np.ones(len(sites), bool), (sites, first + owners)), (nodes, nodes))
    return bool(len(sites) == nodes - csgraph.connected_components(links, directed=False)[0])


def _typical_size(logs: Floats) -> float:
    logs = logs.reshape(-1, logs.shape[-1])
    spreads = logs.max(axis=0) - logs.min(axis=0, initial=np.inf, where=logs > -np.inf)
    return float(np.median(spreads[spreads > 0])) if (spreads > 0).any() else 0.0


def _blocks(graph: FactorGraph) -> Iterator[Block]:
    agreements, counts, pad = list(graph.agreements), list(graph.counts), graph.numbering.count
    for block in graph.tables:
        if len(set(block.sizes)) == 1 and len(block.sizes) == 2 and block.sizes[0] >= FEWEST_POTTS_VALUES:
            logs = block.logs[:, 0, [1, 0]]
            is_potts = (block.logs == logs[:, np.eye(block.sizes[0], dtype=int)]).all(axis=(1, 2))[block.rows]
            agreements.append(Agreements(block.sites[:, is_potts], logs[block.rows[is_potts]]))
            block = block.take(~is_potts)
        elif set(block.sizes) == {2} and len(block.sizes) >= FEWEST_COUNTED_SITES:
            found, is_count = _from_tables(block)
            counts.append(found)
            block = block.take(~is_count)
        if len(block.rows):
            logs = np.moveaxis(block.logs if len(block.logs) == 1 else block.logs[block.rows], 0, -1).copy()
            arrays = {"sites": block.sites.astype(np.int32), "logs": logs}
            entries = block.sites.size * math.prod(block.sizes) // 2
            yield Block("TableFactors", f"table of {' × '.join(map(str, block.sizes))}", arrays, entries)
    yield from _potts_blocks(agreements, graph)
    yield from _parity_blocks(Parities.together(graph.parities, pad), pad)
    for each in counts:
        yield from _count_blocks(each, pad)


def _potts_blocks(families: Sequence[Agreements], graph: FactorGraph) -> Iterator[Block]:
    """Those on one pair are added up. A site always agrees with itself."""
    if not families:
        return
    sites, logs = np.sort(np.hstack([each.sites for each in families]), axis=0), np.vstack([e.logs for e in families])
    first, pairs = distinct_rows(sites, len(logs))
    sites, logs = sites[:, first], np.array([np.bincount(pairs, each) for each in logs.T])
    graph.constant += logs[1, sites[0] == sites[1]].sum()
    is_pair = (sites[0] != sites[1]) & (logs[0] != logs[1])
    graph.constant += logs[1, (sites[0] != sites[1]) & ~is_pair].sum()
    sizes = graph.numbering.sizes[sites].max(axis=0) * is_pair
    for size in distinct(sizes[is_pair]).tolist():
        own = sites[:, sizes == size].astype(np.int32)
        arrays = {"sites": own, "logs": logs[:, sizes == size], "values": np.arange(size)}
        yield Block("PottsFactors", f"Potts term of {size} values", arrays, 2 * size * own.size)


def _parity_blocks(block: Parities, pad: int) -> Iterator[Block]:
    count, members = len(block.logs), block.members
    owners = np.repeat(np.arange(count), np.diff(members.indptr))
    counts = Counts(owners, members.indices, np.tile([0, 1], (len(owners), 1)), block.logs)
    return _padded_blocks(counts, np.full(count, 2), np.ones(count, bool), pad)


def _from_tables(block: Factors) -> tuple[Counts, Bools]:
    """The tables that depend only on how many sites differ from the first or the rarest entry, and which those are."""
    logs, arity = block.flat(), len(block.sizes)
    entries, rows = np.arange(logs.shape[1]), np.arange(len(logs))[:, None]
    is_odd_one = logs != np.sort(logs[:, :3])[:, 1:2]
    centres = np.where(is_odd_one.sum(axis=1) == 1, is_odd_one.argmax(axis=1), 0)[:, None]
    by_distance = logs[rows, centres ^ 2 ** np.arange(arity + 1) - 1]
    is_count = (logs == by_distance[rows, np.bitwise_count(entries ^ centres)]).all(axis=1)[block.rows]
    own = block.rows[is_count]
    amounts = (centres[own] >> np.arange(arity)[::-1] & 1).reshape(-1, 1) ^ [0, 1]
    owners = np.repeat(np.arange(len(own)), arity)
    return Counts(owners, block.sites.T[is_count].ravel(), amounts, by_distance[own]), is_count


def _count_blocks(counts: Counts, pad: int) -> Iterator[Block]:
    """Each total is counted from the end, or round the period, that leaves the fewest outcomes."""
    count, length = counts.logs.shape
    largest, totals = counts.largest, np.arange(length)
    upward = np.take_along_axis(counts.logs, np.minimum(totals, largest[:, None]), 1)
    downward = np.take_along_axis(counts.logs, np.maximum(largest[:, None] - totals, 0), 1)
    rising, falling = (((logs != logs[:, -1:]) * (totals + 1)).max(axis=1) + 1 for logs in (upward, downward))
    outcomes, is_cyclic = np.minimum(rising, falling), np.zeros(count, bool)
    for period in range(2, min(LONGEST_PERIOD, length - 1) + 1):
        is_shorter = counts.has_period(period) & (period < outcomes)
        outcomes[is_shorter], is_cyclic[is_shorter] = period, True
    is_falling = (falling < rising) & ~is_cyclic
    logs, most = np.where(is_falling[:, None], downward, upward), counts.amounts.max(axis=1, keepdims=True)
    amounts = np.where(is_falling[counts.owners, None], most - counts.amounts, counts.amounts)
    widths = np.bincount(counts.owners, minlength=count)
    is_long = ~is_cyclic & (outcomes > FEWEST_LONG_OUTCOMES) & (widths * outcomes > LEAST_LONG_WORK)
    for term in np.flatnonzero(is_long):
        own, scores = counts.owners == term, upward[term, : largest[term] + 1]
        is_long[term] = most[own].max() == 1 and _is_concave(scores)
        if is_long[term]:
            arrays = {
                "sites": counts.sites[own, None],
                "logs": scores[:, None],
                "amounts": counts.amounts[own, :, None],
            }
            kind = f"count of {widths[term]:,} sites"
            yield Block("LongCountFactor", kind, arrays | {"is_cyclic": np.False_}, LONG_ENTRIES * int(widths[term]))
    yield from _padded_blocks(replace(counts, amounts=amounts, logs=logs), outcomes * ~is_long, is_cyclic, pad)


def _is_concave(logs: Floats) -> bool:
    legal = np.flatnonzero(logs > -np.inf)
    is_run = len(legal) > 0 and legal[-1] - legal[0] == len(legal) - 1
    return bool(is_run and (np.diff(logs[legal], 2) <= 1e-14 * abs(logs[legal]).max()).all())


def _padded_blocks(counts: Counts, outcomes: Ints, is_cyclic: Bools, pad: int) -> Iterator[Block]:
    """Terms of about one size share a block. Those with no outcomes are left out."""
    count, amounts, logs = len(outcomes), counts.amounts, counts.logs
    widths, places = np.bincount(counts.owners, minlength=count), ranks(counts.owners)
    sizes = [
        np.frexp(np.maximum(widths, 4) - 1)[1],
        np.where(is_cyclic, outcomes, np.frexp(np.maximum(2 * outcomes - 1, 0))[1]),
        is_cyclic,
    ]
    examples, kinds = distinct_rows((each.astype(np.int64) for each in sizes), count)
    for kind, example in ((kind, example) for kind, example in enumerate(examples) if outcomes[example]):
        terms, items = np.flatnonzero(kinds == kind), np.flatnonzero(kinds[counts.owners] == kind)
        width, size = max(int(widths[terms].max()), 1), int(outcomes[terms].max())
        at = places[items], terms.searchsorted(counts.owners[items])
        sites, padded = (
            np.full((width, len(terms)), pad, np.int32),
            np.zeros((width, len(terms), amounts.shape[1]), int),
        )
        sites[at], padded[at] = counts.sites[items], amounts[items]
        arrays = {
            "sites": sites,
            "logs": logs[terms, :size].T.copy(),
            "amounts": padded.swapaxes(1, 2).copy(),
            "is_cyclic": is_cyclic[example],
        }
        name = "count" if size > 2 else "parity" if is_cyclic[example] else "clause"
        entries = padded.size * size // (1 if width < 4 * COPIES else 4)  # a long loop keeps little of each step
        yield Block("CountFactors", f"{name} of up to {width:,} sites", arrays, entries, 2 * width)
