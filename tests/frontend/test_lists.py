"""Long lists skip the parser, and must mean what the parser would make of them."""

import random

import pytest

import isaxc
from isaxc.diagnostics import Source
from isaxc.frontend.syntax import parser, tree
from isaxc.frontend.syntax.parser import parse

CELLS = ["1", "-2.5", "+3", ".5", "4.", "1e-3", "007", "NA", "J", "inf", "1e999"]
ODD = ["1_0", "2 * J", "- 1", "if", "K", "'a'", "[", "]", ",", "[]", "1 2", "1x", "1e", "-J", "score", "−1", '"]"']
GAPS = ["", " ", "\n", " # ], 'x\n", "\t"]


def outcome(text):
    try:
        model = isaxc.loads(text)
    except isaxc.ModelError as error:
        return str(error)
    return [(item.name, repr(item.values.tolist())) for item in model.file.lower({}).tunable]


def listed(items, draw):
    return "[" + ",".join(draw.choice(GAPS) + item + draw.choice(GAPS) for item in items) + draw.choice(("]", ",]"))


@pytest.mark.parametrize("seed", range(8))
def test_both_readers_agree(seed, monkeypatch):
    draw = random.Random(seed)
    for _ in range(25):
        rows = [draw.choices(CELLS, k=3) for _ in range(2)]
        if draw.random() < 0.6:
            rows[draw.randrange(2)][draw.randrange(3)] = draw.choice(ODD)
        value = listed([listed(row, draw) for row in rows], draw) + draw.choice(["", "", "", " * 2", ","])
        keyword, declared = draw.choice([("param", "data"), ("learn", "data"), ("param", "learn")])
        text = f"{keyword} J = 2 bit x\n{declared} w[n, 3] = {value}\nscore x * known(w[0, 0])"
        monkeypatch.setattr(parser, "SHORTEST_PLAIN_LIST", 10**9)
        parsed = outcome(text)
        monkeypatch.setattr(parser, "SHORTEST_PLAIN_LIST", 0)
        assert outcome(text) == parsed, text


@pytest.mark.parametrize(
    "statement",
    [
        "field [1, -2.5, 3] on x",
        "edge [1, 2] on x over [[0, 1], [1, 2]]",
        "chain [[1, 2], [3, 4]] on x",
        "score sum([1, 2, 3] * x)",
        "observe x = [1, 0, 1]",
        "observe x = [1, NA, 1]",
        "data w[3] = choice([1, 2], 0) field w on x",
        "automaton A(start=0, accept=[1, 0], table=[[0, 1], [1, 0]]) require x matches A",
    ],
)
def test_a_plain_list_stands_wherever_a_list_can(statement, monkeypatch):
    parsed = isaxc.loads(f"bit x[3] {statement}").infer()
    monkeypatch.setattr(parser, "SHORTEST_PLAIN_LIST", 0)
    assert isaxc.loads(f"bit x[3] {statement}").infer().marginals["x"].tolist() == parsed.marginals["x"].tolist()


def test_a_long_ragged_list_is_refused():
    with pytest.raises(isaxc.ModelError, match=r"model:1:11: .* ragged.* entry \[2000\] has 1 cell"):
        isaxc.loads("spin s[2] edge 1 on s over [" + "[0, 1], " * 2000 + "[1]]")


def test_a_long_list_of_labels_makes_one_node_for_each_label():
    text = (
        'var f[2] in {sand, "a, b"} data y[n]: Seen = ['
        + 'sand, "a, b", ' * 1000
        + "]\nobserve f[i] = y[i + 1] for i in range(2)"
    )
    value = parse(Source("model", text))[1].value
    assert isinstance(value, tree.PlainList) and len(set(map(id, value.cells))) == 2
    assert isaxc.loads(text).infer().marginals["f"].tolist() == [[0, 1], [1, 0]]


def test_errors_below_a_long_list_keep_their_lines():
    with pytest.raises(isaxc.ModelError, match="model:5003:1: error: `scor` is not a keyword"):
        isaxc.loads("data y[n] = [\n" + "1.5,\n" * 5000 + "]\nscor 1")
