"""Compiling a batch whose examples differ only in what they observe, for the native loops of bucket elimination."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from isaxc.analysis.exact.evidence import SECONDS_PER_ENTRY, EvidencePlan, plan_for_evidence
from isaxc.analysis.exact.tables import Numbering
from isaxc.batches.grouping import Batch
from isaxc.compilation import Compilation, Method, Sections
from isaxc.methods import EXACT
from isaxc.model.objects import Ints
from isaxc.options import Options

FEWEST_CASES = 4  # fewer do not repay loading the loops
COMPILING_SECONDS = 1.0  # what a contraction that is mapped over examples takes to start


@dataclass(frozen=True)
class Cases:
    batch: Batch
    plan: EvidencePlan
    seen: Ints  # [examples, sites]: a position or -1
    shown: Callable[[], Compilation]  # whose program a run's folder gets


def cases(batch: Batch, task: str, shown: Callable[[], Compilation]) -> Cases | None:
    """None if the examples need more than tables, or if one array of sites is better contracted in vector lanes."""
    if batch.data or batch.ragged or not batch.seen or len(batch) < FEWEST_CASES:
        return None
    always_seen = {variable: ~np.isnan(values).any(axis=0) for variable, values in batch.seen.items()}
    if not (plan := plan_for_evidence(batch.model, task, always_seen, len(batch))):
        return None
    is_regular = len(batch.model.variables) <= 2
    if is_regular and len(batch) * plan.entries * SECONDS_PER_ENTRY > COMPILING_SECONDS:
        return None
    seen = seen_positions(batch)
    if ((seen >= 0) & (plan.observed >= 0) & (seen != plan.observed)).any():
        return None
    return Cases(batch, plan, np.where(seen < 0, plan.observed, seen).astype(np.int32), shown)


def seen_positions(batch: Batch) -> Ints:
    numbering = Numbering(batch.model.variables)
    seen = np.full((len(batch), numbering.count), -1, np.int32)
    for variable, values in batch.seen.items():
        seen[:, numbering.rows(variable)] = variable.domain.positions_of(values).reshape(len(batch), -1)
    return seen


def _describe(found: Cases, options: Options) -> Sections:
    yield "method", ["exact"]
    yield "schedule", [f"bucket elimination in native loops; at most {found.plan.entries:.3g} entries for an example"]


IN_BUCKETS = replace(
    cast(Method[Any], EXACT),
    emit=lambda found: found.shown().emitted,
    describe=_describe,
    panels=lambda found: (shown := found.shown()).method.panels(shown.plan),
    runs_program=False,
)
