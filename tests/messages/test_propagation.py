"""Belief propagation is exact on trees, whatever the factors are, and is marked approximate everywhere."""

import json
import math
import runpy

import jax
import numpy as np
import pytest
from oracle import Oracle

import isaxc
from isaxc.analysis.messages import plan as plans
from isaxc.diagnostics import InferenceError, ModelError, UsageError

pytestmark = pytest.mark.usefixtures("unoptimised")


def random_factor(rng, names):
    """A statement on all these sites, of a kind chosen at random."""
    total, weight = " + ".join(names), round(rng.normal(0, 1.5), 2)
    weighted = " + ".join(f"{rng.integers(-3, 4) or 1} * {name}" for name in names)
    literals = [f"{name} == {rng.integers(2)}" for name in names]
    return rng.choice([
        f"score {weight} * sin({weighted})",
        f"score {weight} * ({total})**3 / 20",
        f"require ({total}) % 2 == {rng.integers(2)}",
        f"score {weight} * (({weighted}) % 3 == 1)",
        f"require {' or '.join(literals)}",
        f"score {weight} * ({' and '.join(literals)})",
        f"require {total} <= {len(names) - 1}",
        f"factor 0.3 if {total} >= 2 else 1.7",
    ])  # fmt: skip


def random_tree(seed):
    rng = np.random.default_rng(seed)
    size, count = (2, 9) if seed % 2 else (3, 6)
    lines, used = [f"var x[{count}] in range({size})", f"data h[{count}, {size}] = normal(0, 1, {seed})"], 1
    lines += ["score h[i, x[i]] for i", f"beta = {rng.choice([0, 0.7, 1, 3])}"]
    while used < count:
        new = range(used, min(used + rng.integers(1, 6), count))
        names = [f"x[{k}]" for k in rng.permutation([rng.integers(used), *new])]
        lines.append(random_factor(rng, names))
        used = new.stop
    return "\n".join(lines + [f"observe x[{rng.integers(count)}] = 0"] * (seed % 3 == 0)).replace(
        "beta =", "param beta ="
    )


def assert_exact(text, reports=(), **data):
    oracle, model = Oracle(text, **data), isaxc.loads(text, **data)
    result = model.infer(method="bp")
    assert result.log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    for name, right in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], right, atol=1e-9)
    assert list(result.reports) == list(reports)
    for name in reports:
        np.testing.assert_allclose(result.reports[name].value, oracle.reports[name], atol=1e-9)
    mean = sum(probability * oracle.score(state) for state, probability in oracle.assignments())
    assert result.energy.value == pytest.approx(-mean, abs=1e-9)
    return model, oracle


@pytest.mark.parametrize("seed", range(16))
def test_a_random_tree(seed):
    model, oracle = assert_exact(random_tree(seed))
    assert model.optimize(method="bp").best.objective == pytest.approx(oracle.best_score, abs=1e-9)


FIELDS = "data h[10] = normal(0, 1, 4) "
STAR = "var x[3] in range(20) data h[3, 20] = normal(0, 1, 2) data J[2] = [1.5, -2] score h[i, x[i]] for i "
KINDS = {
    "parity of up to 10 sites": FIELDS + "bit x[10] field h on x require sum(x) % 2 == 1",
    "parity of up to 10": FIELDS + "spin x[10] field h on x score 0.8 * prod(x[i] for i)",
    "clause of up to 10 sites": FIELDS + "bit x[10] field h on x require any(x[i] == i % 2 for i)",
    "clause of up to 6 sites": FIELDS + "bit x[10] field h on x score -2 * all(x[i] == i % 2 for i in range(6))",
    "count of up to 10 sites": FIELDS + "spin x[10] field h on x require sum(x) == -2",
    "count of up to 10": FIELDS + "bit x[10] field h on x require sum((i + 2) * x[i] for i) >= 45",
    "count of up to 7": "var x[7] in range(3) score 0.3 * i * x[i] for i score 1.5 * (sum(x) % 4 == 1)",
    "Potts term of 20 values": STAR + "score J[i] * (x[i] == x[2]) for i in range(2) require x[2] != x[0]",
    "Potts term of 6 values": "var x[4] in range(6) score sin(i + x[i]) for i score x[i] == x[i + 1] for i in range(3)",
    "table of 20 × 20": STAR + "score -abs(x[i] - x[2]) / 5 for i in range(2)",
    "table of 2 × 2 × 3": "bit a bit b var c in range(3) score sin(a + b * c) score a * c score 2 * b * a score c * a",
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_factor(kind):
    model, oracle = assert_exact(KINDS[kind])
    assert f"× {kind}" in model.check(method="bp") and "a tree" in model.check(method="bp")
    assert model.optimize(method="bp").best.objective == pytest.approx(oracle.best_score, abs=1e-9)


@pytest.mark.parametrize(
    ("term", "spread"),
    [
        ("require sum(x[i] == 1 for i) == 150", 40),
        ("require sum(x[i] != 2 for i) <= 40", 1),
        ("require sum(x[i] == 0 for i) >= 399", 1),
        ("score -0.02 * (sum(x[i] == 1 for i) - 300)**2", 1),
        ("score -1e9 * abs(sum(x[i] == 1 for i) - 200)", 40),
    ],
)
def test_a_long_count_agrees_with_a_plain_one(term, spread, monkeypatch):
    text = (
        f"data h[400, 3] = normal(0, {spread}, 1) var x[400] in range(3) score h[i, x[i]] for i observe x[5] = 1 {term}"
    )
    answers = []
    for least, kind in ((0, "count of 400"), (math.inf, "of up to 400")):
        monkeypatch.setattr(plans, "LEAST_LONG_WORK", least)
        monkeypatch.setattr(plans, "FEWEST_LONG_OUTCOMES", 0)
        monkeypatch.setattr(plans, "LEAST_COMPILED_WORK", math.inf)
        model = isaxc.loads(text)
        assert kind in model.check(method="bp")
        result, best = model.infer(method="bp"), model.optimize(method="bp").best
        answers.append([result.log_z.value, result.energy.value, best.objective, *result.marginals["x"].ravel()])
    np.testing.assert_allclose(*answers, atol=1e-6, rtol=1e-9)


def test_compiled_messages_are_the_same(monkeypatch):
    monkeypatch.setattr(plans, "LEAST_COMPILED_WORK", 0)
    assert_exact(KINDS["Potts term of 6 values"] + " bit y[3] require sum(y) + (x[0] == 1) + x[1] * 0 <= 2")
    assert_exact(KINDS["count of up to 10 sites"])


def test_repeated_sites_and_pairs_make_no_loops():
    edges = np.array([[0, 1], [1, 0], [1, 2], [3, 3], [2, 3], [0, 3]])
    text = "data E[6, 2]: int data J[6] var x[4] in range(3) score J[e] * x[E[e, 0]] * sin(x[E[e, 1]]) for e"
    assert_exact(text, E=edges, J=np.array([1, -0.5, 0.7, 2, -1, 0]))


def test_reports_of_local_terms():
    text = """var x[4] in range(5) score sin(i + x[i]) for i score 0.9 * (x[i] == x[i + 1]) for i in range(2)
    score x[2] * x[3] / 4
    report total = sum(x)  report near = x[i + 1] * x[i]**2 for i in range(3)  report spread = variance(sum(x))
    report ratio = expect(x[0]) / expect(x[1])  report far = x[0] * x[3]"""
    model, _ = assert_exact(text, ["total", "near", "ratio"])
    assert "no answer for `spread` and `far`" in model.infer(method="bp").notes[-1]


def test_a_parity_keeps_its_digits_when_every_bit_resists():
    fields = np.random.default_rng(0).uniform(-60, -50, 300)
    model = isaxc.loads("data h[300] bit x[300] field h on x require sum(x) % 2 == 1", h=fields)
    result = model.infer(method="bp")
    assert result.log_z.value == pytest.approx(np.logaddexp.reduce(fields), abs=1e-9)
    np.testing.assert_allclose(result.marginals["x"][:, 1], np.exp(fields - result.log_z.value), rtol=1e-8)


def test_ties_on_a_tree_are_broken_alike():
    text = "var x[40] in range(3) require x[i] != x[(i - 1) // 2] for i in range(1, 40)"
    assert isaxc.loads(text).optimize(method="bp").best.objective == 0


TORUS = "param K = 0.2 spin s[8, 8] periodic score K * s[i, j] * (s[i + 1, j] + s[i, j + 1]) for i, j "


def test_the_bethe_lattice():
    """On a regular graph the fixed point is that of one cavity field."""
    coupling, field, cavity = 0.4, 0.05, 1.0
    for _ in range(500):
        cavity = field + 3 * math.atanh(math.tanh(coupling) * math.tanh(cavity))
    whole = field + 4 * (cavity - field) / 3
    pair = 2 * math.exp(coupling) * math.cosh(2 * cavity) + 2 * math.exp(-coupling)
    result = isaxc.loads(TORUS + f"field {field} on s", K=coupling).infer(method="bp")
    np.testing.assert_allclose(result.marginals["s"][..., 1], (1 + math.tanh(whole)) / 2, atol=1e-7)
    assert result.log_z.value == pytest.approx(64 * (2 * math.log(pair) - 3 * math.log(2 * math.cosh(whole))), abs=1e-7)


def test_a_graph_is_coloured():
    rng = np.random.default_rng(1)
    planted, pairs = rng.integers(3, size=150), rng.integers(150, size=(400, 2))
    edges = pairs[planted[pairs[:, 0]] != planted[pairs[:, 1]]]
    text = "data E[m, 2]: int var x[150] in range(3) require x[E[e, 0]] != x[E[e, 1]] for e"
    colours = isaxc.loads(text, E=edges).optimize(method="bp", sweeps=5000).best.state["x"]
    assert (colours[edges[:, 0]] != colours[edges[:, 1]]).all()


def test_it_is_marked_approximate_everywhere(run_cli, tmp_path):
    (file := tmp_path / "torus.isx").write_text(TORUS + "field 0.1 on s report m = mean(s)")
    code, summary, _ = run_cli("infer", file, "--method", "bp", "-o", "out", "--plot")
    assert code == 0 and "APPROXIMATE" in summary and "± ?" in summary and "converged" not in summary.lower()
    (entry,) = json.loads(run_cli("infer", file, "--method", "bp", "--json")[1])["results"]
    assert (entry["approximate"], entry["exact"], entry["converged"]) == (True, False, False)
    assert entry["log_z"]["error"] is None
    stored = isaxc.read("out")
    examples = isaxc.loads(TORUS).infer(method="bp", examples={"K": np.array([0.1, 0.2])})
    for result in (stored, isaxc.load(file).optimize(method="bp"), examples, examples.example(1)):
        assert result.approximate and not (result.exact or result.converged) and result.method == "bp"
    with jax.enable_x64(True):
        assert runpy.run_path("out/program.py")["main"]()[0]["log_z"] == pytest.approx(stored.log_z.value, abs=1e-9)


def test_unsettled_messages_are_refused_unless_sweeps_are_given():
    model = isaxc.loads(TORUS + "field 0.1 on s")
    assert "had not settled after 2 sweeps" in model.infer(method="bp", sweeps=2).notes[0]
    with pytest.raises(InferenceError, match="had not settled"):
        model.infer(method="bp", time_limit=1e-9)


def test_what_it_cannot_do():
    with pytest.raises(ModelError, match="Z = 0"):
        isaxc.loads("var x[5] in range(4) require x[i] < x[i + 1] for i in range(4)").infer(method="bp")
    with pytest.raises(InferenceError, match="no message for this term"):
        isaxc.loads("bit x[50] score sin(sum(sqrt(i) * x[i] for i))").infer(method="bp")
    with pytest.raises(UsageError, match="takes no `draws`"):
        isaxc.loads(TORUS).infer(method="bp", draws=3)
    with pytest.raises(InferenceError, match="no legal assignment"):
        isaxc.loads("var x[4] in range(3) require distinct(x)").optimize(method="bp", sweeps=30)
