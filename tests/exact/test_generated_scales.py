"""Generated models that strain float64, against exact arithmetic."""

import generated
import numpy as np
import pytest
from oracle import RationalOracle

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")


def positions(result, state):
    return {name: np.argmax(state[name][..., None] == v.domain.numbers, -1) for name, v in result.variables.items()}


def check_inference(model, oracle):
    result = model.infer(method="exact", draws=5)
    assert result.log_z.value == pytest.approx(oracle.log_z, rel=1e-12, abs=1e-8)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-8)
    for name, truth in oracle.reports.items():
        found = result.reports[name]
        if isinstance(truth, dict):
            truth = {value: share for value, share in truth.items() if share}
            np.testing.assert_allclose(
                np.array(found.support, float), np.array(list(truth), float), rtol=1e-13, err_msg=name
            )
            truth = list(truth.values())
        np.testing.assert_allclose(found.value, truth, rtol=1e-8, atol=1e-9, err_msg=name)
    for k in range(5):
        assert oracle.score(positions(result, {name: draws[0, k] for name, draws in result.draws.items()})) > -np.inf


def check_optimum(model, oracle):
    result = model.optimize(method="exact")
    assert result.best.optimal and oracle.best_score - oracle.score(positions(result, result.best.state)) < 1e-5
    assert result.best.objective == pytest.approx(float(oracle.best_score), rel=1e-12, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", [generated.scaled_model, generated.big_m_model])
def test_generated_models(kind, seed):
    model, oracle = isaxc.loads(text := kind(seed)), RationalOracle(text)
    check_inference(model, oracle)
    check_optimum(model, oracle)


@pytest.mark.parametrize("seed", range(4))
def test_multimodal_models_have_likely_states_far_apart_and_a_legal_start(seed):
    oracle = RationalOracle(text := generated.multimodal_model(seed))
    ((name, variable),) = oracle.variables.items()
    likely = np.array([state[name] for state, probability in oracle.assignments() if probability > 1e-3])
    assert (likely[:, None] != likely).sum(axis=-1).max() >= variable.shape[0] // 2
    isaxc.loads(text).compilations("infer", {"method": "gibbs", "init": generated.legal_init(text, seed)})[0]("cpu")
