"""Native Gibbs sweeps with a chain in each lane of a vector."""

import runpy
from itertools import product

import jax
import numba
import numpy as np
import pytest
from known import assert_within_errors
from oracle import Oracle
from scipy import stats

import isaxc
from isaxc.analysis.sampling.layouts.lanes import LaneLayout
from isaxc.cli.folder import write_program
from isaxc.kernels.native import lanes
from isaxc.runtime.program import Program

EDGES = "data E[7, 2]: int = [[0, 1], [1, 2], [2, 3], [3, 0], [0, 2], [0, 1], [3, 1]] data J[7] = normal(0, 1, 1)"
MODELS = {
    "spins": f"{EDGES} spin x[5] edge J on x over E  edge 0.6 on x[0], x[3], x[4]  field 0.3 on x  observe x[2] = -1",
    "bits": f"{EDGES} bit x[5] edge J on x over E  edge -0.9 on x[0], x[3], x[4]  require x[1] == 1",
    "agreements": f"{EDGES} var x[4] in range(3) potts J on x over E  require x[0] != 1  require x[3] != 2",
    "tables": f"""{EDGES} data W[7, 3, 3] = normal(0, 1, 2) data V[3, 3, 3] = normal(0, 1, 3) var x[4] in range(3)
        score W[e, x[E[e, 0]], x[E[e, 1]]] for e if e != 4  score V[x[3], x[0], x[1]]  potts J on x over E
        score J[i] * x[i] * (x[i+1] - 1)**2 for i in range(3)  field [0.5, 0, -0.4] on x""",
    "ten values": "data W[10, 10] = normal(0, 1, 4) var x[2] in range(10) score W[x[0], x[1]]",
}
STRIP = """data h[3000, 3] = normal(0, 1, 1) spin s[3000, 3] periodic(1) edge 0.3 on s over grid field h on s
report e = energy"""


def compiled(text, **options):
    return isaxc.loads(text).compilations("infer", {"method": "gibbs"} | options)[0]("cpu")


def sweeper(text):
    compilation = compiled(text, chains=2**16)
    assert isinstance(compilation.plan.layout, LaneLayout)
    program = Program(compilation.emitted, compilation.plan)

    @jax.jit
    def swept(chains, beta):
        tables = program.prepare(program.params | {"beta": beta})
        state = program.init(jax.random.key(0), program.params, chains)
        state = jax.lax.fori_loop(0, 60, lambda k, old: program.cycle(jax.random.key(1), k, old, tables), state)
        return program.values(state)["x"]

    return compilation.model.variables[0], swept


@pytest.mark.parametrize("name", MODELS)
def test_every_assignment_is_drawn_as_often_as_it_should_be(name):
    (variable, swept), oracle, chains = sweeper(MODELS[name]), Oracle(MODELS[name]), 40_004  # not whole vectors
    shape = (variable.domain.size,) * variable.size
    scores = np.array([oracle.score({"x": np.array(each)}) for each in product(*map(range, shape))])
    is_legal = scores > -np.inf
    for beta in (0.0, 0.8):
        with jax.enable_x64(True):
            positions = np.searchsorted(variable.domain.numbers, swept(np.arange(chains), beta))
        counts = np.bincount(np.ravel_multi_index(positions.T, shape), minlength=len(scores))
        weights = np.exp(beta * scores[is_legal])
        assert not counts[~is_legal].any()
        assert stats.power_divergence(counts[is_legal], chains * weights / weights.sum(), lambda_=2 / 3).pvalue > 1e-3


@pytest.mark.parametrize("name", ["spins", "agreements"])
@pytest.mark.usefixtures("checking_bounds")
def test_a_chain_does_not_depend_on_those_beside_it(name):
    swept = sweeper(MODELS[name])[1]
    with jax.enable_x64(True):
        np.testing.assert_array_equal(swept(np.arange(24), 0.8)[13:18], swept(np.arange(13, 18), 0.8))


def test_powers_and_logistic_variates_have_seven_digits():
    @numba.njit
    def evaluate(powers, words, found):
        for row in range(len(powers) // 8):
            lanes.set_row(found[0], row, lanes.two_to_the(lanes.row_at(powers, row)))
            lanes.set_row(found[1], row, lanes.logistic_variates(lanes.row_at(words, row)))

    powers = np.linspace(-120, 120, 4096, dtype=np.float32)
    sizes = np.geomspace(1, 2**31, 2048).astype(np.int64) - 1
    evaluate(powers, np.r_[sizes, sizes - 2**31].astype(np.int32), found := np.zeros((2, 4096), np.float32))
    np.testing.assert_allclose(found[0], 2.0 ** powers.astype(float), rtol=3e-7)
    expected = np.log2(2**32 / (sizes + 0.5) - 1)
    np.testing.assert_allclose(found[1], np.r_[expected, -expected], rtol=2e-7, atol=2e-7)


def test_a_run_agrees_with_contraction_and_resumes_and_runs_alone(run_cli, tmp_path):
    (tmp_path / "strip.isx").write_text(STRIP)
    flags = ["infer", "strip.isx", "--method", "gibbs", "--warmup", 20, "--thin", 2]
    run_cli(*flags, "--sweeps", 200, "-o", "whole")
    run_cli(*flags, "--sweeps", 100, "-o", "half")
    run_cli(*flags, "--sweeps", 100, "--resume", "half", "-o", "rest")
    whole, exact = isaxc.read("whole"), isaxc.loads(STRIP).infer(method="exact")
    assert "redraw_in_lanes" in (tmp_path / "whole" / "program.py").read_text()
    assert (whole.final["s"] == isaxc.read("rest").final["s"]).all()
    assert_within_errors(whole.reports["e"], exact.reports["e"].value)
    assert np.abs(whole.marginals["s"] - exact.marginals["s"]).mean() < 0.015

    write_program(tmp_path, compiled(STRIP).emitted)
    with jax.enable_x64(True):
        found = runpy.run_path(str(tmp_path / "program.py"))["main"](200)[0]
    assert found["e"] == pytest.approx(exact.reports["e"].value, rel=0.002)


@pytest.mark.parametrize(
    "text",
    [
        STRIP.replace("0.3", "3000"),
        STRIP + " require s[i, 0] + s[i, 1] < 2 for i",
        STRIP + " score max(s[i, 0], s[i, 1], s[i, 2], s[i+1, 0], s[i+1, 1]) for i",
        "data W[3, 3] = normal(0, 1, 1) var x[9000] in range(3) score W[x[i], x[i * i % 9000]] for i",
    ],
)
def test_near_misses_keep_their_blocks(text):
    assert not isinstance(compiled(text).plan.layout, LaneLayout)
