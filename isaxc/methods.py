"""The table of methods, in the order that `auto` tries them. Rows of one name are tried in turn too."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from isaxc.analysis.exact.plan import choose_cheap_exact, choose_dear_exact
from isaxc.backend.exact.emit import emit_contraction
from isaxc.compilation import Method
from isaxc.output.explain.contraction import cross_lacks, describe_cross, describe_exact, exact_lacks
lazy from isaxc.analysis.approximate.cross import choose_cross
lazy from isaxc.analysis.boundary.plan import choose_boundary
lazy from isaxc.analysis.dynamics.plan import plan_dynamics
lazy from isaxc.analysis.messages.plan import plan_propagation
lazy from isaxc.analysis.multicanonical.plan import plan_multicanonical
lazy from isaxc.analysis.optima.cuts import plan_cut, plan_expansion
lazy from isaxc.analysis.optima.linear import plan_assignment, plan_milp
lazy from isaxc.analysis.optima.maxsat import plan_maxsat
lazy from isaxc.analysis.optima.messages import plan_buckets
lazy from isaxc.analysis.optima.plan import SolverPlan
lazy from isaxc.analysis.parity.decoding import choose_decoder, choose_tangled_code, plan_propagated_code
lazy from isaxc.analysis.parity.plan import choose_parity, plan_parity
lazy from isaxc.analysis.problem import Problem
lazy from isaxc.analysis.sampling.policy import plan_sampler, sampler_defaults, shares_ladder
lazy from isaxc.analysis.search.native import plan_native_search
lazy from isaxc.analysis.search.plan import annealer_defaults, plan_annealer, untimed_sweeps, without_reduction
lazy from isaxc.backend.approximate.emit import emit_cross
lazy from isaxc.backend.boundary.emit import emit_boundary
lazy from isaxc.backend.dynamics.emit import emit_dynamics
lazy from isaxc.backend.messages.emit import emit_propagation
lazy from isaxc.backend.multicanonical.emit import emit_multicanonical
lazy from isaxc.backend.optima.emit import emit_solver
lazy from isaxc.backend.parity.emit import emit_decoder, emit_parity
lazy from isaxc.backend.sampling.emit import emit_sampler
lazy from isaxc.backend.search.emit import emit_annealer, emit_native_search
lazy from isaxc.output.explain.boundary import boundary_lacks, describe_boundary
lazy from isaxc.output.explain.dynamics import describe_dynamics
lazy from isaxc.output.explain.messages import describe_decoder, describe_parity, describe_propagation
lazy from isaxc.output.explain.multicanonical import describe_multicanonical, multicanonical_lacks
lazy from isaxc.output.explain.solvers import describe_solver
lazy from isaxc.output.explain.sweeps import describe_annealer, describe_native_search, describe_sampler
lazy from isaxc.output.plots import factors as factor_plots
lazy from isaxc.output.plots import plans as plots
lazy from isaxc.runtime.approximate.cross import Cross
lazy from isaxc.runtime.boundary.runner import BoundaryRunner
lazy from isaxc.runtime.dynamics.runner import Evolver
lazy from isaxc.runtime.exact.contractor import Contractor
lazy from isaxc.runtime.messages.propagator import Propagator
lazy from isaxc.runtime.multicanonical.runner import Multicanonical
lazy from isaxc.runtime.optima.runner import SolverRunner
lazy from isaxc.runtime.parity.decoder import WordSearch
lazy from isaxc.runtime.parity.eliminator import Eliminator
lazy from isaxc.runtime.sampling.blocks import updates
lazy from isaxc.runtime.sampling.sampler import Sampler
lazy from isaxc.runtime.search.native import NativeSearch
lazy from isaxc.runtime.search.search import Search


def _late[**Given, Found](function: Callable[[], Callable[Given, Found]]) -> Callable[Given, Found]:
    """A function whose module is imported at its first call, so that a run loads only the methods that it tries."""
    return lambda *arguments, **keywords: function()(*arguments, **keywords)


_ANSWERS = {"draws", "log_z", "error"}
_CHAINS = {"sweeps", "warmup", "chains", "init", "resume"}
_SAMPLING = {"infer": _ANSWERS | _CHAINS | {"thin", "trace"}}
_TEMPERING = {"infer": _SAMPLING["infer"] | {"beta_min"}}
_STEPS = {"steps", "rate", "batch", "l2", "weights"}
_FITTING = {"fit": _STEPS | {"chains", "thin"}}
_FIT = {"fit": _STEPS | {"starts", "prior"}}

EXACT = Method(
    "exact",
    {"infer": _ANSWERS, "optimize": {"query"}} | _FIT,
    choose_cheap_exact,
    emit_contraction,
    describe_exact,
    lambda plan: plots.contraction_panels(plan.schedule, "all terms"),
    lambda: Contractor,
    why_missing=exact_lacks,
)
CROSS = Method(
    "cross",
    {"infer": _ANSWERS | {"schedule", "rank", "tolerance"}},
    _late(lambda: choose_cross),
    _late(lambda: emit_cross),
    describe_cross,
    lambda plan: plots.contraction_panels(plan.schedule, "the prior"),
    lambda: Cross,
    why_missing=cross_lacks,
    may_fail=True,
)
MPS = Method(
    "mps",
    {"infer": _ANSWERS | {"rank", "resume"}, "optimize": {"rank", "resume", "target"}},
    _late(lambda: choose_boundary),
    _late(lambda: emit_boundary),
    _late(lambda: describe_boundary),
    lambda plan: plots.window_panels(plan.schedule.window),
    lambda: BoundaryRunner,
    why_missing=_late(lambda: boundary_lacks),
    embeds=False,
    may_fail=True,
)
SAMPLE = Method(
    "sample",
    _TEMPERING | _FITTING,
    _late(lambda: plan_sampler),
    _late(lambda: emit_sampler),
    _late(lambda: describe_sampler),
    lambda plan: plots.layout_panels(plan.layout),
    lambda: Sampler,
    _late(lambda: sampler_defaults),
    blocks=lambda plan, module: updates(plan, module),
    shares_betas=_late(lambda: shares_ladder),
    hands_over=True,
    may_fail=True,
)
MULTICANONICAL = Method(
    "multicanonical",
    {"infer": _CHAINS | {"log_z", "error", "thin"}},
    _late(lambda: plan_multicanonical),
    _late(lambda: emit_multicanonical),
    _late(lambda: describe_multicanonical),
    lambda plan: plots.native_panels(plan.engine),
    lambda: Multicanonical,
    why_missing=_late(lambda: multicanonical_lacks),
    shares_betas=lambda plan, options: True,
    is_automatic=False,  # the sampler calls for it
    embeds=False,
    may_fail=True,
)
_SEARCH = {"optimize": _CHAINS | {"schedule", "target"}}
NATIVE_SEARCH = Method(
    "anneal",
    _SEARCH,
    _late(lambda: plan_native_search),
    _late(lambda: emit_native_search),
    _late(lambda: describe_native_search),
    lambda plan: plots.native_panels(plan.engine),
    lambda: NativeSearch,
    lambda plan, options: {"sweeps": untimed_sweeps(options)},
    may_fail=True,
)
ANNEAL = Method(
    "anneal",
    _SEARCH,
    _late(lambda: plan_annealer),
    _late(lambda: emit_annealer),
    _late(lambda: describe_annealer),
    lambda plan: plots.layout_panels(plan.sweeps.layout),
    lambda: Search,
    _late(lambda: annealer_defaults),
    for_any_observations=_late(lambda: without_reduction),
    may_fail=True,
)
PARITY = Method(
    "parity",
    {"infer": _ANSWERS, "optimize": set()},
    _late(lambda: plan_parity),
    _late(lambda: emit_parity),
    _late(lambda: describe_parity),
    lambda plan: factor_plots.freedom_panels(plan),
    lambda: Eliminator,
    embeds=False,
    is_automatic=False,
)
DECODE = Method(
    "decode",
    {"optimize": {"init", "resume", "target"}},
    _late(lambda: choose_decoder),
    _late(lambda: emit_decoder),
    _late(lambda: describe_decoder),
    lambda plan: factor_plots.check_panels(plan.equations.members),
    lambda: WordSearch,
    embeds=False,
)
BP = Method(
    "bp",
    {"infer": {"sweeps", "log_z"}, "optimize": {"sweeps"}},
    _late(lambda: plan_propagation),
    _late(lambda: emit_propagation),
    _late(lambda: describe_propagation),
    lambda plan: factor_plots.factor_panels(plan),
    lambda: Propagator,
    is_automatic=False,
)
DYNAMICS = Method(
    "dynamics",
    {"evolve": {"sweeps", "chains", "thin", "init", "schedule", "dynamics", "times"}},
    _late(lambda: plan_dynamics),
    _late(lambda: emit_dynamics),
    _late(lambda: describe_dynamics),
    lambda plan: plots.layout_panels(plan.sweeps.layout),
    lambda: Evolver,
    lambda plan, options: {"chains": plan.chains},
)
PROPAGATED_CODE = replace(
    DECODE, name="bp", options=BP.options, plan=_late(lambda: plan_propagated_code), is_automatic=False
)


def _solver(name: str, plan: Callable[[Problem], SolverPlan]) -> Method[SolverPlan]:
    taken = {"optimize": {"init", "resume", "target"}}
    return Method(
        name,
        taken,
        plan,
        _late(lambda: emit_solver),
        _late(lambda: describe_solver),
        lambda plan: (),
        lambda: SolverRunner,
        embeds=False,
    )


ROWS: tuple[Method[Any], ...] = (
    replace(PARITY, name="exact", options=EXACT.options, plan=_late(lambda: choose_parity), is_automatic=True),
    replace(DECODE, plan=_late(lambda: choose_tangled_code)),
    EXACT,
    _solver("cut", _late(lambda: plan_cut)),
    _solver("assignment", _late(lambda: plan_assignment)),
    replace(EXACT, plan=choose_dear_exact),  # a method that proves its answer sooner goes before this
    _solver("expansion", _late(lambda: plan_expansion)),
    CROSS,
    MPS,
    SAMPLE,
    replace(SAMPLE, name="gibbs", options=_SAMPLING | _FITTING, is_automatic=False),
    replace(SAMPLE, name="cluster", options=_SAMPLING, is_automatic=False),
    replace(SAMPLE, name="tempering", options=_TEMPERING, is_automatic=False),
    MULTICANONICAL,
    DECODE,
    _solver("milp", _late(lambda: plan_milp)),
    _solver("maxsat", _late(lambda: plan_maxsat)),
    _solver("buckets", _late(lambda: plan_buckets)),
    NATIVE_SEARCH,
    ANNEAL,
    PARITY,
    PROPAGATED_CODE,
    BP,
    DYNAMICS,
    replace(EXACT, name="em", options={"fit": _FIT["fit"] - {"rate", "batch"}}, is_automatic=False),
    replace(EXACT, name="pseudo", options={"fit": _STEPS}, is_automatic=False),
)
METHODS = {method.name: method for method in ROWS}
