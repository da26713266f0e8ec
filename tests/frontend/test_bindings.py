"""Values that arrive from the command line, from Python and from `run`."""

import numpy as np
import pytest

import isaxc
from isaxc.frontend.lowering.bindings import Typed
from isaxc.frontend.lowering.observations import given_sites

FIELD = "param J = 2\ndata h[2]\nspin s[2]\nfield h on s"
SITES = """
domain Year = {2001, 2003}
var f[2] in {sand, "n/a", NA}
bit x[Year, {a, b}]
spin s
"""


def lowered(model):
    return model.file.lower(model.bindings)


def sites(target, text):
    ((_, positions),) = given_sites(lowered(isaxc.loads(SITES)), {target: Typed(target, text)}, "observe")
    return positions.tolist()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[1, -J]", [1, -2]),
        ("J", [2, 2]),
        ("-inf", [-np.inf, -np.inf]),
        ("1 / sqrt(2 * J)", [0.5, 0.5]),
        ("uniform(3, 3, 0)", [3, 3]),
        ("data/h.csv:b", [5, 6]),
        ('"data/h.csv:a"', [3, 4]),
        ("data/plain", [7, 8]),
        ("[1," + " " * 300 + "2]", [1, 2]),
    ],
)
def test_typed_data(tmp_path, text, values):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/h.csv").write_text("a,b\n3,5\n4,6\n")
    (tmp_path / "data/plain").write_text("7\n8\n")
    (tmp_path / "data/model.isx").write_text(FIELD)
    model = lowered(isaxc.load("data/model.isx", h=Typed("-D h", text)))
    assert model.tunable[-1].values.tolist() == values


def test_a_fault_in_a_typed_value_is_shown_in_that_value():
    with pytest.raises(isaxc.ModelError, match=r"-D h:1:5: error: `K` is not declared\n   1 \| \[1, K\]"):
        isaxc.loads(FIELD, h=Typed("-D h", "[1, K]"))


@pytest.mark.parametrize("value", [[1, [2]], "1", b"1", None, 1j, np.complex64(1), 10**400, np.nan, Typed("-D J", "K")])
def test_a_parameter_takes_one_number(value):
    with pytest.raises(isaxc.UsageError, match="`J`"):
        isaxc.loads(FIELD, h=0, J=value)


@pytest.mark.parametrize(
    ("target", "text", "positions"),
    [
        ("f", "n/a", [1, 1]),
        ("f", '[NA, "n/a"]', [2, 1]),
        ("f[1]", "sand", [-1, 0]),
        ("s", "+1", 1),
        ("s", "-1", 0),
        ("x", "[[true, NA], [0, 1]]", [[1, -1], [0, 1]]),
        ("x[2003, a]", "false", [[-1, -1], [0, -1]]),
    ],
)
def test_typed_sites(target, text, positions):
    assert sites(target, text) == positions


@pytest.mark.parametrize(
    ("target", "text", "message"),
    [
        ("f", "snad", "did you mean `sand`"),
        ("s", "0", "-1"),
        ("f", "[sand]", "shape"),
        ("x[1, a]", "1", "is not a site"),
        ("f[-1]", "sand", "is not a site"),
        ("ff", "sand", "did you mean `f`"),
    ],
)
def test_wrong_sites(target, text, message):
    with pytest.raises(isaxc.UsageError, match=message):
        sites(target, text)


@pytest.mark.parametrize(
    ("named", "positions"),
    [
        ({"f": {1: "sand"}}, [-1, 0]),
        ({"f": {1: "sand", 0: "n/a"}}, [1, 0]),
        ({"f": {}}, [-1, -1]),
        ({"x": {(2003, "a"): 1, (2001, "b"): 0}}, [[-1, 0], [1, -1]]),
        ({"x": {2003: {"b": 1}, 2001: [0, None]}}, [[0, -1], [-1, 1]]),
        ({"x": {2003: [1, 0], 2001: [0, 0]}}, [[0, 0], [1, 0]]),
        ({"x": {2003: 1, 2001: 0}}, [[0, 0], [1, 1]]),
        ({"x[2003]": 1}, [[-1, -1], [1, 1]]),
    ],
)
def test_a_dict_names_some_sites(named, positions):
    ((_, found),) = given_sites(lowered(isaxc.loads(SITES)), named, "observe")
    assert found.tolist() == positions


@pytest.mark.parametrize("named", [{"f": {2: "sand"}}, {"f": {-1: "sand"}}, {"x": {(2002, "a"): 1}}, {"s": {0: 1}}])
def test_a_dict_names_no_other_sites(named):
    with pytest.raises(isaxc.UsageError, match="is not a site"):
        list(given_sites(lowered(isaxc.loads(SITES)), named, "observe"))


@pytest.mark.parametrize(
    ("table", "firsts"),
    [
        ("1,0,1\n0,,1\n,,\n", [1, 0, 0.5]),
        (",,\n1,0,1\n,,\n0,,1\n", [0.5, 1, 0.5, 0]),
        ("a,b,c\n,,\n1,0,1\n\n,,\n\n", [0.5, 1, 0.5]),
        (",a,b,c\n0,1,0,1\n1,,,\n,,,\n", [1, 0.5]),
    ],
)
def test_a_row_of_empty_cells_is_an_example(tmp_path, table, firsts):
    (tmp_path / "seen.csv").write_text(table)
    result = isaxc.loads("bit x[3] field 0 on x").infer(examples={"x": "seen.csv"})
    assert result.marginals["x"][:, 0, 1] == pytest.approx(firsts)


def test_several_empty_rows_below_the_examples_are_not_guessed_at(tmp_path):
    (tmp_path / "seen.csv").write_text("1,0,1\n,,\n,,\n")
    with pytest.raises(isaxc.ModelError, match="empty row 2 is a spacer"):
        isaxc.loads("bit x[3]").infer(examples={"x": "seen.csv"})


def test_paths_in_a_run_are_relative_to_the_model(tmp_path):
    (tmp_path / "well").mkdir()
    (tmp_path / "well/seen.csv").write_text("1\nNA\n0\n")
    (tmp_path / "well/model.isx").write_text('bit x[3]\nrun infer(observe="x=seen.csv")')
    (seen,) = isaxc.load("well/model.isx").compilations("infer", {})[0]("cpu").model.observations
    assert (seen.sites.tolist(), seen.positions.tolist()) == ([0, 2], [1, 0])


def test_a_scan_may_use_declarations_and_supply_a_missing_default():
    text = "param J\nparam L\nparam top = 3\nspin s[L]\nrun infer() for L in range(1, top), J in {top / 2, 1}"
    assert isaxc.loads(text).scan_of("infer") == {"L": (1, 2), "J": (1.5, 1)}
