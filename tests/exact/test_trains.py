"""Given trains, plain and squared, against enumeration and closed forms."""

import itertools
import math
import subprocess
import sys

import jax
import numpy as np
import pytest
from dense_trains import dense, marginals_of, random_cores
from oracle import Oracle
from scipy.special import gammaln, logsumexp
from test_exact import assert_reports_exact

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

ROCKS = """
domain Rock = {sand, silt, clay}
param J = 0.4
data A: tt
data step[Rock, Rock] = [[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0.05, 0.2, 0.8]]
var f[6] in Rock
chain step on f
score J * (f[t] == f[t + 2]) for t
require count(f[t] == clay for t) <= 3
require f matches "([^clay] | clay{2,})*"
report clay_total = histogram(count(f[t] == clay for t))
report spread = variance(count(f[t] != f[t + 1] for t))
report same = f[0] == f[5]
"""


def chain_table(unary, pair):
    table = unary[0]
    for field, bond in zip(unary[1:], pair, strict=True):
        table = table[..., None] * bond * field
    return table


def assert_exact(text, **bindings):
    model, oracle = isaxc.loads(text, **bindings), Oracle(text, **bindings)
    assert "Hybrid.read" in model.compile().source
    result = model.infer()
    assert result.exact and result.log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-9)
    assert_reports_exact(result, oracle)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("power", ["", "**2", "**3"])
def test_a_train_under_a_chain_with_rules(power, seed):
    assert_exact(f"{ROCKS} factor A(f){power}", A=random_cores(seed, [3] * 6, signed=power == "**2"))


@pytest.mark.parametrize(
    "text",
    [
        "spin s[4] periodic  spin a  edge 0.5 on s over grid  score a * s[2]  factor 2 * A(s) * B(s)**2",
        "bit x[2, 4]  edge -0.7 on x over grid  factor A(x[r, :]) for r in range(2)",
        "bit x[4, 2]  edge 0.3 on x over grid  factor A(x[:, 0])**2  factor B(x[:, 1])**2  observe x[1, 1] = 1",
        "bit x[4]  bit y[4]  score x[i] * y[i] for i  score log(A(x))  factor B(y) * B(y)  report m = sum(x) * sum(y)",
    ],
)
def test_several_trains_and_variables(text):
    trains = {"A": random_cores(0, [2] * 4), "B": random_cores(1, [2] * 4, 2, signed=True)}
    assert_exact(f"data A: tt  data B: tt  {text}", **trains)


def test_sizes_may_differ_by_site():
    cores = random_cores(0, [2, 4, 1, 3], signed=True)
    result = isaxc.loads("data A: tt  var f[4] in range(4)  factor A(f)**2", A=cores).infer()
    assert result.log_z.value == pytest.approx(np.log((dense(cores) ** 2).sum()), abs=1e-9)
    np.testing.assert_allclose(result.marginals["f"], marginals_of(dense(cores) ** 2), atol=1e-9)


@pytest.mark.parametrize("power", ["", "**2"])
def test_draws_are_exact(power):
    text, cores, count = f"{ROCKS} factor A(f){power}", random_cores(3, [3] * 6, signed=bool(power)), 40_000
    draws = isaxc.loads(text, A=cores).infer(draws=count).draws["f"][0]
    seen = np.bincount(draws @ 3 ** np.arange(6), minlength=3**6) / count
    truth = np.zeros(3**6)
    for state, probability in Oracle(text, A=cores).assignments():
        truth[state["f"] @ 3 ** np.arange(6)] = probability
    assert not seen[truth == 0].any()
    assert (abs(seen - truth) < 4.5 * np.sqrt(truth / count) + 2 / count).all()


@pytest.mark.parametrize("power", [1, 2])
def test_no_length_overflows(power):
    """Two rank-one trains, added. The one that is smaller by e^1400 at the middle is as large at the end."""
    sites, core = 1400, np.zeros((2, 2, 2))
    core[0, :, 0], core[1, :, 1] = [30, 0], [0, 30]
    cores = [core * np.exp([2 if k < sites // 2 else -2, 0]) for k in range(sites)]
    cores[0], cores[-1] = cores[0].sum(axis=0, keepdims=True), cores[-1].sum(axis=2, keepdims=True)
    model = isaxc.loads(f"data A: tt  bit x[{sites}]  factor A(x)**{power}", A=cores)
    result = model.infer(draws=200)
    assert result.log_z.value == pytest.approx(power * sites * math.log(30) + math.log(2), abs=1e-9)
    np.testing.assert_allclose(result.marginals["x"], 0.5, atol=1e-9)
    assert set(result.draws["x"][0].sum(axis=1)) == {0, sites} and 0.35 < result.draws["x"].mean() < 0.65
    program = model.compile()
    with jax.enable_x64(True):
        score = program.score({"x": np.zeros((1, sites), int)}, program.params)
    assert score[0] == pytest.approx(power * sites * math.log(30))


def test_a_rule_far_in_the_tail():
    sites, cores = 500, [np.array([1, 1e-3]).reshape(1, 2, 1)] * 500
    result = isaxc.loads("data A: tt  bit x[500]  factor A(x)**2  require sum(x) >= 498", A=cores).infer()
    ones = np.arange(498, 501)
    terms = gammaln(sites + 1) - gammaln(ones + 1) - gammaln(sites - ones + 1) + ones * math.log(1e-6)
    assert result.log_z.value == pytest.approx(logsumexp(terms), abs=1e-9)


def test_a_part_that_sums_to_zero_still_moves_the_marginals():
    table = np.array([[1, -0.5], [1, 0.5]])
    cores = [np.ones((1, 2, 2)), *[np.eye(2)[:, None].repeat(2, axis=1)] * 3, table.T[:, :, None]]
    found = isaxc.tt.chain_contract(cores)
    np.testing.assert_allclose(found.marginals, marginals_of(dense(cores)), atol=1e-12)


@pytest.mark.parametrize("entries", [[1, -3], [2, -1], [1, -1]])
@pytest.mark.parametrize("method", ["exact", "auto"])
def test_negative_entries_point_to_the_squared_form(entries, method):
    model = isaxc.loads("data A: tt  bit x[1]  factor A(x)", A=[np.reshape(entries, (1, 2, 1))])
    with pytest.raises(isaxc.InferenceError, match=r"(?s)negative.*A\(f\)\*\*2"):
        model.infer(method=method)


def test_cancellation_is_refused():
    base = random_cores(0, [2] * 5, 1)
    cores = [np.einsum("ab,v->avb", np.eye(2), core.ravel()) for core in base]
    cores[0], cores[-1] = cores[0].sum(axis=0, keepdims=True), cores[-1] @ np.array([[1], [-1 + 1e-7]])
    with pytest.raises(isaxc.InferenceError, match="rounding"):
        isaxc.tt.born_contract(cores)


def test_a_train_that_contradicts_a_rule():
    train = isaxc.tt.counting_tt([0, 1], 30, 2)
    with pytest.raises(isaxc.ModelError, match="Z = 0"):
        isaxc.loads("data A: tt  bit x[30]  factor A(x)  require sum(x) > 2", A=train).infer()


def test_other_betas_and_optima_do_not_use_the_cores_as_they_stand():
    text, cores = f"param beta = 0.6 {ROCKS} factor A(f)", random_cores(0, [3] * 6)
    model, oracle = isaxc.loads(text, A=cores), Oracle(text, A=cores)
    assert model.infer().log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    assert model.bind(beta=1).optimize().best.objective == pytest.approx(oracle.best_score)
    with pytest.raises(isaxc.InferenceError, match="only be summed"):
        isaxc.loads("data A: tt  bit x[60]  factor A(x)", A=random_cores(0, [2] * 60)).optimize(method="exact")


def test_the_program_can_be_compiled_and_differentiated():
    text, cores = f"{ROCKS} factor A(f)**2", random_cores(0, [3] * 6, signed=True)
    program, step = isaxc.loads(text, A=cores).compile(), 1e-5
    low, high = (Oracle(text, A=cores, J=0.4 + change).log_z for change in (-step, step))
    assert "beta" not in program.params
    with jax.enable_x64(True):
        value, slopes = jax.jit(jax.value_and_grad(program.log_z))(program.params)
        draws = jax.jit(program.sample, static_argnums=2)(jax.random.key(0), program.params, 50)
        assert np.isfinite(program.score(draws, program.params)).all()
    assert (float(value), float(slopes["J"])) == pytest.approx(((low + high) / 2, (high - low) / 2 / step), abs=1e-8)


def test_the_command_line_and_the_program_alone(run_cli, tmp_path):
    text, cores = f"{ROCKS} factor A(f)**2", random_cores(0, [3] * 6, signed=True)
    isaxc.tt.Train(cores).save("A.npz")
    (tmp_path / "model.isx").write_text(text)
    assert "A in Born form, with ranks 1 3 3 3 3 3 1" in run_cli("check", "model.isx", "-D", "A=A.npz")[1]
    assert run_cli("model.isx", "-D", "A=A.npz", "-o", "out")[0] == 0
    printed = subprocess.check_output([sys.executable, "out/program.py", "10"], text=True)
    assert float(printed.split()[2]) == pytest.approx(Oracle(text, A=cores).log_z, abs=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_contractions_from_python(seed):
    random, sizes = np.random.default_rng(seed), [2, 4, 3, 2, 3]
    unary = [random.random(size) for size in sizes]
    pair = [random.random(shape) * (random.random(shape) > 0.2) for shape in itertools.pairwise(sizes)]
    for contract, power in (isaxc.tt.chain_contract, 1), (isaxc.tt.born_contract, 2):
        cores = random_cores(seed, sizes, signed=power == 2)
        table = chain_table(unary, pair) * dense(cores) ** power
        log_z, marginals = contract(isaxc.tt.Train(cores), unary, pair)
        assert log_z == pytest.approx(np.log(table.sum()), abs=1e-9)
        np.testing.assert_allclose(marginals, marginals_of(table), atol=1e-9)


@pytest.mark.parametrize("noise", [0.003, 0.03, 0.3])
def test_the_bound_on_total_variation(noise):
    random, root = np.random.default_rng(0), random_cores(0, [3] * 5)
    unary, pair = random.random((5, 3)), random.random((4, 3, 3))
    prior, likelihood = chain_table(unary, pair), dense(root) ** 2
    fitted = isaxc.tt.Train([core + noise * random.standard_normal(core.shape) for core in root]).round(noise / 10)
    born = isaxc.tt.born_contract(fitted, unary, pair)
    g, truth = dense(fitted.cores), prior * likelihood / (prior * likelihood).sum()
    distance = abs(prior * g**2 / np.exp(born.log_z) - truth).sum() / 2
    bound = 2 * np.linalg.norm(np.sqrt(prior) * (np.sqrt(likelihood) - g)) / np.linalg.norm(np.sqrt(prior * likelihood))
    assert 0 < abs(born.marginals - marginals_of(truth)).sum(axis=1).max() / 2 <= distance <= bound < 20 * noise


def test_trains_of_automata():
    words = np.array(list(itertools.product(range(3), repeat=5)))
    few = isaxc.tt.counting_tt([0, 0, 1], 5, 2)
    even = isaxc.tt.automaton_tt([[0, 1, 0], [1, 0, -1]], [1, 0], 5)
    odd_so_far = np.cumsum(words == 1, axis=1) % 2 == 1
    accepted = ~odd_so_far[:, -1] & ~(odd_so_far & (words == 2)).any(axis=1)
    np.testing.assert_array_equal(few(words), (words == 2).sum(axis=1) <= 2)
    np.testing.assert_allclose((few * even)(words), accepted & ((words == 2).sum(axis=1) <= 2))
    assert (few * even).ranks == (1, 6, 6, 6, 6, 1)
    counted = isaxc.tt.chain_contract(isaxc.tt.counting_tt([0, 1], 2000, 3)).log_z
    assert counted == pytest.approx(math.log(sum(math.comb(2000, k) for k in range(4))), abs=1e-9)


def test_rounding_saving_and_loading():
    train = isaxc.tt.Train(random_cores(0, [3] * 6, 2, signed=True))
    square = (train * train).round()
    assert square.ranks == (1, 3, 3, 3, 3, 3, 1)  # the symmetric part of 2 x 2
    np.testing.assert_allclose(dense(square.cores), dense(train.cores) ** 2, atol=1e-9)
    rough = square.round(0.3)
    assert sum(rough.ranks) < sum(square.ranks) and max(square.round(rank=2).ranks) == 2
    assert np.linalg.norm(dense(rough.cores) - dense(square.cores)) <= 0.3 * np.linalg.norm(dense(square.cores))
    (2 * train).save("train.npz")
    assert isaxc.tt.Train.load("train.npz")[0, 1, 2, 0, 1, 2] == pytest.approx(2 * dense(train.cores)[0, 1, 2, 0, 1, 2])


def test_bad_arguments():
    train = isaxc.tt.counting_tt([0, 1], 3, 1)
    for call in (
        lambda: train([0, 1, -1]),
        lambda: train * isaxc.tt.counting_tt([0, 1], 4, 1),
        lambda: isaxc.tt.chain_contract(train, unary=[-1.0, -2.0]),
        lambda: isaxc.tt.chain_contract(train, pair=np.ones((3, 3))),
        lambda: isaxc.tt.automaton_tt([[0, 2], [1, 0]], [1, 0], 3),
    ):
        with pytest.raises(isaxc.UsageError):
            call()


def test_tt_is_imported_on_first_use():
    code = "import sys, isaxc; print('jax' in sys.modules, isaxc.tt.counting_tt([0, 1], 3, 1).ranks)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False (1, 2, 2, 1)\n"


def test_a_sampler_that_meets_a_negative_entry_points_to_the_square():
    model = isaxc.loads("data A: tt bit s[2] factor A(s)", A=[np.reshape([3, -1], (1, 2, 1)), np.ones((1, 2, 1))])
    with pytest.raises(isaxc.InferenceError, match="use its square"):
        model.infer(method="gibbs", sweeps=50)


def test_a_saved_train_has_a_format(tmp_path):
    isaxc.tt.Train([np.ones((1, 2, 1))]).save(file := tmp_path / "A.npz")
    assert np.load(file)["format"] == 1 and isaxc.tt.Train.load(file).sizes == (2,)
    np.savez(file, **dict(np.load(file), format=2))
    with pytest.raises(isaxc.ModelError, match="upgrade isaxc"):
        isaxc.tt.Train.load(file)
