"""Contraction against the oracle and against known answers."""

from pathlib import Path

import generated
import jax
import numpy as np
import pytest
from known import CASES, EXPECTED, assert_within_errors, cases
from oracle import Oracle
from scipy.special import comb, logsumexp, softmax
from scipy.stats import chisquare

import isaxc
from isaxc.kernels.exact.scaled import scaled_rows
from isaxc.runtime.exact.forward_backward import native_rows

pytestmark = pytest.mark.usefixtures("unoptimised")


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


def plan_text(run_cli, text):
    Path("m.isx").write_text(text)
    code, out, _ = run_cli("check", "m.isx")
    assert code == 0
    return out


def test_a_count_has_the_smallest_bonds(run_cli):
    text = "var x[8] in range(6) require count(x[i] in {1, 4} for i) <= 2"
    assert "bond sizes 1 2 3 3 3 3 3 2 1\n" in plan_text(run_cli, text)


def test_a_long_chain_has_as_many_cores_and_lines_as_a_short_one():
    model = isaxc.loads("param n var x[n] in range(6) potts 1 on x over grid require count(x[t] == 0 for t) <= 4")
    short, long = (model.bind(n=n).compile(method="exact") for n in (30, 100_000))
    assert len(short.source.splitlines()) == len(long.source.splitlines())
    assert len(short.plan.schedule.cores.catalogue.items) == len(long.plan.schedule.cores.catalogue.items)


def test_messages_that_are_not_kept_are_worked_out_again(monkeypatch):
    monkeypatch.setattr("isaxc.analysis.exact.trains.KEPT_NUMBERS", 1000)
    result = isaxc.load(CASES / "pattern.isx").infer(method="exact")
    assert result.reports["clay_total"].value == pytest.approx(EXPECTED["pattern"]["reports"]["clay_total"], rel=1e-9)


def forward_backward(fields, pair):
    before, after = np.zeros_like(fields), np.zeros_like(fields)
    for t in range(1, len(fields)):
        before[t] = logsumexp((before[t - 1] + fields[t - 1])[:, None] + pair, axis=0)
        after[-t - 1] = logsumexp(pair + after[-t] + fields[-t], axis=1)
    logs = before + fields + after
    return logsumexp(logs[0]), softmax(logs, axis=1)


@pytest.mark.parametrize(
    ("strength", "weights"),
    [
        (1, [[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.3, 0.3, 0.4]]),  # forgets quickly
        (0.02, np.eye(3) + 1e-5),  # forgets slowly
        (1, [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]),  # never forgets, and underflows
        (400, np.eye(3)),
    ],
)
def test_long_markov_chains(strength, weights):
    fields = np.random.default_rng(0).normal(0, strength, (3001, 3))
    text = "data h[n, 3] data W[3, 3] var z[n] in range(3) field h on z chain W on z report stays = z[n-1] == z[n-2]"
    result = isaxc.loads(text, h=fields, W=weights).infer(method="exact")
    with np.errstate(divide="ignore"):
        log_z, marginals = forward_backward(fields, np.log(weights))
    assert result.log_z.value == pytest.approx(log_z, abs=1e-7)
    np.testing.assert_allclose(result.marginals["z"], marginals, atol=1e-8)


@pytest.mark.parametrize("length", [5, 2001])
def test_a_value_of_tiny_weight_can_still_be_the_likely_one(length):
    fields, pair = np.tile([0.0, -1000], (length, 1)), np.array([[0.0, -195], [-195, 0]])
    fields[2] = -380, 0
    text = "data h[n, 2] data W[2, 2] var z[n] in range(2) field h on z chain W on z"
    result = isaxc.loads(text, h=fields, W=np.exp(pair)).infer(method="exact")
    np.testing.assert_allclose(result.marginals["z"], forward_backward(fields, pair)[1], atol=1e-12)


@pytest.mark.parametrize("pass_rows", [scaled_rows, native_rows])
def test_a_scaled_pass_is_right_wherever_it_says_so(pass_rows):
    """In the first row, the likely path underflows in both directions. The others have dead ends and huge gaps."""
    fields = np.random.default_rng(0).normal(0, 1, (40, 9, 3)) * np.geomspace(1, 2000, 40)[:, None, None]
    fields[0], fields[1:, -1, 2] = (
        np.array([-500, -500, 500, 500, 500, 500, 500, -500, -500])[:, None] * [1, 0, 0],
        -np.inf,
    )
    pair = np.array([[0, -np.inf, -np.inf], [-np.inf, -1, -2], [-np.inf, -np.inf, 0]])
    with np.errstate(all="ignore"):
        found = pass_rows(fields, pair, np.full(40, 9), with_tables=True)
    assert not found.is_trusted[0] and found.is_trusted[1:20].all()
    for row in np.flatnonzero(found.is_trusted):
        log_z, marginals = forward_backward(fields[row], pair)
        assert found.log_z[row] == pytest.approx(log_z, rel=1e-13) and not found.marginals[row, :, 2].any()
        np.testing.assert_allclose(found.marginals[row], marginals, atol=1e-11)
        np.testing.assert_allclose(np.diag(found.uses[row]), marginals[1:].sum(axis=0), atol=1e-10)


def test_several_long_rows():
    random = np.random.default_rng(0)
    fields, weights = random.normal(size=(7, 3001, 3)), random.random((3, 3)) + np.eye(3)
    text = "data h[m, n, 3] data W[3, 3] var z[m, n] in range(3) field h on z chain W on z"
    result = isaxc.loads(text, h=fields, W=weights).infer(method="exact")
    log_z, marginals = zip(*(forward_backward(row, np.log(weights)) for row in fields[[0, 3, 6]]), strict=True)
    np.testing.assert_allclose(result.marginals["z"][[0, 3, 6]], marginals, atol=1e-10)
    alone = isaxc.loads(text, h=fields[[1, 2, 4, 5]], W=weights).infer(method="exact")
    assert result.log_z.value == pytest.approx(sum(log_z) + alone.log_z.value, abs=1e-7)


def test_moments_of_the_energy_on_a_long_chain():
    text = "spin s[4000] edge 1 on s over grid report e = energy report v = variance(energy) report e2 = energy**2"
    reports = isaxc.loads(text, beta=0.7).infer(method="exact").reports
    mean, variance = -3999 * np.tanh(0.7), 3999 / np.cosh(0.7) ** 2
    assert [reports[name].value for name in ("e", "v", "e2")] == pytest.approx(
        [mean, variance, variance + mean**2], rel=1e-9
    )


def test_a_report_that_cannot_be_contracted_comes_from_draws():
    result = isaxc.loads("spin s[50] field 0.5 on s report q = mean(s[i] * twin(s[i]) for i)").infer(method="exact")
    assert result.reports["q"].error > 0 and "draws" in result.notes[0]
    assert_within_errors(result.reports["q"], np.tanh(0.5) ** 2)


SMALL = {
    "markov": "var x[4] in range(3) chain W on x",
    "diagram": "var x[5] in range(3) chain W on x require count(x[t] == 1 for t) <= 2",
    "elimination": "var x[4] in range(3) factor W[x[0], x[i]] for i in range(1, 4) factor W[x[1], x[2]]",
}
WEIGHTS = "data W[3, 3] = [[1, 2, 0], [0.5, 1, 3], [0, 1, 2]] "


@pytest.mark.parametrize("kind", SMALL)
def test_programs_compose_with_jax(kind):
    text = WEIGHTS + SMALL[kind]
    program, oracle = isaxc.loads(text).compile(method="exact"), Oracle(text)
    assert type(program.schedule()).__name__.lower() == kind
    with jax.enable_x64(True):
        value, gradient = jax.jit(jax.value_and_grad(program.log_z))(program.params)
        eager = jax.grad(program.log_z)(program.params)
        marginals = jax.jit(program.marginals)(program.params)["x"]
        draws = np.asarray(jax.jit(program.sample, static_argnums=2)(jax.random.key(0), program.params, 50_000)["x"])
        best = program.score({"x": jax.jit(program.best)(program.params)["x"][None]}, program.params)
    assert (value, best[0]) == pytest.approx((oracle.log_z, oracle.best_score))
    np.testing.assert_allclose(marginals, oracle.marginals["x"], atol=1e-12)
    nudged = program.params["W"] + 1e-6 * (np.arange(9).reshape(3, 3) == 5)
    assert gradient["W"][1, 2] == pytest.approx((Oracle(text, W=nudged).log_z - oracle.log_z) / 1e-6, rel=1e-5)
    assert np.isfinite(gradient["W"]).all() and np.allclose(gradient["W"], eager["W"])
    states, shares = zip(*oracle.assignments(), strict=True)
    seen = [(draws == state["x"]).all(axis=1).sum() for state in states]
    assert sum(seen) == 50_000 and chisquare(seen, 50_000 * np.array(shares)).pvalue > 1e-4


def test_a_contradiction_is_blamed_on_the_statements_in_it():
    lines = [
        "bit x[30]",
        "require sum(x) >= 20",
        "require x[0] == x[1]",
        'require x matches "(0 | 1 0)*"',
        "observe x[5] = 0",
    ]
    with pytest.raises(isaxc.ModelError, match="Z = 0") as caught:
        isaxc.loads("\n".join(lines)).infer()
    assert sorted(found.span.line for found in caught.value.diagnostics) == [2, 4]


@pytest.mark.parametrize("name", cases("error"))
def test_known_errors(run_cli, name):
    code, _, err = run_cli(CASES / f"{name}.isx")
    case = EXPECTED[name]
    assert code == case["exit"] and all(word in err for word in case["mentions"])
    assert "line" not in case or f"{name}.isx:{case['line']}:" in err


def test_written_out_terms_may_repeat_their_sites():
    def term(t):
        return f"score 0.3 * ({' + '.join(f's[{t + k}]' for k in range(4))})**2 * s[{t}] * s[{t + 1}] * s[{t + 2}]"

    written = isaxc.loads("spin s[43] " + " ".join(map(term, range(40))))
    family = isaxc.loads("spin s[43] score 0.3 * (s[t] + s[t+1] + s[t+2] + s[t+3])**2 * s[t] * s[t+1] * s[t+2] for t")
    assert written.infer(method="exact").log_z.value == pytest.approx(family.infer(method="exact").log_z.value)


def test_a_matrix_of_correlations_is_measured_a_few_draws_at_a_time():
    report = isaxc.loads("spin s[60] edge 0.5 on s over grid report c = s[i] * s[j] for i, j").infer().reports["c"]
    exact = np.tanh(0.5) ** np.abs(np.subtract.outer(range(60), range(60)))
    assert (np.abs(report.value - exact) <= 5 * report.error).all() and report.error.max() < 0.01


def test_a_factor_is_not_multiplied_out_to_find_its_range():
    factor, score = (f"var s[5] in range(3) {term}(1 + s[i] + s[i + 1]) for i" for term in ("factor", "score log"))
    assert isaxc.loads(factor).infer().log_z.value == pytest.approx(Oracle(score).log_z)


@pytest.mark.parametrize(
    ("text", "low"),
    [
        ("spin s[6, 10] edge 0.03 on s over complete", -1),
        ("bit s[60] score 0.03 * s[i] * s[j] for i in range(60), j in range(i + 1, 60)", 0),
        ("param J = 0.03 spin s[60] score J * s[j] * s[i] / 2 for i, j if i != j", -1),
        ("var s[60] in {-2, 1} edge 0.03 on s over complete", -2),
        ("var s[60] in {2, 5} potts 0.03 on s over complete", None),
    ],
)
def test_one_coupling_between_all_sites_is_a_function_of_their_total(text, low):
    k = np.arange(61)
    up, down = k * (k - 1) / 2, (60 - k) * (59 - k) / 2
    pairs = up + down if low is None else up + low**2 * down + low * k * (60 - k)
    result = isaxc.loads(text).infer()
    assert result.exact and result.log_z.value == pytest.approx(logsumexp(0.03 * pairs, b=comb(60, k)))


@pytest.mark.parametrize("mask", ["i < j and i != 3", "i <= j", "i + j < 17", "i != j and i + j > 1"])
def test_most_pairs_are_not_all_pairs(mask):
    text = f"spin s[17] score 0.1 * s[i] * s[j] for i, j if {mask}"
    spins = 1 - 2 * (np.arange(2**17)[:, None] >> np.arange(17) & 1)
    couplings = np.array([[eval(mask, {"i": i, "j": j}) for j in range(17)] for i in range(17)])
    assert isaxc.loads(text).infer().log_z.value == pytest.approx(
        logsumexp(0.1 * (spins @ couplings * spins).sum(axis=1))
    )


@pytest.mark.parametrize(
    "rule",
    [
        "require count(s[i] == 1 for i if y[i] > 1) <= 1",
        "require count(s[i] == 1 for i if y[i] > 1) >= 1",
        "require count(s[i] == 1 for i if y[i] == g) <= 1 for g in range(3)",
        "score 0.3 * (count(s[i] == 1 for i if y[i] == g) - 1)**3 for g in range(3)",
    ],
)
def test_a_formula_whose_filter_leaves_no_site(rule):
    check_against_oracle(f"data y[6] = [0, 1, 0, 1, 1, 0] bit s[6] field 0.3 on s {rule}")


@pytest.mark.parametrize("condition", ["", "if t != 2", "if t > k", "if k > 0 and t > 1"])
def test_many_terms_on_the_same_sites(condition):
    check_against_oracle(
        "data y[5] = [0.1, 1.2, 0.8, -0.3, 0.9] var a[3] in range(5) var b in range(5) "
        f"score -(y[t] - (1 if a[k] <= t and t < b else 0))**2 for k, t {condition} "
        f"require a[k] + b != 2 * t + 5 for k in range(3), t in range(5) {condition} "
        "report inside = count(a[0] <= t and t < b for t in range(5))"
    )


def test_many_rules_written_out_by_hand():
    random = np.random.default_rng(0)
    sums = (
        " ".join(f"{random.choice(['+', '-', '+ 2 *', '- 3 *'])} x[{i}]" for i in random.choice(8, 3, replace=False))
        for _ in range(30)
    )
    check_against_oracle("bit x[8] field 0.2 on x " + " ".join(f"require 1 {text} <= 4" for text in sums))


@pytest.mark.parametrize("extreme", ["min", "max"])
def test_the_extreme_of_one_site_is_that_site(extreme):
    found = isaxc.loads(f"spin s[1] score cos(3 * {extreme}(s)) score {extreme}(s)").infer(method="exact")
    assert found.log_z.value == pytest.approx(np.cos(3) + np.log(2 * np.cosh(1)))
