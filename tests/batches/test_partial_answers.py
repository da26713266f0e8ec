"""A point of a scan or an example that has no answer is named, and the others keep theirs."""

import csv
import math
from pathlib import Path

import jax
import numpy as np
import pytest

import isaxc
from isaxc.cli.recording import Recording
from isaxc.runtime import scans
from isaxc.runtime.batches import examples
from isaxc.runtime.exact import contractor

pytestmark = pytest.mark.usefixtures("unoptimised")

CHOOSE = "param k = 1  bit x[3]  require sum(x) == k  report first = x[0]"
RISING = "bit x[3]  require x[i] <= x[i + 1] for i  score x[0]"
FORBIDDEN = [1, np.nan, 0]


def failure(kind, run, **options):
    with pytest.raises(kind) as caught:
        run(**options)
    return caught.value


@pytest.mark.parametrize("values", [(4, 1, 2), (1, 4, 2), (1, 2, 4)])
def test_z_is_0_at_one_point(values):
    error = failure(isaxc.ModelError, isaxc.loads(CHOOSE).scan(k=values).infer)
    assert "at k = 4: no assignment is possible (Z = 0)" in str(error) and not error.results.complete
    frame = error.results.to_dataframe()
    assert list(frame["k"]) == list(values)
    np.testing.assert_allclose(frame["first"], [np.nan if k == 4 else k / 3 for k in values])
    assert "NO ANSWER at 1 of 3" in error.results._repr_html_()


@pytest.mark.parametrize(
    ("text", "scan"),
    [
        (CHOOSE, "k=4,1"),
        ("param k  bit x[3]  require k < 2  require sum(x) == 1  report first = x[0]", "k=4,1"),
        ("param k  bit x[3]  require sum(x) == 1  report first = x[k - 1]", "k=1,8/2"),
    ],
)
def test_the_folder_and_the_summary_keep_the_other_points(run_cli, text, scan):
    Path("m.isx").write_text(text)
    code, out, err = run_cli("m.isx", "-D", scan, "-o", "run", *["--plot"] * ("/" in scan))
    assert code == 1 and "at k = 4: " in err and "0.3333333333" in out
    saved = {result.params["k"]: result for result in isaxc.read("run")}
    assert saved[4].refusal and saved[1].reports["first"].value == pytest.approx(1 / 3)


def test_a_point_that_is_too_large_is_refused_alone():
    model = isaxc.loads("param L = 2  spin s[L, L]  edge 1 on s over grid").scan(L=[2, 64, 1])
    error = failure(isaxc.InferenceError, model.infer, method="exact")
    first, large, last = error.results
    assert "at L = 64" in str(error) and large.refusal and last.log_z.value == pytest.approx(math.log(2))
    assert first.log_z.value == pytest.approx(math.log(12 + 4 * math.cosh(4)))


@pytest.mark.parametrize("error", [MemoryError(), None])
def test_running_out_of_memory_is_a_refusal(error, run_cli, monkeypatch):
    def exhaust(self):
        if error:
            raise error
        jax.numpy.zeros(2**50, "uint8").block_until_ready()

    monkeypatch.setattr(contractor.Contractor, "run", exhaust)
    assert "not enough memory" in str(failure(isaxc.InferenceError, isaxc.loads(CHOOSE).infer))
    Path("m.isx").write_text(CHOOSE)
    code, _, err = run_cli("m.isx")
    assert code == 3 and "not enough memory" in err and "Traceback" not in err


@pytest.mark.parametrize(("count", "bad"), [(3, [0]), (3, [1]), (20, [0, *range(11, 19)])])
def test_z_is_0_in_some_examples(count, bad):
    seen = np.tile([np.nan, 1, np.nan], (count, 1))
    seen[bad] = FORBIDDEN
    error = failure(isaxc.ModelError, isaxc.loads(RISING).infer, examples={"x": seen})
    (result,), is_bad = error.results, np.isin(range(count), bad)
    assert f"in example {bad[0]}: no assignment" in str(error) and list(result.refusals) == bad
    np.testing.assert_allclose(result.log_z.value, np.where(is_bad, np.nan, np.log1p(np.e)))
    np.testing.assert_allclose(result.to_dataframe()["log_z"], result.log_z.value)
    assert np.isnan(result.to_datatree()["marginals"]["x"][bad]).all()
    assert result.example(bad[-1]).refusal and not result.example(-1).refusal
    best = failure(isaxc.ModelError, isaxc.loads(RISING).optimize, examples={"x": seen}).results[0].best
    np.testing.assert_equal(best.state["x"], np.where(is_bad[:, None], -1, np.ones(3)))


def test_an_example_with_faulty_data():
    model = isaxc.loads("data k[1]  data w[2] = [0, 1]  bit z  score w[k[0]] * z")
    error = failure(isaxc.ModelError, model.infer, examples={"k": [[2], [0], [1]]})
    assert "in example 0: `w[2]` is out of range" in str(error)
    np.testing.assert_allclose(error.results[0].log_z.value, np.log([np.nan, 2, 1 + np.e]))


def test_the_folder_and_the_summary_keep_the_other_examples(run_cli):
    Path("m.isx").write_text(RISING)
    np.save("x.npy", [FORBIDDEN, [np.nan, 1, 1]])
    code, out, err = run_cli("m.isx", "--examples", "x=x.npy", "-o", "run", "--plot")
    assert code == 1 and "in example 0" in err and "1.313261688" in out and "NO ANSWER for 1 of 2" in out
    saved = isaxc.read("run")
    assert list(saved.refusals) == [0] and saved.example(1).log_z.value == pytest.approx(np.log1p(np.e))
    assert [bool(row["log_z"]) for row in csv.DictReader(Path("run/summary.csv").read_text().splitlines())] == [0, 1]
    assert Path("run/marginals-x-0.png").exists()


def test_ctrl_c_keeps_the_finished_examples(run_cli, monkeypatch):
    def interrupt(self, point, share, doing):
        if share and not calls:
            calls.append(doing)
            raise KeyboardInterrupt

    calls = []
    monkeypatch.setattr(Recording, "progressed", interrupt)
    Path("m.isx").write_text(RISING)
    np.save("x.npy", [[np.nan, 1, 1]] * 3)
    assert run_cli("m.isx", "--examples", "x=x.npy", "-o", "run")[0] == 130
    np.testing.assert_allclose(isaxc.read("run").log_z.value, [np.log1p(np.e), np.nan, np.nan])


def test_a_uai_scan_writes_the_answers_that_it_has(run_cli, monkeypatch):
    def run(self, run=contractor.Contractor.run):
        if self.point == 0:
            raise MemoryError
        return run(self)

    monkeypatch.setattr(contractor.Contractor, "run", run)
    Path("m.uai").write_text("MARKOV\n1\n2\n1\n1 0\n2\n4 6\n")
    assert run_cli("m.uai", "-D", "beta=2,1", "-o", "run")[0] == 3
    assert [path.read_text() for path in Path("run").glob("*.PR")] == ["PR\n1\n"]


def test_waiting_for_other_points_is_not_compiling(monkeypatch):
    """On a clock that moves only when a point is collected, by an hour."""
    now, collect = [0.0], scans._Scan.collect

    def slow(self, at_most):
        now[0] += 3600
        return collect(self, at_most)

    monkeypatch.setattr(examples.time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(scans._Scan, "collect", slow)
    assert [result.seconds["compile"] for result in isaxc.loads(CHOOSE).scan(k=[1, 2]).infer()] == [0, 0]
    assert isaxc.loads(RISING).infer(examples={"x": [[0, 1, np.nan]] * 2}).seconds["compile"] == 0
