"""What legal models mean. Each lowered model is enumerated with NumPy, so no sampler takes part."""

import re
from itertools import product
from pathlib import Path

import generated
import numpy as np
import pytest
from oracle import Oracle

import isaxc
from isaxc.diagnostics import Source
from isaxc.frontend.lowering.lower import ModelFile
from isaxc.model.algebra import minus, op
from isaxc.model.evaluate import tabulate_fully
from isaxc.model.expr import Deviations, Energy, Index, Lookup, Match, Moment, Site, ordered
from isaxc.model.objects import Input

ROCK = "domain Rock = {sand, silt, clay}\nvar f[3] in Rock\ndata level[Rock] = [1, 2, 4]\n"
YEARS = "domain Year = range(2001, 2005)\ndata h[Year] = [1, 2, 4, 8]\n"
LINE = "spin s[4]\ndata w[4] = [1, 2, 4, 8]\n"
RING = "spin s[4] periodic\ndata w[4] = [1, 2, 4, 8]\n"
BITS = "bit x[4]\ndata w[4] = [1, 2, 4, 8]\n"


def lowered(text, **bindings):
    return ModelFile(Source("model", text), Path()).lower(bindings)


class Enumerated:
    """The score of every assignment, in row-major order of the sites' positions."""

    def __init__(self, model):
        self.model = model
        sizes = [v.domain.size for v in model.variables for _ in range(v.size)]
        states = np.array(list(product(*map(range, sizes))))
        self.row = Index("state", len(states))
        pieces = np.split(states, np.cumsum([v.size for v in model.variables])[:-1], axis=1)
        self.positions = dict(zip(model.variables, pieces, strict=True))
        self.scores = np.zeros(len(states))
        for term in model.terms:
            body = op("log", term.body) if term.hard else term.body
            values = self.table(op("where", term.mask, body, 0), (self.row, *term.axes))
            self.scores += values.reshape(len(states), -1).sum(axis=1)
        for seen in model.observations:
            agrees = (self.positions[seen.variable][:, seen.sites] == seen.positions).all(axis=1)
            self.scores[~agrees] = -np.inf

    def assignment(self, row):
        return {v.name: positions[row].reshape(v.shape) for v, positions in self.positions.items()}

    def report(self, report):
        values = self.table(report.value, report.axes)
        chosen = tabulate_fully(report.mask, report.axes) != 0
        return values if chosen.all() else values[chosen]

    def table(self, expr, axes):
        return tabulate_fully(self.fixed(expr), axes)

    def fixed(self, expr):
        if isinstance(expr, Deviations):
            return self.fixed(op("*", *(minus(part, Moment("expect", part)) for part in expr.parts)))
        """The expression, with every random part looked up by the number of the assignment."""
        axes = ordered(expr.free)
        match expr:
            case Site(variable, subscripts):
                numbers = variable.domain.numbers[self.positions[variable]].reshape(-1, *variable.shape)
                at = [op("%", self.fixed(k), n) for k, n in zip(subscripts, variable.shape, strict=True)]
                return Lookup(Input("site", numbers), (self.row, *at))
            case Energy():
                return Lookup(Input("energy", -self.scores), (self.row,))
            case Match((line,), _, body, automaton):
                positions = self.table(body, (line, self.row, *axes)).astype(int)
                state = np.full(positions.shape[1:], automaton.start)
                for step, position in enumerate(positions):
                    moves = automaton.moves[step % len(automaton.moves)]
                    state = np.where(state < 0, -1, moves[state, position])
                return Lookup(Input("match", (state >= 0) * automaton.accepting[state] * 1.0), (self.row, *axes))
            case Moment(name, body):
                legal = np.isfinite(self.scores)
                values = self.table(body, (*axes, self.row))[..., legal]
                weights = np.exp(self.model.beta * (self.scores[legal] - self.scores.max()))
                mean = np.average(values, -1, weights)
                spread = np.average((values - mean[..., None]) ** 2, -1, weights)
                return Lookup(Input(name, np.asarray(mean if name == "expect" else spread)), axes)
        return expr.map(self.fixed)


def assert_agrees_with_oracle(text):
    model, oracle = lowered(text), Oracle(text)
    found = Enumerated(model)
    rows = np.random.default_rng(0).permutation(len(found.scores))[:40]
    expected = [oracle.score(found.assignment(row)) for row in rows]
    np.testing.assert_allclose(found.scores[rows], expected, rtol=1e-12, atol=1e-12)
    return found, oracle


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", [generated.local_model, generated.wide_model, generated.constrained_model])
def test_generated_models(kind, seed):
    assert_agrees_with_oracle(kind(seed))


SAME = {
    # Lets
    "a let wraps with its variable, and its data with it": (
        RING + "let g[i] = w[i] * s[i] for i\nscore g[i+1] * s[i] for i",
        RING + "score w[(i+1) % 4] * s[i+1] * s[i] for i in range(4)",
    ),
    "a let of blocks wraps on a ring": (
        RING + "let b[i] = s[2*i] * s[2*i+1] for i in range(2)\nscore w[i] * b[i+1] for i in range(2)",
        RING + "score s[2] * s[3] + 2 * s[0] * s[1]",
    ),
    "a let of bonds is as long as they are": (
        LINE + "let b[i] = s[i] * s[i+1] for i\nscore b[i] * b[i+1] for i\nscore sum(b)",
        LINE + "score s[i] * s[i+2] for i\nedge 1 on s over grid",
    ),
    "a let needs no clause": (LINE + "let g[i] = w[i] * s[i]\nscore sum(g)", LINE + "field w on s"),
    "a let's brackets order its axes": (
        LINE + "let p[j, i] = w[i] * s[j] for i, j\nscore p[0, 3]",
        LINE + "score 8 * s[0]",
    ),
    "a let keeps the subscripts of its range": (
        LINE + "let d[i] = w[i] - w[i-1] for i\nscore d[i] * s[i] for i in range(1, 4)\nscore sum(d) * s[0]",
        LINE + "score s[1] + 2 * s[2] + 4 * s[3] + 7 * s[0]",
    ),
    "a filtered let has missing cells": (
        LINE + "let g[i] = 8 / w[i] for i if w[i] > 1\nscore g[i] * s[i] for i if known(g[i])",
        LINE + "score 4 * s[1] + 2 * s[2] + s[3]",
    ),
    "a let may read missing cells that no term reads": (
        LINE + "data y[4] = [1, NA, 3, NA]\nlet z[i] = 2 * y[i] for i\nscore z[i] * s[i] for i if known(z[i])",
        LINE + "score 2 * s[0] + 6 * s[2]",
    ),
    "a let's reduction does not capture an index": (
        LINE + "let c[j] = sum(s[i] * w[j] for i) for j\nscore c[i] * s[i] for i",
        LINE + "score sum(s) * sum(w * s)",
    ),
    "a let over some labels keeps their positions": (
        ROCK + "data v[3] = [1, 2, 4]\nlet g[k] = v[k] for k in {clay, silt}\nscore g[clay] * v[clay]",
        ROCK + "score 16",
    ),
    "a let of sites is a line": (
        "bit x[2, 2]\nlet d[i] = x[i, i] for i\nrequire d matches '1 0'",
        "bit x[2, 2]\nrequire x[0, 0] and not x[1, 1]",
    ),
    # Ranges
    "an offset from data narrows the range": (
        LINE + "data d[1] = [2]\nscore s[i] * s[i + d[0]] for i",
        LINE + "score s[0] * s[2] + s[1] * s[3]",
    ),
    "an offset may hold an outer index": (
        LINE + "score w[r] * sum(s[i] * s[i+r] for i) for r in range(2, 4)",
        LINE + "score 4 * (s[0] * s[2] + s[1] * s[3]) + 8 * s[0] * s[3]",
    ),
    "a range may run backwards": (
        LINE + "score w[i] * s[i] for i in range(3, 0, -2)",
        LINE + "score 8 * s[3] + 2 * s[1]",
    ),
    "a listed set may repeat": (LINE + "score s[i] for i in {1, 1}", LINE + "score 2 * s[1]"),
    "a slice may move with an index": (
        BITS + "require count(x[i:i+3]) <= 1 for i in range(2)",
        BITS + "require x[i] + x[i+1] + x[i+2] <= 1 for i",
    ),
    # Domains on axes
    "an index over years takes an offset": (
        YEARS + "spin s[Year]\nscore s[t] * s[t+1] for t\nscore h[t] * s[t] for t",
        LINE + "edge 1 on s over grid\nfield w on s",
    ),
    "years wrap on a periodic axis": (
        YEARS + "spin s[Year] periodic\nscore h[t] * s[t] * s[t+1] for t\nscore s[2006]",
        RING + "score w[t] * s[t] * s[t+1] for t\nscore s[1]",
    ),
    "a number stands for its position on a domain's axis": (
        "domain D = {5, -1, 2}\ndata h[D] = [1, 2, 4]\nvar a in D\nscore h[a] + h[-1] * (a == 2)",
        "var a in range(3)\nfield [1, 2, 6] on a",
    ),
    "a filter may skip what a domain lacks": (
        "domain D = {1, 3}\ndata h[D] = [5, 7]\nspin s[4]\nscore h[i] * s[i] for i in range(4) if i in D",
        LINE + "score 5 * s[1] + 7 * s[3]",
    ),
    # Labels
    "shared labels are compared by name": (
        "var a in {p, q, r}\nvar b in {r, p}\nscore a == b\nscore 2 * (r == b)",
        "var a in range(3)\nvar b in range(2)\nscore (a == 0 and b == 1) + (a == 2 and b == 0) + 2 * (b == 0)",
    ),
    "a choice of labels takes the other side's domain": (
        "domain A = {p, q}\nvar b in {r, q, p}\nbit c\nscore (p if c else r) == b",
        "var b in range(3)\nbit c\nscore b == 2 * c",
    ),
    "a label may share its name with an array or an index": (
        "var x[2] in {a, t}\ndata a[2] = [1, 2]\nscore a[t] * (a == x[t]) + 4 * (x[t] == t) for t",
        "bit x[2]\nscore (t + 1) * (1 - x[t]) + 4 * x[t] for t",
    ),
    "a label on another domain's axis goes by name": (
        ROCK + "data v[{clay, sand, silt}] = [4, 1, 2]\nscore v[f[t]] for t",
        ROCK + "field level on f",
    ),
    "known takes random subscripts": (
        ROCK + "data v[Rock] = [1, NA, 4]\nscore v[f[0]] if known(v[f[0]]) else 2",
        ROCK + "score level[f[0]]",
    ),
    # Lists
    "a list may hold names and missing cells": (
        LINE + "param J = 3\ndata y[4] = [J, NA, -J, 1]\nscore y[i] * s[i] for i if known(y[i])",
        LINE + "score 3 * s[0] - 3 * s[2] + s[3]",
    ),
    "a list may follow what is learned": (
        LINE + "learn J = 3\ndata y[4] = [J, NA, -J, 1]\nscore y[0] * s[0] + y[2] * s[2]",
        LINE + "score 3 * s[0] - 3 * s[2]",
    ),
    "lists stand for whole arrays": (
        BITS + "edge [1, 2] on x over [[0, 1, NA], [1, 2, 3]]\nrequire distinct([x[0], x[3]])",
        BITS + "score x[0] * x[1] + 2 * x[1] * x[2] * x[3]\nrequire x[0] != x[3]",
    ),
    "a list of labels is observed": (
        ROCK + "observe f = [clay, NA, sand]",
        ROCK + "require f[0] == clay and f[2] == sand",
    ),
    "numbers in an array observe labels by position": (
        ROCK + "data y[3] = [2, NA, 0]\nobserve f[0] = y[0]\nobserve f[1] = y[1]",
        ROCK + "require f[0] == clay",
    ),
    # Graphs
    "a variable may be called grid": ("spin grid[4]\nedge 1 on grid over grid", LINE + "score s[i] * s[i+1] for i"),
    "an edge list may name its nodes": (
        'data E[m, 2]: Node = [[b, a], [a, "c d"]]\nspin s[Node]\nedge [1, 2] on s over E\nscore s["c d"]',
        "spin s[3]\nscore s[0] * s[1] + 2 * s[1] * s[2] + s[2]",
    ),
    "numbered nodes go by first appearance": (
        "data E[m, 2]: Node = [[7, 0], [0, 1]]\nspin s[Node]\nedge [1, 2] on s over E\nscore s[7]",
        "spin s[3]\nscore s[0] * s[1] + 2 * s[1] * s[2] + s[0]",
    ),
    "a lone site is equal to itself": (LINE + "potts 2 on s[i] for i", LINE + "score 8"),
    # Patterns
    "a sign before a digit belongs to the number": (
        LINE + 'require s matches "+1+ -1*"',
        LINE + "require s[0] == 1\nrequire s[i] >= s[i+1] for i",
    ),
    "a repeat may be a parameter": (
        BITS + 'param n = 2\nrequire x matches "0* 1{n} 0*"',
        BITS + "require sum(x) == 2 and count(x[i] and x[i+1] for i) == 1",
    ),
    "values that a pattern leaves out move alike": (
        'var v[2] in range(5)\nscore v matches "[^3] . | 3 1"',
        "var v[2] in range(5)\nscore v[0] != 3 or v[1] == 1",
    ),
    # Expressions
    "precedence is Python's": (
        LINE + "score (-2**2 + 7 // 2 * 3 % 5 + 2**-1 - -7 % 3 + (1 < 2 < 2)) * s[0]",
        LINE + "score -1.5 * s[0]",
    ),
    "pi may be hidden": (
        "param pi = 3\ndata mean[2] = [1, 3]\nspin a\nscore pi * mean(mean) * a",
        "spin a\nscore 6 * a",
    ),
    "a long guard still guards": (
        LINE + f"score (i in {set(range(3, 99))} or s[i+1] == 1) for i in range(4)",
        LINE + "score 1 + count(s[i+1] == 1 for i)",
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_same_scores(name):
    found, expected = (Enumerated(lowered(text)).scores for text in SAME[name])
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "reports",
    [
        "report m = mean(s)\nreport v = (mean(s) - m)**2\nreport u = variance(m * s[0] + s[1]) / m",
        "report c = s[0] * s[r] for r in range(1, 4)\nreport d = c[1] - c[3]\nreport e = sum(c)",
        "report c = s[r] for r in {3, 1}\nreport d = c[3] - 2 * c[1]\nreport e = r * c[r] for r",
        "report c = s[i] * s[j] for i, j if i < j\nreport d = c[4]\nreport e = mean(c)",
        "report m = s[i] for i\nreport c = s[i] * s[j] - m[i] * m[j] for i, j\nreport top = max(m)",
        "report m = mean(s)\nreport a = abs(mean(s) - m)\nreport b = s[i] > m for i\nreport c = mean(abs(s - m))",
        "report m = mean(s)\nreport a = variance(max(s[0], m) * s[1])\nreport b = exp(a * s[2] + sum(s) * m)",
        "report m = mean(s)\nreport a = log(abs(sum(s) - 0.5) * abs(m))\nreport b = (s[0] - m)**11",
        "report m = mean(s)\nreport a = sqrt(mean((s - m)**2))\nreport b = variance(count(s[i] > m for i if i > 0))",
        "report m = mean(s)\nreport a = max(abs(s - m))\nreport b = all(s > m) or s[0] > 0\nreport c = sum(s - m)**2",
        "report m = mean(s)\ndata pay[2] = [3, 7]\nreport a = pay[s[0] > m]",
        "let m = expect(s[0])\nreport a = 1 if m > 0 else 2\nreport heat = beta**2 * variance(energy)",
    ],
)
def test_reports_that_use_reports(reports):
    text = "param beta = 0.2\n" + LINE + "field w / 3 on s\nedge -1 on s over grid\n" + reports
    found, oracle = assert_agrees_with_oracle(text)
    for report in found.model.reports:
        np.testing.assert_allclose(found.report(report), oracle.reports[report.name], rtol=1e-10)


def test_a_report_of_a_whole_array_keeps_its_domain():
    found = Enumerated(lowered("spin s[{1, 2}]\nscore s[1]\nreport m = s\nreport first = m[1]"))
    assert found.report(found.model.reports[1]) == pytest.approx(np.tanh(1))


@pytest.mark.parametrize("count", [2, 30])
def test_a_moving_range_of_one_length_is_an_axis_at_any_size(count):
    model = lowered(f"spin s[40]\nreport c = s[j] for i in range({count}), j in range(i, i + 2)")
    assert [axis.size for axis in model.reports[0].axes] == [count, 2]


@pytest.mark.parametrize(
    ("statements", "values"),
    [
        ("score J * w[i] * s[i] for i", {"J", "w"}),
        ("let g[i] = J * w[i] for i\nfield g on s", {"J", "w"}),
        ("report r = J * s[n]", {"J"}),
        ("score J * w[i] * s[i] for i if w[i] > 1", {"J"}),
        ("score n * s[i] for i in range(n)", set()),
        ("param m = n + 1\nscore n * J * s[m]", {"J"}),
        ("score J * (i < n and s[i+1] == 1) for i in range(4)", {"J"}),
        ("score J * s[0] if n > 1 else 0", {"J"}),
        ("require sum(w * s) <= J", set()),
        ("data h[4] = normal(0, J, 1)\nfield J * h on s", {"h"}),
        ("learn u = 1\nparam v = u * J\nscore v * s[0]", {"u", "J"}),
    ],
)
def test_only_what_is_used_as_a_value_is_tunable(statements, values):
    model = lowered("param J = 1\nparam n = 2\n" + LINE + statements)
    assert {item.name for item in model.tunable} == values


def test_generators_equal_numpy():
    text = "data a[2, 3] = normal(1, 2, 3)\ndata b[2] = uniform(1, 2, 4)\ndata c[5] = choice([-1, 1], 5)\n"
    a, b, c = (item.values for item in lowered(text + "spin s\nscore (sum(a) + sum(b) + sum(c)) * s").tunable)
    np.testing.assert_array_equal(a, np.random.default_rng(3).normal(1, 2, (2, 3)))
    np.testing.assert_array_equal(b, np.random.default_rng(4).uniform(1, 2, 2))
    np.testing.assert_array_equal(c, np.random.default_rng(5).choice([-1, 1], 5))


def test_beta_is_1_unless_it_is_given_a_value():
    assert [lowered(text + " spin a").beta for text in ("", "param beta", "param beta = 0")] == [1, 1, 0]


def test_text_from_windows():
    assert isaxc.loads("\ufeffspin a # note\r\nscore a\r\n").warnings == ()


def test_the_models_of_the_manual_compile():
    manual = (Path(__file__).parents[2] / "docs/language.md").read_text("utf-8")
    blocks = re.findall(r"```isx\n(.*?)```", manual, re.DOTALL)
    assert len(blocks) >= 5
    for text in blocks:
        model = isaxc.loads(text)
        model.compilations(model.file.task, {})[0]("cpu")
        assert model.warnings == ()
