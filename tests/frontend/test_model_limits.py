"""Large models below the limits, refusals past them, and mangled text."""

import json
import random
import re
import subprocess
import sys

import generated
import pytest
from lark import Lark

import isaxc
from isaxc import limits
from isaxc.frontend.syntax.parser import grammar_text

TOKEN = re.compile(r'"[^"\n]*"|\w+(?:\.\d+)?|\*\*|//|[<>=!]=|->|\n|\S')
STRANGERS = TOKEN.findall('inf NA pi beta energy 0 0.5 1e9 1e300 - [ ] ( ) { } , : "" for if else in not twin known')


def tower(base, step, height):
    return f"spin s[4]\nlet a0 = {base}\n" + "".join(
        f"let a{k + 1} = {step.format(a=f'a{k}')}\n" for k in range(height)
    )


def mangled(text, draw):
    """The text with a token or two dropped, repeated or replaced, most often by one of its own kind."""
    tokens = TOKEN.findall(text)
    for _ in range(draw.choice((1, 1, 2))):
        at = draw.randrange(len(tokens))
        alike = [token for token in tokens if token[0].isalnum() == tokens[at][0].isalnum()]
        options = [[], [tokens[at]] * 2, [draw.choice(STRANGERS)], [draw.choice(alike)]]
        tokens[at : at + 1] = draw.choices(options, (1, 1, 4, 6))[0]
    return " ".join(tokens)


@pytest.mark.parametrize("name", ["isx.lark", "pattern.lark"])
def test_the_grammars_have_no_conflicts(name):
    Lark(grammar_text(name), parser="lalr", lexer="basic", strict=True)


PAST_A_LIMIT = {
    "characters": "#" * (limits.MODEL_CHARACTERS + 1),
    "nested more than 100 deep": [
        "spin a score " + "(" * 10**6,
        "spin a score " + "-" * 10**6 + "a",
        "spin a score " + "sin(" * 101 + "a" + ")" * 101,
        "spin a score a" + " / 2" * 2000,
        "spin a[3] require a matches '" + "(" * 5000 + ")" * 5000 + "'",
        tower("s[0]", "sin({a})", 200),
        tower("2", "{a} + 1", 200),
    ],
    "parts in one expression": [
        tower("s[0]", "{a} * {a}", 60),
        tower("s[0]", "sin({a}) + cos({a})", 40),
        tower("s[0]", "{a} + {a}", 14) + "score a14" + " + a14" * 2000,
        "spin a score a" + " + a" * 10**6,
        "spin a score " + "(" * 30 + "a" + " in {0, 1})" * 30,
    ],
    "reads of lets with gaps": (
        "bit a data y[2] = [1, NA] let g0[i] = y[i] for i "
        + "".join(f"let g{k + 1}[i] = g{k}[2 * i % 2] + g{k}[3 * i % 2] for i in range(2) " for k in range(20))
        + "score a for i if known(g20[i])"
    ),
    "sites": ["spin s[10**5, 10**5]", "data a[2**28] = 0 spin s[10**5, 10**5]"],
    "whole number": "spin s[9**9**9**9]",
    "axes": "spin s[" + "1, " * 13 + "]",
    "indices at once": "spin a score a for " + ", ".join(f"i{k} in range(1)" for k in range(70)),
    "values in one set": "var a in range(10**12)",
    "cells": ["data w[10**5, 10**5] = 0", "let w[i, j] = i * j for i in range(10**5), j in range(10**5)"],
    "combinations of indices": "spin a score a for i in range(10**6), j in range(10**6)",
    "combinations of indices to check": "spin s[9] score s[i * j] for i in range(10**5), j in range(10**5)",
    "combinations to filter": "spin s[10**5] score s[i] * s[j] for i, j if i < j",
    "items in a fixed reduction": "param a = sum(i * j for i in range(10**5), j in range(10**5))",
    "observed sites": "spin s[40000, 40000] observe s = 1",
    "100,000 states": ['bit x[9] require x matches ".* 1 .{40}"', 'bit x[9] require x matches "((1{999}){999}){999}"'],
    "all the model's ranges": "var a in range(2000) var b in range(2**22 - 1)",
    "cells of data": [
        "data a[9] = 0 data b[2**14, 2**14] = 0",
        "data a[2**28 - 9] = normal(0, 1, 0) param n = 99 data b[n] = 0",
    ],
    "automaton states": "automaton A(start=0, accept=0) {" + "".join(f"0->{k} on 0 " for k in range(10**5 + 1)) + "}",
    "characters in a pattern": "bit x[9] require x matches '" + "1 " * 10**6 + "'",
    "automaton moves": 'var x[9] in range(10**5) require x matches "1{999}"',
    "scan points": "param a param b spin s run infer() for a in range(1000), b in range(1000)",
}


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        pytest.param(limit, text, id=f"{limit} {k}")
        for limit, texts in PAST_A_LIMIT.items()
        for k, text in enumerate([texts] if isinstance(texts, str) else texts)
    ],
)
def test_a_model_past_a_limit_is_refused(limit, text):
    with pytest.raises(isaxc.ModelError, match=limit):
        isaxc.loads(text)


CAPPED = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
import isaxc
for text in json.load(sys.stdin):
    try:
        isaxc.loads(text)
    except isaxc.ModelError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_every_refusal_fits_in_a_gigabyte(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # each thread reserves address space
    texts = [text for each in PAST_A_LIMIT.values() for text in ([each] if isinstance(each, str) else each)]
    output = subprocess.check_output([sys.executable, "-c", CAPPED], input=json.dumps(texts), text=True)
    assert output.split() == ["refused"] * len(texts)


BELOW_THE_LIMITS = {
    "statements": lambda n: "".join(f"var v{k} in {{a}} param w{k} = 1 score w{k} * (v{k} == a) " for k in range(n)),
    "sum": lambda n: "spin s[9] score " + " + ".join(f"{k} * s[{k % 9}]" for k in range(n)),
    "product": lambda n: f"spin s[{n}] score " + " * ".join(f"s[{k}]" for k in range(n)),
    "formula": lambda n: f"data w[{n}] = 1 bit a require " + " or ".join(f"w[{k}] > 1" for k in range(n)) + " or a",
    "list": lambda n: f"spin a data w[n] = {list(range(5 * n))}",
}  # fmt: skip


@pytest.mark.parametrize("name", BELOW_THE_LIMITS)
def test_cost_grows_no_faster_than_the_model(name):
    def calls(size):
        counted = 0

        def count(*_):
            nonlocal counted
            counted += 1

        before = sys.getprofile()
        sys.setprofile(count)
        try:
            isaxc.loads(BELOW_THE_LIMITS[name](size))
        finally:
            sys.setprofile(before)
        return counted

    calls(2)  # builds the parser
    assert calls(400) < 4.2 * calls(100)


def test_the_deepest_expression_compiles():
    model = isaxc.loads(tower("s[0] * s[1]", "sin({a})", 96) + "score a96\nreport r = a96")
    assert model.compilations("infer", {})[0]("cpu").emitted.source.count("sin(") >= 96


@pytest.mark.parametrize("seed", range(12))
def test_mangled_models_end_in_errors_with_a_place_and_a_hint(seed):
    draw = random.Random(seed)
    text = (generated.local_model, generated.wide_model, generated.constrained_model)[seed % 3](seed)
    for _ in range(25):
        try:
            isaxc.loads(mangled(text, draw))
        except isaxc.ModelError as error:
            assert all(found.span and (found.hint or found.severity == "note") for found in error.diagnostics)
