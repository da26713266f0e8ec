"""Bayesian networks in each format, soft evidence and tables of cases, against enumeration of the joint table."""

import json
import runpy
from pathlib import Path
from xml.sax.saxutils import escape

import jax
import numpy as np
import pandas as pd
import pytest

import isaxc
from isaxc.frontend.importers.networks.bif import bif_text

pytestmark = pytest.mark.usefixtures("unoptimised")

STATES = {
    "edge": ["TRUE", "FALSE"],
    "beta": ["<5", "5-12", "12+"],
    "Dose": ["2", "1"],
    "x": ["Asy/Patch", "NA", "for"],
    "energy": ["no", "yes"],
}
PARENTS = {"edge": [], "beta": ["edge"], "Dose": [], "x": ["Dose", "beta"], "energy": ["x", "edge", "Dose"]}
AXES = dict(zip(STATES, "abcde", strict=True))
RANDOM = np.random.default_rng(0)
TABLES = {
    name: RANDOM.dirichlet(np.ones(len(STATES[name])), [len(STATES[parent]) for parent in parents])
    for name, parents in PARENTS.items()
}
JOINT = np.einsum(",".join("".join(map(AXES.get, [*PARENTS[n], n])) for n in STATES) + "->abcde", *TABLES.values())
SMALL = """network small {}
variable a { type discrete [ 2 ] { yes, no }; }
variable b { type discrete [ 2 ] { yes, no }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b | a ) {
  (yes) 0.5, 0.5;
  (no) 0.1, 0.9;
}
"""


def spaced(numbers, joint=" "):
    return joint.join(map(str, np.ravel(numbers).tolist()))


def quoted(words):
    return " ".join(f'"{word}"' for word in words)


def bif():
    text = "network unknown {\n}\n"
    for name, states in STATES.items():
        text += f"variable {name} {{\n  type discrete [ {len(states)} ] {{ {', '.join(states)} }};\n}}\n"
    for name, parents in PARENTS.items():
        text += f"probability ( {name}{' | ' * bool(parents)}{', '.join(parents)} ) {{\n"
        for row in reversed(list(np.ndindex(TABLES[name].shape[:-1]))):
            states = ", ".join(STATES[parent][k] for parent, k in zip(parents, row, strict=True))
            text += f"  {f'({states})' if parents else 'table'} {spaced(TABLES[name][row], ', ')};\n"
        text += "}\n"
    return text


def javabayes():
    text = '// by hand\nnetwork "a; b" { property "see http://x {y}" ; }\n'
    for name, parents in PARENTS.items():
        text += f'variable "{name}" {{ /* a node */ type discrete[{len(STATES[name])}] {{ {quoted(STATES[name])} }};\n'
        text += "property position = (1, 2) ; }\n"
        text += f"probability ({quoted([name, *parents])}) {{ table {spaced(np.moveaxis(TABLES[name], -1, 0))} ; }}\n"
    return text


def net():
    text = 'net\n{\n node_size = (80 40);\n HR_Desc = "100% \\"sure\\"; {\nutility x";\n}\n'
    text += "".join(f'node {name}\n{{ label = ""; states = ({quoted(states)}); }}\n' for name, states in STATES.items())
    for name, parents in PARENTS.items():
        rows = str((7 * TABLES[name]).tolist()).translate(str.maketrans("[],", "() ")).replace(")", ") % a row\n")
        text += f"potential ({name} | {' '.join(parents)})\n{{ data = {rows}; }}\n"
    return text


def xmlbif():
    text = '<?xml version="1.0" encoding="US-ASCII"?>\n<BIF VERSION="0.3"><NETWORK><NAME>a</NAME>\n'
    for name, parents in PARENTS.items():
        outcomes = "".join(f"<OUTCOME>{escape(state)}</OUTCOME>" for state in STATES[name])
        given = "".join(f"<GIVEN> {parent} </GIVEN>" for parent in parents)
        text += f'<VARIABLE TYPE="nature"><NAME>{name}</NAME>{outcomes}</VARIABLE>\n'
        text += f"<DEFINITION><FOR>{name}</FOR>{given}<TABLE>{spaced(TABLES[name])}</TABLE></DEFINITION>\n"
    return text + "</NETWORK></BIF>"


def load(name, text):
    Path(name).write_text(text)
    return isaxc.load(name)


def weighted(**evidence):
    """The joint table under evidence, which is a state or a weight for each state."""
    joint = JOINT
    for name, seen in evidence.items():
        weights = np.array(STATES[name]) == seen if isinstance(seen, str) else seen
        joint = np.einsum(f"abcde,{AXES[name]}->abcde", joint, weights)
    return joint


def assert_answers(result, joint, example=()):
    assert np.asarray(result.log_z.value)[example] == pytest.approx(np.log(joint.sum()), abs=1e-9)
    for name, axis in AXES.items():
        assert result.marginals[name][example] == pytest.approx(np.einsum(f"abcde->{axis}", joint) / joint.sum())


@pytest.mark.parametrize(
    ("name", "write"), [("a.bif", bif), ("a.bif", javabayes), ("a.net", net), ("a.xml", xmlbif), ("a.bif", xmlbif)]
)
def test_each_format_gives_the_same_network(name, write):
    model = load(name, write())
    assert_answers(model.infer(), JOINT)
    result = model.infer(observe={"beta": "12+", "Dose": "1" if write is net else 1, "energy": "no"})
    assert_answers(result, weighted(beta="12+", Dose="1", energy="no"))
    assert result.variables["x"].domain.members == tuple(STATES["x"])


def test_a_written_network_reads_back():
    assert_answers(
        load("b.bif", bif_text(load("a.bif", bif()).file.tables)).infer(observe={"x": "NA"}), weighted(x="NA")
    )


def test_a_number_never_means_the_opposite_state():
    model = load("a.bif", bif())
    assert_answers(model.infer(observe={"edge": True, "energy": 1}), weighted(edge="TRUE", energy="yes"))
    with pytest.raises(isaxc.ModelError, match="could mean two states"):
        model.infer(observe={"edge": 1})


def test_the_command_line_takes_hard_and_soft_evidence(run_cli):
    Path("a.bif").write_text(bif())
    flags = ["--observe", "edge=TRUE", "--observe", "beta=<5", "--likelihood", "x=[0.2,0,3]"]
    code, output, _ = run_cli("a.bif", *flags, "-o", "run")
    assert code == 0 and "Asy/Patch" in output
    assert_answers(isaxc.read("run"), joint := weighted(edge="TRUE", beta="<5", x=[0.2, 0, 3]))
    best = json.loads(run_cli("optimize", "a.bif", *flags, "--json")[1])["results"][0]["best"]
    assert best["objective"] == pytest.approx(np.log(joint.max()))


def test_names_stay_text_in_the_program_and_the_folder(run_cli):
    name = "../a\"'[0]\\ {b}"
    Path("a.xml").write_text(xmlbif().replace(">x<", f">{name}<").replace("> x <", f">{name}<"))
    assert run_cli("a.xml", "--observe", f"{name}=for", "--draws", "2", "-o", "run")[0] == 0
    assert isaxc.read("run").marginals[name].tolist() == [0, 0, 1]
    with jax.enable_x64(True):
        assert runpy.run_path("run/program.py")["main"]()


def test_soft_evidence_serves_any_model_and_goes_by_label():
    model = load("a.bif", bif())
    assert_answers(model.infer(likelihood={"Dose": {1: 0.5, 2: 2}}), weighted(Dose=[2, 0.5]))
    spins = isaxc.loads('spin s[2]  run infer(likelihood="s=[[1, 3], [0, 1]]")')
    assert spins.run().marginals["s"] == pytest.approx(np.array([[0.25, 0.75], [0, 1]]))
    for weights in ([1, -1], [0, 0], [1, 2, 3], {"maybe": 1, "yes": 1}):
        with pytest.raises(isaxc.ModelError, match="likelihood"):
            model.infer(likelihood={"energy": weights})


CASES = {"Energy": ["yes", None, "no", None], "edge": [True, False, None, None], "Dose": [1, None, 2, None]}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("c.csv", lambda frame: frame.to_csv("c.csv")),
        ("c.csv", lambda frame: frame.to_csv("c.csv", index=False, sep=";", na_rep="NA")),
        ("c.csv", lambda frame: frame.to_csv("c.csv", index_label=False)),
        ("c.csv:energy,edge,Dose", lambda frame: frame.assign(note="ill").to_csv("c.csv", index=False)),
        ("c.xlsx", lambda frame: frame.to_excel("c.xlsx", index_label="id", startrow=2)),
        ("c.parquet", lambda frame: frame.to_parquet("c.parquet")),
    ],
)
def test_a_table_of_cases_binds_its_columns_by_name(name, save):
    save(pd.DataFrame(CASES).convert_dtypes())
    result = load("a.bif", bif()).infer(examples=name, likelihood={"x": [1, 2, 3]})
    for row, seen in enumerate([{"energy": "yes", "edge": "TRUE", "Dose": "1"}, {"edge": "FALSE"},
                                {"energy": "no", "Dose": "2"}, {}]):  # fmt: skip
        assert_answers(result, weighted(x=[1, 2, 3], **seen), row)


def test_a_table_of_cases_serves_any_model():
    Path("c.csv").write_text("Cases of May\n\nwet;h\nyes;0,5\nno;1\nNA;2\n")
    text = 'param h  var wet in {no, yes}  score h * (wet == yes)  run infer(examples="c.csv")'
    result = isaxc.loads(text).run()
    assert result.log_z.value == pytest.approx([0.5, 0, np.logaddexp(0, 2)]) and "h" not in result.params


def test_fasta_gives_examples_of_unequal_length():
    Path("a.fasta").write_text(">one\nACn\n>two\nc\n")
    model = isaxc.loads("param n  var f[n] in {A, C}  field log([0.25, 0.75]) on f")
    assert model.infer(examples="f=a.fasta").log_z.value == pytest.approx(np.log([0.25 * 0.75, 0.75]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("edge,Doze\nTRUE,1\n", "did you mean `Dose`"),
        ("TRUE,1\n", "no header"),
        ("edge,Dose\n1,1\n0,2\n", "could mean two states"),
        ("edge,Dose\nTRUE,1\n,\n,\n", "spacers"),
        ("edge,Edge\nTRUE,TRUE\n", "ambiguous"),
        ("edge,,Dose\nTRUE,no,1\n", "no heading over column 2"),
        ("edge,beta\nTRUE,<5\nTRUE,<6\n", "row 3, column beta: `<6` is not a label"),
    ],
)
def test_a_table_of_cases_is_checked(text, words):
    Path("c.csv").write_text(text)
    with pytest.raises(isaxc.ModelError, match=words):
        load("a.bif", bif()).infer(examples=Path("c.csv"))


def test_rounded_rows_are_scaled_and_a_default_fills_the_rest():
    model = load("a.bif", SMALL.replace("0.25, 0.75", "0.33, 0.66").replace("(no)", "default"))
    assert model.infer().marginals["b"][0] == pytest.approx(0.5 / 3 + 0.2 / 3)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("0.1, 0.9", "0.1, 0.5", 5, "adds up to 0.6"),
        ("0.1, 0.9", "0,1, 0,9", 7, "4 entries"),
        ("0.1, 0.9", "-0.1, 1.1", 7, "`-0.1` is not a probability"),
        ("  (no) 0.1, 0.9;\n", "", 5, "no row (no)"),
        ("(no)", "(yes)", 7, "given twice"),
        ("(no)", "(maybe)", 7, "a state of `a`"),
        ("b | a", "b | c", 5, "no node `c`"),
        ("0.9;\n}\n", "0.", 5, "cut short"),
        ("0.5;", "0.5", 6, "semicolons"),
        ("( a ) { table", "( a | b ) { default", 2, "a -> b -> a"),
        ("probability ( a ) { table 0.25, 0.75; }", "", 2, "`a` has no table"),
        ("variable b", "variable a", 3, "declared twice"),
        ("[ 2 ]", "[ 3 ]", 2, "promises 3 states"),
    ],
)
def test_a_broken_network_is_blamed_on_its_line(old, new, line, words):
    with pytest.raises(isaxc.ModelError) as caught:
        load("a.bif", SMALL.replace(old, new))
    assert str(caught.value).startswith(f"a.bif:{line}:") and words in str(caught.value)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.net", net() + "continuous node t { }", "`continuous` blocks are not read"),
        ("a.net", net().replace("data =", "model_data =", 1), "has no `data`"),
        ("a.xml", xmlbif().replace("nature", "decision", 1), "decision node"),
        ("a.xml", xmlbif()[:-9], "not valid XML"),
        ("a.txt", net(), "--format net"),
    ],
    ids=range(5),
)
def test_what_is_no_plain_network_is_named(name, text, words):
    with pytest.raises(isaxc.ModelError, match=words):
        load(name, text)
