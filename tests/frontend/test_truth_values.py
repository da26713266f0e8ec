"""A truth value is the label of its spelling, and never a position."""

from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.frontend.lowering.bindings import Typed
from isaxc.frontend.lowering.observations import given_sites

pd = pytest.importorskip("pandas")

LABELS = "domain D = {TRUE, FALSE}\n"
OTHERS = "domain D = {no, yes}\n"
FILES = {"t.json": "[true, false]", "t.csv": "x\nTrue\nfalse\n"}
TRUE_THEN_FALSE = [
    [True, False],
    [np.True_, np.False_],
    np.array([True, False]),
    np.ma.array([True, False]),
    pd.Series([True, False]),
    pd.Series([True, False], dtype="boolean"),
    pd.Series([True, False], dtype="category"),
    {0: True, 1: False},
    *map(Path, FILES),
    Typed("x", "[true, false]"),
]


@pytest.fixture(autouse=True)
def files():
    for name, text in FILES.items():
        Path(name).write_text(text)


def lowered(text, **bound):
    return isaxc.loads(text).file.lower(bound)


def sites(text, value):
    ((_, positions),) = given_sites(lowered(text), {"x": value}, "init")
    return positions.tolist()


def observed(text, **bound):
    return [position for seen in lowered(text, **bound).observations for position in seen.positions.tolist()]


@pytest.mark.parametrize("value", TRUE_THEN_FALSE, ids=lambda value: type(value).__name__)
def test_every_kind_of_truth_value_goes_by_spelling(value):
    assert sites(LABELS + "var x[2] in D", value) == [0, 1]
    assert sites("bit x[2]", value) == [1, 0]
    with pytest.raises(isaxc.ModelError, match="never a position"):
        sites(OTHERS + "var x[2] in D", value)
    for kind in (": D", ""):
        text = f"data seen[2]{kind}\nvar x[2] in D\nobserve x = seen"
        assert observed(LABELS + text, seen=value) == [0, 1]
        with pytest.raises(isaxc.ModelError, match=r"never a position|true or false"):
            observed(OTHERS + text, seen=value)


@pytest.mark.parametrize(
    ("value", "positions"),
    [
        (True, [0, 0]),
        (Typed("x", "False"), [1, 1]),
        ([True, 1], [0, 1]),
        ([False, None], [1, -1]),
        (np.ma.array([True, True], mask=[False, True]), [0, -1]),
        (pd.Series([None, True], dtype="boolean"), [-1, 0]),
    ],
)
def test_alone_and_beside_gaps_or_positions(value, positions):
    assert sites(LABELS + "var x[2] in D", value) == positions


@pytest.mark.parametrize(
    "statements",
    [
        "observe x = [true, false]",
        "observe x[0] = true\nobserve x[1] = false",
        "observe x[i] = i == 0 for i",
        "data seen[2]: D = [true, 1 > 2]\nobserve x = seen",
        "data seen[2] = [true, false]\nobserve x[i] = seen[i] for i",
        "param p = true\nparam q = not p\nobserve x[0] = p\nobserve x[1] = q",
    ],
)
def test_truth_values_in_a_model(statements):
    assert observed(f"{LABELS}var x[2] in D\n{statements}") == [0, 1]
    with pytest.raises(isaxc.ModelError):
        observed(f"{OTHERS}var x[2] in D\n{statements}")


def test_keys_and_subscripts():
    assert sites(LABELS + "bit x[D]", {True: 1}) == [1, -1]
    for axis in ("D", "2"):
        with pytest.raises(isaxc.ModelError, match="not a site"):
            sites(f"{OTHERS}bit x[{axis}]", {True: 1})
    text = LABELS + "data w[D]\nparam p\nvar x[2] in range(9)\nobserve x[0] = w[p]\nobserve x[1] = w[false]"
    for w in ({False: 3, True: 7}, pd.Series({False: 3, True: 7})):
        assert observed(text, w=w, p=True) == [7, 3]


def test_examples():
    text = LABELS + "param n = 2\nvar x[n] in D\nscore 0 * (x[0] == true)\n"
    mixed = [np.array([True, False]), np.array([1, 0])]
    assert isaxc.loads(text).infer(examples={"x": mixed}).marginals["x"][..., 0].tolist() == [[1, 0], [0, 1]]
    ragged = [np.array([True, False]), np.array([False])]
    assert isaxc.loads(text).infer(examples={"x": ragged}).marginals["x"][1][0].tolist() == [0, 1]
    model = isaxc.loads(text + "data seen[2]\nobserve x = seen")
    result = model.infer(examples={"seen": [[True, False], [False, None]]})
    assert result.marginals["x"][..., 0].tolist() == [[1, 0], [0, 0.5]]
