"""Python functions as terms, under every method."""

import runpy
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from dense_trains import random_cores
from oracle import Oracle

import isaxc

MODEL = """
domain Rock = {sand, silt, clay}
extern misfit
param scale = 0.4
data y[5] = [0.1, 1.5, 2, 0, 1]
var f[5] in Rock
spin a
potts 0.3 on f over grid
score -misfit(f, a, y, scale)
report clay_total = count(f[t] == clay for t)
"""
METHODS = ["exact", "gibbs", "tempering", "cross"]


def misfit(f, a, y, scale):
    return scale * ((f - y) ** 2).sum(axis=1) + 0.3 * a * f[:, 0]


def assert_reports_agree(result, oracle):
    for name, truth in oracle.reports.items():
        assert abs(result.reports[name].value - truth) < 4.5 * result.reports[name].error + 1e-9


@pytest.mark.parametrize("method", METHODS)
def test_an_extern_gets_numpy_batches(method):
    def strict(f, a, y, scale):
        assert (type(f), f.dtype, f.shape, a.shape) == (np.ndarray, np.int64, (len(f), 5), (len(f),))
        assert y.tolist() == [0.1, 1.5, 2, 0, 1] and float(scale) == 0.4  # to the last bit
        return misfit(f, a, y, scale).tolist()

    sweeps = {"sweeps": 150, "chains": 16} if method in ("gibbs", "tempering") else {}
    result = isaxc.loads(MODEL, misfit=strict).infer(method=method, **sweeps)
    assert_reports_agree(result, Oracle(MODEL, misfit=misfit))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda f, *_: 1 // 0, "raised ZeroDivisionError"),
        (lambda f, *_: np.where(f[:, 0] == 2, np.nan, 0), r"returned NaN for \[2 "),
        (lambda f, *_: f, r"returned shape \[\d+, 5\]"),
        (lambda f, *_: 0.0, r"returned shape \[\]"),
        (lambda f, *_: None, "returned a NoneType"),
    ],
)
def test_a_faulty_extern_is_named(method, function, message):
    sweeps = {"sweeps": 150, "chains": 16} if method in ("gibbs", "tempering") else {}
    with pytest.raises(isaxc.ModelError, match=f"the extern `misfit` {message}"):
        isaxc.loads(MODEL, misfit=function).infer(method=method, **sweeps)


def test_a_failure_is_forgotten_by_the_next_run():
    faults = [RuntimeError("busy")]

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        return misfit(*arguments)

    model, oracle = isaxc.loads(MODEL, misfit=flaky), Oracle(MODEL, misfit=misfit)
    with pytest.raises(isaxc.ModelError, match="busy"):
        model.infer()
    assert model.infer().log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    assert model.optimize().best.objective == pytest.approx(oracle.best_score)


def test_a_score_with_an_extern_under_jit_and_vmap():
    program, oracle = isaxc.loads(MODEL, misfit=misfit).compile(method="gibbs"), Oracle(MODEL, misfit=misfit)
    f = np.random.default_rng(0).integers(0, 3, (2, 3, 5))
    truth = np.array([[oracle.score({"f": row, "a": 1}) for row in rows] for rows in f])

    def score(f, scale):
        return program.score({"f": f, "a": np.ones(3, int)}, program.params | {"scale": scale})

    np.testing.assert_allclose(jax.jit(jax.vmap(score, (0, None)))(f, 0.4), truth, rtol=1e-5)
    by_scale = jax.vmap(score, (None, 0))(f[0], np.array([0.4, 0.9]))
    np.testing.assert_allclose(by_scale, [truth[0], score(f[0], 0.9)], rtol=1e-5)


def test_an_emitted_program_takes_its_extern_by_name(run_cli):
    Path("model.isx").write_text("extern loglik  bit x[3]  score loglik(x)")
    Path("forward.py").write_text("def loglik(x):\n    return x.sum(axis=1)")
    assert run_cli("emit", "model.isx", "-D", "loglik=forward.py:loglik", "-o", "out")[0] == 0
    program = runpy.run_path("out/program.py")
    program["EXTERNS"]["loglik"] = lambda x: 2.0 * x.sum(axis=1)
    assert program["log_z"](program["default_params"]()) == pytest.approx(3 * np.log1p(np.exp(2)), rel=1e-5)


@pytest.mark.parametrize(("method", "power"), [("gibbs", ""), ("tempering", "**2")])
def test_a_train_under_a_sampler(method, power):
    text = f"data A: tt  var f[5] in range(3)  potts 0.3 on f over grid  factor A(f){power}  report total = sum(f)"
    cores = random_cores(0, [3] * 5, signed=bool(power))
    assert_reports_agree(isaxc.loads(text, A=cores).infer(method=method, sweeps=1000), Oracle(text, A=cores))


def test_a_sampler_stops_within_a_sweep_of_its_time_limit():
    calls = []

    def slow(x):
        calls.append(time.sleep(0.05))
        return -1.0 * x.sum(axis=1)

    with pytest.raises(isaxc.InferenceError, match="time"):
        isaxc.loads("extern f  bit x[5]  score f(x)", f=slow).infer(method="gibbs", time_limit=0.01, chains=2)
    assert len(calls) < 50
