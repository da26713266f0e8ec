"""`mps` from end to end: against the oracle, closed forms and exact contraction."""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from generated.planar import planar_model
from known import assert_within_errors, kasteleyn_log_z
from oracle import Oracle

import isaxc
from isaxc.diagnostics import InferenceError
from isaxc.kernels.boundary import draws

GLASS = "param L = 40 data J[L, L, 2] = normal(0, 1, 3) spin s[L, L] edge J on s over grid\n"
FERROMAGNET = "spin s[40, 40] edge 1 on s over grid\n"
DIMERS = """param L = 40  bit h[L, L + 1]  bit v[L + 1, L]
require h[i, j] + h[i, j+1] + v[i, j] + v[i+1, j] == 1 for i in range(L), j in range(L)
require h[i, 0] == 0 and h[i, L] == 0 for i
require v[0, j] == 0 and v[L, j] == 0 for j
"""
REPORTS = """
report m = mean(a)
report spread = variance(sum(a))
report first = histogram(a[0, 0] + a[1, 1])
report overlap = mean(a[i, j] * twin(a[i, j]) for i, j)
"""


@pytest.fixture(autouse=True)
def _fewer_draws(monkeypatch):
    monkeypatch.setattr("isaxc.runtime.boundary.sampler.MOST_DRAWS", 2048)


def method_of(text, **options):
    return str(isaxc.loads(text).check(**options)).partition("\nmethod")[2].split()[0].rstrip(":,")


def assert_marginals_near(result, truth):
    for name, own in truth.items():
        assert (abs(result.marginals[name] - own) <= 5 * result.marginal_errors[name]).all()


@pytest.mark.parametrize("seed", [20, 21, 22])
def test_answers_match_the_oracle(seed):
    text = planar_model(seed, 2**8) + REPORTS
    oracle, result = Oracle(text), isaxc.loads(text).infer(method="mps", draws=5)
    assert (result.method, result.exact, result.converged) == ("mps", False, True)
    assert_marginals_near(result, oracle.marginals)
    for name in ("m", "spread", "overlap"):
        assert_within_errors(result.reports[name], oracle.reports[name])
    assert_within_errors(result.log_z, oracle.log_z)
    assert result.draws["a"].shape[:2] == (1, 5)


def test_a_rank_that_is_too_low_costs_only_precision():
    model = isaxc.loads(GLASS + "field 0.2 on s", L=10, beta=0.8)
    truth, result = model.infer(method="exact"), model.infer(method="mps", rank=2)
    assert_marginals_near(result, truth.marginals)
    assert result.log_z.error > 0.004  # exact trains give 0.0005
    assert_within_errors(result.log_z, truth.log_z.value)


def test_dimers_follow_kasteleyn():
    assert_within_errors(isaxc.loads(DIMERS, L=12).infer(method="mps").log_z, kasteleyn_log_z(12, 12))


def test_the_cold_triangular_antiferromagnet():
    model = isaxc.loads("spin s[14, 14] edge -1 on s over triangular", beta=10)
    assert_within_errors(model.infer(method="mps").log_z, model.infer(method="exact").log_z.value)


def test_patches_change_the_winding_of_a_torus():
    model = isaxc.loads("""bit h[4, 4] periodic  bit v[4, 4] periodic
        require h[i, j] + h[i-1, j] + v[i, j] + v[i, j-1] == 1 for i, j
        report down = sum((-1)**j * h[0, j] for j)**2
        report across = sum((-1)**i * v[i, 0] for i)**2""")
    truth, result = model.infer(method="exact"), model.infer(method="mps")
    assert result.converged and result.log_z is None
    for name, report in truth.reports.items():
        assert_within_errors(result.reports[name], report.value)
        assert result.reports[name].error < 0.06


def test_bands_stand_in_when_the_rank_is_too_low_for_the_whole_lattice(monkeypatch):
    monkeypatch.setattr("isaxc.runtime.boundary.sampler.LEAST_SHARE", 0.999)
    model = isaxc.loads(GLASS + "field 0.2 on s", L=4)
    result = model.infer(method="mps", rank=2)
    assert "bands" in result.notes[-1] and result.log_z is None
    assert_marginals_near(result, model.infer(method="exact").marginals)


def test_a_mode_behind_a_barrier_is_found(monkeypatch):
    """The frame holds the spins up, and the inside is better off down. Without a gauge, a small lattice shows it."""
    monkeypatch.setattr("isaxc.kernels.boundary.vertices.balanced_logs", lambda logs, *_: logs)
    text = """spin s[14, 14]  edge 1 on s over grid
        score (3 if i % 13 == 0 or j % 13 == 0 else -0.35) * s[i, j] for i, j"""
    model = isaxc.loads(text, beta=5)
    truth = model.infer(method="exact").log_z.value
    assert_within_errors(model.infer(method="mps", rank=4).log_z, truth)
    monkeypatch.setattr("isaxc.runtime.boundary.modes.ModeSearch.estimates", lambda _: ())
    assert model.infer(method="mps", rank=4).log_z.value < truth - 10


@pytest.mark.parametrize("text", [GLASS, GLASS.replace("s[L, L]", "s[L, L] periodic") + "field 0.1 on s"])
def test_ground_states(text):
    model = isaxc.loads(text, L=8)
    truth = model.optimize(method="exact").best.objective
    result = model.optimize(method="mps", target=truth - 1e-9)
    assert (result.method, result.best.objective) == ("mps", pytest.approx(truth))
    assert Oracle(text, L=8).score({"s": (result.best.state["s"] + 1) // 2}) == pytest.approx(truth)


@pytest.mark.parametrize(
    "text",
    [
        GLASS,
        GLASS.replace("s[L, L]", "s[L, L] periodic"),
        DIMERS + "data w[L, L] = normal(0, 1, 1) score w[i, j] * h[i, j] for i in range(L), j in range(L)",
    ],
)
def test_a_resumed_search_starts_from_the_earlier_best(run_cli, text):
    Path("m.isx").write_text(text)
    assert run_cli("optimize", "m.isx", "-D", "L=6", "--method", "exact", "-o", "first")[0] == 0
    earlier = isaxc.read("first").best
    best = isaxc.loads(text, L=6).optimize(method="mps", resume="first", target=-1e9).best
    assert best.objective == pytest.approx(earlier.objective)
    assert all((best.state[name] == own).all() for name, own in earlier.state.items())


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_resuming_keeps_the_method(task):
    Path("first").mkdir()
    assert method_of(GLASS + f"param beta = 2 run {task}()", resume="first") == "mps"


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_a_lattice_with_no_legal_assignment_gets_no_answer(task):
    with pytest.raises(InferenceError, match=r"no legal|too few legal|draws counted"):
        getattr(isaxc.loads(DIMERS, L=3), task)(method="mps", rank=8)


@pytest.mark.parametrize(
    ("text", "options", "is_chosen"),
    [
        (GLASS + "param beta = 2", {}, True),
        (GLASS + "run optimize()", {}, True),
        (DIMERS, {}, True),
        (FERROMAGNET, {"log_z": True}, True),
        (FERROMAGNET, {"rank": 4}, True),
        (GLASS + "param beta = 0.3", {}, False),
        (GLASS + "param beta = 2", {"sweeps": 100}, False),
        (GLASS.replace("s[L, L]", "s[L, L] periodic") + "param beta = 2", {}, False),
        (GLASS + "param beta = 2 score -sum(s)**2", {}, False),
        (FERROMAGNET + "param beta = 0.44", {}, False),
        (FERROMAGNET + "param beta = 2", {}, False),
    ],
)
def test_auto_takes_it_where_single_moves_are_trapped(text, options, is_chosen):
    assert (method_of(text, **options) == "mps") == is_chosen


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (GLASS + "score s[0, 0] * s[20, 17]", "cells apart"),
        (GLASS + "require sum(s) == 0", "too many sites at once"),
        (GLASS + "spin g score g * s[i, j] for i, j", "two axes"),
        ("spin s[20, 20, 20] edge 1 on s over grid", "each cell would hold"),
        ("var x[9, 9] in range(100) potts 1 on x over grid", "joint values"),
        ("data J[60, 60] = normal(0, 1, 1) spin s[60] score J[i, j] * s[i] * s[j] for i, j if i < j", "59 others"),
        ("spin s[50] edge 1 on s over grid", "do not form"),
        ("spin s[4096, 4096] edge 1 on s over grid", "too many for the time limit"),
    ],
)
def test_near_misses_are_refused(text, why):
    with pytest.raises(InferenceError, match=why):
        isaxc.loads(text).check(method="mps")


def test_compile_gives_a_program_in_jax_unless_it_is_named():
    model = isaxc.loads(GLASS, beta=2)
    assert hasattr(model.compile(), "sweep") and hasattr(model.compile(method="mps"), "weighted_sample")


def test_auto_goes_on_when_it_refuses(monkeypatch):
    monkeypatch.setattr("isaxc.runtime.boundary.sampler.LEAST_SHARE", 2)
    monkeypatch.setattr("isaxc.runtime.boundary.sampler.GOOD_SHARE", 2)
    monkeypatch.setattr("isaxc.analysis.boundary.plan.LARGEST_RANK", 8)
    monkeypatch.setattr("isaxc.analysis.boundary.plan.COLD_COUPLING", 0)
    result = isaxc.loads(GLASS, beta=0.05).infer()
    assert result.method == "gibbs" and "`mps` gave no answer" in result.notes[0]


def test_a_lattice_is_recognised_when_it_is_listed_row_by_row():
    pairs = np.array(
        [(k, k + step) for k in range(35) for step in (1, 7) if k + step < 35 and (step == 7 or k % 7 < 6)]
    )
    text = "data ends[E, 2] spin s[35] score s[ends[e, 0]] * s[ends[e, 1]] for e"
    assert "an open lattice of 7 x 5 cells" in str(isaxc.loads(text, ends=pairs).check(method="mps"))


@pytest.mark.parametrize("ending", ["", " periodic"])
def test_the_program_runs_alone(run_cli, ending):
    text = f"data J[3, 3, 2] = normal(0, 1, 1) spin s[3, 3]{ending} edge J on s over grid report c = s[0, 0] * s[1, 1]"
    Path("m.isx").write_text(text)
    assert run_cli("emit", "m.isx", "--method", "mps", "-o", "out")[0] == 0
    assert "isaxc" not in Path("out/program.py").read_text().partition('"""\n')[2]
    program, oracle = runpy.run_path("out/program.py"), Oracle(text)
    # The loops that are compiled already are the same text.
    program["main"].__globals__.update(look_ahead=draws.look_ahead, draw_row=draws.draw_row, Wiring=draws.Wiring)
    with jax.enable_x64(True):
        found, best = program["main"]()[0], program["main"](task="optimize")[0]
    assert found["c"] == pytest.approx(oracle.reports["c"], abs=0.15)
    assert found.get("log_z", oracle.log_z) == pytest.approx(oracle.log_z, abs=0.01)
    assert best["score"] == pytest.approx(oracle.best_score)


def test_a_rank_that_loses_the_tilted_dimers_is_refused():
    """Its weights look nearly even, but its log Z is short of Kasteleyn's by 0.35."""
    model = isaxc.load(Path(__file__).parents[2] / "benchmarks" / "models" / "open_dimers.isx")
    with pytest.raises(isaxc.InferenceError, match="higher by"):
        model.infer(method="mps", rank=5)
