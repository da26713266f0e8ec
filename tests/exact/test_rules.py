"""Comparisons forgive rounding and nothing more, and large penalties leave small terms their digits."""

from fractions import Fraction
from itertools import product

import jax
import numpy as np
import pytest
from known import assert_within_errors
from scipy.special import expit

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

TENTHS = ["0.1", "0.2", "0.7", "0.3", "0.4", "0.6"]
SIGNED = ["0.1", "0.2", "-0.3", "0.7", "-0.6", "-0.1"]
CENTS = ["7000000000.01", "7000000000", "3000000000", "2999999999.99", "6000000000.1", "3999999999.9"]
TOTAL = "sum(w * x)"
# The weights, the rule, and what it means for the exact total and the last bit.
RULES = {
    "tie": (TENTHS, f"{TOTAL} <= 0.3", lambda total, _: total <= Fraction(3, 10)),
    "strict": (TENTHS, f"0.6 < {TOTAL}", lambda total, _: total > Fraction(6, 10)),
    "equal": (SIGNED, f"{TOTAL} == 0", lambda total, _: total == 0),
    "unequal": (SIGNED, f"{TOTAL} != 0.1", lambda total, _: total != Fraction(1, 10)),
    "written out": (TENTHS, " + ".join(f"w[{k}] * x[{k}]" for k in range(6)) + " >= 0.8", lambda t, _: t >= 0.8 - 1e-9),
    "mean": (["1"] * 6, "sum(x) * 0.1 <= 0.3", lambda total, _: total <= 3),
    "big M": (TENTHS, f"{TOTAL} <= 0.9 + 1e15 * x[5]", lambda total, last: last or total <= Fraction(9, 10)),
    "big item": ([*TENTHS[:5], "-1e15"], f"{TOTAL} <= 0.3", lambda total, _: total <= Fraction(3, 10)),
    "cents": (CENTS, f"{TOTAL} <= 1e10", lambda total, _: total <= 10**10),
    "tiny": ([f"{w}e-30" for w in TENTHS], f"{TOTAL} <= 3e-31", lambda total, _: total <= Fraction("3e-31")),
}
STATES = np.array(list(product((0, 1), repeat=6)))
GAINS = np.array([0.9, 0.8, 0.3, 0.2, 0.1, -2.5])


def ruled(name, statement="require"):
    weights, rule, holds = RULES[name]
    legal = [bool(holds(sum(Fraction(w) * int(k) for w, k in zip(weights, x, strict=True)), x[5])) for x in STATES]
    text = f"data w[6] = [{', '.join(weights)}] bit x[6] field {GAINS.tolist()} on x {statement} {rule}"
    return isaxc.loads(text), np.array(legal)


@pytest.mark.parametrize("name", RULES)
def test_a_rule_allows_the_states_that_exact_arithmetic_allows(name):
    model, legal = ruled(name)
    program = model.compile(method="exact")
    with jax.enable_x64(True):
        assert (np.isfinite(jax.jit(program.score)({"x": STATES}, program.params)) == legal).all()
    assert model.infer(method="exact").log_z.value == pytest.approx(np.log(np.exp(STATES[legal] @ GAINS).sum()))
    assert model.optimize(method="exact").best.objective == pytest.approx((STATES[legal] @ GAINS).max())


@pytest.mark.parametrize("name", ["tie", "equal", "cents"])
def test_a_report_judges_a_comparison_as_a_rule_does(name):
    model, legal = ruled(name, "report holds =")
    weights = np.exp(STATES @ GAINS)
    assert model.infer(method="exact").reports["holds"].value == pytest.approx(weights[legal].sum() / weights.sum())


@pytest.mark.parametrize("name", ["strict", "big item"])
def test_running_totals_judge_ties_alike(name):
    model, legal = ruled(name)
    result, weights = model.infer(method="gibbs", sweeps=2000, draws=50), np.exp(STATES @ GAINS) * legal
    assert legal[result.draws["x"].reshape(-1, 6) @ 2 ** np.arange(5, -1, -1)].all()
    np.testing.assert_allclose(result.marginals["x"][:, 1], weights @ STATES / weights.sum(), atol=0.015)


def test_an_anneal_keeps_to_the_rule():
    model, legal = ruled("cents")
    assert model.optimize(method="anneal", sweeps=200).best.objective == pytest.approx((STATES[legal] @ GAINS).max())


def test_two_counts_with_a_fraction_between_them_share_one_automaton():
    model = isaxc.loads("bit x[30] bit y[30] require sum(x) + 0.1 <= sum(y) + 0.3")
    (formula,) = model.compilations("infer", {"method": "exact"})[0]("cpu").plan.network.formulas
    assert len(formula.accumulators) == 1


PENALTIES = {
    "observed": "observe x[0] = 1 score -1e18 * (1 - x[0]) * x[3]",
    "unlikely": "score -1e18 * (1 - x[0]) * x[3] score -1e18 * (1 - x[0])",
    "square": "observe x[0] = 1 score -1e18 * ((1 - x[0]) * (x[2] + x[3] - 1))**2",
    "multiplied out": "require x[0] == 1 score 1e18 * x[0] * x[3] - 1e18 * x[3]",
}


@pytest.mark.parametrize("name", PENALTIES)
def test_a_penalty_that_is_never_paid_changes_nothing(name):
    model = isaxc.loads(f"bit x[4] field 0.7 on x {PENALTIES[name]} report p = x[3]")
    result = model.infer(method="exact")
    assert result.reports["p"].value == pytest.approx(expit(0.7), rel=1e-12)
    assert result.log_z.value == pytest.approx(0.7 + 3 * np.log1p(np.exp(0.7)), rel=1e-12)
    assert model.optimize(method="exact").best.objective == pytest.approx(2.8)
    if name == "observed":
        assert_within_errors(model.infer(method="sample").reports["p"], expit(0.7))
        assert model.optimize(method="anneal", sweeps=200).best.objective == pytest.approx(2.8)


def test_a_sampler_keeps_a_field_beside_a_huge_reward():
    model = isaxc.loads("var f in range(3) field [0, 0.7, 0] on f score 1e18 * (f != 2) report p = f == 1")
    assert_within_errors(model.infer(method="gibbs").reports["p"], expit(0.7))


def test_a_huge_one_hot_penalty_leaves_the_costs_to_decide():
    model = isaxc.loads("bit x[6] field [0.1, 0.2, 0.6, 0.3, 0.5, 0.4] on x score -1e18 * (sum(x) - 1)**2")
    assert model.optimize(method="anneal", sweeps=200).best.objective == pytest.approx(0.6)
    model = isaxc.loads("bit x[6] field [0.1, 0.2, 0.6, 0.3, 0.5, 0.4] on x edge -1e18 on x over complete")
    assert model.optimize(method="anneal", sweeps=200).best.objective == pytest.approx(0.6)
