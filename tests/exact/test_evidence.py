"""New evidence on one plan, and tables learned from cases, against enumeration and closed forms."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.special import logsumexp

import isaxc


class Drawn:
    """A random network with zeros in its tables, and its joint table."""

    def __init__(self, seed, count=9, zeros=0.15):
        self.random = random = np.random.default_rng(seed)
        self.sizes = random.integers(2, 5, count)
        self.scopes = [[*random.permutation(node)[:4].tolist(), node] for node in range(count)]
        self.tables = []
        for scope in self.scopes:
            table = random.gamma(1, size=self.sizes[scope]) * (random.random(self.sizes[scope]) > zeros)
            table[..., 0] += 0.01
            self.tables.append(table / table.sum(axis=-1, keepdims=True))
        self.model = network(self.scopes, self.tables)

    def joint(self, row, tables=None):
        """Under the evidence of a row, in which -1 leaves a node free."""
        parts = [part for pair in zip(tables or self.tables, self.scopes, strict=True) for part in pair]
        for node, (size, seen) in enumerate(zip(self.sizes, row, strict=True)):
            parts += [(np.arange(size) == seen) | (seen < 0), [node]]
        return np.einsum(*parts, list(range(len(row))))

    def rows(self, count, missing):
        joint = self.joint([-1] * len(self.sizes))
        rows = np.transpose(np.unravel_index(self.random.choice(joint.size, count, p=joint.ravel()), joint.shape))
        return np.where(self.random.random(rows.shape) < missing, -1, rows)


def network(scopes, tables):
    text = ""
    for node, (scope, table) in enumerate(zip(scopes, tables, strict=True)):
        states = ", ".join(f"s{k}" for k in range(table.shape[-1]))
        text += f"variable n{node} {{ type discrete [ {table.shape[-1]} ] {{ {states} }}; }}\n"
        numbers = " ".join(map(repr, np.moveaxis(table, -1, 0).ravel().tolist()))
        text += f"probability ( {' '.join(f'n{k}' for k in [node, *scope[:-1]])} ) {{ table {numbers}; }}\n"
    Path("drawn.bif").write_text(text)
    return isaxc.load("drawn.bif")


def evidence(row):
    return {f"n{node}": f"s{seen}" for node, seen in enumerate(row) if seen >= 0}


def as_file(rows):
    lines = [",".join(f"s{seen}" if seen >= 0 else "NA" for seen in row) for row in rows]
    Path("cases.csv").write_text("\n".join([",".join(f"n{k}" for k in range(len(rows[0]))), *lines]))
    return "cases.csv"


def assert_answers(result, joint):
    assert result.log_z.value == pytest.approx(np.log(joint.sum()), abs=1e-11)
    for node in range(joint.ndim):
        expected = np.einsum(joint, range(joint.ndim), [node]) / joint.sum()
        assert result.marginals[f"n{node}"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.usefixtures("checking_bounds")
@pytest.mark.parametrize("seed", range(3))
def test_queries_and_cases_match_enumeration(seed, monkeypatch):
    drawn = Drawn(seed)
    rows = np.vstack([drawn.rows(3, missing) for missing in (1, 0.8, 0.4, 0)])
    monkeypatch.setattr("isaxc.api.compile_model", None)  # so that no query can be planned on its own
    monkeypatch.setattr("isaxc.runtime.exact.buckets.LEAST_SHARED", 1)
    monkeypatch.setattr("isaxc.runtime.exact.buckets.MOST_PER_CALL", 5)
    monkeypatch.setattr("isaxc.runtime.exact.buckets.LONGEST_RUN", 8)
    cases, likeliest = drawn.model.infer(examples=as_file(rows)), drawn.model.optimize(examples="cases.csv")
    for number, row in enumerate(rows):
        joint = drawn.joint(row)
        assert_answers(drawn.model.infer(observe=evidence(row)), joint)
        assert_answers(cases.example(number), joint)
        for best in drawn.model.optimize(observe=evidence(row)).best, likeliest.example(number).best:
            assert best.objective == pytest.approx(np.log(joint.max()))
            assert joint[tuple(best.state.values())] == pytest.approx(joint.max())
        weights = drawn.random.random(drawn.sizes[-1])
        assert_answers(drawn.model.infer(observe=evidence(row), likelihood={"n8": weights}), joint * weights)


def test_evidence_that_would_underflow_is_weighed_in_logarithms():
    """Half of the children favour each state of the root by 10^400 in all, and a copy of it settles nothing."""
    scopes = [[0], [0, 1], *([k % 2, k + 2] for k in range(400))]
    sharp = np.array([[0.99, 0.01], [0.01, 0.99]])
    model = network(scopes, [np.array([0.3, 0.7]), np.eye(2), *[sharp] * 400])
    result = model.infer(observe={f"n{k + 2}": f"s{k % 2}" for k in range(400)})
    assert result.marginals["n1"] == pytest.approx([0.3, 0.7])
    assert result.log_z.value == pytest.approx(200 * np.log(0.99 * 0.01))


def test_impossible_evidence_names_only_what_conflicts():
    half = np.full((2, 2), 0.5)
    model = network([[0], [0, 1], [1, 2], [0, 3], [2, 4]], [half[0], np.eye(2), np.eye(2), half, half])
    with pytest.raises(isaxc.ModelError, match="probability 0") as raised:
        model.infer(observe=evidence([0, -1, 1, 1, 0]))
    assert {each.span.text for each in raised.value.diagnostics} == {"observe n0", "observe n2"}
    assert model.infer(observe=evidence([0, -1, 0, -1, -1])).log_z.value == pytest.approx(np.log(0.5))


def test_a_model_in_the_language_keeps_its_beta_rules_and_observations():
    model = isaxc.loads("""
        param beta = 0.7
        var x[4] in {-1, 0, 2}
        score x[i] * x[(i + 1) % 4] + 0.3 * i * x[i] for i
        score 1.5
        require x[0] + x[1] + x[2] != 0
        observe x[3] = 2
    """)
    states = np.array([each for each in product([-1, 0, 2], repeat=4) if sum(each[:3]) and each[3] == 2])
    scores = (states * np.roll(states, 1, axis=1) + 0.3 * np.arange(4) * states).sum(axis=1) + 1.5
    for site, value in (0, -1), (2, 0):
        own, result = states[:, site] == value, model.infer(observe={f"x[{site}]": value})
        assert result.log_z.value == pytest.approx(log_z := logsumexp(0.7 * scores[own]))
        assert result.marginals["x"][1, 2] == pytest.approx(np.exp(0.7 * scores[own] - log_z) @ (states[own, 1] == 2))
        assert model.optimize(observe={f"x[{site}]": value}).best.objective == pytest.approx(scores[own].max())
    with pytest.raises(isaxc.ModelError, match="two different values"):
        model.infer(observe={"x[3]": 0})


@pytest.mark.parametrize("report", ["", "report total = sum(x)  report spread = variance(max(x))"])
def test_automata_and_reports_keep_one_contraction(report, monkeypatch):
    singles = "".join(f"bit b{k}  score 0.1 * {k} * b{k} * x[{k}] " for k in range(12))
    model = isaxc.loads(f"""
        var x[30] in range(3)  {singles}
        score 0.2 * x[i] * x[i + 1] for i
        require count(x[i] == 2 for i) <= 4  {report}
    """)
    queries = [{"x[3]": 2, "b7": 1}, {"x[0]": 0, "x[29]": 1, "b2": 0}]
    planned = [model.bind().infer(observe=each) for each in queries]
    model.infer(observe={"b0": 1})
    monkeypatch.setattr("isaxc.api.compile_model", None)
    for each, expected in zip(queries, planned, strict=True):
        result = model.infer(observe=each)
        assert result.log_z.value == pytest.approx(expected.log_z.value)
        for name, shares in expected.marginals.items():
            assert result.marginals[name] == pytest.approx(shares)
        for name, estimate in expected.reports.items():
            assert result.reports[name].value == pytest.approx(estimate.value)


def em_step(drawn, rows, tables, prior=0.0):
    posteriors = sum((joint := drawn.joint(row, tables)) / joint.sum() for row in rows)
    counts = [np.einsum(posteriors, range(posteriors.ndim), scope) + prior for scope in drawn.scopes]
    sums = [each.sum(axis=-1, keepdims=True) for each in counts]
    return [
        np.divide(*pair, out=old.copy(), where=pair[1] > 0) for *pair, old in zip(counts, sums, tables, strict=True)
    ]


@pytest.mark.parametrize(("missing", "prior"), [(0, 0), (0, 0.5), (0.3, 0), (0.3, 2)])
def test_each_step_is_that_of_brute_force_em(missing, prior):
    drawn = Drawn(5, count=5, zeros=0)
    rows, tables = drawn.rows(60, missing), drawn.tables
    fitted = drawn.model.fit(examples=as_file(rows), prior=prior, steps=3)
    for _ in range(3):
        tables = em_step(drawn, rows, tables, prior)
    for node, table in enumerate(tables):
        assert fitted.learned[f"n{node}"] == pytest.approx(table, abs=1e-12)
    logs = [np.log(drawn.joint(row, tables).sum()) for row in rows]
    assert fitted.trace["log_probability"][-1] == pytest.approx(np.mean(logs))


@pytest.mark.usefixtures("unoptimised")
def test_a_network_in_the_language_makes_the_same_steps():
    drawn = Drawn(5, count=4, zeros=0)
    text = "".join(f"var n{k} in range({size})\n" for k, size in enumerate(drawn.sizes))
    for k, (scope, table) in enumerate(zip(drawn.scopes, drawn.tables, strict=True)):
        text += f"learn T{k}{list(table.shape)}: simplex = {table.tolist()}\n"
        text += f"factor T{k}[{', '.join(f'n{node}' for node in scope)}]\n"
    rows = drawn.rows(80, np.array([0.3, 0, 0.3, 0.3]))
    examples = {f"n{k}": np.where(column < 0, np.nan, column) for k, column in enumerate(rows.T)}
    fitted = isaxc.loads(text).fit(examples=examples, steps=2)
    for k, table in enumerate(em_step(drawn, rows, em_step(drawn, rows, drawn.tables))):
        assert fitted.learned[f"T{k}"] == pytest.approx(table, abs=1e-9)


def test_a_fit_ends_at_a_fixed_point_whose_tables_can_be_bound(run_cli):
    drawn = Drawn(6, count=4)
    rows = drawn.rows(200, 0.3)
    assert run_cli("fit", "drawn.bif", "--examples", as_file(rows), "--prior", 1, "-o", "fit")[0] == 0
    learned = isaxc.read("fit").learned
    tables = [learned[f"n{node}"] for node in range(4)]
    for again, table in zip(em_step(drawn, rows, tables, 1), tables, strict=True):
        assert again == pytest.approx(table, abs=1e-4)
    assert_answers(drawn.model.bind(**learned).infer(observe=evidence(rows[0])), drawn.joint(rows[0], tables))
    assert run_cli("drawn.bif", "--data", "fit/fitted.npz", "-o", "run")[0] == 0
    for result in isaxc.read("run"), isaxc.load("fit/fitted.bif").infer():
        assert_answers(result, drawn.joint([-1] * 4, tables))


def test_a_start_that_is_symmetric_or_impossible_does_not_hold_em():
    half, rows = np.full((2, 2), 0.5), [[-1, 0, 0, 0]] * 3 + [[-1, 1, 1, 1]]
    best = 0.75 * np.log(0.75) + 0.25 * np.log(0.25)
    for last in half, np.array([[1.0, 0], [1, 0]]):
        fitted = network([[0], [0, 1], [0, 2], [0, 3]], [half[0], half, half, last]).fit(examples=as_file(rows))
        assert fitted.converged and fitted.trace["log_probability"][-1] == pytest.approx(best)


def test_a_weight_counts_as_repeats():
    drawn = Drawn(7, count=4, zeros=0)
    rows, weights = drawn.rows(20, 0.3), np.arange(20) % 3
    weighted = drawn.model.fit(examples=as_file(rows), weights=weights, steps=1).learned
    assert weighted["n3"] == pytest.approx(em_step(drawn, np.repeat(rows, weights, axis=0), drawn.tables)[3])


def test_mistakes_in_learning_and_binding_are_named():
    model = Drawn(8, count=2).model
    for message, mistake in {
        "learned from cases": model.fit,
        "no `l2`": lambda: model.fit(examples={"n0": [0, 1]}, l2=1),
        "would replace its table": lambda: model.bind(n0="s1"),
        "adds up to": lambda: model.bind(n0=np.ones(model.file.nodes[0].domain.size)),
        "network file": lambda: isaxc.loads("learn h = 0  bit x  score h * x").fit(prior=1),
    }.items():
        with pytest.raises(isaxc.ModelError, match=message):
            mistake()
