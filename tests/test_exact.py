"""Contraction against the oracle and against known answers."""

import generated
import numpy as np
import pytest
from known import CASES, EXPECTED, cases
from oracle import Oracle

import isaxc


def assert_reports_exact(result, oracle):
    for name, truth in oracle.reports.items():
        estimate = result.reports[name]
        if isinstance(truth, dict):
            np.testing.assert_allclose(np.sum(estimate.value), 1)
            for value, share in zip(estimate.support, estimate.value, strict=True):
                same = [
                    p
                    for v, p in truth.items()
                    if v == (value if isinstance(v, str) else pytest.approx(value, abs=1e-9))
                ]
                assert share == pytest.approx(sum(same), abs=1e-9), name
        else:
            np.testing.assert_allclose(
                estimate.value, truth, rtol=1e-8, atol=1e-9, err_msg=name, strict=np.ndim(truth) > 0
            )


def check_against_oracle(text):
    oracle = Oracle(text)
    if oracle.log_z == -np.inf:
        with pytest.raises(isaxc.ModelError, match="Z = 0"):
            isaxc.loads(text).infer(method="exact")
        return
    model = isaxc.loads(text)
    result = model.infer(method="exact", draws=5)
    assert result.log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-10)
    assert_reports_exact(result, oracle)

    def score(values):
        return oracle.score(
            {name: np.argmax(values[name][..., None] == v.domain.numbers, -1) for name, v in result.variables.items()}
        )

    assert all(score({name: draws[0, k] for name, draws in result.draws.items()}) > -np.inf for k in range(5))
    best = model.optimize().best
    assert best.optimal and [best.objective, score(best.state)] == pytest.approx([oracle.best_score] * 2, abs=1e-9)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("kind", [generated.local_model, generated.wide_model, generated.constrained_model])
def test_generated_models(kind, seed):
    check_against_oracle(kind(seed))


@pytest.mark.parametrize("name", cases("exact", "gibbs"))
def test_known_cases(name):
    result, case = isaxc.load(CASES / f"{name}.isx").infer(method="exact"), EXPECTED[name]
    assert result.log_z.value == pytest.approx(case["log_z"], rel=1e-9, abs=1e-12)
    for report, truth in case.get("reports", {}).items():
        assert (result.reports[report].value, result.reports[report].error) == (
            pytest.approx(truth, rel=1e-7, abs=1e-12),
            0,
        )
    for variable, truth in case.get("marginals", {}).items():
        np.testing.assert_allclose(result.marginals[variable], truth, rtol=1e-7)


@pytest.mark.parametrize("name", cases("optimize"))
def test_known_optima(name):
    result = isaxc.load(CASES / f"{name}.isx").run()
    assert result.best.objective == pytest.approx(EXPECTED[name]["objective"])
    assert {report: estimate.value for report, estimate in result.reports.items()} == EXPECTED[name]["reports"]
