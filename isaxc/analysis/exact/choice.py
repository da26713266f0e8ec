"""Whether to answer exactly: always if that was asked for and fits, and otherwise if it is cheap."""

from isaxc.analysis.exact import TooLarge
from isaxc.analysis.exact.plan import Budget, ExactPlan, plan_exact
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.all_to_all import FEWEST_CONTRACTED, with_totals
from isaxc.diagnostics import InferenceError
from isaxc.model.expr import TrainEntry, walk

CHEAP_SECONDS = 5.0
CHEAP_EXTERN_CALLS = 2**14


def choose_exact(problem: Problem) -> ExactPlan:
    insists, memory = problem.options.method == "exact", problem.options.memory
    # Rules and trains make sampling slow or unsure, so contraction may then take all the time there is.
    has_train = any(isinstance(part, TrainEntry) for part in walk(*(term.body for term in problem.terms)))
    is_needed = insists or problem.support.rules or has_train
    try:
        plan = plan_within(problem, problem.time_limit if is_needed else min(problem.time_limit, CHEAP_SECONDS))
        if not insists and (calls := plan.network.extern_calls) > CHEAP_EXTERN_CALLS:
            raise TooLarge(f"it would evaluate an extern {calls:,} times")
    except TooLarge as error:
        if not insists:
            raise Unsuitable(f"an exact answer is not cheap: {error.against(memory)}") from None
        instead = f"{'anneal' if problem.task == 'optimize' else 'sample'} it instead, with `--method auto`"
        hint = f"{instead}; or observe some sites, narrow the model, or raise the limit"
        message = f"this model is too large for an exact answer: {error.against(memory)}"
        raise InferenceError(message, None, hint) from None
    return plan


def plan_within(problem: Problem, seconds: float) -> ExactPlan:
    terms, budget = with_totals(problem.terms, FEWEST_CONTRACTED), Budget(problem.options.memory, seconds)
    return plan_exact(problem.model, terms, problem.support, budget, summing=problem.task != "optimize")
