"""Decoding: the word that was sent, proofs that are sound, and batches that equal their examples."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from scipy.linalg import hadamard

import isaxc
from isaxc.diagnostics import ModelError
from isaxc.kernels.parity.words import check_matrix, crossed, is_best_word

CHECKS = "data C[m, w]: int data b[m]: int param n bit x[n] require sum(x[C[c, a]] for a) % 2 == b[c] for c "
FLIPS = "data got[n]: int param p = 0.04 factor (1 - p if x[i] == got[i] else p) for i "
CODE = CHECKS.replace("param n bit", "data got[n]: int bit") + FLIPS.removeprefix("data got[n]: int")


def regular_code(rng, sites, width=6, degree=3):
    return np.vstack([rng.permutation(sites).reshape(-1, width) for _ in range(degree)])


def transmission(seed, words, noise=0.04, sites=504):
    """A code, and words of it with some bits flipped. Its right-hand side makes a random word legal."""
    rng = np.random.default_rng(seed)
    members, sent = regular_code(rng, sites), rng.integers(2, size=sites)
    return {"C": members, "b": sent[members].sum(axis=1) % 2}, sent, sent ^ (rng.random((words, sites)) < noise)


@pytest.mark.parametrize("fields", [FLIPS, "data got[n]: int score 1e-3 * (x[i] == got[i]) for i"])
def test_the_word_that_was_sent_is_proved_best(fields):
    code, sent, (got,) = transmission(0, 1)
    text = fields.replace("data got[n]: int", CHECKS.replace("param n", "data got[n]: int"))
    result = isaxc.loads(text, got=got, **code).optimize()
    assert result.method == "decode" and result.best.optimal and not result.approximate
    np.testing.assert_array_equal(result.best.state["x"], sent)


def test_a_batch_with_reports_and_erasures():
    code, sent, got = transmission(1, 70)
    model = isaxc.loads(CODE + "report flipped = sum(x[i] != got[i] for i)", **code)
    assert "side by side in one decoder" in model.check(examples={"got": got}, method="decode")
    for method in ("auto", "bp"):
        result, flips = model.optimize(examples={"got": got}, method=method), (got != sent).sum(axis=1)
        assert (result.best.state["x"] == sent).all() and result.approximate == (method == "bp")
        np.testing.assert_allclose(result.best.objective, flips * np.log(0.04) + (504 - flips) * np.log(0.96))
        np.testing.assert_allclose(result.best.bound, 504 * np.log(0.96))
        np.testing.assert_array_equal(result.reports["flipped"].value, flips)
    erased = np.where(np.random.default_rng(0).random(got.shape) < 0.45, np.nan, sent)
    erased[3] = got[3]
    with pytest.raises(ModelError, match=r"in example 3: no assignment is possible") as raised:
        isaxc.loads(CHECKS, n=504, **code).optimize(examples={"x": erased})
    (result,) = raised.value.results
    words = np.delete(result.best.state["x"], 3, axis=0)
    assert list(result.refusals) == [3] and (words[:, code["C"]].sum(axis=2) % 2 == code["b"]).all()
    assert ((words == sent) | np.isnan(np.delete(erased, 3, axis=0))).all()


def test_an_interrupted_batch_keeps_the_words_that_are_done(monkeypatch):
    def interrupt_later(self, point, share, doing):
        if share > 0:
            raise KeyboardInterrupt

    monkeypatch.setattr("isaxc.compilation.Listener.progressed", interrupt_later)
    for name, value in {"CHUNK_SITES": 1, "CHUNKS_BETWEEN_PAUSES": 1, "core_count": lambda: 1}.items():
        monkeypatch.setattr(f"isaxc.runtime.batches.decoding.{name}", value)
    code, sent, got = transmission(1, 70)
    with pytest.raises(KeyboardInterrupt) as raised:
        isaxc.loads(CODE, **code).optimize(examples={"got": got})
    result = raised.value.result
    assert list(result.refusals) == list(range(64, 70)) and (result.best.state["x"][:64] == sent).all()


def test_a_batch_of_syndromes():
    rng = np.random.default_rng(2)
    members, errors = regular_code(rng, 504), rng.random((40, 504)) < 0.03
    model = isaxc.loads(CHECKS + "if c != 5 score -x[i] for i", n=504, C=members)
    examples = {"b": errors[:, members].sum(axis=2) % 2}
    assert "side by side in one decoder" in model.check(examples=examples, method="decode")
    np.testing.assert_array_equal(model.optimize(examples=examples).best.state["x"], errors)


@pytest.mark.parametrize("repeats", [1, 3])
def test_syndromes_of_a_small_code_are_contracted(repeats):
    """Its rules are tables, or else automata, which cannot be shared between syndromes."""
    members, every = np.array([[0, 1, 2, 4], [0, 1, 3, 5], [0, 2, 3, 6]]), np.array(list(product((0, 1), repeat=7)))
    syndromes, fields = every[:8, 4:], np.linspace(-1, 0.5, 7)
    model = isaxc.loads(CHECKS + "data h[n] field h on x", C=np.tile(members, repeats), n=7, h=fields)
    is_legal = (every[:, members].sum(axis=2) % 2 == syndromes[:, None]).all(axis=2)
    result = model.optimize(examples={"b": syndromes})
    assert result.exact
    np.testing.assert_allclose(result.best.objective, np.where(is_legal, every @ fields, -np.inf).max(axis=1))


@pytest.mark.usefixtures("checking_bounds")
def test_a_dense_code_that_messages_cannot_decode():
    """The best word of a first-order Reed-Muller code is the largest entry of a Hadamard transform."""
    rng, points = np.random.default_rng(3), np.arange(64)
    corners = np.array([(0, a & -a, a & a - 1, a) for a in points if a & a - 1])
    fields = rng.normal(size=64)
    text = "data C[m, 4]: int data h[64] spin x[64] field h on x require prod(x[C[c, a]] for a) == 1 for c"
    most = abs(hadamard(64) @ fields).max()
    best = isaxc.loads(text, C=corners, h=fields).optimize(method="decode", target=most - 1e-9).best
    assert best.objective == pytest.approx(most)


def test_proofs_and_crossings_are_sound():
    rng, every, proved = np.random.default_rng(4), np.array(list(product((False, True), repeat=12))), 0
    for _ in range(40):
        rows = [rng.choice(12, rng.integers(0, 5), replace=False) for _ in range(6)]
        members = check_matrix(np.cumsum([0, *map(len, rows)]), np.concatenate(rows), 12)
        words, losses = every[~(members @ every.T % 2).any(axis=0)], rng.normal(1, 1.5, 12).round(1)
        words = words[np.argsort(words @ losses)]
        proved += is_best_word(members, losses, words[0], lambda: False)
        worse = words[words @ losses > words[0] @ losses + 1e-9]
        assert not is_best_word(members, losses, worse[0], lambda: False)
        child = crossed(members, losses, worse[-1], worse[0])
        assert not (members @ child % 2).any() and child @ losses <= worse[0] @ losses + 1e-9
    assert proved > 20


def test_a_legal_start_is_kept_if_it_is_better():
    code, sent, (got,) = transmission(7, 1, noise=0.12)
    best = isaxc.loads(CODE, got=got, **code).optimize(init={"x": sent}, time_limit=1e-9).best
    assert (best.state["x"] != got).sum() <= (sent != got).sum()


def test_a_tree_of_rules_is_contracted():
    rules = "require (x[i] + x[2 * i + 1] + x[2 * i + 2]) % 2 == 0 for i in range(511)"
    text = f"data h[1023] = normal(0, 1, 1) bit x[1023] field h on x {rules} run optimize()"
    assert "method      exact" in isaxc.loads(text).check()


def test_other_terms_are_annealed():
    code, _, (got,) = transmission(5, 1)
    for extra in ("score x[0] * x[1]", "require x[0] + x[1] + x[2] > 0"):
        assert (
            "method      anneal" in isaxc.loads(CODE + extra + " run optimize(time_limit=1)", got=got, **code).check()
        )


def test_its_program_runs_alone(run_cli, tmp_path):
    code, sent, (got,) = transmission(6, 1)
    np.savez("code.npz", got=got, **code)
    (file := tmp_path / "code.isx").write_text(CODE)
    assert run_cli("optimize", file, "--data", "code.npz", "--method", "decode", "-o", "out", "--plot")[0] == 0
    assert f"x = {sent.tolist()}" in subprocess.check_output([sys.executable, "-I", "out/program.py"], text=True)
