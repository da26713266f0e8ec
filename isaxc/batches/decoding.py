"""Examples that are words of one parity code, which a decoder takes side by side."""

import time
from dataclasses import dataclass, replace

from isaxc.analysis.exact.effort import planning
from isaxc.analysis.parity.decoding import is_tangled, plan_decoder, plan_propagated_code
from isaxc.analysis.parity.plan import quick_contraction
from isaxc.analysis.problem import Problem, Unsuitable, normalise
from isaxc.applicable import stated
from isaxc.batches.grouping import Batch, Memo
from isaxc.compilation import Compilation
from isaxc.diagnostics import ModelError
from isaxc.methods import DECODE, PROPAGATED_CODE
from isaxc.options import Options

FEWEST_WORDS = 8  # fewer each get a search of their own
EXAMPLE_SECONDS = 0.02  # what planning one on its own takes


@dataclass(frozen=True)
class Words:
    """One decoder for all examples of a batch, whose `data` are its inputs."""

    batch: Batch
    compilation: Compilation


def words(batch: Batch, task: str, options: Options, memo: Memo) -> Words | None:
    """None if they are no such words, or if contracting them all is cheap."""
    model, has_options = batch.model, options.top or (stated(options) and options.method != "bp")
    is_wanted = task == "optimize" and options.method in ("auto", "decode", "bp") and not has_options
    is_plain = not (model.externs or batch.ragged or any(report.histogram for report in model.reports))
    if not (is_wanted and is_plain) or len(batch) < FEWEST_WORDS:
        return None
    whole, key = batch.observed(), ("words", len(batch))
    if key not in memo or batch.seen:  # observations are new inputs each time
        memo[key] = _compiled(whole, options)
    return memo[key] and Words(whole, replace(memo[key], options=options))


def _compiled(batch: Batch, options: Options) -> Compilation | None:
    started, method = time.perf_counter(), PROPAGATED_CODE if options.method == "bp" else DECODE
    try:
        problem = normalise(batch.model, "optimize", options, "cpu")
        plan = (plan_propagated_code if options.method == "bp" else plan_decoder)(problem, batch.data.keys())
        if options.method == "auto" and not is_tangled(plan) and _is_better_contracted(batch, problem):
            return None
    except Unsuitable, ModelError:  # an example on its own then shows what is wrong, if anything is
        return None
    reason = "contracting every example is not cheap" if options.method == "auto" else "it was asked for"
    return Compilation(batch.model, "optimize", options, method, replace(plan, searches=False), reason, started)


def _is_better_contracted(batch: Batch, problem: Problem) -> bool:
    share = problem.time_limit / len(batch)
    with planning(problem.time_limit):
        plan = quick_contraction(problem, max(share, EXAMPLE_SECONDS))
    is_shared = plan and plan.network.structure.isdisjoint(batch.data) and not batch.model.reports
    return bool(is_shared or (plan and plan.schedule.seconds + EXAMPLE_SECONDS < share))
