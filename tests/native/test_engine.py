"""The native engine against the oracle on generated models, compiled with numba's bounds checks on."""

from pathlib import Path

import generated
import jax
import numba
import numpy as np
import pytest
from oracle import Oracle
from transitions import check_native_conditionals

import isaxc
from isaxc.analysis.problem import normalise
from isaxc.analysis.sampling.plan import plan_gibbs
from isaxc.analysis.sampling.policy import plan_sampler
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.diagnostics import Source
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.kernels.native import random
from isaxc.options import Options
from isaxc.runtime.program import Program

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")  # as a stray index raises
KINDS = {"local": generated.local_model, "wide": generated.wide_model, "constrained": generated.constrained_model}


def native_plan(text):
    model = ModelFile(Source("model", text), Path()).lower({})
    problem = normalise(model, "infer", Options(method="sample"), "cpu")
    moves = tuple(move for move in plan_sampler(problem).moves if move.when == "in each sweep")
    return plan_gibbs(model, problem.terms, problem.support, "cpu", moves, layout="native", tempering=True)


def check_compiled(text):
    """Tempered sweeps with every move, after which each replica's score and legality are the oracle's."""
    plan, oracle = native_plan(text), Oracle(text)
    program = Program(emit_sampler(plan), plan)

    def run(params):
        state = program.init(jax.random.key(0), params, 2)
        state = jax.lax.fori_loop(1, 20, lambda k, state: program.sweep(jax.random.key(k), state, params), state)
        codes = program.unpack(state, params)
        return codes, program.score_and_violations(codes, program.prepare(params))

    with jax.enable_x64(True):
        codes, (scores, violations) = jax.device_get(jax.jit(run)(program.params))
    truth = np.array([oracle.score({n: np.maximum(own[k], 0) for n, own in codes.items()}) for k in range(len(scores))])
    np.testing.assert_allclose(np.where(violations == 0, scores, -np.inf), truth, atol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_conditionals_of_local_terms(seed):
    """Models with wide terms are native anyway, and are tested with the other layouts."""
    check_native_conditionals(native_plan(text := generated.local_model(seed)), Oracle(text))


@pytest.mark.usefixtures("checking_bounds")
@pytest.mark.parametrize(
    ("kind", "seed"), [("local", 0), ("wide", 0), ("wide", 1), *(("constrained", k) for k in range(3))]
)
def test_compiled_sweeps(kind, seed):
    check_compiled(KINDS[kind](seed))


def test_an_undefined_entry_of_a_totals_table_is_met():
    model = isaxc.loads("bit x[30] field 1 on x score log(abs(sum(x) - 20) - 0.5)")
    with pytest.raises(isaxc.ModelError, match="NaN"):
        model.infer(method="gibbs", sweeps=200, init={"x": 1})


@pytest.mark.usefixtures("checking_bounds")
def test_exchanges_respect_each_variables_own_size(tmp_path):
    """The zeros tie the sites together, and the second has a value that the first lacks."""
    (path := tmp_path / "m.uai").write_text("MARKOV 3 2 3 2 2 2 0 1 2 1 2 6 1 0 0 0 2 3 6 1 0 0 1 0 2")
    found, truth = (isaxc.load(path).infer(method=method).marginals["x"] for method in ("sample", "exact"))
    np.testing.assert_allclose(found, truth, atol=5 * 0.5 / 400**0.5)


def test_the_table_of_quantiles_settles_draws_as_the_formula_does():
    is_drawn = numba.njit(lambda point, log_odds: random.is_drawn(point, log_odds))
    points = np.random.default_rng(0).random(2000)
    for point, log_odds in zip(points, np.log(points / (1 - points)) + np.tile([1e-9, -1e-9, 3, -3], 500), strict=True):
        assert is_drawn(point, log_odds) == (point < 1 / (1 + np.exp(-log_odds)))
    assert [is_drawn(0.9999, log_odds) for log_odds in (np.inf, -np.inf, np.nan)] == [True, False, False]
