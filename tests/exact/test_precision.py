"""Offsets, scales and high moments: each answer has its digits, or is refused."""

import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from known import assert_within_errors
from oracle import Oracle
from scipy.special import expit

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

P = expit(3)


def binomial_moment(n, p, power):
    p = Fraction(p)
    return float(sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) * (k - n * p) ** power for k in range(n + 1)))


BITS = "bit x[60] field 3 on x let t = sum(x) let a = 1e9 + t let b = 1e8 + x[0] + x[1]"
MOMENTS = {
    "expect((t - expect(t))**8)": binomial_moment(60, P, 8),
    "expect((expect(a) - a)**5)": -binomial_moment(60, P, 5),
    "expect((t / 60 - expect(mean(x)))**6) * 60**6": binomial_moment(60, P, 6),
    "expect((energy - expect(energy))**4)": 81 * binomial_moment(60, P, 4),
    "variance((t - expect(t))**2)": binomial_moment(60, P, 4) - binomial_moment(60, P, 2) ** 2,
    "expect((a - expect(a)) * (b - expect(b)))": 2 * P * (1 - P),
    "expect(a * (b - expect(b)))": 2 * P * (1 - P),
    "expect((x[i] + 1e9 - expect(x[i] + 1e9)) * (a - expect(a))) for i in range(2)": P * (1 - P),
    "expect(a**2) - expect(a)**2": 60 * P * (1 - P),
    "variance(1e32 * t) / 1e64": 60 * P * (1 - P),
    "variance(1e-140 * t) * 1e280": 60 * P * (1 - P),
}
RAW_MOMENTS = {
    "expect(a * b) - expect(a) * expect(b)": 2 * P * (1 - P),
    "expect(a**3) - 3 * expect(a) * expect(a**2) + 2 * expect(a)**3": binomial_moment(60, P, 3),
}


def with_reports(text, reports):
    return isaxc.loads(text + "".join(f"\nreport r{k} = {report}" for k, report in enumerate(reports)))


def test_central_moments_by_contraction():
    result = with_reports(f"{BITS} score 1e15", MOMENTS | RAW_MOMENTS).infer(method="exact")
    assert not result.notes
    for (report, truth), estimate in zip((MOMENTS | RAW_MOMENTS).items(), result.reports.values(), strict=True):
        np.testing.assert_allclose(estimate.value, truth, rtol=1e-10, err_msg=report)


def test_central_moments_and_bins_by_sampling():
    counted = "histogram(sum([0.1, 0.2, 0.3, -0.3] * (1 - x[:4])))"
    *moments, bins = (
        with_reports(f"{BITS} score 1e6", [*MOMENTS, counted])
        .infer(method="gibbs", sweeps=5000, thin=1)
        .reports.values()
    )
    for (report, truth), estimate in zip(MOMENTS.items(), moments, strict=True):
        assert_within_errors(estimate, truth)
        assert np.all(estimate.error < abs(truth) / 3) or "1e280" in report, report
    assert set(bins.support) <= {k / 10 for k in range(-3, 7)}


def test_examples_keep_small_terms_beside_a_huge_reward():
    model = isaxc.loads("data h[2] bit x[2] field h on x score 1e18 * (x[0] == x[1])")
    found = model.infer(method="exact", examples={"h": np.array([[0.2, 0.5], [0.1, -0.4]])}).marginals["x"]
    np.testing.assert_allclose(found[:, 0, 1], expit([0.7, -0.3]))


def test_a_fit_raises_a_weight_from_zero_only_if_that_gains():
    model = isaxc.loads("learn w[2] = 0 var z in range(3) bit y factor 1 if z == 2 else w[z] * (y == z)")
    found = model.fit(examples={"y": np.array([0, 0, 0, 1])}).learned["w"]
    np.testing.assert_allclose(found, [2, 0], atol=1e-4)


def test_central_moments_from_the_samples_of_a_program():
    program = with_reports(BITS, MOMENTS).compile(method="exact")
    values = np.random.default_rng(0).integers(0, 2, (50, 60))
    with jax.enable_x64(True):
        found = program.reports(program.measure({"x": values}, program.params), program.params)
    total = values.sum(axis=1)
    assert found["r0"] == pytest.approx(np.mean((total - total.mean()) ** 8))
    np.testing.assert_allclose(found["r7"], np.cov(total, values[:, :2].T, bias=True)[0, 1:], rtol=1e-6)


def test_central_moments_by_enumeration_under_a_huge_constant():
    text = "bit x[5] field 0.4 on x let m = 1e6 + sum(sin(1 + i) * x[i] for i) report k = expect((m - expect(m))**4)"
    found = isaxc.loads(f"{text} score 1e18").infer(method="exact").reports["k"]
    assert found.value == pytest.approx(Oracle(text.replace("1e6", "0")).reports["k"], rel=1e-8)


@pytest.mark.parametrize(
    ("report", "options"),
    [
        ("expect(a**2) - expect(b) * expect(a) * 10 - expect(a) * expect(t)", {"method": "exact"}),
        ("expect(1e17 + t) - 1e17", {"method": "exact"}),
        ("histogram(1e17 * x[0] + x[1])", {"method": "exact"}),
        ("variance(1e17 + t)", {"method": "gibbs", "sweeps": 200}),
    ],
)
def test_a_report_without_digits_is_refused_by_name(report, options):
    with pytest.raises(isaxc.InferenceError, match="digits of `lost`"):
        isaxc.loads(f"{BITS} report lost = {report}").infer(**options)


HISTOGRAMS = {
    "exp(sum(x))": np.exp(np.arange(7)),
    "exp(-20 * sum(x))": np.exp(-20 * np.arange(7))[::-1],
    "sum([0.1, 0.2, 0.3, -0.3, -0.1, -0.2] * x)": np.arange(-6, 7) / 10,
    "1e12 * x[0] + 0.01 * x[1]": [0, 0.01, 1e12, 1e12 + 0.01],
    "abs(mean(x) - 0.5)": np.arange(4) / 6,
    "cos(pi * sum(x) / 2)": [-1, 0, 1],
    "energy": np.array([-3, -2, -1, 0]) * 1e-14,
}


def test_bins_hold_the_values_that_differ_only_by_rounding():
    text = "bit x[6] score 1e-14 * x[0] + 2e-14 * x[1] + 3e-14 * x[2] - 3e-14 * x[2] * (x[0] or x[1])"
    model = with_reports(text, [f"histogram({value})" for value in HISTOGRAMS])
    program, values = model.compile(method="exact"), np.indices([2] * 6).reshape(6, -1).T
    with jax.enable_x64(True):
        emitted = program.reports(program.measure({"x": values}, program.params), program.params)
    for truth, (name, estimate) in zip(HISTOGRAMS.values(), model.infer(method="exact").reports.items(), strict=True):
        np.testing.assert_allclose(estimate.support, truth, rtol=1e-14)
        np.testing.assert_allclose(list(emitted[name]), truth, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "offset", "plain"),
    [
        ("score 1e18 * (x[0] == x[1])", 1e18, "require x[0] == x[1]"),
        ("score 1e18 * (sum(x) == 2)", 1e18, "require sum(x) == 2"),
        ("score 1e17 * (x[0] + x[1] - 2 * (x[2] or not x[2]))", 0, "require x[0] and x[1]"),
        ("observe x[0] = 1 score -3e17 * x[0] * (x[3] or not x[3])", -3e17, "observe x[0] = 1"),
        ("require x[0] + x[1] <= 1 score 1e18 * x[0] * x[1]", 0, "require x[0] + x[1] <= 1"),
    ],
)
def test_a_huge_term_that_likely_states_have_leaves_the_small_ones(text, offset, plain):
    base = "bit x[4] field [0.7, -0.9, 0.1, 0.4] on x edge 0.3 on x over grid report c = x[1] * x[3]"
    model, oracle = isaxc.loads(f"{base} {text}"), Oracle(f"{base} {plain}")
    result, best = model.infer(method="exact"), model.optimize(method="exact").best
    assert result.log_z.value == pytest.approx(offset + oracle.log_z, rel=1e-12)
    assert result.reports["c"].value == pytest.approx(oracle.reports["c"], rel=1e-12)
    assert oracle.score(best.state) == pytest.approx(oracle.best_score)
    assert best.objective == pytest.approx(offset + oracle.best_score, rel=1e-12)


def test_a_huge_beta_counts_the_ground_states():
    text = "param beta = 1e17 var f[5] in range(3) potts -0.3 on f over grid score 0.7 * (f[0] != 2) + (f[2] == 0)"
    np.testing.assert_allclose(isaxc.loads(text).infer(method="exact").marginals["f"][0], [2 / 3, 1 / 3, 0])


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_ties_between_huge_terms_are_refused(task):
    model = isaxc.loads("spin s[3] periodic edge -1e18 on s over grid field [0.3, 0.2, -0.1] on s")
    with pytest.raises(isaxc.InferenceError, match="cannot weigh"):
        getattr(model, task)(method="exact")


@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("data p[2] = [1e-310, 2e-300] data q[2] = [1e10, 1] factor p[x] factor q[x]", "exact"),
        ("data p[2] = [1e-310, 2e-310] field log(p) on x", "exact"),
        ("factor exp(x * log(2) - 709) + 0.5 * exp(x * log(2) - 800)", "exact"),
        ("data p[3] = [1e-170, 1e-170 * sqrt(2), 0] factor p[x]**2", "exact"),
        ("factor 2e-310 if x == 1 else 1e-310", "exact"),
        ("factor exp(-800) + 1 factor exp(x * log(2) - 740) / sqrt(2 * pi)", "exact"),
        ("data p[2] = [1e-310, 2e-310] factor p[x]", "gibbs"),
    ],
)
def test_subnormal_weights_count(text, method):
    assert_within_errors(isaxc.loads(f"var x in range(2) {text} report r = x").infer(method=method).reports["r"], 2 / 3)


def test_arithmetic_on_a_subnormal_number_is_refused_only_where_it_matters():
    text = "data p[2] = [1e-310, 2e-310] var x in range(2)"
    assert isaxc.loads(f"{text} score p[x]").infer().marginals["x"][0] == 0.5
    with pytest.raises(isaxc.InferenceError, match="takes for 0"):
        isaxc.loads(f"{text} factor p[x] / sum(p)").infer()


CHAIN = "param p = 1 data W[2, 2] = [[0.5, 0], [0.2, 0.7]] var z[4] in range(2) chain W on z field [0.1, 0.6] on z"
PLANS = {
    "MarkovPlan": "",
    "DiagramPlan": "require count(z[t] == z[t+1] for t) >= 1 score 0.2 * (z matches '.* 0')".replace("'", '"'),
    "EliminationPlan": "score 0.3 * z[0] * z[2]",
}


@pytest.mark.parametrize("plan", PLANS)
def test_the_gradient_at_a_weight_of_zero(plan):
    text = f"{CHAIN} factor 1 - p if z[3] == 1 else p {PLANS[plan]}"
    program, step = isaxc.loads(text).compile(method="exact"), 1e-7
    assert type(program.plan.schedule).__name__ == plan
    with jax.enable_x64(True):
        found = jax.jit(jax.grad(program.log_z))(program.params)
    log_z = Oracle(text).log_z
    for at in np.ndindex(2, 2):
        nudged = program.params["W"].copy()
        nudged[at] += step
        assert found["W"][at] == pytest.approx((Oracle(text, W=nudged).log_z - log_z) / step, rel=1e-5)
    assert found["p"] == pytest.approx((log_z - Oracle(text, p=1 - step).log_z) / step, rel=1e-5)


@pytest.mark.parametrize(("changed", "slope"), [({"beta": 2.0}, 0), ({"beta": 0.5}, np.nan), ({"h": 500.0}, np.nan)])
def test_a_slope_that_is_infinite_or_too_steep_is_nan_and_spoils_no_other(changed, slope):
    program = isaxc.loads("param h = 1 param w = 0 bit x factor w if x else 1 score h * (1 + x)").compile()
    with jax.enable_x64(True):
        found = jax.grad(program.log_z)(program.params | changed)
    np.testing.assert_allclose([found["w"], found["h"]], [slope, changed.get("beta", 1)])


def test_a_huge_penalty_on_a_test_of_many_sites_leaves_the_small_terms():
    model = isaxc.loads("bit x[40] field -0.3 on x score -1e30 * (1 - (sum(x) < 40))")
    program = model.compile(method="gibbs")
    assert program.score({"x": np.eye(1, 40)}, program.params)[0] == pytest.approx(-0.3)
    assert model.infer(method="exact").log_z.value == pytest.approx(40 * np.log1p(np.exp(-0.3)))
