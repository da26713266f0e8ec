"""Elimination over GF(2), against the oracle and against a plain Gaussian elimination."""

import math
import runpy
from itertools import product

import numpy as np
import pytest
from oracle import Oracle

import isaxc
from isaxc.diagnostics import InferenceError, ModelError
from isaxc.kernels.parity import solutions
from isaxc.runtime.parity import eliminator

pytestmark = pytest.mark.usefixtures("unoptimised")


def spellings(width):
    """Ways to say that the sites C[c, :] have the parity b[c]."""
    sites = [f"x[C[c, {k}]]" for k in range(width)]
    total, chain = "sum(x[C[c, k]] for k)", sites[0]
    for site in sites[1:]:
        chain = f"({chain} != {site})"
    spins = " * ".join(f"(1 - 2 * {site})" for site in sites)
    evens = " or ".join(f"{total} + b[c] == {k}" for k in range(0, width + 2, 2))
    return [
        f"require {total} % 2 == b[c]",
        f"require ({' - '.join(sites)} + 3 * b[c]) % 2 != 1",
        f"require {chain} == b[c]",
        f"require {spins} == 1 - 2 * b[c]",
        "require prod(1 - 2 * x[C[c, k]] for k) * (1 - 2 * b[c]) > 0",
        f"require (sum(x[C[c, k]] for k in range(1, {width})) + b[c]) % 2 == x[C[c, 0]]",
        f"require (-1)**({total} + b[c]) == 1",
        f"require {evens}",
        f"factor ({total} + b[c] + 1) % 2",
    ]


def system(seed, sites, rules, width):
    rng = np.random.default_rng(seed)
    members = rng.integers(sites, size=(rules, width))
    return {"C": members, "b": rng.integers(2, size=sites)[members].sum(axis=1) % 2}


def head(sites, width):
    return f"data C[m, {width}]: int data b[m]: int bit x[{sites}] "


def rank(members, sites):
    basis = []
    for row in np.bitwise_xor.reduce(np.array([1 << k for k in range(sites)], object)[members], axis=1):
        for other in basis:
            row = min(row, row ^ other)
        basis += [row] * bool(row)
    return len(basis)


@pytest.mark.parametrize(("way", "width"), [*product((0, 2, 3, 8), [3]), *product(range(9), [30])])
def test_however_it_is_written(way, width):
    data = system(way, 150, 120 if width > 3 else 146, width)
    result = isaxc.loads(head(150, width) + spellings(width)[way] + " for c", **data).infer(draws=20)
    freedom = 150 - rank(data["C"], 150)
    assert result.exact and result.log_z.value == pytest.approx(freedom * math.log(2), abs=1e-12)
    assert result.count == (None if way == 8 else str(2**freedom))
    assert (result.draws["x"][0][:, data["C"]].sum(axis=2) % 2 == data["b"]).all()


def test_clauses_and_truth_tables_that_spell_parities(tmp_path):
    rng, lines = np.random.default_rng(0), []
    members = np.array([rng.choice(120, 4, replace=False) for _ in range(100)])
    odd = rng.integers(2, size=120)[members].sum(axis=1) % 2
    for sites, parity in zip(members, odd, strict=True):
        barred = (np.array(bits) for bits in product((0, 1), repeat=4) if sum(bits) % 2 != parity)
        lines += [" ".join(map(str, rng.permutation((sites + 1) * (1 - 2 * bits)))) + " 0" for bits in barred]
    (file := tmp_path / "parities.cnf").write_text("\n".join(["p cnf 120 800", *rng.permutation(lines)]))
    freedom = 120 - rank(members, 120)
    assert isaxc.load(file).infer().count == str(2**freedom)
    tables = 0.5 * (np.indices((2,) * 5).sum(axis=0) % 2 == 0)
    text = head(120, 4) + f"data T[2, 2, 2, 2, 2] factor T[b[c], {', '.join(f'x[C[c, {k}]]' for k in range(4))}] for c"
    result = isaxc.loads(text, C=members, b=odd, T=tables).infer()
    assert result.exact and result.log_z.value == pytest.approx((freedom - 100) * math.log(2), abs=1e-10)


EXTRAS = [
    "field h on x",
    "score h[i] * x[i] for i in range(2)",
    "score h[i] * x[i] * x[i + 1] for i in range(8) observe x[3] = 1",
    "score 0.7 * (sum(x) % 2) require x[0] + x[1] + x[2] > 0",
    "field h on x require sum(x) <= 5 score -0.1 * abs(sum(x) - 3) require x[8] == 0",
    # Near misses of a parity
    "require (x[0] + x[1] + x[5]) % 3 != 1",
    "require (2 * x[0] + x[1] + x[2] + x[3] + 4 * x[4] + x[5]) % 4 < 2",
    "require (x[0] * x[6] + x[1] + x[2] + x[3] + x[4]) % 2 == 1",
    "require (sum(x) / 2) % 2 < 1",
    "require sum(x) % 2 <= x[0]",
    "require prod(2 - 3 * x[i] for i in range(6)) > 0",
    "require ((x[0] != x[1]) != x[2]) or ((x[3] != x[4]) != x[5])",
]
REPORTS = """ report ones = sum(x) report pairs = x[i] * x[i + 1] for i in range(8) report spread = variance(sum(x))
report sign = prod(1 - 2 * x[i] for i) report e = energy"""


@pytest.mark.parametrize("case", range(len(EXTRAS)))
def test_against_the_oracle(case, monkeypatch):
    monkeypatch.setattr(solutions, "BLOCK_BITS", 2 + case % 5)
    monkeypatch.setattr(eliminator, "MOST_ENUMERATED", 2**22 if case in (3, 4) else 1)
    text = head(9, 3) + f"data h[9] = normal(0, 1, {case}) param beta = {(1, 0.4, 2.5, 0)[case % 4]} "
    text += f"{spellings(3)[case % 8]} for c {EXTRAS[case]}"
    data = system(case, 9, 3, 3)
    oracle = Oracle(text + REPORTS, **data)
    result = isaxc.loads(text + REPORTS, **data).infer(method="parity", draws=4000)
    assert result.log_z.value == pytest.approx(oracle.log_z, abs=1e-12)
    np.testing.assert_allclose(result.marginals["x"], oracle.marginals["x"], atol=1e-12)
    for name, right in oracle.reports.items():
        np.testing.assert_allclose(result.reports[name].value, right, atol=1e-11)
    legal = {tuple(state["x"]): probability for state, probability in oracle.assignments()}
    drawn, counts = np.unique(result.draws["x"][0], axis=0, return_counts=True)
    expected = 4000 * np.array([legal[tuple(state)] for state in drawn])
    assert (counts**2 / expected).sum() - 4000 < 3 * len(legal) + 30  # chi squared
    assert result.count == (str(len(legal)) if case > 4 else None)
    result = isaxc.loads(text, **data).optimize(method="parity", top=20)
    scores = sorted((oracle.score(state) for state, _ in oracle.assignments()), reverse=True)
    assert result.best.optimal and [each.objective for each in result.top] == pytest.approx(scores[:20], abs=1e-12)
    assert len({tuple(each.state["x"]) for each in result.top}) == len(result.top)


def test_fields_on_a_few_of_many_free_bits():
    data, fields = system(1, 400, 300, 5), np.array([0.3, -1.2, 2.0])
    text = head(400, 5) + f"data h[3] {spellings(5)[0]} for c score h[i] * x[i] for i in range(3) "
    model = isaxc.loads(
        text + "report w = histogram(x[0] + x[1]) report n = variance(x[0] + x[1] + x[2])", h=fields, **data
    )
    assert "weigh 3 of them" in model.check()
    result, ones = model.infer(), 1 / (1 + np.exp(-fields))
    assert result.log_z.value == pytest.approx(
        (397 - rank(data["C"], 400)) * math.log(2) + np.log1p(np.exp(fields)).sum(), abs=1e-10
    )
    assert result.reports["n"].value == pytest.approx((ones * (1 - ones)).sum(), abs=1e-12)
    assert abs(result.reports["w"].value[2] - ones[0] * ones[1]) < 4 * result.reports["w"].error[2] < 0.02
    assert model.optimize().best.objective == pytest.approx(2.3)


def test_a_contradiction_is_blamed_on_its_statements():
    data = system(2, 200, 180, 3)
    first = " + ".join(f"x[{k}]" for k in data["C"][:2].ravel())
    text = f"{head(200, 3)}\n{spellings(3)[0]} for c\nrequire (x[7] + x[9]) % 2 <= 1 or x[1] == 1\n"
    for task in ("infer", "optimize"):
        with pytest.raises(ModelError, match="no assignment is possible") as raised:
            getattr(isaxc.loads(text + f"require ({first}) % 2 != {data['b'][:2].sum() % 2}", **data), task)()
        assert sorted(each.span.line for each in raised.value.diagnostics) == [2, 4]


def test_other_models_are_left_alone():
    assert "GF(2)" not in isaxc.loads("bit x[50] require sum(x) % 2 == 1").check()
    text, data = head(200, 3) + "require sum(x[C[c, k]] for k) % 3 != b[c] for c", system(3, 200, 180, 3)
    with pytest.raises(InferenceError, match="no parity rules"):
        isaxc.loads(text, C=data["C"][np.diff(np.sort(data["C"])).all(axis=1)][:150], b=data["b"][:150]).infer(
            method="parity"
        )
    with pytest.raises(InferenceError, match="differ too much"):
        isaxc.loads("bit x[4] require sum(x) % 2 == 1 score 1e18 * x[0] + x[1]").infer(method="parity")


def test_its_program(run_cli, tmp_path):
    data = system(4, 200, 190, 3)
    np.savez("system.npz", **data)
    (file := tmp_path / "system.isx").write_text(head(200, 3) + spellings(3)[0] + " for c")
    assert run_cli("infer", file, "--data", "system.npz", "-o", "out", "--plot")[0] == 0
    program = runpy.run_path("out/program.py")
    assert program["main"]()[0]["log_z"] == pytest.approx((200 - rank(data["C"], 200)) * math.log(2))
