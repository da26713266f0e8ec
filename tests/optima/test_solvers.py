"""Each solver's kernel against the oracle. No bound that it gives along the way may pass the optimum."""

import itertools

import numpy as np
import pytest
from generated import constrained_model, local_model
from oracle import Oracle
from scipy.sparse import coo_array, csgraph

import isaxc
from isaxc.analysis.optima.ceiling import ceiling
from isaxc.analysis.terms.simplify import simple_terms
from isaxc.compiler import compile_model
from isaxc.kernels.optima import buckets, linear
from isaxc.kernels.optima.network import CostNetwork, Incumbent
from isaxc.runtime.optima.worker import prepared

pytestmark = pytest.mark.usefixtures("checking_bounds")

GRID = "data h[3, 3] = normal(0, 1.5, {0}) data J[3, 3, 2] = uniform(0, 1, {0}) "
SUBMODULAR = {
    "ferromagnet": GRID + "spin s[3, 3] periodic edge J on s over grid field h on s",
    "antiferromagnet": GRID + "spin s[3, 3] edge -J on s over grid field h on s",
    "frustrated only through an observed site": GRID
    + "spin s[3, 3] field h on s edge 1 on s over grid score -2 * s[0, 0] * s[1, 1] observe s[1, 1] = 1",
    "a repulsion that is outweighed": "data h[7] = normal(0, 1, {0}) bit x[7] periodic field h on x "
    "score 2 * x[i] * x[i + 1] for i score -(x[i + 1] == x[i]) / 2 for i",
    "closure": "data h[8] = normal(0, 1, {0}) bit x[8] field h on x require x[i] <= x[i // 2] for i",
    "bipartite independent set": "data h[8] = uniform(0, 1, {0}) bit x[8] periodic field h on x "
    "require x[i] + x[i + 1] <= 1 for i require x[i] + x[i + 3] <= 1 for i",
    "a value that a pair forbids": GRID + "bit x[3, 3] edge J on x over grid field h on x "
    "require x[0, 0] + 2 * x[2, 2] >= 2",
    "two values left of three": "data U[5, 3] = normal(0, 1, {0}) var x[5] in range(3) periodic field U on x "
    "require x[i] != i % 3 for i score -(x[i] - x[i + 1])**2 / 4 for i",
    "huge beside tiny": GRID + "spin s[3, 3] edge J / 1000 on s over grid field h / 1000 on s "
    "score -1e15 * (s[0, 0] != s[2, 2]) score -1e15 * (s[1, 1] == 1)",
}
LABELS = "data U[5, 3] = normal(0, 1, {0}) data w[5] = uniform(0.2, 1, {0}) var x[5] in range(3) periodic field U on x "
METRIC = {
    "potts": LABELS + "score w[i] * (x[i] == x[i + 1]) for i score -0.3 * (x[i] != x[i + 2]) for i",
    "linear": LABELS + "score -w[i] * abs(x[i] - x[i + 1]) for i score -min(abs(x[i] - x[i + 2]), 1.5) / 3 for i",
    "restricted": LABELS + "potts 0.6 on x over grid observe x[0] = 2 require x[3] != 2",
}
ITEMS = "data W[2, 8] = uniform(0, 1, {0}) data p[8] = normal(1, 1, {0}) bit x[8] field p on x "
LINEAR = {
    "knapsack": ITEMS + "require sum(W[i, j] * x[j] for j) <= 1.7 for i",
    "clauses": ITEMS + "require x[j] or not x[j + 1] or x[j + 2] for j in range(6) require x[0] != x[1] "
    "require any(x[j] == 0 for j in range(2, 8)) require count(x[j] == 1 for j) < 5",
    "integers": "data p[4] = normal(1, 1, {0}) var x[4] in range(1, 5) score p[i] * x[i] for i "
    "require sum((i + 1) * x[i] for i) == 21 require x[0] > x[1] - 2",
    "labels": LABELS
    + "require 1 <= count(x[i] == v for i) <= 2 for v in range(3) require x[0] != x[4] observe x[2] = 1",
    "zero weights": ITEMS + "factor 1 - x[j] * x[j + 1] for j in range(7)",
}
MATCHINGS = {
    "permutation": "data C[5, 5] = normal(0, 1, {0}) var x[5] in range(5) field C on x require distinct(x) "
    "require x[0] != 1 observe x[2] = 3",
    "bits": "data C[2, 5] = normal(0, 1, {0}) bit x[2, 5] field C on x "
    "require sum(x[i, :]) == 1 for i require sum(x[:, j]) <= 1 for j",
}
CLAUSAL = {
    "long clauses": ITEMS + "require any(x[j] == 0 for j if W[i, j] > 0.3) for i observe x[1] = 1 "
    "score -2 * all(x[j] == 1 for j in range(1, 7)) require x[0] != x[7]",
    "frustrated tables": GRID + "spin s[3, 3] periodic edge -J on s over grid field h on s",
}


class Checked(Incumbent):
    """It fails as soon as a bound passes the least cost."""

    least = np.inf

    def tighten(self, lower):
        super().tighten(lower)
        assert self.lower <= self.least + 1e-9


def solve(model, method, least=np.inf):
    compiled = compile_model(model.lowered, "optimize", {"method": method})
    incumbent = Checked(CostNetwork(compiled.plan.arrays))
    incumbent.least = least(incumbent.network) if callable(least) else least
    prepared(compiled.plan.solver, compiled.emitted.logic)(incumbent)
    return incumbent


def score_of(oracle, model, positions):
    variables = model.lowered.variables
    parts = np.split(positions, np.cumsum([v.size for v in variables])[:-1])
    return oracle.score({v.name: own.reshape(v.shape) for v, own in zip(variables, parts, strict=True)})


def assert_proved(text, method):
    oracle, model = Oracle(text), isaxc.loads(text)
    found = solve(model, method, lambda network: network.most - oracle.best_score)
    assert found.is_proved()
    assert score_of(oracle, model, found.positions) == pytest.approx(oracle.best_score, abs=1e-9)
    assert found.network.most - found.cost == pytest.approx(oracle.best_score, abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SUBMODULAR)
def test_a_cut_is_the_optimum(kind, seed):
    assert_proved(SUBMODULAR[kind].format(seed), "cut")


@pytest.mark.parametrize("seed", range(3))
def test_a_large_cut_equals_scipys_flow(seed):
    random, count = np.random.default_rng(seed), 1500
    ends, weights = random.integers(count, size=(4000, 2)), random.integers(1, 20, 4000)
    gains = random.integers(-30, 31, count)
    text = "data E[m, 2]: int data w[m] data h[n] bit x[n] field h on x score -w[e] * (x[E[e, 0]] > x[E[e, 1]]) for e"
    found = solve(isaxc.loads(text, E=ends, w=weights, h=gains), "cut")
    tails, heads = np.where(gains > 0, count, range(count)), np.where(gains > 0, range(count), count + 1)
    arcs = np.r_[weights, abs(gains)].astype(np.int32), (np.r_[ends[:, 0], tails], np.r_[ends[:, 1], heads])
    flow = csgraph.maximum_flow(coo_array(arcs, (count + 2,) * 2).tocsr(), count, count + 1).flow_value
    assert found.is_proved() and found.network.most - found.cost == gains[gains > 0].sum() - flow


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", METRIC)
def test_no_expansion_improves_the_answer(kind, seed):
    oracle, model = Oracle(text := METRIC[kind].format(seed)), isaxc.loads(text)
    found = solve(model, "expansion", lambda network: network.most - oracle.best_score)
    moves = itertools.product(range(3), itertools.product((0, 1), repeat=5))
    scores = [score_of(oracle, model, np.where(takes, label, found.positions)) for label, takes in moves]
    assert max(scores) == pytest.approx(found.network.most - found.cost, abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", LINEAR)
def test_a_programme_is_solved_core_by_core(kind, seed, monkeypatch):
    monkeypatch.setattr(linear, "FIRST_CORE", 1)
    assert_proved(LINEAR[kind].format(seed), "milp")


@pytest.mark.parametrize("kind", MATCHINGS)
def test_an_assignment_is_the_optimum(kind):
    assert_proved(MATCHINGS[kind].format(0), "assignment")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("generate", [local_model, constrained_model])
def test_bounds_hold_on_generated_models(generate, seed):
    oracle, model = Oracle(text := generate(seed)), isaxc.loads(text)
    assert ceiling(simple_terms(model.lowered)) >= oracle.best_score - 1e-9
    try:
        found = solve(model, "buckets", lambda network: network.most - oracle.best_score)
    except isaxc.InferenceError as error:
        assert "many sites at once" in str(error)
    else:
        assert found.is_closed() and found.network.most - found.cost == pytest.approx(oracle.best_score, abs=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_small_buckets_and_narrow_beams_still_bound(seed, monkeypatch):
    """A frustrated clique, which messages leave far from closed."""
    monkeypatch.setattr(buckets, "BUCKET_ROUNDS", ((4, 1), (9, 2), (27, 4), (27, 2**12)))
    tables = np.random.default_rng(seed).normal(size=(8, 8, 3, 3))
    tables[tables < -1.5] = -np.inf
    states = np.indices((3,) * 8).reshape(8, -1)
    best = sum(tables[i, j, states[i], states[j]] for i, j in itertools.combinations(range(8), 2)).max()
    model = isaxc.loads("data T[8, 8, 3, 3] var x[8] in range(3) score T[i, j, x[i], x[j]] for i, j if i < j", T=tables)
    found = solve(model, "buckets", lambda network: network.most - best)
    assert found.is_proved() and found.network.most - found.cost == pytest.approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", CLAUSAL)
def test_cores_prove_the_optimum(kind, seed):
    assert_proved(CLAUSAL[kind].format(seed), "maxsat")


@pytest.mark.parametrize("seed", range(12))
def test_cores_prove_random_weighted_clauses(seed):
    random, states = np.random.default_rng(seed), np.indices((2,) * 13).reshape(13, -1)
    sites, signs = random.integers(13, size=(120, 3)), random.integers(2, size=(120, 3))
    weights = np.r_[np.full(10 + 3 * seed, np.inf), random.random(120) if seed % 2 else random.integers(1, 4, 120)][
        :120
    ]
    least = np.where((states[sites] == signs[..., None]).all(axis=1), weights[:, None], 0).sum(axis=0).min()
    text = """data S[m, 3]: int data V[m, 3] data w[m] bit x[13]
        score -w[c] if all(x[S[c, k]] == V[c, k] for k) else 0 for c"""
    found = solve(isaxc.loads(text, S=sites, V=signs, w=weights), "maxsat", lambda network: network.most + least)
    assert found.is_proved() and found.cost - found.network.most == pytest.approx(least)


def test_pigeons_do_not_fit_in_fewer_holes():
    """It takes enough conflicts for learnt clauses to be dropped."""
    text = "bit x[8, 7] require any(x[i, j] for j) for i require x[i, j] + x[k, j] <= 1 for i, k, j if i < k"
    assert solve(isaxc.loads(text), "maxsat").lower == np.inf


@pytest.mark.parametrize(
    ("method", "text", "why"),
    [
        ("cut", "spin s[3] periodic edge -1 on s over grid", "frustrated"),
        ("cut", "spin s[4, 4] edge 1 on s over grid score -2.001 * s[0, 0] * s[0, 1]", "frustrated"),
        ("cut", "bit x[3] score x[0] * x[1] * x[2]", "more than 2 sites"),
        ("cut", "spin s[9] edge 1 on s over grid require sum(s) == 1", "many sites at once"),
        ("cut", "var x[4] in range(3) potts 1 on x over grid", "more than two values"),
        ("expansion", "var x[4] in range(3) require x[0] != x[1]", "forbids pairs"),
        ("milp", "bit x[9] score x[0] * x[1] require sum(x) == 3", "score on line 1 is not linear"),
        ("milp", "bit x[9] field 1 on x require sum(x) % 2 == 0", "rule on line 1 is not linear"),
        ("milp", "bit x[9] field 1 on x require sum(x) != 3", "rule on line 1 is not linear"),
        ("milp", "bit x[9] field 1 on x score 1e12 * x[0] require sum(x) == 3", "differ in size"),
        ("maxsat", "bit x[9] require sum(x) >= 2", "no clause"),
        ("maxsat", "bit x[9] score all(x[i] == 1 for i)", "rewards a clause"),
        ("assignment", "var x[6] in range(6) require distinct(x) require distinct(x[i] + i for i)", "do not match"),
        ("assignment", "bit x[5, 5] require sum(x[i, :]) == 1 for i require sum(x[:, j]) <= 2 for j", "at most once"),
    ],
)
def test_a_near_miss_is_refused(method, text, why):
    with pytest.raises(isaxc.InferenceError, match=why):
        isaxc.loads(text).optimize(method=method)


IMAGE = "data U[40, 40, 4] = normal(0, 1, 0) var x[40, 40] in range(4) periodic field U on x "
SPINS = "data h[40, 40] = normal(0, 1, 0) spin s[40, 40] field h on s "
PAIRS = "score -{0} for i, j score -{1} for i, j"


@pytest.mark.parametrize(
    ("text", "method"),
    [
        (SPINS + "edge -1 on s over grid", "cut"),
        (IMAGE + PAIRS.format("abs(x[i, j] - x[i + 1, j])", "(x[i, j] != x[i, j + 1])"), "expansion"),
        (IMAGE + PAIRS.format("(x[i, j] - x[i + 1, j])**2", "(x[i, j] != x[i, j + 1])"), "buckets"),
        ("data C[60, 70] = normal(0, 1, 0) var x[60] in range(70) field C on x require distinct(x)", "assignment"),
        (SPINS + "require sum(h[i, j]**k * s[i, j] for i, j) <= 3 for k in range(1, 4)", "milp"),
        ("var x[8, 8, 8] in range(4) potts -1 on x over grid", "anneal"),
    ],
)
def test_auto_chooses_by_structure(text, method):
    assert compile_model(isaxc.loads(text).lowered, "optimize", {"time_limit": 1}).method.name == method
