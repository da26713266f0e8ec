"""The best few assignments, marginal MAP and counts of solutions, against enumeration."""

import json
import math
import subprocess
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import generated
import numpy as np
import pytest
from oracle import Oracle
from oracle.distribution import total_score

import isaxc
from isaxc.runtime.exact import contractor

pytestmark = pytest.mark.usefixtures("unoptimised")

FIELD = "data h[{0}] = normal(0, 1, 1) field h on x"
BY_KERNEL = {
    "Markov": "var x[2, 3] in range(3) data P[3, 3] = uniform(0, 1, 2) chain P on x " + FIELD.format("2, 3, 3"),
    "Diagram": "bit x[9] require sum(x[i] for i) <= 4 " + FIELD.format(9),
    "Elimination": "spin x[3, 3] periodic edge 0.4 on x over grid observe x[1, 1] = 1 " + FIELD.format("3, 3"),
}


def positions(result, state):
    return {name: result.variables[name].domain.positions_of(values) for name, values in state.items()}


def assert_top(result, oracle, count):
    scores = [total_score(oracle._model.terms, state, float) for state in oracle._model.distribution.states]
    objectives = [each.objective for each in result.top]
    assert objectives == pytest.approx(sorted(scores, reverse=True)[:count], abs=1e-8)
    assert objectives == pytest.approx([oracle.score(positions(result, each.state)) for each in result.top])
    assert len({str(each.state) for each in result.top}) == len(result.top)
    assert (result.best.objective, str(result.best.state)) == (objectives[0], str(result.top[0].state))


@pytest.mark.parametrize("kernel", BY_KERNEL)
def test_top_with_each_kernel(kernel):
    model, oracle = isaxc.loads(BY_KERNEL[kernel]), Oracle(BY_KERNEL[kernel])
    program = model.compile(top=40)
    assert program.plan.schedule.kernel == kernel
    assert_top(result := model.optimize(top=40), oracle, 40)
    assert program.top(program.params)[0] == pytest.approx([each.objective for each in result.top], abs=1e-5)
    assert_top(model.optimize(top=1000), oracle, 1000)  # more than there are


@pytest.mark.parametrize("text", [generated.local_model(3), generated.wide_model(4), generated.constrained_model(5)])
def test_top_of_generated_models(text):
    assert_top(isaxc.loads(text).optimize(top=7), Oracle(text), 7)


def test_a_search_lists_the_best_that_it_saw():
    text = BY_KERNEL["Elimination"]
    result = isaxc.loads(text).optimize(method="anneal", sweeps=50, top=12)
    assert_top(result, Oracle(text), 12)
    assert any("better ones may be missing" in note for note in result.notes)


def summed_out(oracle, sites):
    """The log weight of each choice of some sites' values."""
    distribution, weights = oracle._model.distribution, defaultdict(float)
    for state, probability in zip(distribution.states, distribution.probabilities, strict=True):
        weights[tuple(state[site] for site in sites)] += probability
    return {choice: math.log(weight) + oracle.log_z for choice, weight in weights.items()}


@pytest.mark.parametrize(
    ("text", "query", "sites", "is_searched"),
    [
        (BY_KERNEL["Markov"] + " param beta = 0.7", "x[0, 0],x[0,2],x[1,1]", [0, 2, 4], False),
        (BY_KERNEL["Elimination"], ["x[0,1]", "x[1,1]", "x[2,0]", "x[2,2]"], [1, 4, 6, 8], False),
        ('bit x[11] require x matches "0* (1 0 0*)* 1?" ' + FIELD.format(11), "1,4,7,8", [1, 4, 7, 8], True),
    ],
)
def test_marginal_map(text, query, sites, is_searched):
    model, truth = isaxc.loads(text), summed_out(Oracle(text), sites)
    program, result = model.compile(query=query, top=5), model.optimize(query=query, top=5)
    assert program.plan.is_searched == is_searched and result.best.optimal
    objectives = [each.objective for each in result.top]
    assert objectives == pytest.approx(sorted(truth.values(), reverse=True)[:5])
    assert objectives == pytest.approx([truth[tuple(each.state["x"].ravel()[sites])] for each in result.top])
    assert (result.variables["x"].domain.positions_of(np.delete(result.best.state["x"], sites)) == -1).all()
    assert program.top(program.params)[0] == pytest.approx(objectives, abs=1e-5)


def test_a_query_that_runs_out_of_time_keeps_a_bound(monkeypatch):
    text = 'bit x[11] require x matches "0* (1 0 0*)* 1?" field 0.8 on x'
    calls, search = iter(range(1000)), contractor.most_probable
    monkeypatch.setattr(contractor, "most_probable", lambda *given: search(*given[:-1], lambda: next(calls) > 2))
    result = isaxc.loads(text).optimize(query="1,4,7", top=8)
    truth = max(summed_out(Oracle(text), [1, 4, 7]).values())
    assert result.best.objective <= truth + 1e-9 <= result.best.bound + 2e-9
    assert not result.best.optimal and not result.exact and "the time ran out" in result.notes[0]


@pytest.mark.parametrize("bits", [2, 12])  # so many are gathered into an array
def test_a_query_differs_from_the_best_assignment(bits):
    spare = " ".join(f"bit b{k}" for k in range(bits))
    text = f"domain Sky = {{sun, rain}} var a in Sky {spare} factor 3 if a == sun and b0 and b1 else (a == rain)"
    model = isaxc.loads(text)
    best = model.optimize(query="a").best
    assert best.state == {"a": 1} and best.objective == pytest.approx(bits * math.log(2))
    assert model.optimize().best.state["a"] == 0


@pytest.mark.parametrize(
    ("task", "options", "words"),
    [
        ("optimize", {"query": "y"}, "no variable `y`"),
        ("optimize", {"query": "x[9]"}, "no site"),
        ("optimize", {"query": "x,"}, "list of variables"),
        ("optimize", {"query": "x", "method": "anneal"}, "takes no `query`"),
        ("optimize", {"top": 0}, "at least 1"),
        ("infer", {"top": 2}, "takes no `top`"),
    ],
)
def test_mistakes(task, options, words):
    with pytest.raises(isaxc.UsageError, match=words):
        getattr(isaxc.loads("bit x[9]"), task)(**options)


def test_a_uai_query_from_the_command_line(run_cli):
    Path("m.uai").write_text("MARKOV 3 2 2 3 2 2 0 2 2 1 2 6 5 0 0 2 2 2 6 1 1 1 2 2 2")
    Path("m.query").write_text("2 0 1\n")
    code, out, _ = run_cli("m.uai", "--query", "m.query", "--top", 3, "-o", "out", "--plot")
    assert code == 0 and "x[0]=0" in out
    assert Path("out/m.uai.MMAP").read_text() == "MMAP\n2 0 1 1 1\n"
    saved, listed = isaxc.read("out"), json.loads(Path("out/result.json").read_text())["results"][0]
    assert [each.objective for each in saved.top] == pytest.approx(np.log([12, 10, 6]))
    assert saved.top[1].state["x"].tolist() == listed["top"][1]["state"]["x"] == [0, 1, -1]
    assert saved.query == ("0", "1") and saved.to_datatree()["top"]["x"].shape == (3, 3)
    printed = subprocess.run([sys.executable, "out/program.py"], capture_output=True, text=True, check=True).stdout
    assert "x = [[1.0, 1.0, nan], [0.0, 1.0, nan], [1.0, 0.0, nan]]" in printed


def test_top_and_count_of_examples():
    model = isaxc.loads("bit x[3] require x[0] <= x[1]")
    seen = {"x": np.tile([[1, np.nan, np.nan], [1, 1, 0]], (4, 1))}
    counted = model.infer(examples=seen)
    assert counted.count == ["2", "1"] * 4 and counted.example(1).count == "1"
    result = model.optimize(examples={"x": seen["x"][:2]}, top=3)
    assert [len(result.example(k).top) for k in range(2)] == [2, 1]


def fibonacci(n):
    a, b = 0, 1
    for _ in range(n):
        a, b = b, a + b
    return a


@pytest.mark.parametrize(
    ("text", "kernel", "count"),
    [
        ("bit x[{n}] require not (x[i] and x[i + 1]) for i", "Markov", lambda n: fibonacci(n + 2)),
        ("var x[2, {n}] in range(7) require x[r, i] != x[r, i + 1] for r, i", "Markov", lambda n: 49 * 36 ** (n - 1)),
        ("bit x[{n}] require sum(x[i] for i) == {n} // 2", "Diagram", lambda n: math.comb(n, n // 2)),
        ("var x[{n}] in range(3) require x[i] != x[(i - 1) // 2] for i if i > 0", "Elimination", lambda n: 3 << n - 1),
    ],
)
@pytest.mark.parametrize("n", [14, 80, 300])  # for each of the three kinds of arithmetic
def test_counts_in_closed_form(text, kernel, count, n):
    model = isaxc.loads(text.format(n=n))
    assert model.infer().count == str(count(n))
    assert n < 80 or kernel in model.compile().source


def test_a_count_of_many_digits_is_shown_and_stored(run_cli):
    Path("m.isx").write_text("bit x[30000] require x[i] or x[i + 1] for i")
    code, out, _ = run_cli("m.isx", "-o", "out")
    assert code == 0 and "(6,270 digits)" in out and isaxc.read("out").count == str(Decimal(fibonacci(30002)))


def test_only_rules_are_counted():
    assert isaxc.loads("param J = 0 spin s[3] edge J on s over grid").infer().count is None
    assert isaxc.loads("bit x[2] factor 1 + x[0]").infer().count is None
    program = isaxc.loads("bit x[4] factor x[0] or x[1]").compile()
    assert program.count(program.params) == 12


@pytest.mark.parametrize("seed", range(4))
def test_counts_of_cnf_files(seed):
    """Units, and clauses both short and long."""
    random, lengths = np.random.default_rng(seed), [1, 1, 2, 9, 11] + [3] * (12 + 16 * seed)
    clauses = [(1 + random.choice(14, k, replace=False)) * random.choice([-1, 1], k) for k in lengths]
    Path("m.cnf").write_text(f"p cnf 14 {len(clauses)}\n" + "".join(f"{' '.join(map(str, c))} 0\n" for c in clauses))
    bits = np.indices([2] * 14).reshape(14, -1)
    holds = [(bits[abs(clause) - 1] == (clause > 0)[:, None]).any(axis=0) for clause in clauses]
    assert isaxc.load("m.cnf").infer().count == str(np.all(holds, axis=0).sum())


@pytest.mark.parametrize("clauses", ["1 0\n-1 0\n2 0\n-2 1 0\n", "1 2 0\n1 -2 0\n-1 2 0\n-1 -2 0\n"])
def test_an_unsatisfiable_cnf_file_has_a_count_of_0(run_cli, clauses):
    Path("m.cnf").write_text("p cnf 2 4\n" + clauses)
    code, out, _ = run_cli("infer", "m.cnf", "--json", "-o", "out", "--plot")
    assert code == 0 and json.loads(out)["results"][0]["count"] == "0" and isaxc.read("out").log_z.value == -math.inf
    assert "count" in run_cli("infer", "m.cnf")[1] and run_cli("optimize", "m.cnf")[0] == 1
