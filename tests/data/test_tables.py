import contextlib
import random

import numpy as np
import pytest

from isaxc.data import Expected, read_array
from isaxc.diagnostics import ModelError

NA = np.nan
ROCK = ("sand", "silt", "clay")
VECTOR = Expected("data y[n]", ("n",), name="y")
MATRIX = Expected("data y[H, W]", ("H", "W"))
PAIRS = Expected("data y[n, 2]", ("n", 2))
EDGES = Expected("data E[m, 2]: int", ("m", 2), "int")
NODES = Expected("data E[m, 2]: Node", ("m", 2), "new")
NAMES = Expected("data who[n]: Person", ("n",), "new")
SEEN = Expected("data seen[d]: Rock", ("d",), "member", ROCK)
LEVEL = Expected("data level[Rock]", (3,), axis_members=(ROCK,))
STEP = Expected("data step[Rock, Rock]", (3, 3), axis_members=(ROCK, ROCK))


def sized(*shape, cells="real"):
    return Expected(f"data y{list(shape)}", shape, cells)


@pytest.fixture
def read(tmp_path):
    def read(content, expected, pick=""):
        (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_array(f"t.csv:{pick}" if pick else "t.csv", tmp_path, expected)

    return read


SAVED_FORMS = {
    "commas": "depth,GR\n1.5,40\n2.5,-7.25\n4,0.5\n",
    "semicolons": "depth;GR\n1.5;40\n2.5;-7.25\n4;0.5",
    "tabs": "depth\tGR\n1.5\t40\n2.5\t-7.25\n4\t0.5\n",
    "aligned": "  depth     GR\n    1.5     40\n    2.5  -7.25 \n    4      0.5\n",
    "aligned with tabs": "depth\tGR\n1.5\t\t40\n2.5\t-7.25\n4\t\t0.5\n",
    "aligned, spaced names": "true depth    G R\n1.5     40\n2.5  -7.25\n4      0.5\n",
    "decimal commas": "depth;GR\n1,5;40\n2,5;-7,25\n4;0,5\n",
    "decimal commas and spaces": "depth GR\n1,5 40\n2,5 -7,25\n4 0,5\n",
    "quoted decimal commas": 'depth,GR\n"1,5",40\n"2,5","-7,25"\n4,"0,5"\n',
    "byte-order mark": "\ufeffdepth,GR\r\n1.5,40\r\n2.5,-7.25\r\n4,0.5\r\n",
    "doubled returns": "depth,GR\r\r\n1.5,40\r\r\n2.5,-7.25\r\r\n4,0.5\r\r\n",
    "utf-16": "depth\tGR\r\n1.5\t40\r\n2.5\t-7.25\r\n4\t0.5\r\n".encode("utf-16"),
    "cp1252": "Brønn 31, målt\ndepth,GR\n1.5,40\n2.5,-7.25\n4,0.5\n".encode("cp1252"),
    "title": "Well 31 logs\n\ndepth,GR\n1.5,40\n2.5,-7.25\n4,0.5\n",
    "padded title": "Logs,\n,\ndepth,GR\n1.5,40\n2.5,-7.25\n4,0.5\n",
    "title over spaces": "Run 3\ndepth GR\n1.5 40\n2.5 -7.25\n4 0.5\n",
    "separator line": "sep=;\ndepth;GR\n1.5;40\n2.5;-7.25\n4;0.5\n",
    "empty rows": "\ndepth,GR\n\n1.5,40\n  \n2.5,-7.25\n4,0.5\n\n\n",
    "loose header": "Depth , gr \n1.5, 40\n2.5, -7.25\n4, 0.5\n",
    "quotes": '"depth","GR"\n"1.5" ,"40"\n"2.5", "-7.25"\n"4","0.5"\n',
    "pandas index": ",depth,GR\n0,1.5,40\n1,2.5,-7.25\n7,4,0.5\n",
    "pandas index twice saved": "Unnamed: 0,depth,GR\n0,1.5,40\n1,2.5,-7.25\n2,4,0.5\n",
    "savetxt": "# depth GR\n1.5e+00 4.0e+01\n2.5 -7.25\n# checked\n4. .5\n",
    "trailing delimiters": "depth,GR,\n1.5,40,\n2.5,-7.25\n4,0.5,\n",
    "unicode minus": "depth,GR\n1.5,40\n2.5,−7.25\n4,0.5\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_like_the_clean_table(read, form):
    for expected in (MATRIX, PAIRS, sized(3, 2)):
        assert read(SAVED_FORMS[form], expected).values.tolist() == [[1.5, 40], [2.5, -7.25], [4, 0.5]]
    assert read(SAVED_FORMS[form], VECTOR, "GR").values.tolist() == [40, -7.25, 0.5]
    assert read(SAVED_FORMS[form], PAIRS, "1,0").values.tolist() == [[40, 1.5], [-7.25, 2.5], [0.5, 4]]


@pytest.mark.parametrize(
    ("text", "expected", "values"),
    [
        ("1\n\n3\n\n\n", VECTOR, [1, NA, 3]),
        ("y\n\n2\n3\n", VECTOR, [NA, 2, 3]),
        ('y\n1\n""\n', VECTOR, [1, NA]),
        ('""\n1\n', VECTOR, [NA, 1]),
        ("1\n2\n\n", sized(3), [1, 2, NA]),
        ("\n1\n2\n", sized(3), [NA, 1, 2]),
        ("NA\nnull\nNaN\n4\n", VECTOR, [NA, NA, NA, 4]),
        ("My readings\n\ny\n1\n2\n", VECTOR, [1, 2]),
        (",Unnamed: 0,a,b\n0,0,1,2\n1,1,3,4\n", MATRIX, [[1, 2], [3, 4]]),
        ("0,1,2\n1,0,0\n", sized(1, 3), [[1, 0, 0]]),
        ("0\n1.5\n2.0\n", sized(2), [1.5, 2]),
        ("0.0\n1.5\n–2.5\n", VECTOR, [0, 1.5, -2.5]),
        ("id,Y,note\n7,1.5,a\n9,2,b\n", Expected("data y[n]", ("n",), name="y"), [1.5, 2]),
        ("1,2,3\n", VECTOR, [1, 2, 3]),
        ("y\n1,5\n2,5\n", VECTOR, [1.5, 2.5]),
        ("0\nsand\nclay\n", SEEN, [0, 2]),
        ("sep=,\ny\n1\n2\n", VECTOR, [1, 2]),
        ("Readings,\n,\n1,2\n3,4\n", MATRIX, [[1, 2], [3, 4]]),
        ("1,5\n2\n3,25\n", VECTOR, [1.5, 2, 3.25]),
        ("1,5\n2,5\n", PAIRS, [[1, 5], [2, 5]]),
        ("1,5\n", sized(2), [1, 5]),
        ("7\n", sized(), 7),
        ("1,234;2,500\n", VECTOR, [1.234, 2.5]),
        ("1.234,5;2\n", VECTOR, [1234.5, 2]),
        ('"1,234.5",2\n', VECTOR, [1234.5, 2]),
        ("True,False\n-inf,1\n", MATRIX, [[1, 0], [-np.inf, 1]]),
        (",2\n3,\n", MATRIX, [[NA, 2], [3, NA]]),
        ("1\t\n\t2\n", MATRIX, [[1, NA], [NA, 2]]),
        ("1,2\n,\n3,4\n", sized(3, 2), [[1, 2], [NA, NA], [3, 4]]),
        ("1,2\n,\n3,4\n", sized(2, 2), [[1, 2], [3, 4]]),
        (",\n3,4\n", sized(2, 2), [[NA, NA], [3, 4]]),
        ("1,\n2,\n", sized(2, 2), [[1, NA], [2, NA]]),
        ("0,1\n1,2.0\n\n2,3\n", EDGES, [[0, 1], [1, 2], [2, 3]]),
        ("Edges\n0,1\n1,2\n", EDGES, [[0, 1], [1, 2]]),
        ("0,1,2\n2,3,\n", Expected("E", ("m", "k"), "int"), [[0, 1, 2], [2, 3, NA]]),
        (",0,1\n0,5,6\n1,7,8\n", MATRIX, [[5, 6], [7, 8]]),
        (",0\n0,5\n1,7\n", VECTOR, [5, 7]),
        ("0,1\n0.5,1.0\n2.0,3.5\n", Expected("J", ("n", "n")), [[0.5, 1], [2, 3.5]]),
        ("   a  b\n0  5  6\n1  7  8\n", PAIRS, [[5, 6], [7, 8]]),
        ("index,y\n1,5\n2,7\n", VECTOR, [5, 7]),
        ("rock\nclay\n\nsand\n", SEEN, [2, NA, 0]),
        ("2\n0\n", SEEN, [2, 0]),
        ("NA\nEU\n\nNA\n", Expected("r", ("n",), "member", ("EU", "NA")), [1, 0, NA, 1]),
        ("2\n1\n", Expected("r", ("n",), "member", ("1", "2")), [1, 0]),
        ("fine sand\nwet clay\n", Expected("r", ("n",), "member", ("wet clay", "fine sand")), [1, 0]),
        ("-1\n+1\n", Expected("s", ("n",), "member", (-1.0, 1.0)), [-1, 1]),
        ("Clay,sand,silt\n120,40,75\n", LEVEL, [40, 75, 120]),
        ("clay,120\nsand,40\nsilt,75\n", LEVEL, [40, 75, 120]),
        ("rock;mean\nclay;120\nsand;40\nsilt;75\n", LEVEL, [40, 75, 120]),
        (",clay,sand,silt\nsilt,6,4,5\nclay,9,7,8\nsand,3,1,2\n", STEP, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("clay sand silt\nsilt 6 4 5\nclay 9 7 8\nsand 3 1 2\n", STEP, [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("clay,sand,silt\n", Expected("next", (3,), "member", ROCK, (ROCK,)), [2, 0, 1]),
        ("clay,sand\nsand,silt\nsilt,clay\n", Expected("next", (3,), "member", ROCK, (ROCK,)), [1, 2, 0]),
    ],
)
def test_the_declaration_settles_the_reading(read, text, expected, values):
    np.testing.assert_array_equal(read(text, expected).values, np.array(values, dtype=float), strict=True)


@pytest.mark.parametrize(
    ("text", "expected", "members", "values"),
    [
        ("b,a\na,c\n", NODES, ("b", "a", "c"), [[0, 1], [1, 2]]),
        ("\u00e9,a\ne\u0301,b\n", NODES, ("\u00e9", "a", "b"), [[0, 1], [0, 2]]),
        (",p,q\n0,a,b\n4,b,c\n", NODES, ("a", "b", "c"), [[0, 1], [1, 2]]),
        ("n1 n2\nn3 n4\n", NODES, ("n1", "n2", "n3", "n4"), [[0, 1], [2, 3]]),
        ("source,target\nNew York,Oslo\nOslo,\n", NODES, ("New York", "Oslo"), [[0, 1], [1, NA]]),
        ("My graph\nfrom;to\nx;y\n", NODES, ("x", "y"), [[0, 1]]),
        ("p,q\n30,10\n10,20\n", NODES, (30, 10, 20), [[30, 10], [10, 20]]),
        ("1_2,12\n12,007\n", NODES, ("1_2", "12", "007"), [[0, 1], [1, 2]]),
        ("9007199254740993,9007199254740992\n", NODES, ("9007199254740993", "9007199254740992"), [[0, 1]]),
        ("name\nAda King\nAl Khwarizmi\n", NAMES, ("Ada King", "Al Khwarizmi"), [0, 1]),
    ],
)
def test_a_new_domain_lists_values_as_they_appear(read, text, expected, members, values):
    array = read(text, expected)
    assert array.members == members
    np.testing.assert_array_equal(array.values, values)


@pytest.mark.parametrize(
    ("text", "expected", "phrases"),
    [
        ("source,target\n", NODES, ["no rows of data"]),
        ("1,2\n3\n4\n", MATRIX, ["ragged"]),
        ("\n\n", VECTOR, ["t.csv is empty"]),
        ("a,b\n1,2\n3,x\n", PAIRS, ["t.csv, row 3, column b", "`x` is not a number", "data y[n, 2]"]),
        ("1,x\n3,4\n5,6\n", PAIRS, ["row 1, column 2", "`x`"]),
        ("1.O\n2\n3\n", VECTOR, ["row 1", "`1.O`"]),
        ("y\noops\n2\n3\n", VECTOR, ["row 2", "`oops`"]),
        ("#DIV/0!\n2\n3\n", VECTOR, ["row 1"]),
        ("1\n1e999\n", VECTOR, ["row 2"]),
        ("1\n1_0\n", VECTOR, ["row 2"]),
        ("1.5;2\n2,5;3\n", PAIRS, ["row 2", "same decimal mark"]),
        ("snad\nclay\nsand\n", SEEN, ["row 1", "did you mean `sand`?"]),
        ("1\n3\n", SEEN, ["row 2", "positions 0 to 2"]),
        ("0,1\n1,2.5\n", EDGES, ["row 2, column 2", "not an integer"]),
        ("0,9007199254740993\n", EDGES, ["too large to hold exactly"]),
        ("0\n1.5\n2.0\n", VECTOR, ["row 1 is data", "row 1 is a header"]),
        ("0 1 {}\n1 2 {}\n", EDGES, ["transposed", "pick the columns"]),
        ("0\n1\n", Expected("s", ("n",), "member", (-1.0, 1.0)), ["row 1", "`-1`, `1`"]),
        ("1,2,3\n4,5\n6,7,8\n", MATRIX, ["row 2", "ragged", "fill a short one"]),
        ("1,2\n3,4,5\n6,7\n", MATRIX, ["row 2", "ragged"]),
        ("1 2 3\n4 5\n", MATRIX, ["row 2", "write `NA`"]),
        ("1,2,3\n4,5,6\n", PAIRS, ["shape [2, 3]", "transposed"]),
        ("0,1\n1,2\n2,3\n", sized(2, 2, cells="int"), ["shape [3, 2]"]),
        ("0\n1\n0\n", sized(2), ["shape [3]", "if it is a header"]),
        ("0,1,5\n1,2,7\n2,3,9\n", EDGES, ["pick the columns"]),
        ("a,b\n1,5\n2,5\n", VECTOR, ['pick the columns to read, as in "t.csv:b"']),
        ("1\n\n3\n", sized(2), ["blank row 2"]),
        ('1,"a\n2,b\n3,c\n', PAIRS, ["row 1", "quotes"]),
        ("clay,snad,silt\n1,2,3\n", LEVEL, ["`sand` 0 times", "`snad`"]),
        ("clay,1\nclay,2\nsilt,3\n", LEVEL, ["`sand` 0 times"]),
        ("1,2\n", sized(1, 1, 2), [".npy"]),
        ("1,5\n", VECTOR, ["two readings", "two numbers", "decimal comma"]),
        ("1,234\t2\n3\t4\n", PAIRS, ["two readings", "1.234", "1234"]),
        ("1,2\n,\n3,4\n", PAIRS, ["two readings", "row 2 is a spacer", "missing"]),
        ("0,1\n0.5,1.0\n2.0,3.5\n", PAIRS, ["row 1 is data", "row 1 is a header"]),
        ("home,away\nOslo,Bergen\nBergen,Molde\n", NODES, ["row 1 is data", "row 1 is a header"]),
    ],
)
def test_errors_say_where_and_why(read, text, expected, phrases):
    with pytest.raises(ModelError) as caught:
        read(text, expected)
    for phrase in phrases:
        assert phrase in str(caught.value)


@pytest.mark.parametrize(
    ("text", "pick", "phrase"),
    [
        ("depth,gamma\n1,2\n", "gama", "did you mean `gamma`?"),
        ("1,2\n3,4\n", "GR", "no header"),
        ("t,y\n1,2\n3,4\nTotal,6\n", "y", "row 4: `Total` marks a row of totals"),
        ("1,2\n3,4\n", "2", "0 to 1"),
        ("y,y\n1,2\n", "y", "2 columns named `y`"),
        (",a,b\n0,1,2\n", "1", "column 1 is `a`"),
    ],
)
def test_bad_picks(read, text, pick, phrase):
    with pytest.raises(ModelError) as caught:
        read(text, VECTOR, pick)
    assert phrase in str(caught.value)


def test_picked_columns_keep_their_gaps_and_places(read):
    text = "Well 7\ndepth,GR,rock\n1,,\n\n2,40,clay\n3,NA,sand\n"
    gamma = read(text, VECTOR, "gr")
    np.testing.assert_array_equal(gamma.values, [NA, 40, NA])
    assert gamma.origin((2,)) == "t.csv, row 6, column GR"
    np.testing.assert_array_equal(read(text, SEEN, "rock").values, [NA, 2, 0])


def test_the_header_shows_what_a_comma_is(read):
    assert read("My title\ny\n1,5\n2,5\n", VECTOR, "y").values.tolist() == [1.5, 2.5]
    assert read("t,y\n1,5\n2,5\n", VECTOR, "y").values.tolist() == [5, 5]
    assert read("place,y\nRoom 1,2\nRoom 2,3\n", VECTOR, "1").values.tolist() == [2, 3]


def test_a_picked_column_follows_row_labels(read):
    level = read("rock,mean,sd\nclay,120,3\nsand,40,1\nsilt,75,2\n", LEVEL, "mean")
    assert level.values.tolist() == [40, 75, 120]
    assert level.origin((0,)) == "t.csv, row 3, column mean"


def test_labels_on_the_wrong_axis_are_a_transpose(read):
    expected = Expected("data B[Rock, Log]", (3, 3), axis_members=(ROCK, ("a", "b", "c")))
    with pytest.raises(ModelError, match="transposed"):
        read("sand,silt,clay\n1,2,3\n4,5,6\n7,8,9\n", expected)


def test_faults_far_below_the_head_are_found(read):
    rows = [f"{number},{number + 1}" for number in range(20_000)]
    assert read("\n".join(rows), EDGES).values[-1].tolist() == [19_999, 20_000]
    for fault in ("7", "7,x", "7,8,9"):
        with pytest.raises(ModelError, match="row 15001"):
            read("\n".join([*rows[:15_000], fault, *rows[15_000:]]), EDGES)


def test_random_tables_survive_any_mix_of_forms(read):
    chance = random.Random(0)
    for _ in range(300):
        height, width = chance.randint(2, 6), chance.randint(2, 4)
        values = np.array([[chance.randint(-999, 999) / 4 for _ in range(width)] for _ in range(height)])
        values[chance.randrange(height), chance.randrange(width)] = chance.choice([NA, 0.5])
        delimiter = chance.choice([",", ";", "\t", "   "])
        mark = "." if delimiter == "," else chance.choice(".,")
        gap = "NA" if delimiter == "   " else chance.choice(["", "NA"])
        rows = [[gap if np.isnan(x) else str(x).replace(".", mark) for x in row] for row in values]
        if chance.random() < 0.6:
            rows.insert(0, list("pqrs"[:width]))
            if delimiter != "   " and chance.random() < 0.5:
                rows = [[str(number - 1) if number else "", *row] for number, row in enumerate(rows)]
        quote = chance.choice(["", '"'])
        lines = [delimiter.join(quote + cell + quote for cell in row) for row in rows]
        lines.insert(chance.randint(0, len(lines)), "")
        text = chance.choice(["", "Readings from the lab, week 3\n"]) + "\n".join(lines)
        np.testing.assert_array_equal(read(text, MATRIX).values, values, err_msg=text)


def test_random_text_is_read_or_refused_cleanly(read):
    chance = random.Random(1)
    pieces = [*',,;\t  \n\n\n"#.-', "0", "1", "2.5", "NA", "sand", "clay", "silt", "x", "é", "1e999"]
    declarations = [VECTOR, MATRIX, EDGES, NODES, NAMES, SEEN, LEVEL, STEP, sized(), Expected("y", None)]
    for _ in range(600):
        text, expected = "".join(chance.choices(pieces, k=chance.randint(1, 16))), chance.choice(declarations)
        with contextlib.suppress(ModelError):
            assert expected.fits(read(text, expected, chance.choice(["", "", "0", "x", "0,1"])).values.shape)
