"""Whole sampling runs against known answers."""

import generated
import numpy as np
import pytest
from known import CASES, EXPECTED, assert_within_errors, cases, onsager_energy, onsager_magnetisation
from oracle import Oracle

import isaxc
from isaxc.runtime import program
from isaxc.runtime.sampling import chains
from isaxc.stored.writing import as_members

TORUS = """
param L = 64
spin s[L, L] periodic
edge 1 on s over grid
report e = energy / L**2
report m = abs(mean(s))
"""


def assert_reports_match(result, oracle):
    for name, truth in oracle.reports.items():
        estimate = result.reports[name]
        if isinstance(truth, dict):
            seen = zip(estimate.support, estimate.value, estimate.error, strict=True)
            for value, share, error in seen:
                same = [p for v, p in truth.items() if v == (value if isinstance(v, str) else pytest.approx(value))]
                assert same and abs(share - sum(same)) < 5 * error + 1e-3, (name, value)
        else:
            assert np.shape(estimate.value) == np.shape(truth)
            assert_within_errors(estimate, truth)


@pytest.mark.parametrize("name", cases("gibbs"))
def test_known_cases(name):
    result = isaxc.load(CASES / f"{name}.isx").infer(method="gibbs", sweeps=4000, chains=32)
    for report, truth in EXPECTED[name].get("reports", {}).items():
        assert_within_errors(result.reports[report], truth)
    for variable, truth in EXPECTED[name].get("marginals", {}).items():
        np.testing.assert_allclose(result.marginals[variable], truth, atol=1e-9)


@pytest.mark.parametrize(
    "text", [*map(generated.local_model, range(100, 112)), *map(generated.wide_model, range(100, 106))], ids=range(18)
)
def test_generated_models(text):
    result, oracle = isaxc.loads(text).infer(method="gibbs", sweeps=20_000, chains=16), Oracle(text)
    assert_reports_match(result, oracle)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=5 * 0.5 / np.sqrt(result.energy.ess))


@pytest.mark.parametrize("side", [64, 65])
def test_onsager(side):
    result = isaxc.loads(TORUS, L=side, beta=0.5).infer(method="gibbs", init={"s": 1}, sweeps=8000)
    assert_within_errors(result.reports["e"], onsager_energy(0.5))
    assert_within_errors(result.reports["m"], onsager_magnetisation(0.5))


def test_errors_cover_the_truth_as_often_as_they_should():
    model = isaxc.load(CASES / "odd_torus.isx")
    runs = [model.infer(method="gibbs", sweeps=1000, chains=8, thin=1, seed=seed) for seed in range(100)]
    for name, truth in EXPECTED["odd_torus"]["reports"].items():
        scores = [(run.reports[name].value - truth) / run.reports[name].error for run in runs]
        assert 0.8 < np.std(scores) < 1.25 and abs(np.mean(scores)) < 0.4


def test_large_couplings_keep_a_small_field():
    text = "spin a spin b spin c observe a = 1 observe c = -1 edge 1e9 on a, b edge 1e9 + 0.25 on b, c report m = b"
    assert_within_errors(isaxc.loads(text).infer(method="gibbs").reports["m"], np.tanh(-0.25))


def test_a_large_offset_does_not_hide_a_table():
    result = isaxc.loads("var x[2] in range(3) score 1e9 + log(1 + x[0] * x[1]) report p = x[0] == 2").infer(
        method="gibbs"
    )
    assert_within_errors(result.reports["p"], (1 + 3 + 5) / 18)


def test_twins_are_independent_copies():
    text = "spin s[20] field 0.5 on s report q = mean(s[i] * twin(s[i]) for i) report gap = (energy - twin(energy))**2"
    result = isaxc.loads(text).infer(method="gibbs")
    assert_within_errors(result.reports["q"], np.tanh(0.5) ** 2)
    assert_within_errors(result.reports["gap"], 2 * 20 * 0.25 / np.cosh(0.5) ** 2)


def test_a_report_may_centre_on_another():
    result = isaxc.loads("spin s field 0.5 on s report m = s report v = (s - m)**2").infer(method="gibbs")
    assert_within_errors(result.reports["v"], 1 / np.cosh(0.5) ** 2)


def test_a_hard_core_gas_needs_no_other_moves():
    result = isaxc.load(CASES / "beta_zero.isx").infer(method="gibbs")
    for name, truth in EXPECTED["beta_zero"]["reports"].items():
        assert_within_errors(result.reports[name], truth)


@pytest.mark.parametrize("name", ["small_count", "hard_zeros"])
def test_frozen_chains_are_refused(name):
    with pytest.raises(isaxc.InferenceError, match="every legal assignment"):
        isaxc.load(CASES / f"{name}.isx").infer(method="gibbs", sweeps=100)


def test_chains_stuck_apart_are_refused_with_their_traces():
    with pytest.raises(isaxc.InferenceError, match="R-hat") as caught:
        isaxc.load(CASES / "clique.isx").infer(method="gibbs", time_limit=2)
    (result,) = caught.value.results
    assert not result.reports and not result.marginals
    assert result.final["s"].shape == (32, 10) and len(result.trace["energy"]) == 32


def test_nan_in_a_wide_term_is_met_and_named():
    with pytest.raises(isaxc.ModelError, match=r"model:2:1.*NaN"):
        isaxc.loads("spin s[8]\nscore sqrt(sum(s) + 5)").infer(method="gibbs", sweeps=200)


def test_results_do_not_depend_on_the_number_of_cores(monkeypatch):
    found = []
    for cores in (1, 2):
        monkeypatch.setattr("isaxc.runtime.chains.shards.core_count", lambda cores=cores: cores)
        found.append(isaxc.loads(TORUS, L=16, beta=0.4).infer(method="gibbs", sweeps=300, chains=3, draws=4))
    np.testing.assert_equal(*map(as_members, found))


def test_draws_are_evenly_spaced_states_of_the_chains():
    model = isaxc.loads(TORUS, L=16, beta=0.4)
    long, short = (model.infer(method="gibbs", sweeps=n, warmup=7, chains=2, draws=d) for n, d in ((40, 4), (20, 0)))
    assert long.draws["s"].shape == (2, 4, 16, 16) and long.updates == 2 * 47 * 256
    np.testing.assert_array_equal(long.draws["s"][:, 1], short.final["s"])
    np.testing.assert_array_equal(long.draws["s"][:, -1], long.final["s"])


def test_a_scan_compiles_once(monkeypatch):
    traces, run_sweeps = [], chains.run_sweeps
    monkeypatch.setattr(chains, "run_sweeps", lambda *arguments: traces.append(1) or run_sweeps(*arguments))
    program._jitted.cache_clear()
    model = isaxc.loads("param J spin s[6] edge J on s over grid report c = s[0] * s[1]").scan(J=[0.1, -0.5, 0.9])
    results = model.infer(method="gibbs", sweeps=4000)
    for result in results:
        assert_within_errors(result.reports["c"], np.tanh(result.params["J"]))
    assert len(traces) == 1


def test_a_short_run_measures_every_sweep():
    model = isaxc.loads("spin s[3] field 1 on s data w[3] = 0 report none = s[i] for i if w[i] > 0")
    result = model.infer(sweeps=3, chains=3)
    assert result.trace["energy"].shape == (3, 3) and result.reports["none"].value.shape == (0,)


@pytest.mark.parametrize(
    ("rules", "is_linked"),
    [
        ("require not a or b require a or c", True),
        ("require a == b", False),
        ("require a == (b or c)", False),
        ("require a != b or c observe c = 0", False),
        ("require a != b or c", True),
    ],
)
def test_a_few_sites_are_searched_for_a_way_round_their_rules(rules, is_linked):
    plan = isaxc.loads(f"bit a bit b bit c {rules}").compile(method="gibbs").plan
    assert (plan.freezing_rule is None) == is_linked


def test_a_beta_past_the_range_of_float32():
    model = isaxc.loads("param beta = 1e40 data h[3] = [0.5, 2, 1] var s[2] in range(3) field h on s")
    assert model.infer(method="gibbs", sweeps=20).marginals["s"] == pytest.approx(np.array([[0, 1, 0]] * 2))


@pytest.mark.parametrize("text", ["bit a bit b score a * b", "bit a bit b require a or b"])
def test_the_smallest_loops_compile(text):
    found = isaxc.loads(text).infer(method="sample", sweeps=4000, chains=2)
    assert found.marginals["a"] == pytest.approx(Oracle(text).marginals["a"], abs=0.03)


def test_the_error_of_a_curved_report_covers_five_errors_of_its_moment():
    model = isaxc.loads("spin s[3] edge 0.1 on s over grid report m = expect(s[0]) report square = m**2")
    m, square = model.infer(method="gibbs", sweeps=2000).reports.values()
    assert 5 * square.error >= (4 * m.error) ** 2
