"""No table gains or loses a row, a name or a digit without a word."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.data import Expected, as_array, read_array
from isaxc.diagnostics import ModelError

pd = pytest.importorskip("pandas")

NA = np.nan
VECTOR = Expected("data y[n]", ("n",), name="y")
MATRIX = Expected("data y[H, W]", ("H", "W"))
EDGES = Expected("data E[m, k]: int", ("m", "k"), "int")
NODES = Expected("data E[m, 2]: Node", ("m", 2), "new")
NAMES = Expected("data who[n]: Person", ("n",), "new")
YEARS = (2020.0, 2021.0, 2022.0)
BY_YEAR = Expected("data y[Year]", (3,), axis_members=(YEARS,))
WIDE = Expected("data y[n, Year]", ("n", 3), axis_members=(None, YEARS))
ROCKS = Expected("data y[Rock]", (2,), axis_members=(("sand", "clay"),))


def read(text, expected, pick=""):
    Path("t.csv").write_text(text)
    return read_array(f"t.csv:{pick}", Path(), expected)


@pytest.mark.parametrize(
    ("text", "expected", "pick", "words"),
    [
        ("0\n1.5\n2.5\n", VECTOR, "", "row 1 is a header"),
        ("0\n17\n23\n", VECTOR, "", "row 1 is a header"),
        ("0,1,2\n2,2,0\n1,0,1\n", MATRIX, "", "row 1 is a header"),
        ("0,1,2\n2,2,0\n1,0,1\n", EDGES, "", "row 1 is a header"),
        ("0,1\n0,1\n1,2\n", EDGES, "", "row 1 is a header"),
        ("0,1\n5,0.5\n7,1.5\n", VECTOR, "1", "row 1 is a header"),
        ("2021,2020,2022\n1,2,3\n", WIDE, "", "row 1 is a header"),
        ("x,y\na,b\nb,c\n", NODES, "", "row 1 is a header"),
        ("node1,node2\nnode3,node4\n", NODES, "", "row 1 is a header"),
        ("town,0\nOslo,1.5\nAlta,2.5\n", VECTOR, "1", "row 1 is a header"),
        ("Results\n\n1\n2\n", VECTOR, "", "row 1 is a title"),
        ("Results,\nOslo,1\nAlta,2\n", VECTOR, "1", "row 1 is a title"),
        ("a,b\n1,2\n,\n", MATRIX, "", "empty row 3"),
        ("a\tb\n1\t2\n\t\n", MATRIX, "", "empty row 3"),
        ("t,y\n1,5\n,\n3,7\n", VECTOR, "y", "empty row 3"),
        ("1,5\n,\n3,7\n", EDGES, "", "empty row 2"),
        ("id,y\na,1\n# 2,2\nb,3\n", VECTOR, "y", "row 3 is a comment"),
        ("# 1,1\na,2\nb,3\n", VECTOR, "1", "row 1 is a comment"),
        ("ERR\n1\n2\n", VECTOR, "", "row 1, column 1: `ERR`"),
        ("n.d.\n1\n2\n", VECTOR, "", "row 1"),
        ("my values\nmissing\n1\n2\n", VECTOR, "", "`missing`"),
        ("ERR,\n1,2\n3,4\n", MATRIX, "", "`ERR`"),
        ("ERR,NA\n1,2\n3,4\n", MATRIX, "", "`ERR`"),
        ("1.1,2\n1.10,3\n", NODES, "", "two ids"),
        ("007 2\n7 3\n", NODES, "", "two ids"),
        ("id,note\n1e3,a\n1000,b\n", NAMES, "id", "two ids"),
        ("p;q\n1,1;2\n1,10;3\n", NODES, "", "two ids"),
        ("stop,x\nAbbey,1\nDock,2\nTotal,3\n", NAMES, "stop", "row 4: `Total`"),
        (",stop,x\n0,Abbey,1\n1,Dock,2\n2,Grand total:,3\n", VECTOR, "x", "row of totals"),
        ("stop,x\nAbbey,1\nDock,3\nMean,2\nMax,3\n", VECTOR, "x", "row 4: `Mean`"),
        ("stop,x,z\na,1,5\nb,2,6\nc,4,7\nAll,7,18\n", NAMES, "stop", "row 5: this is a row of totals"),
        ("t,x,z\n1,1,5\n2,2,6\n3,4,7\n,7,18\n", VECTOR, "x", "row of totals"),
        ("source,target\na,b\nsource,target\nb,c\n", NODES, "", "row 3: this repeats the header"),
        ("year,y\n2021,1\n2022,2\n2023,3\n", BY_YEAR, "y", "`2023` along axis 0"),
        (",y\n2021,1\n2022,2\n2023,3\n", BY_YEAR, "", "`2023` along axis 0"),
        ("2021,2022,2023\n1,2,3\n", WIDE, "", "`2023` along axis 1"),
    ],
)
def test_the_cause_is_named(text, expected, pick, words):
    with pytest.raises(ModelError, match=words):
        read(text, expected, pick)


@pytest.mark.parametrize(
    ("text", "expected", "pick", "values"),
    [
        ("0,1\n2,3\n", EDGES, "", [[0, 1], [2, 3]]),
        ("0,1\n1,2\n", MATRIX, "", [[0, 1], [1, 2]]),
        ("0 1 2\n1 2 3\n", EDGES, "", [[0, 1, 2], [1, 2, 3]]),
        ("0,1,0.5\n1,2,1.5\n", NODES, "0,1", [[0, 1], [1, 2]]),
        ("0\n1\n0\n", VECTOR, "", [0, 1, 0]),
        ("0\n1\n2\n", VECTOR, "", [0, 1, 2]),
        ("0\nTrue\nFalse\n", VECTOR, "", [1, 0]),
        ("0,1\na,b\nb,c\n", NODES, "", [[0, 1], [1, 2]]),
        ("Bodo   New York\nAlta   Bodo\nOslo   Alta\nAlta   Oslo\n", NODES, "", [[0, 1], [2, 0], [3, 2], [2, 3]]),
        ("who\n0   Ada\n1   Ada\n", NAMES, "who", [0, 0]),
        ("a\nb\nc\n", NAMES, "", [0, 1, 2]),
        ("a,b\n1,2\n,\n,\n", Expected("y", (2, 2)), "", [[1, 2], [NA, NA]]),
        ("a\tb\n1\t2\n\t\n", Expected("y", (2, 2)), "", [[1, 2], [NA, NA]]),
        (",a,b\n0,1,2\n1,,\n,,\n", MATRIX, "", [[1, 2], [NA, NA]]),
        ("source,target\na,b\n,\nb,c\n,\n", NODES, "", [[0, 1], [1, 2]]),
        ('id,y\na,1\n"# 2",2\n# checked\nb,3\n', VECTOR, "y", [1, 2, 3]),
        ('"# 1",1\n"# 2",2\n', VECTOR, "1", [1, 2]),
        ("1,2\n# 3,4\n5,6\n", MATRIX, "", [[1, 2], [5, 6]]),
        ("error\n1\n2\n", VECTOR, "error", [1, 2]),
        ("error\n1\n2\n", Expected("e", ("n",), name="error"), "", [1, 2]),
        ("1,2.0\n2,\n007,1\n", NODES, "", [[1, 2], [2, NA], [7, 1]]),
        ("a,sum\nb,sum\nsum,out\nout,a\n", NODES, "", [[0, 1], [2, 1], [1, 3], [3, 0]]),
        ("stop,x,z\na,1,10\nb,2,20\nc,3,30\n", VECTOR, "x", [1, 2, 3]),
        (",year,y\n0,2022,3\n1,2020,1\n2,2021,2\n", BY_YEAR, "y", [1, 2, 3]),
        ("name,2021,2020,2022\na,2,1,3\n", WIDE, "1,2,3", [[1, 2, 3]]),
        (",y\n0,5\n1,6\n2,7\n", Expected("y", (3,), axis_members=((1.0, 2.0, 3.0),)), "", [5, 6, 7]),
    ],
)
def test_ordinary_tables_load(text, expected, pick, values):
    np.testing.assert_array_equal(read(text, expected, pick).values, np.array(values, float), strict=True)


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("index", [False, True])
def test_what_pandas_writes_is_read_back_or_refused(separator, index):
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = rng.integers(-9, 9, rng.integers(2, 5, 2) - [0, 1]) / 2
        values[rng.random(len(values)) < 0.3 * np.arange(len(values)).clip(0, 1)] = NA
        text = pd.DataFrame(values).to_csv(sep=separator, index=index)
        if not np.isnan(values).any():
            np.testing.assert_array_equal(read(text, Expected("y", values.shape)).values, values, text)
        try:
            np.testing.assert_array_equal(read(text, MATRIX).values, values, text)
        except ModelError as error:
            assert "two readings" in str(error) and not index


@pytest.mark.parametrize(("axes", "width"), [("2", 2), ("3", 3), ("2, 2", 4)])
def test_pandas_header_is_no_example(axes, width):
    pd.DataFrame(np.ones((2, width), int)).to_csv("t.csv", index=False)
    with pytest.raises(ModelError, match="row 1 is a header"):
        isaxc.loads(f"var x[{axes}] in range(4)").check(examples={"x": "t.csv"})


def test_an_index_that_names_other_members_is_refused():
    late = pd.Series([1, 2, 3], [2021, 2022, 2023])
    cases = [(late, BY_YEAR), (late.to_frame().T, WIDE), ([late], WIDE), (pd.Series({"a": 1, "b": 2}), ROCKS)]
    for value, expected in cases:
        with pytest.raises(ModelError, match="to_numpy"):
            as_array(value, expected)
    with pytest.raises(ModelError, match="to_numpy"):
        isaxc.loads("domain Year = {2020, 2021, 2022} var x[Year] in range(4)").check(examples={"x": [late, late]})
    assert as_array(pd.Series([1, 2, 3]), BY_YEAR).values.tolist() == [1, 2, 3]
    assert as_array(pd.Series([1, 2], [7, 3]), ROCKS).values.tolist() == [1, 2]


@pytest.mark.parametrize(("channels", "kind"), [(1, 0), (2, 4), (3, 2), (4, 6)])
def test_sixteen_bit_images_keep_every_bit(channels, kind):
    levels = np.random.default_rng(0).integers(0, 65536, (2, 3, channels))
    raw = levels.astype(">u2").view(np.uint8).reshape(2, -1)
    # The second row is stored as its difference from the first, which is PNG's filter 2.
    rows = b"\0" + raw[0].tobytes() + b"\2" + (raw[1] - raw[0]).tobytes()
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 3, 2, 16, kind, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    body = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    opacity = levels[..., -1:] / 65535 if channels % 2 == 0 else 1
    colours = levels[..., [0, 1, 2] if channels > 2 else [0, 0, 0]] / 65535 * opacity + 1 - opacity
    assert read_array("a.png", Path(), Expected("y", (2, 3, 3))).values == pytest.approx(colours, abs=1e-12)
    assert read_array("a.png", Path(), MATRIX).values == pytest.approx(colours @ [0.299, 0.587, 0.114], abs=1e-12)
