"""Compiling `fit` for a Bayesian network from a file, which learns the table of every node."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from isaxc.analysis.exact.evidence import EvidencePlan, plan_tables
from isaxc.analysis.exact.tables import Numbering
from isaxc.analysis.messages.tables import Factors
from isaxc.analysis.terms.support import support
from isaxc.applicable import stated
from isaxc.batches.evidence import IN_BUCKETS, seen_positions
from isaxc.batches.grouping import Batch
from isaxc.batches.jobs import batches_and_options
from isaxc.batches.learning import LIKELY_PASSES, example_weights, require_consistent
from isaxc.compilation import Compilation, Sections
from isaxc.compiler import compile_model
from isaxc.diagnostics import UsageError, plural
from isaxc.frontend.importers.networks.network import NodeTable
from isaxc.model.objects import Floats, Ints
from isaxc.options import Options

ORDERING_SECONDS = 3.0
TAKEN = {"steps", "starts", "weights", "prior"}


@dataclass(frozen=True)
class TablesPlan:
    tables: Sequence[NodeTable]  # to start from
    evidence: EvidencePlan  # with a row for each of those
    seen: Ints  # [distinct examples, nodes]: a position or -1
    weights: Floats
    numbers: Ints  # the first example that is like each
    shown: Callable[[], Compilation]  # whose program a run's folder gets

    @property
    def has_gaps(self) -> bool:
        return bool((self.seen < 0).any())


class TablesCompilation(Compilation):
    plan: TablesPlan


def compile_tables(
    tables: Sequence[NodeTable], found: Sequence[Batch], given: Mapping[str, Any], device: str
) -> TablesCompilation:
    started = time.perf_counter()
    (batch,), options = batches_and_options(found, "fit", given)
    _require_applicable(batch, options)
    model, numbering, seen = batch.model, Numbering(batch.model.variables), seen_positions(batch)
    for variable, positions in support(model, ()).observed.items():
        seen[:, numbering.rows(variable)] = np.maximum(seen[:, numbering.rows(variable)], positions)
    weights = example_weights(options, len(batch))
    kept = np.flatnonzero(weights)
    rows = seen[kept].view(f"V{seen[0].nbytes}").ravel()
    _, first, kinds = np.unique(rows, return_index=True, return_inverse=True)
    seen, weights = seen[kept[first]], np.bincount(kinds, weights[kept])
    factors = [
        Factors(np.array([[numbering.first[node]] for node in table.nodes]), np.zeros(1, int), table.logs[None])
        for table in tables
    ]
    evidence = plan_tables(numbering, factors, (seen >= 0).all(axis=0), len(seen) * LIKELY_PASSES, ORDERING_SECONDS)
    shown = cache(partial(compile_model, replace(model, observations=()), "infer", {}, device))
    plan = TablesPlan(tables, evidence, seen, weights, kept[first], shown)
    reason = "some cells are missing" if plan.has_gaps else "every example gives every node"
    return TablesCompilation(
        model, "fit", options, replace(IN_BUCKETS, name="em", describe=_describe), plan, reason, started
    )


def _require_applicable(batch: Batch, options: Options) -> None:
    if not batch.seen:
        raise UsageError(
            "the tables of a network are learned from cases", None, "give them, as in `--examples cases.csv`"
        )
    unused = [f"`{name}`" for name in stated(options) if name not in TAKEN] + ["`beta`"] * (batch.model.beta != 1)
    unused += [f"method `{options.method}`"] * (options.method not in ("auto", "exact", "em"))
    if unused:
        raise UsageError(f"a network's tables are learned by counting or EM, with no {unused[0]}", None, "leave it out")
    require_consistent(batch)


def _describe(plan: TablesPlan, options: Options) -> Sections:
    yield "method", ["EM, with bucket elimination in native loops" if plan.has_gaps else "counting"]
    what = f"{plural(len(plan.tables), 'table')} from {plural(len(plan.seen), 'distinct example')}"
    yield "learned", [what + f", with {options.prior:g} added to each count" * bool(options.prior)]
