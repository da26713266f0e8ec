"""Solvers and bounds as a user meets them: results, summaries, folders and written-out programs."""

import json
import runpy
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
from oracle import Oracle
from scipy.optimize import linear_sum_assignment

import isaxc
from isaxc import applicable, methods
from isaxc.results import Best, Result
from isaxc.runtime.optima import worker
from isaxc.runtime.optima.bounded import with_bound

pytestmark = pytest.mark.usefixtures("checking_bounds")

FIELD = "param J = 0.5 data h[3, 3] = normal(0, 1, 1) spin s[3, 3] edge J on s over grid field h on s "
KNAPSACK = "data w[9] = uniform(0, 1, 1) data p[9] = uniform(0, 1, 2) bit x[9] field p on x "
KNAPSACK += "require sum(w[j] * x[j] for j) <= 2"
CLIQUE = "spin s[5] score -s[i] * s[j] for i, j if i < j"


def test_a_scan_of_cuts_is_proved_at_every_point():
    results = isaxc.loads(FIELD + "report m = expect(sum(s))").scan(J=[0.1, 2]).optimize(method="cut")
    for result, coupling in zip(results, (0.1, 2), strict=True):
        assert result.method == "cut" and result.best.optimal and result.best.gap == 0
        assert result.best.bound == pytest.approx(Oracle(FIELD, J=coupling).best_score)
        assert result.reports["m"].value == result.best.state["s"].sum()


def test_a_cost_that_swamps_the_small_terms_is_no_proof():
    text = FIELD + "score 1e15 * (s[0, 0] == 1) score 1e15 * (s[0, 0] == s[0, 1]) score 1e15 * (s[0, 1] == -1)"
    best = isaxc.loads(text).optimize(method="cut").best
    assert not best.optimal and best.bound > best.objective


def test_rules_that_no_cut_satisfies_are_an_error():
    text = "bit x[4] require x[i] <= x[i + 1] for i in range(3) observe x[0] = 1 observe x[3] = 0"
    with pytest.raises(isaxc.ModelError, match="Z = 0"):
        isaxc.loads(text).optimize(method="cut")


def test_an_assignment_of_many_sites_is_proved():
    costs = np.random.default_rng(0).random((80, 80))
    result = isaxc.loads("data C[n, n] var x[n] in range(n) field -C on x require distinct(x)", C=costs).optimize()
    assert result.method == "assignment" and result.best.optimal
    np.testing.assert_array_equal(result.best.state["x"], linear_sum_assignment(costs)[1])


def test_a_proof_by_highs_ends_the_search_beside_it():
    random = np.random.default_rng(0)
    weights, profits = random.random(16), random.random(16)
    text = "data w[n] data p[n] bit x[n] bit free[40] field p on x require sum(w[j] * x[j] for j) <= 3"
    text += " require sum(free[k] / (k + 1) for k) <= 2"
    result = isaxc.loads(text, w=weights, p=profits).optimize(time_limit=3600, memory_limit="1M")
    subsets = np.indices((2,) * 16).reshape(16, -1)
    assert result.method == "milp" and result.best.optimal
    assert result.best.objective == pytest.approx((profits @ subsets)[weights @ subsets <= 3].max())


def test_a_search_answers_if_a_cut_is_too_slow(monkeypatch):
    def idle(network, incumbent, loops):
        while not incumbent.is_over():
            time.sleep(0.01)

    monkeypatch.setitem(worker.KERNELS, "cut", lambda: idle)
    monkeypatch.setattr(applicable, "ROWS", [row for row in methods.ROWS if row.name in ("cut", "anneal")])
    best = isaxc.loads(FIELD).optimize(time_limit=0.6).best
    assert best.objective == pytest.approx(Oracle(FIELD).best_score) and best.bound > best.objective


@pytest.mark.parametrize(("method", "text"), [("cut", FIELD), ("milp", KNAPSACK)])
def test_a_written_out_solver_gives_the_optimum(method, text, run_cli, tmp_path):
    (tmp_path / "m.isx").write_text(f"{text} run optimize()")
    assert run_cli("emit", "m.isx", "--method", method, "-o", "out")[0] == 0
    assert "isaxc." not in (tmp_path / "out/program.py").read_text().partition("\n")[2]
    with jax.enable_x64(True):
        (found,) = runpy.run_path("out/program.py")["main"]().values()
    assert [found["score"], found["bound"]] == pytest.approx([Oracle(text).best_score] * 2)


@pytest.mark.parametrize("method", ["cut", "expansion", "assignment", "milp", "maxsat", "buckets"])
def test_every_solvers_program_defines_what_it_uses(method):
    text = "var x[5] in range(5) require distinct(x)" if method in ("assignment", "milp") else FIELD
    source = isaxc.loads(text).compilations("optimize", {"method": method})[0]("cpu").emitted.source
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--target-version=py315", "--select=F,I", "-"]
    done = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout


def test_a_gap_is_shown_and_stored(run_cli, tmp_path):
    (tmp_path / "m.isx").write_text(CLIQUE)
    code, summary, _ = run_cli("optimize", "m.isx", "--sweeps", 20, "-o", "out")
    assert code == 0 and "nothing can beat 10: a gap of 8" in summary
    assert json.loads((tmp_path / "out/result.json").read_text())["results"][0]["best"]["bound"] == 10
    assert isaxc.read("out").best.bound == 10
    with np.load("out/result-0.npz") as arrays:
        older = {name: arrays[name] for name in arrays.files if name != "bound"}
    np.savez("out/result-0.npz", **older)
    assert isaxc.read("out").best.bound is None


def test_a_method_without_a_bound_gets_each_terms_maximum():
    model = isaxc.loads("data w[3] = [1, -2, 4] var x[3] in range(3) score w[i] * (x[i] - 1)**2 for i").lowered
    result = with_bound(Result.of(model, "other", best=Best(1.0, False, {})), model)
    assert result.best.bound == 5 and result.best.gap == 4


def test_compile_gives_a_solver_only_by_name():
    text = "data h[40, 40] = normal(0, 2, 1) spin s[40, 40] edge 1 on s over grid field h on s run optimize()"
    assert isaxc.loads(text).compile().source == isaxc.loads(text).compile(method="anneal").source
    assert "minimum_cut" in isaxc.loads(text).compile(method="cut").source
