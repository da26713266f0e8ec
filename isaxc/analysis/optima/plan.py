"""What the plans of all solvers share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.terms.support import Support
from isaxc.diagnostics import InferenceError
from isaxc.model import Model, Term


@dataclass(frozen=True)
class Solver:
    name: str  # of its method
    title: str
    kernel: str  # the name of a function in `kernels.optima`
    loops: tuple[str, ...] = ()  # the native entry points that it takes
    is_beside_search: bool = False  # it may come to nothing, so `auto` searches meanwhile


@dataclass(frozen=True)
class SolverPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    solver: Solver
    arrays: Mapping[str, Any]
    why: str  # the structure that was recognised
    parts: Sequence[str]  # what the solver works on, with how many there are of each


type Findings = tuple[Mapping[str, Any], str, Sequence[str]]  # a plan's last three fields


def planner(solver: Solver) -> Callable[[Callable[[Problem], Findings]], Callable[[Problem], SolverPlan]]:
    """Makes a method's planner from a function that raises `Unsuitable`. That is an error if the method was named."""

    def decorate(recognise: Callable[[Problem], Findings]) -> Callable[[Problem], SolverPlan]:
        def plan(problem: Problem) -> SolverPlan:
            try:
                return SolverPlan(problem.model, tuple(problem.terms), problem.support, solver, *recognise(problem))
            except Unsuitable as why:
                if problem.options.method == "auto":
                    raise
                message = f"the method `{solver.name}` does not suit this model: {why}"
                raise InferenceError(message, None, "use `--method auto`") from None

        return plan

    return decorate
