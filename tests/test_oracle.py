"""The oracle against answers that were found without it."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from generated import constrained_model, lattice_model, local_model, wide_model
from generated.draft import MOST_ASSIGNMENTS
from oracle import Oracle

CASES = Path(__file__).parent / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())
ENUMERABLE = [
    "clamping", "clique", "extreme_coupling", "hard_zeros", "mixed_axes", "mixed_types", "odd_torus",
    "positional_automaton", "repeats", "small_cluster", "small_count", "table_order", "thin_torus",
    "wide_domain",
]  # fmt: skip
ROCK = "domain Rock = {sand, silt, clay} "


def case(name):
    return Oracle((CASES / f"{name}.isx").read_text())


def close(value):
    return pytest.approx(np.array(value), rel=1e-9, abs=1e-12)


def lowest(oracle):
    return {name: np.zeros(variable.shape, int) for name, variable in oracle.variables.items()}


@pytest.mark.parametrize("name", ENUMERABLE)
def test_known_answers(name):
    oracle, expected = case(name), EXPECTED[name]
    assert oracle.log_z == close(expected["log_z"])
    for report, value in expected.get("reports", {}).items():
        assert oracle.reports[report] == close(value)
    for variable, marginals in expected.get("marginals", {}).items():
        assert oracle.marginals[variable] == close(marginals)


def test_best_score():
    assert case("joint_optimum").best_score == close(EXPECTED["joint_optimum"]["objective"])


def test_impossible_model():
    oracle = case("impossible")
    assert oracle.log_z == oracle.best_score == -math.inf
    assert list(oracle.assignments()) == []


@pytest.mark.parametrize(
    ("text", "z"),
    [
        ("var p[4] in range(4) require distinct(p)", 24),
        ("var x[5] in range(3) periodic potts -inf on x over grid", 2**5 - 2),
        ("var x[2, 2] in range(4) potts -inf on x over king", 24),
        ("var x[2, 2] in range(3) potts -inf on x over triangular", 6),
        ("param beta = 0 bit x[6] chain [[5, 2], [3, 0]] on x", 21),
        ("bit x[2, 3] periodic(1) chain [[1, 1], [1, 0]] on x", 4**2),
        ("bit x[3, 3] require sum(x[i, j] for j) == 1 for i require sum(x[:, j]) == 1 for j", 6),
        ("data w[3] = [2, 3, 4] bit x[3] require sum(w[i] * x[i] for i) <= 5", 5),
        ('bit x[6] require not (x matches ".* 1 1 .*")', 21),
        ('bit x[4] require x matches "0* 0* 1* 1*"', 5),
        ('bit x[2] require x matches "1+? 0 0"', 1),
        ('param n = 2 spin s[2, 3] require s[r, :] matches "-1{1,n} +1+" for r', 2**2),
        (ROCK + 'var f[4] in Rock require f matches "([^clay] | clay{3,})*"', 16 + 2 + 2 + 1),
        ("spin s[4] automaton A(start=a, accept={b}) {a -> a on -1 a -> b on 1} require s matches A", 1),
        (ROCK + "data seen[d]: Rock = [clay, NA, NA] var f[d] in Rock observe f = seen", 9),
        (ROCK + "domain Two = {clay, sand} var g in Two data w[2] = [1, 0] factor w[g] require g == clay", 1),
        ("domain D = {1, -1} data w[D] = [2, 5] spin a factor w[a] observe a = -1", 5),
        ("data y[3] = [2, NA, 4] bit x[3] factor 1 + y[t] * x[t] for t if known(y[t])", 4 * 2 * 6),
    ],
)
def test_counts(text, z):
    assert Oracle(text).log_z == close(math.log(z))


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("spin s[5] score s[t] * s[t+1] for t", 4),
        ("spin s[5] periodic score s[t] * s[t+1] for t", 5),
        ("spin s[5] score s[t-1] * s[t+2] for t", 2),
        ("spin s[3, 4] periodic(1) score s[i, j] * s[i+1, j+1] for i, j", 8),
        ("spin s[5] score sum(s[i] * s[i+d] for i) for d in range(3)", 5 + 4 + 3),
        ("spin s[4] edge 1 on s[i], s[j] for i in range(4), j in range(i)", 6),
        ("spin s[1] periodic edge 1 on s over grid", 1),
        ("spin s[2, 3, 4] edge 1 on s over grid(1, 2)", 16 + 18),
        ("spin s[5] let g[t] = s[t] * s[t+1] for t score g[t] * g[t+1] for t", 3),
        ("spin s[5] periodic let g[t] = s[t] * s[t+1] for t score g[t] * g[t+1] for t", 5),
        ("spin s[5] let g[t] = s[t+1] for t score g[t-1] for t", -5),
        ("data y[3] = [1, 4, 9] let g[t] = y[t] - y[t-1] for t spin a score a * g[t] * t for t", -13),
        ("data E[m, 3]: int = [[0, 1, 2], [1, 1, -1], [2, NA, NA]] spin s[3] edge [1, 2, 4] on s over E", -3),
        ("data E[m, 2]: Node = [[7, 3], [3, 9]] spin s[Node] edge [1, 2] on s over E score s[9]", 2),
        ("data E[m, 2]: Node = [[b, a], [a, c]] bit x[Node] potts [1, 2] on x over E", 3),
        ("spin s[3] edge [[0, 1, 2], [1, 0, 4], [2, 4, 0]] on s over complete", 7),
        ("var f[2] in {3, 1} field [[1, 2], [4, 8]] on f", 5),
        ("spin s[3] score (s[i] if i < 3 else s[9]) for i in range(4) if i < 2 or i < 3 and 2**i == 4", -3),
    ],
)
def test_score_with_every_site_at_its_first_value(text, score):
    oracle = Oracle(text)
    assert oracle.score(lowest(oracle)) == score


def test_reports():
    oracle = Oracle(
        """
        param beta = 2  param h
        spin s[3]
        field h on s
        report m = mean(s)
        report spread = (s[0] - m)**2
        report heat = variance(energy)
        report overlap = mean(s[i] * twin(s[i]) for i)
        report ups = histogram(count(s[i] == 1 for i))
        report pairs = s[i] * s[j] for i, j
        report upper = pairs[i, j] for i in range(3), j in range(i + 1, 3)
        """,
        h=0.25,
    )
    m = math.tanh(0.5)
    up = (1 + m) / 2
    assert oracle.reports == {
        "m": close(m),
        "spread": close(1 - m**2),
        "heat": close(3 * 0.25**2 * (1 - m**2)),
        "overlap": close(m**2),
        "ups": pytest.approx({k: math.comb(3, k) * up**k * (1 - up) ** (3 - k) for k in range(4)}),
        "pairs": close(m**2 + (1 - m**2) * np.eye(3)),
        "upper": close([m**2] * 3),
    }


def test_extern_gets_a_batch_of_positions():
    oracle = Oracle(ROCK + "extern depth var f[2] in Rock factor depth(f)", depth=lambda f: f.sum(axis=1))
    assert oracle.log_z == close(math.log(18))
    assert oracle.variables["f"].values == ("sand", "silt", "clay")


@pytest.mark.parametrize("power", [1, 2])
def test_train_with_a_negative_entry(power):
    cores = [np.array([[[1, 2], [3, -1]]]), np.array([[[1], [2]], [[4], [1]]])]
    entries = np.einsum("aib,bjc->ij", *cores) ** power
    oracle = Oracle(f"data A: tt spin s[2] factor A(s)**{power}", A=cores)
    assert oracle.log_z == close(math.log(entries.sum()))
    assert oracle.marginals["s"][0] == close(entries.sum(axis=1) / entries.sum())


def assert_conditionals_follow_scores(oracle, assignment):
    for name, variable in oracle.variables.items():
        site = tuple(n // 2 for n in variable.shape)
        changed = assignment[name].copy()
        scores = np.empty(len(variable.values))
        for position in range(len(scores)):
            changed[site] = position
            scores[position] = oracle.score(assignment | {name: changed})
        legal = np.isfinite(scores)
        weights = legal * np.exp(oracle.beta * np.where(legal, scores - scores.max(), 0))
        assert oracle.conditional(assignment, name, site) == close(weights / weights.sum())


@pytest.mark.parametrize("generator", [local_model, wide_model, constrained_model])
@pytest.mark.parametrize("seed", range(12))
def test_small_generated_models(generator, seed):
    oracle = Oracle(generator(seed))
    assert math.prod(len(v.values) ** math.prod(v.shape) for v in oracle.variables.values()) <= MOST_ASSIGNMENTS
    assignment, probability = next(oracle.assignments())
    assert math.log(probability) == close(oracle.beta * oracle.score(assignment) - oracle.log_z)
    assert_conditionals_follow_scores(oracle, assignment)
    for answer in oracle.reports.values():
        assert sum(answer.values()) == close(1) if isinstance(answer, dict) else np.isfinite(answer).all()


@pytest.mark.parametrize("seed", range(6))
def test_generated_lattices(seed):
    text = lattice_model(seed)
    observed = Oracle(text)
    assert 30 <= sum(math.prod(v.shape) for v in observed.variables.values()) <= 1500
    free = Oracle("\n".join(line for line in text.splitlines() if not line.startswith("observe")))
    rng = np.random.default_rng(seed)
    assignment = {name: rng.integers(len(v.values), size=v.shape) for name, v in free.variables.items()}
    assert_conditionals_follow_scores(free, assignment)
