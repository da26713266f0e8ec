from types import SimpleNamespace

import numpy as np
import pytest

from isaxc.data import Expected, as_array, as_train
from isaxc.diagnostics import ModelError

NA = np.nan
ROCK = ("sand", "silt", "clay")
ANY = Expected("data y", None)
VECTOR = Expected("data y[n]", ("n",))
INTEGERS = Expected("data k[n]: int", ("n",), "int")
SEEN = Expected("data seen[d]: Rock", ("d",), "member", ROCK)
NEW = Expected("data who[n]: Person", ("n",), "new")
LEVEL = Expected("data level[Rock]", (3,), axis_members=(ROCK,))


@pytest.mark.parametrize(
    ("value", "expected", "values"),
    [
        ([[1, None], ("NA", 2.5)], ANY, [[1, NA], [NA, 2.5]]),
        ([np.arange(2), range(2, 4)], ANY, [[0, 1], [2, 3]]),
        ([np.float32(0.5), np.True_, "2"], VECTOR, [0.5, 1, 2]),
        (np.ma.array([1, 2], mask=[True, False]), VECTOR, [NA, 2]),
        (np.array([True, False]), INTEGERS, [1, 0]),
        (["clay", 1, None, NA], SEEN, [2, 1, NA, NA]),
        (np.array(["clay", "NA"]), SEEN, [2, NA]),
        (["NA", None], Expected("r", (2,), "member", ("EU", "NA")), [1, NA]),
        (["1", 1], Expected("r", (2,), "member", ("1", "2")), [0, 1]),
        (0.5, Expected("h", (2, 2)), [[0.5, 0.5], [0.5, 0.5]]),
        ("silt", Expected("f", (2,), "member", ROCK), [1, 1]),
        (None, Expected("h", (2,)), [NA, NA]),
        (3, ANY, 3),
        ([], Expected("E", ("m", 2), "int"), np.empty((0, 2))),
        ({"clay": 120, "sand": 40, "silt": 75}, LEVEL, [40, 75, 120]),
    ],
)
def test_values(value, expected, values):
    np.testing.assert_array_equal(as_array(value, expected).values, np.array(values, dtype=float), strict=True)


@pytest.mark.parametrize(
    ("value", "members", "values"),
    [
        ([7, 3, None, 7], (7, 3), [7, 3, NA, 7]),
        (["7", "3", "7"], ("7", "3"), [0, 1, 0]),
        ([1, "a", 1.0], ("1", "a"), [0, 1, 0]),
        (np.array([2**53 + 1, 5, 2**53]), (str(2**53 + 1), "5", str(2**53)), [0, 1, 2]),
    ],
)
def test_new_domains(value, members, values):
    array = as_array(value, NEW)
    assert array.members == members
    np.testing.assert_array_equal(array.values, values)


def endless():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("value", "expected", "phrase"),
    [
        ([[1, 2], [3]], ANY, "entry [1] has 1 cell"),
        ([[1, 2], 3], ANY, "ragged"),
        (np.zeros((2, 3)), Expected("E", ("m", 2)), "transposed"),
        (np.zeros((2, 3)), Expected("J", ("n", "n")), "needs shape [n, n]"),
        ([1, 2.5], INTEGERS, "entry [1]: `2.5` is not an integer"),
        ([np.inf], INTEGERS, "not an integer"),
        ([2**53 + 1], VECTOR, "too large"),
        (np.array([2**53 + 1]), INTEGERS, "too large"),
        ([10**400], VECTOR, "too large"),
        (["cley"], SEEN, "did you mean `clay`?"),
        ([-1], SEEN, "positions 0 to 2"),
        (1, VECTOR, "cannot set the lengths"),
        ([1j], VECTOR, "complex"),
        (np.array([1j]), VECTOR, "complex"),
        ({1, 2}, VECTOR, "set"),
        ({"a": 1}, VECTOR, "needs a list"),
        (endless(), ANY, "32 axes"),
        ([[0] * 10**5] * 10**5, ANY, "over the limit"),
        (0, Expected("y", (10**6, 10**6)), "over the limit"),
    ],
    ids=lambda _: "",
)
def test_bad_values(value, expected, phrase):
    with pytest.raises(ModelError) as caught:
        as_array(value, expected)
    assert phrase in str(caught.value)


def test_the_result_is_a_copy():
    given = np.zeros(2)
    array = as_array(given, VECTOR)
    given[0] = 1
    assert array.values.tolist() == [0, 0]
    assert array.origin((0,)) == ""


def test_jax_arrays():
    import jax.numpy as jnp

    assert as_array(jnp.array([0.5, 2], dtype=jnp.bfloat16), VECTOR).values.tolist() == [0.5, 2]
    assert as_array([jnp.array(1), jnp.array(2)], INTEGERS).values.tolist() == [1, 2]


def test_pandas_objects_go_by_name():
    pd = pytest.importorskip("pandas")
    level = pd.Series({"clay": 120, "sand": 40, "silt": 75})
    assert as_array(level, LEVEL).values.tolist() == [40, 75, 120]
    assert as_array(level.to_frame(), LEVEL).values.tolist() == [40, 75, 120]
    frame = pd.DataFrame({"silt": [1, 2], "clay": [3.5, None], "sand": pd.array([None, 6], dtype="Int64")})
    values = as_array(frame, Expected("u", ("n", 3), axis_members=(None, ROCK))).values
    np.testing.assert_array_equal(values, [[NA, 1, 3.5], [6, 2, NA]])
    np.testing.assert_array_equal(as_array(pd.Series(["clay", None], dtype="category"), SEEN).values, [2, NA])
    with pytest.raises(ModelError, match="too large"):
        as_array(pd.DataFrame({"id": [2**53 + 1], "weight": [0.5]}), ANY)


def test_a_train_is_its_cores():
    cores = [np.ones((1, 2, 3)), np.full((3, 4, 1), -2)]
    for value in (cores, SimpleNamespace(cores=cores)):
        assert [core.sum() for core in as_train(value)] == [6, -24]


@pytest.mark.parametrize(
    ("value", "phrase"),
    [
        ([], "no cores"),
        (3, "sequence of cores"),
        ([np.ones((2, 2))], "shaped"),
        ([np.ones((2, 2, 1))], "starts with rank 1"),
        ([np.ones((1, 2, 2))], "ends with rank 1"),
        ([np.ones((1, 2, 2)), np.ones((3, 2, 1))], "core0 ends with rank 2"),
        ([np.full((1, 2, 1), np.inf)], "not a finite number"),
    ],
)
def test_bad_trains(value, phrase):
    with pytest.raises(ModelError, match=phrase):
        as_train(value)
