"""Backtracking must find a legal assignment just where there is one. The kernel runs as plain Python."""

import numpy as np
import pytest
from oracle import Oracle
from transitions import Interpreter

import isaxc

RULES = [
    "require sum(w[i] * x[i] for i) == {total}",
    "require distinct(x[i] for i in range(3))",
    "require distinct(x[i] + i for i)",
    "require x[i] != x[i + 2] for i",
    "require x[i] + w[i] != 2 * x[i + 1] for i in range(4)",
    "require (x[0] + x[2] * x[4]) % 2 == {bit}",
    "require count(x[i] == 1 for i) >= 2",
    "require x[3] != {bit}",
    "require x[0] == 0 or x[1] == 2 or x[4] == {bit}",
    "observe x[2] = {bit}",
]


def random_rules(seed):
    random = np.random.default_rng(seed)
    rules = " ".join(random.choice(RULES, 5, replace=False)).format(total=random.integers(-2, 7), bit=seed % 2)
    return f"data w[5] = {random.integers(-2, 4, 5).tolist()} var x[5] in range(3) {rules}"


def backtrack(text):
    random = np.random.default_rng(0)
    found = isaxc.loads(text).compilations("optimize", {"method": "anneal"})[0]("cpu")
    interpreter = Interpreter(found.emitted, found.plan.arrays | {"values.size": 5})
    names, tree = interpreter.names, interpreter.structure("SearchTree")
    names["tree_at"], names["next_below"] = lambda _: tree, lambda _, count: random.integers(count)
    tree.work_left = 10**6
    return tree.values.copy() if names["run_backtracking"](0) == names["SOLVED"] else None


def test_it_agrees_with_enumeration():
    verdicts = []
    for oracle, text in ((Oracle(text), text) for text in map(random_rules, range(30))):
        is_possible = any(score > -np.inf for _, score in oracle.assignments())
        values = backtrack(text)
        assert is_possible == (values is not None and oracle.score({"x": values}) == 0), text
        assert is_possible or values is None, text
        verdicts.append(is_possible)
    assert 5 < sum(verdicts) < 25


@pytest.mark.usefixtures("checking_bounds")
def test_it_solves_a_circuit_that_single_moves_cannot():
    """Each bit follows from two earlier ones, and a wrong one spoils half of all that come after it."""
    random = np.random.default_rng(0)
    planted, gates = random.integers(2, size=600), np.array([[k, *random.choice(k, 2, False)] for k in range(2, 600)])
    gates = np.vstack([gates, random.permutation(600)[:60].reshape(-1, 3)])
    text = """data G[m, 3]: int data b[m] bit x[600]
        require (x[G[g, 0]] + x[G[g, 1]] + x[G[g, 2]]) % 2 == b[g] for g require sum(x) >= 1"""
    found = isaxc.loads(text, G=gates, b=planted[gates].sum(axis=1) % 2).optimize(method="anneal", sweeps=1000)
    assert not ((found.best.state["x"] - planted)[gates].sum(axis=1) % 2).any()
