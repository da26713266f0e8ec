"""Which method answers a task, and why."""

import math
from collections.abc import Sequence

from isaxc.analysis.approximate.cross import MOST_STATES, CrossPlan, plan_cross, too_wide
from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.effort import planning
from isaxc.analysis.exact.plan import Budget, ExactPlan, plan_exact
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.sampling.policy import plan_sampler
from isaxc.analysis.search.plan import AnnealPlan, plan_annealer
from isaxc.analysis.terms.all_to_all import FEWEST_CONTRACTED, FEWEST_SWEPT, with_totals
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.analysis.terms.support import Support, support
from isaxc.applicable import methods_taking, rules_out_exact
from isaxc.diagnostics import InferenceError, UsageError, in_bytes
from isaxc.model import Model, Term
from isaxc.model.expr import TrainEntry, walk
from isaxc.options import Options
from isaxc.stored.methods import require_optimized, sampled_every_point, was_all_exact

CHEAP_SECONDS = 5.0
CHEAP_EXTERN_CALLS = 2**14
LIKELY_CROSS_SITES, LIKELY_CROSS_STATES = 200, 1000
SHORT_OF_EXACT = "sample it instead, with `--method auto`; or observe some sites, narrow the model, or raise the limit"
SHORT_OF_OPTIMUM = (
    "anneal it instead, with `--method auto`; or observe some sites, narrow the model, or raise the limit"
)
DEFAULT_SECONDS = {"infer": 60.0, "optimize": 10.0}

Plan = GibbsPlan | AnnealPlan | ExactPlan | CrossPlan


def choose_plan(model: Model, task: str, options: Options, device: str) -> tuple[Plan, str]:
    """The plan for `infer` or `optimize`, and the reason for its method."""
    if options.resume and task == "optimize":
        require_optimized(options.resume)
    terms = simple_terms(model)
    restrictions = support(model, terms)
    with planning(_time_limit(task, options)):
        plan, reason = _contraction(model, task, options, with_totals(terms, FEWEST_CONTRACTED), restrictions)
    if plan and options.resume and was_all_exact(options.resume):
        hint = "leave out `resume`: an exact answer is worked out whole, and that folder has it"
        raise UsageError(f"`{options.resume}` holds a finished exact run, so there is nothing to resume", None, hint)
    if plan:
        return plan, reason
    terms = terms if options.method == "cluster" else with_totals(terms, FEWEST_SWEPT)
    if task == "optimize":
        return plan_annealer(model, terms, restrictions, device), reason
    return plan_sampler(model, terms, restrictions, options.method, options.log_z, device, options.chains), reason


def _time_limit(task: str, options: Options) -> float:
    return options.time_limit or (math.inf if options.method == "exact" else DEFAULT_SECONDS[task])


def _contraction(
    model: Model, task: str, options: Options, terms: Sequence[Term], restrictions: Support
) -> tuple[ExactPlan | CrossPlan | None, str]:
    """The plan if it is not to be a sampler's, and why it is or is not."""
    if options.method == "cross":
        budget = Budget(options.memory, _time_limit(task, options))
        try:
            return plan_cross(model, terms, restrictions, budget, MOST_STATES), "it was asked for"
        except TooLarge as error:
            message = f"this model is too large for `cross`: {_too_large(error, options)}"
            raise InferenceError(message, None, "sample it instead, with `--method auto`") from None
    insists = options.method == "exact"
    if options.method not in ("auto", "exact"):
        return None, "it was asked for"
    if not insists and (steering := rules_out_exact(task, options)):
        wants_cross = methods_taking(task, [steering]) == ["cross"]
        cross = _required_cross(model, options, terms, restrictions, steering) if wants_cross else None
        return cross, f"`{steering}` was given"
    if options.resume and sampled_every_point(options.resume):
        return None, "the run that it resumes was sampled"
    limit = _time_limit(task, options)
    # Rules and trains make sampling slow or unsure, so contraction may then take all the time there is.
    has_train = any(isinstance(part, TrainEntry) for part in walk(*(term.body for term in terms)))
    seconds = limit if insists or restrictions.rules or has_train else min(limit, CHEAP_SECONDS)
    try:
        plan = plan_exact(model, terms, restrictions, Budget(options.memory, seconds), summing=task != "optimize")
        if not insists and (calls := plan.network.extern_calls) > CHEAP_EXTERN_CALLS:
            raise TooLarge(f"it would evaluate an extern {calls:,} times")
    except TooLarge as error:
        why = _too_large(error, options)
        if insists:
            hint = SHORT_OF_OPTIMUM if task == "optimize" else SHORT_OF_EXACT
            raise InferenceError(f"this model is too large for an exact answer: {why}", None, hint) from None
        is_short = task == "infer" and model.site_count <= LIKELY_CROSS_SITES and not options.resume
        cross = _likely_cross(model, options, terms, restrictions) if is_short else None
        return cross, f"an exact answer is not cheap: {why}"
    return plan, "it was asked for" if options.method == "exact" else "it is cheap"


def _likely_cross(model: Model, options: Options, terms: Sequence[Term], restrictions: Support) -> CrossPlan | None:
    """For a chain under a term that nothing can contract. Should it fail, a sampler takes over."""
    budget = Budget(options.memory, _time_limit("infer", options) / 2)
    try:
        return plan_cross(model, terms, restrictions, budget, LIKELY_CROSS_STATES) if too_wide(model, terms) else None
    except TooLarge:
        return None


def _required_cross(
    model: Model, options: Options, terms: Sequence[Term], restrictions: Support, option: str
) -> CrossPlan:
    if plan := _likely_cross(model, options, terms, restrictions):
        return plan
    hint = "leave it out, or insist with `--method cross`" + "; to anneal, use `optimize`" * (option == "schedule")
    raise UsageError(
        f"under `infer` only `cross` takes `{option}`, and that method does not suit this model", None, hint
    )


def _too_large(error: TooLarge, options: Options) -> str:
    parts = [error.reason] if error.reason else []
    if error.numbers and 8 * error.numbers > options.memory:
        needed = (
            in_bytes(8 * error.numbers) if error.numbers < 1e21 else f"10^{math.log10(8 * error.numbers):.0f} bytes"
        )
        parts.append(f"it would need about {needed} of memory, and the limit is {in_bytes(options.memory)}")
    return "; ".join(parts)
