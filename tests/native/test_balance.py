"""Detailed balance of the native moves, with no noise: every random branch of a move is followed."""

import math
from functools import cache

import numpy as np
import pytest
from oracle import Oracle
from transitions import Interpreter

import isaxc

FIELDS = "data h[6] = normal(0, 0.6, 1) "
TABLE = "data h[4, 3] = normal(0, 0.6, 1) var x[4] in range(3) field h on x "
SHORT = TABLE.replace("4", "3")
TOUR = "data D[5, 5] = normal(0, 0.7, 3) var x[5] in range(5) {} require distinct(x) score D[x[t], x[t+1]] for t"
GRID = "data w[2, 3] = normal(0, 0.6, 1) bit x[2, 3] field w on x score 0.4 * x[0, 0] * x[1, 1] "


def exchange(names, chain):
    names["exchange"](chain, 1)


def hop(names, chain):
    names["exchange_neighbours"](chain, 1)


def window(names, chain):
    names["redraw_line"](chain, 0, True)


def stretches(names, chain):
    names["swap_stretches"](chain, names["next_below"](chain, 2))


def reversal(names, chain):
    names["rearrange"](chain, 0, 1)


def loop(names, chain):
    names["SHORT_LOOP"] = 7
    names["flip_loops"](chain, 1, 0)


MODELS = {
    "count": (exchange, FIELDS + "bit x[6] periodic field h on x edge 0.8 on x over grid require sum(x) == 3"),
    "hops": (hop, FIELDS + "bit x[6] periodic field h on x edge 0.8 on x over grid require sum(x) == 3"),
    "hard core": (hop, FIELDS + "bit x[6] field h on x require x[i] + x[i + 1] < 2 for i require sum(x) == 2"),
    "spins": (exchange, FIELDS + "spin x[6] field h on x edge 0.3 on x over complete require sum(x) == 2"),
    "range": (exchange, FIELDS + "bit x[6] field h on x require 2 <= sum(x) and sum(x) <= 4 and x[0] + x[1] < 2"),
    "parity": (exchange, FIELDS + "bit x[6] field h on x require sum(x) % 2 == 1 score -0.2 * sum(x)**2"),
    "budget": (exchange, FIELDS + "bit x[6] require abs(sum(h[i] * x[i] for i)) < 0.3 "
               "score sum(x[i] * x[i+1] for i)**2"),
    "total": (exchange, TABLE + "potts 0.5 on x over grid require sum(x) == 4"),
    "half way": (exchange, FIELDS + "bit x[6] field h on x require sum(x) == 3 score log(max(sum(x) - 2, 0))"),
    "ranking": (exchange, "data F[4, 4] = normal(0, 0.5, 1) var x[4] in range(4) require distinct(x) "
                "score F[i, j] * F[x[j], x[i]] for i, j"),
    "pattern": (window, SHORT + 'score 0.4 * x[0] * x[2] require x matches "([0 1] | 2{2,})*"'),
    "counted": (window, SHORT + 'potts 0.7 on x over grid require x matches "[^1]* 1?" score -count(x == 0)**2'),
    "neighbours": (window, TABLE + "require x[t+1] != (x[t] + 1) % 3 and x[t+1] != x[t] for t"),
    "two lines": (stretches, GRID + 'require x[i, :] matches "0* 1* 0*" for i'),
    "closed tour": (reversal, TOUR.format("periodic")),
    "open tour": (reversal, TOUR.format("")),
    "parities": (loop, "data w[3, 3] = normal(0, 0.6, 1) bit x[3, 3] field w on x "
                 "require sum(x[i, :]) % 2 == 1 for i require sum(x[:, j]) % 2 == 1 for j"),
}  # fmt: skip
MODELS["margins"] = loop, MODELS["parities"][1].replace("% 2 == 1", "== 1")


def interpreter_of(text):
    compilation = isaxc.loads(text).compilations("infer", {"method": "tempering"})[0]("cpu")
    return Interpreter(compilation.emitted, compilation.plan.layout.arrays)


def some(states, count):
    return [states[k] for k in np.random.default_rng(0).permutation(len(states))[:count]]


def assert_balanced(moved, weight, starts):
    pairs = [(start, end) for start in starts for end in some(list(moved(start)), 4) if end != start]
    assert pairs
    for start, end in pairs:
        assert weight(start) * moved(start)[end] == pytest.approx(weight(end) * moved(end)[start], rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_balance_at_the_oracles_probabilities(name):
    move, text = MODELS[name]
    shares, interpreter = (
        {tuple(np.ravel(s["x"]).tolist()): p for s, p in Oracle(text).assignments()},
        interpreter_of(text),
    )
    moved = cache(lambda state: interpreter.transitions(move, state))
    assert_balanced(moved, shares.__getitem__, some(list(shares), 2))


@pytest.mark.parametrize("name", ["range", "total", "counted", "margins"])
def test_balance_where_the_rules_are_softened(name):
    move, text = MODELS[name]
    interpreter, legal = interpreter_of(text), tuple(np.ravel(next(iter(Oracle(text).assignments()))[0]["x"]).tolist())
    moved = cache(lambda state: interpreter.transitions(move, state, beta=0.6, penalty=0.8))

    def weight(state):
        chain = interpreter.chain(state)
        return math.exp(0.6 * chain.score - 0.8 * chain.violations)

    assert_balanced(moved, weight, [legal, (1 - legal[0] % 2, *legal[1:])])
