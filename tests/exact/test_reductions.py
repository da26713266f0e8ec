"""What makes an elimination smaller: barren sites, units, shared tables, a cutset, and chains for a noisy OR."""

import math
from itertools import combinations
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import Oracle
from scipy.special import logsumexp, softmax

import isaxc
from isaxc.analysis.exact import barren, plan
from isaxc.runtime.program import Program

pytestmark = pytest.mark.usefixtures("unoptimised")

NETWORK = """data p[n] data up[m, 3]: int data T[m, 2, 2, 2, 2] bit x[n + m]
factor p[i] if x[i] else 1 - p[i] for i in range(n)
factor T[j, x[up[j, 0]], x[up[j, 1]], x[up[j, 2]], x[n + j]] for j"""


def network(roots, children, seed=0, layered=False):
    random = np.random.default_rng(seed)
    up = [random.choice(roots + j * (not layered), 3, replace=False) for j in range(children)]
    return {
        "p": random.uniform(0.1, 0.9, roots),
        "up": np.array(up),
        "T": random.dirichlet([1, 1], (children, 2, 2, 2)),
    }


@pytest.fixture
def always_pruning(monkeypatch):
    """As if the whole of a small network were dear."""
    monkeypatch.setattr(plan, "QUICK_SECONDS", 0)
    monkeypatch.setattr(plan.trains, "seconds_along", lambda *_: 1e3)
    monkeypatch.setattr(barren, "_whole_within", lambda *_: None)


def assert_exact(result, oracle):
    assert result.exact and result.log_z.value == pytest.approx(oracle.log_z, abs=1e-10)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-10)
    for name, truth in oracle.reports.items():
        np.testing.assert_allclose(result.reports[name].value, truth, atol=1e-9)


def assert_draws_follow(result, oracle, name="x"):
    """Pairs of sites, since a barren site that ignored its parents would still have a plausible marginal."""
    distribution, draws = oracle._model.distribution, result.draws[name][0]
    states, draws = np.array(distribution.states, float), draws.reshape(len(draws), -1)
    truth = np.einsum("s,si,sj->ij", distribution.probabilities, states, states)
    assert abs(draws.T @ draws / len(draws) - truth).max() < 5 / math.sqrt(len(draws))


@pytest.mark.parametrize("seed", range(3))
def test_barren_sites_keep_their_marginals_draws_and_reports(always_pruning, seed):
    text = NETWORK + " observe x[5] = 1 report both = x[9] * x[10] report spread = variance(sum(x[i] for i))"
    model, oracle = isaxc.loads(text, **(data := network(4, 7, seed))), Oracle(text, **data)
    assert "cannot change Z" in model.check()
    assert_exact(result := model.infer(draws=20_000), oracle)
    assert_draws_follow(result, oracle)


@pytest.mark.parametrize("change", ["table", "field", "beta"])
def test_near_misses_are_not_barren(always_pruning, change):
    data = network(4, 6)
    data["T"][-1, 1, 0, 1] *= 1.001 if change == "table" else 1
    text = NETWORK + {"table": "", "field": " score 0.3 * x[9]", "beta": " param beta = 1.1"}[change]
    assert_exact(isaxc.loads(text, **data).infer(), Oracle(text, **data))


def test_rounded_tables_give_an_error(always_pruning):
    data = network(4, 6)
    data["T"] = data["T"] * np.random.default_rng(0).uniform(1 - 1e-6, 1, data["T"].shape)
    log_z = isaxc.loads(NETWORK, **data).infer().log_z
    assert 0 < abs(log_z.value - Oracle(NETWORK, **data).log_z) < log_z.error < 1e-5


def test_a_network_that_is_too_wide_as_a_whole():
    data = network(60, 240, layered=True)
    model = isaxc.loads(NETWORK + " observe x[60] = 1", **data)
    result, roots = model.infer(), np.stack([1 - data["p"], data["p"]], axis=1)
    assert result.exact and model.compile(method="exact").params == {}
    child = np.einsum("jabc,ja,jb,jc->j", data["T"][..., 1], *roots[data["up"].T])
    apart = ~np.isin(data["up"], data["up"][0]).any(axis=1)
    assert result.log_z.value == pytest.approx(math.log(child[0]))
    np.testing.assert_allclose(result.marginals["x"][60:, 1][apart], child[apart])


def test_marginals_that_are_only_drawn_say_so(always_pruning, monkeypatch):
    with_parts = barren.with_parts
    monkeypatch.setattr(barren, "with_parts", lambda core, found, _: with_parts(core, found, plan.Budget(1e9, 0)))
    text = NETWORK + " observe x[4] = 1 report last = x[9]"
    model, oracle = isaxc.loads(text, **(data := network(4, 6))), Oracle(text, **data)
    compilation = model.compilations("infer", {})[0]("cpu")
    result, program = model.infer(), Program(compilation.emitted, compilation.plan)
    assert "T" in model.compile().params  # an embedded program is not pruned unless it must be
    assert not result.exact and result.log_z.value == pytest.approx(oracle.log_z)
    assert (abs(result.marginals["x"] - oracle.marginals["x"]) <= 5 * result.marginal_errors["x"] + 1e-12).all()
    assert result.reports["last"].value == pytest.approx(oracle.reports["last"])
    np.testing.assert_allclose(program.marginals(program.params)["x"], oracle.marginals["x"], atol=0.015)


def test_clauses_that_a_chain_of_units_satisfies_join_nothing():
    units = ["1", *(f"-{k} {k + 1}" for k in range(1, 300))]
    clauses = units + [f"300 {a} -{b}" for a, b in combinations(range(301, 371), 2)]
    Path("m.cnf").write_text(f"p cnf 370 {len(clauses)}\n" + " 0\n".join([*clauses, ""]))
    assert isaxc.load("m.cnf").infer().count == str(2**70)


@pytest.mark.parametrize("scale", [1, 2000])  # at which products of weights underflow
def test_a_tree_lists_a_large_table_once(scale):
    text = """data P[20, 20] var x[40] in range(20) observe x[39] = 3 observe x[19] = 0
    score P[x[(i - 1) // 2], x[i]] for i if i > 0"""
    pair = scale * np.random.default_rng(0).normal(size=(20, 20))

    def at_root(pair):
        logs = [np.where(np.arange(20) == {39: 3, 19: 0}.get(i, np.arange(20)), 0, -np.inf) for i in range(40)]
        for i in range(39, 0, -1):
            logs[(i - 1) // 2] += logsumexp(pair + logs[i], axis=1)
        return logs[0]

    model, step = isaxc.loads(text, P=pair), 1e-5 * np.random.default_rng(1).random(pair.shape)
    result, program = model.infer(), model.compile()
    assert program.plan.schedule.buckets.listed_entries < 10 * pair.size
    assert result.log_z.value == pytest.approx(logsumexp(at_root(pair)), rel=1e-12)
    np.testing.assert_allclose(result.marginals["x"][0], softmax(at_root(pair)), atol=1e-9)
    with jax.enable_x64(True):
        change = np.vdot(jax.grad(program.log_z)(program.params)["P"], 2 * step)
    assert change == pytest.approx(logsumexp(at_root(pair + step)) - logsumexp(at_root(pair - step)), rel=1e-6)


DENSE = "data J[n, n] = normal(0, 0.3, 1) bit x[n] score J[i, j] * x[i] * x[j] for i, j if i < j "


def test_a_cutset_stands_in_for_memory(monkeypatch):
    monkeypatch.setattr(plan.trains, "seconds_along", lambda *_: 1e3)
    text = "param n = 12 " + DENSE + "require x[10] or x[11] report ones = variance(sum(x[i] for i))"
    model, oracle, limit = isaxc.loads(text), Oracle(text), {"memory_limit": 90_000}
    assert model.compile(**limit).plan.schedule.cases >= 4
    assert_exact(model.infer(**limit), oracle)
    scores = sorted(np.log(oracle._model.distribution.probabilities) + oracle.log_z, reverse=True)
    assert [each.objective for each in model.optimize(top=9, **limit).top] == pytest.approx(scores[:9])
    assert model.optimize(**limit).best.objective == pytest.approx(scores[0])
    program = model.compile(**limit)
    draws = program.sample(jax.random.key(0), program.params, 20_000)
    assert_draws_follow(isaxc.Result({}, {}, "", draws={"x": np.asarray(draws["x"], int)[None]}), oracle)


NOISY_OR = """data q[m, n] bit d[n] bit y[m] field -1.5 on d observe y[0] = 1 observe y[1] = 1 observe y[2] = 0
let off[j] = {off} for j
factor 1 - off[j] if y[j] else off[j] for j
report both = y[3] * d[0]"""


@pytest.mark.parametrize(
    "off", ["0.9 * prod(1 - q[j, i] * d[i] for i if q[j, i] > 0.3)", "exp(-0.1 - sum(q[j, i] * d[i] for i))"]
)
def test_a_noisy_or_agrees_with_the_oracle(monkeypatch, off):
    monkeypatch.setattr("isaxc.analysis.exact.network.MOST_ENUMERATED", 0)
    monkeypatch.setattr(plan, "as_tables", lambda terms: None)
    text, q = NOISY_OR.format(off=off), np.random.default_rng(0).random((4, 9))
    monkeypatch.setattr("isaxc.analysis.exact.formulas.LARGEST_ITEM", 4)
    model = isaxc.loads(text, q=q)
    assert "noisy OR" in model.check()
    assert_exact(model.infer(), Oracle(text, q=q))


def test_a_noisy_or_of_many_causes_agrees_with_quickscore():
    q = np.random.default_rng(0).uniform(0, 0.1, (4, 80))
    model = isaxc.loads(NOISY_OR.format(off="prod(1 - q[j, i] * d[i] for i)"), q=q)
    expected = sum(
        (-1) ** len(off) * np.prod(1 + math.exp(-1.5) * (1 - q[[2, *off]]).prod(axis=0))
        for off in ((), (0,), (1,), (0, 1))
    )
    assert model.infer().log_z.value == pytest.approx(math.log(expected))
    # A factor above 1 is no chance, and a square is not linear in the product.
    for off in ("0.001 * prod(1 + q[j, i] * d[i] for i)", "prod(1 - q[j, i] * d[i] for i) ** 2"):
        assert "noisy OR" not in isaxc.loads(NOISY_OR.format(off=off), q=q).check()
