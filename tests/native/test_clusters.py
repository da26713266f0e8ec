"""Cluster moves: where they apply, and their detailed balance with no noise."""

import ast
import math
from collections import Counter
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from known import assert_within_errors
from oracle import Oracle
from transitions import Branches, Point

import isaxc
from isaxc.analysis.sampling.moves.clusters import ClusterMoves
from isaxc.analysis.sampling.policy import stronger
from isaxc.backend.native.source import native_module

GLASS = "data h[3] = normal(0, 0.6, 1) data J[3] = normal(0, 0.6, 2) "
CLOCK = "var x[3] in range(4) score 0.7 * cos(pi * (x[i] - x[i+1]) / 2) for i "
BLUME_CAPEL = "param D = 0.3 var x[3] in {-1, 0, 1} edge 0.8 on x over grid score -D * x[i]**2 for i "
TETRAHEDRON = "data J[6] = normal(-0.5, 0.4, 1) spin x[4] edge J on x over complete "
WHEEL = "data J[4] = normal(-0.5, 0.4, 1) bit x[5] score J[i] * x[i] * x[4] - x[i] * x[(i + 1) % 4] for i in range(4) "
HANDLE = "spin x[6] score -0.4 * x[i] * x[j] for i, j if i < j and j < 4 score x[0] * x[4] + x[4] * x[5] + x[5] * x[1]"
MODELS = {  # with whether they are free of any field that a mirror changes
    "ising": (True, "spin x[3] periodic edge 0.4 on x over grid"),
    "observed": (False, GLASS + "spin x[3] edge J on x over complete field h on x observe x[2] = 1"),
    "bits": (False, GLASS + "bit x[3] edge 2 * J on x over complete field h on x"),
    "barred bit": (False, "bit x[3] edge 0.7 on x over grid require x[0] == 1"),
    "potts": (True, GLASS + "var x[3] in range(3) potts J on x over complete"),
    "potts in a field": (False, "data h[3, 3] = normal(0, 0.6, 1) var x[3] in range(3) field h on x "
                         "potts 0.9 on x over grid observe x[2] = 2 require x[0] != 1"),
    "clock": (True, CLOCK),
    "anisotropic clock": (False, CLOCK + "score 0.3 * cos(pi * x[i]) for i"),
    "blume-capel": (True, BLUME_CAPEL + "score 0.2 * (x[i] * x[i+1])**2 for i"),
    "lopsided": (False, "var x[3] in {-1, 0, 1} score (x[i] + 0.5) * x[i+1] + x[i]**2 * x[i+1]**2 / 3 for i"),
    "directed": (True, "var x[3] in range(-2, 3) score 0.2 * x[i]**3 * x[i+1] for i"),
    "no reflection": (True, "var x[3] in {-1, 1, 0, 5} score (x[i] * x[i+1] + 1) * (x[i] < 5) * (x[i+1] < 5) for i"),
    "loop": (True, "data a[2]: int = [1, 1] var x[2] in range(4) score cos(pi * (x[i] - x[a[i]]) / 2) for i"),
    "closed surface": (True, TETRAHEDRON),
    "surface with a border": (False, WHEEL + "observe x[1] = 1"),
    "surface with a handle": (True, HANDLE),
}  # fmt: skip


def interpreted(program):
    tree = ast.parse(native_module(program.source))
    for node in tree.body:
        node.decorator_list = []
    exec(compile(tree, "<loops>", "exec"), names := {"__name__": "loops"})
    return names


def transitions_of(program, params, beta):
    """A function from some values to the chances of all that one round may make of them."""
    names, (move,) = interpreted(program), program.plan.moves
    with jax.enable_x64(True):
        bonds = jax.jit(lambda params: program.prepare(params, float)["bonds_x"])(program.params | params)
    bonds, sites, size = jax.tree.map(np.asarray, bonds), move.variable.size, move.variable.domain.size
    graph = SimpleNamespace(**bonds, **move.schedule, site_count=sites, value_count=size, beta=beta)
    vars(graph).update({name: np.zeros(20, int) for name in ("is_free", "members", "reached", "roots", "is_cut")})
    vars(graph).update(gains=np.zeros(sites), weights=beta * bonds["couplings"], seed_count=2)
    vars(graph).update(toggles=np.zeros(20), side_count=len(move.sides), border_count=len(graph.border))
    vars(graph).update(worm_count=1, longest_worm=3)
    graph.kind_count, graph.chances = len(graph.kind_tables), np.zeros(len(graph.kind_tables) * size**2)
    graph.mirror_count = len(move.mirrors)
    graph.field_stride = size * (len(graph.fields) > size)
    names.update(QUANTILES=1, EXPONENTIAL_QUANTILES=[0, math.inf])

    @cache
    def transitions(values):
        branches, found = Branches(), Counter()
        names["next_below"] = lambda _, count: branches.choose([1 / count] * count)
        names["next_uniform"] = lambda _: Point(branches, [0.0, 1.0])
        while True:
            graph.values = np.array(values)
            names["mirror_clusters"](graph)
            found[tuple(graph.values.tolist())] += branches.chance
            if not branches.advance():
                return found

    return transitions


def some(states, count):
    return [list(states)[k] for k in np.random.default_rng(0).permutation(len(states))[:count]]


def assert_balanced(transitions, text, beta):
    shares = {tuple(np.ravel(state["x"]).tolist()): p**beta for state, p in Oracle(text).assignments()}
    pairs = [(start, end) for start in some(shares, 2) for end in some(transitions(start), 4) if end != start]
    assert pairs
    for start, end in pairs:
        assert shares[start] * transitions(start)[end] == pytest.approx(shares[end] * transitions(end)[start], rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_balance_at_the_oracles_probabilities(name, unoptimised):
    has_wolff, text = MODELS[name]
    program = isaxc.loads(text).compile(method="cluster")
    assert (program.plan.moves[0].schedule["wolff_share"] > 0) == has_wolff
    assert_balanced(transitions_of(program, {}, 0.8), text, 0.8)


@pytest.mark.parametrize("name", ["potts in a field", "clock", "directed"])
def test_balance_with_a_table_of_chances(name, unoptimised, monkeypatch):
    monkeypatch.setattr(ClusterMoves, "has_few_couplings", True)
    text = MODELS[name][1]
    assert_balanced(transitions_of(isaxc.loads(text).compile(method="cluster"), {}, 0.8), text, 0.8)


@pytest.mark.parametrize(
    "text",
    [
        "param J = {} var x[3] in range(3) potts J on x over grid",
        "param J = {} bit x[3] edge J on x over grid",
        "param J = {} spin x[3] periodic edge -J on x over grid",
        "param J = {} var x[3] in {{-1, 0, 1}} edge 1 on x over grid score exp(J * x[i]) for i",
    ],
)
def test_balance_under_other_params(text, unoptimised):
    program = isaxc.loads(text.format(0 if "exp" in text else 0.5)).compile(method="cluster")
    assert_balanced(transitions_of(program, {"J": np.array(-0.7)}, 1.0), text.format(-0.7), 1.0)


def test_what_a_table_was_made_from_is_structure():
    text = "param J = 1 param A = 0 var x[3] in range(4) score J * cos(pi * (x[i] - x[i+1]) / 2 - A) for i"
    assert set(isaxc.loads(text).compile(method="cluster").params) == {"beta", "J"}


@pytest.mark.parametrize("strength", [-1, 0, 1e-4, 0.3, 2, 9, math.inf])
def test_the_table_of_quantiles_changes_no_probability(strength):
    names, branches, chance = interpreted(isaxc.loads(CLOCK).compile(method="cluster")), Branches(), 0.0
    for quantile in range(names["QUANTILES"]):
        names.update(next_below=lambda *_, k=quantile: k, next_uniform=lambda _: Point(branches, [0.0, 1.0]))
        while True:
            chance += names["is_joined"](None, strength) * branches.chance / names["QUANTILES"]
            if not branches.advance():
                break
    assert chance == pytest.approx(max(0, -math.expm1(-strength)), abs=1e-12)


@pytest.mark.parametrize(
    ("text", "triangles"),
    [
        (CLOCK, 0),
        (BLUME_CAPEL, 0),
        ("spin x[6, 6] periodic edge -1 on x over grid", 0),
        ("spin x[6, 6] periodic edge -1 on x over triangular", 72),
        ("bit x[12, 12] edge -1 on x over triangular", 242),
        ("data J[6, 6, 2] = normal(0, 1, 1) spin x[6, 6] periodic edge J on x over grid", None),
        ("data T[3, 3] = normal(0, 1, 1) var x[4] in range(3) score T[x[i], x[i+1]] for i", None),
        ("var x[4] in range(3) require x[i] + x[i+1] != 4 for i", None),
    ],
)
def test_clusters_are_added_where_they_help(text, triangles):
    plan = stronger(isaxc.loads(text).compilations("infer", {"method": "gibbs"})[0]("cpu").plan, "")
    assert next((len(move.sides) // 3 for move in plan.moves if isinstance(move, ClusterMoves)), None) == triangles


def test_compiled_clusters_beside_a_native_sweep():
    """One program then has two native entries."""
    model = isaxc.loads(
        BLUME_CAPEL + "data h[6] = normal(0, 0.6, 1) bit y[6] field h on y score -0.2 * abs(sum(y) - 2)**3 "
        "report r = x[0] * x[2] report n = sum(y)"
    )
    assert "def run_sweep" in (source := model.compile(method="cluster").source) and "def run_clusters" in source
    found = model.infer(method="cluster", sweeps=1000)
    for name, truth in model.infer(method="exact").reports.items():
        assert_within_errors(found.reports[name], truth.value)


def test_a_host_callback_makes_the_same_move(monkeypatch, unoptimised):
    program = isaxc.loads(BLUME_CAPEL).compile(method="cluster")
    program.module.step = lambda key, state, tables, temperature: state

    def moved():
        def run(params):
            return program.values(program.sweep(jax.random.key(1), program.init(jax.random.key(0), params, 9), params))

        return jax.jit(run)(program.params)["x"]

    direct = moved()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_array_equal(moved(), direct)
