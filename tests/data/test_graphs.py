"""Bindings from networkx, SciPy and pandas, and axes whose domain is numbers."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import isaxc

CUT = "data E[m, 2]: Node\ndata w[m]\nbit x[Node]\npotts -w on x over E"
NUMBERED = "data E[m, 2]: int\ndata w[m]\nbit x[4]\npotts -w on x over E"
FIELD = "data E[m, 2]: Node = [[30, 10], [10, 20]]\ndata h[Node]\nbit x[Node]\nfield h on x\npotts 0 on x over E"


def bound(declaration, value):
    """The array that a declaration makes of a value."""
    name = declaration.split("data ")[-1].split("[")[0]
    model = isaxc.loads(f"{declaration}\nbit x\nscore x * sum({name})", **{name: value}).file.lower({name: value})
    return model.tunable[-1].values.tolist()


def triangle(names, kind=nx.Graph):
    graph = kind()
    graph.add_node(names[3])  # isolated
    graph.add_weighted_edges_from([(names[0], names[1], 1.5), (names[1], names[2], -2), (names[2], names[0], 0.25)])
    return graph


TRIANGLE_Z = 2 * 2 * (np.exp(0.25) + np.exp(-1.5) + np.exp(2) + np.exp(-0.25))


@pytest.mark.parametrize(
    "names", [["Oslo", "NA", "", "alone"], [7, -5, 30, 2], [(0, 0), (0, 1), (1, 0), (1, 1)], [2**60, 2**60 + 1, 1, "a"]]
)
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph])
def test_a_graph_keeps_its_names_weights_and_isolated_nodes(names, kind):
    graph = triangle(names, kind)
    result = isaxc.loads(CUT, E=graph, w=graph).infer()
    assert result.log_z.value == pytest.approx(np.log(TRIANGLE_Z))
    members = result.variables["x"].axis_domains[0].members
    assert members == tuple(graph if all(isinstance(name, int) for name in names) else map(str, graph))


def test_numbered_nodes_are_site_numbers():
    graph = triangle([3, 0, 2, 1])
    assert isaxc.loads(NUMBERED, E=graph, w=graph).infer().log_z.value == pytest.approx(np.log(TRIANGLE_Z))
    assert bound("data E[m, 3]", graph) == [[3, 0, 1.5], [3, 2, 0.25], [0, 2, -2]]
    assert bound("data J[n, n]", graph) == nx.to_numpy_array(graph, range(4)).tolist()
    assert bound("data E[m, 2]", graph.edges) == [[3, 0], [3, 2], [0, 2]]
    assert bound("data E[m, 3]", graph.edges(data="weight")) == bound("data E[m, 3]", graph)


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiGraph])
def test_a_matrix_follows_its_axis(kind):
    graph = kind([("a", "b"), ("b", "c"), ("b", "a"), ("c", "c")])
    assert bound("domain N = {c, a, b} data J[N, N]", graph) == nx.to_numpy_array(graph, list("cab")).tolist()


def test_an_attribute_goes_to_the_array_of_its_name():
    graph = nx.Graph([("b", "a", {"cost": 4, "weight": 9}), ("a", "c", {"cost": 5})])
    nx.set_node_attributes(graph, {"a": 1, "b": 2, "c": 3}, "h")
    assert bound("data cost[m]", graph) == [4, 5]
    assert bound("data w[m]", graph) == [9, 1]
    assert bound("domain N = {c, a, b} data h[N]", graph) == [3, 1, 2]


def test_weights_that_are_not_read_are_pointed_out():
    with pytest.warns(UserWarning, match="has weights"):
        model = isaxc.loads(CUT.replace("w[m]", "w[m] = 1"), E=triangle("abcd"))
    assert "has weights" in model.warnings[0].message
    assert not model.bind(w=[1, 2, 3]).warnings
    assert not isaxc.loads(CUT.replace("w[m]", "w[m] = 1"), E=nx.path_graph(3)).warnings


@pytest.mark.parametrize("form", [sparse.coo_array, sparse.csr_matrix, sparse.csc_array, sparse.dok_array])
@pytest.mark.parametrize("part", [np.asarray, np.triu, np.tril])
def test_a_sparse_matrix_gives_each_edge_once(form, part):
    matrix = form(part(nx.to_numpy_array(triangle([0, 1, 2, 3]), range(4))))
    for text in (CUT, NUMBERED):
        assert isaxc.loads(text, E=matrix, w=matrix).infer().log_z.value == pytest.approx(np.log(TRIANGLE_Z))
    assert bound("data J[n, n]", matrix) == matrix.toarray().tolist()


def test_repeated_and_zero_entries_are_what_scipy_takes_them_for():
    matrix = sparse.coo_array(([1, 2, 0, 5], ([0, 0, 1, 3], [1, 1, 2, 3])), shape=(4, 4))
    assert bound("data E[m, 3]", matrix) == [[0, 1, 3], [3, 3, 5]]
    assert matrix.nnz == 4


def test_a_large_sparse_matrix_is_never_made_dense():
    assert bound("data w[m]", sparse.coo_array(([2.5], ([3], [10**6])), shape=(10**7, 10**7))) == [2.5]


@pytest.mark.parametrize(
    ("declaration", "value", "words"),
    [
        ("data E[m, 2]: int", nx.path_graph("ab"), "make a domain of them"),
        ("domain N = {a, b} data E[m, 2]: N", triangle("abab"[:3] + "z"), "`z` is not a label"),
        ("data E[m, 3]: N", nx.path_graph(2), "bind it to its edges"),
        ("data E[m, 2]: N", nx.Graph([(1, "1")]), "print alike"),
        ("domain N = {a, b} data E[N]", nx.path_graph("ab"), "no attribute `E`"),
        ("domain N = {a, b} data E[N, N]", nx.path_graph("ac"), "differ in `b`, `c`"),
        ("data E[m]", nx.Graph([(0, 1, {"weight": "heavy"})]), "`heavy` is not a number"),
        ("data E[m, 3]", sparse.eye_array(3), "both as it stands and as a list"),
        ("domain N = {4, 5} data E[N]", {4: 1, 6: 2}, "needs the keys `4`, `5`"),
    ],
)
def test_what_does_not_fit_is_refused(declaration, value, words):
    with pytest.raises(isaxc.ModelError, match=words):
        isaxc.loads(f"{declaration} bit x", E=value)


def in_file(name, text):
    Path(name.partition(":")[0]).write_text(text)
    return name


@pytest.mark.parametrize(
    "make",
    [
        lambda: {10: 1, 20: 2, 30: 3},
        lambda: [3, 1, 2],
        lambda: pytest.importorskip("pandas").Series([1, 2, 3], [10, 20, 30]),
        lambda: in_file("h.csv:h", "node,h\n10,1\n20,2\n30,3\n"),
        lambda: in_file("h.csv", "node;h\n10;1\n20;2,0\n30;3\n"),
        lambda: in_file("h.json", '{"10": 1, "20": 2, "30": 3}'),
    ],
)
def test_values_follow_numbered_nodes_by_id(make):
    marginals = isaxc.loads(FIELD, h=make()).infer().marginals["x"]
    assert np.log(marginals[:, 1] / marginals[:, 0]) == pytest.approx([3, 1, 2])


def test_pandas_categories_and_gaps():
    pd = pytest.importorskip("pandas")
    text = "domain Rock = {sand, clay} data seen[d]: Rock var f[d] in Rock observe f = seen"
    column = pd.Series(["clay", None, "sand"])
    for seen in (column, column.astype("category"), column.astype("string"), pd.Categorical(column), pd.Index(column)):
        assert isaxc.loads(text, seen=seen).infer().marginals["f"].tolist() == [[0, 1], [0.5, 0.5], [1, 0]]
    frame = nx.to_pandas_edgelist(triangle("abcd")).astype({"source": "category", "weight": "Float64"})
    result = isaxc.loads(CUT, E=frame[["source", "target"]], w=frame.weight).infer()
    assert result.log_z.value == pytest.approx(np.log(TRIANGLE_Z / 2))
    assert bound("data y[n]", pd.Series([True, False], dtype="boolean")) == [1, 0]
    assert bound("data y[n]", pd.Series([5, 7]).astype("category")) == [5, 7]
    assert bound("data y[n]", {1: 5, 0: 7}) == [7, 5]


def test_the_python_of_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text("utf-8")
    names = {}
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), names)
    assert names["result"].exact
