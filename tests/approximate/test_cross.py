"""Tempered cross against closed forms, enumeration and exact contraction."""

import itertools
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from dense_trains import dense, marginals_of
from known import ROOT
from oracle import Oracle
from scipy.special import logsumexp

import isaxc
from isaxc.runtime.approximate.sweep import maxvol


def cross(prior, function, **options):
    return isaxc.loads(f"extern loglik  {prior}  score loglik(x)", loglik=function).infer(method="cross", **options)


def assert_close(result, truth):
    assert (result.method, result.exact, result.converged) == ("cross", False, True)
    assert abs(result.log_z.value - truth.log_z.value) < min(0.02, 4 * result.log_z.error)
    np.testing.assert_allclose(result.marginals["x"], truth.marginals["x"], atol=0.01)


def test_maxvol_bounds_the_coefficients():
    basis = np.random.default_rng(0).standard_normal((200, 12))
    rows, converged = maxvol(basis)
    assert converged and abs(basis @ np.linalg.inv(basis[rows])).max() <= 1.05


def test_it_finds_a_needle_and_evaluates_nothing_twice():
    word, seen = np.random.default_rng(0).integers(0, 4, 40), []

    def needle(x):
        seen.extend(map(bytes, x))
        return -2000.0 - 150 * (x != word).sum(axis=1)

    result = cross("var x[40] in range(4)", needle)
    assert result.log_z.value == pytest.approx(-2000, abs=1e-9)
    np.testing.assert_allclose(result.marginals["x"], np.eye(4)[word], atol=1e-9)
    assert len(set(seen)) == len(seen) == sum(stage["evaluations"] for stage in result.stages)
    betas = [stage["beta"] for stage in result.stages]
    assert len(betas) > 2 and betas == sorted(betas) and betas[-1] == 1
    assert all(stage["maxvol_converged"] and stage["ranks"] == [1] * 41 for stage in result.stages)


@pytest.mark.parametrize("seed", range(5))
def test_it_rebuilds_a_random_table(seed):
    table = np.random.default_rng(seed).standard_normal((2,) * 6)
    found = isaxc.tt.tempered_cross(lambda x: table[tuple(x.T)], [2] * 6, [0.5, 1], seed=seed)
    np.testing.assert_allclose(dense(found.train.cores) ** 2 * np.exp(found.shift), np.exp(table), rtol=1e-9)
    np.testing.assert_allclose(found.marginals, marginals_of(np.exp(table)), atol=1e-10)
    assert found.log_z == pytest.approx(logsumexp(table), abs=1e-10)
    assert (found.train.ranks, found.evaluations) == ((1, 2, 4, 8, 4, 2, 1), 64)


def test_the_last_beta_is_the_target_and_sizes_may_differ():
    table, pair = np.random.default_rng(0).standard_normal((3, 2, 4)), [np.ones((3, 2)), np.eye(2, 4) + 0.5]
    found = isaxc.tt.tempered_cross(lambda x: table[tuple(x.T)], table.shape, [1, 3], pair=pair)
    assert found.log_z == pytest.approx(np.log((np.exp(3 * table) * pair[1]).sum()), abs=1e-9)
    assert [stage["beta"] for stage in found.stages] == [1, 3]


@pytest.mark.parametrize(("values", "total", "width"), [(2, 14, 0.5), (2, 4, 0.05), (4, 20, 0.3)])
def test_a_sharp_likelihood_of_a_sum(values, total, width):
    prior = f"data h[20, {values}] = normal(0, 0.5, 1)  var x[20] in range({values})  field h on x"
    prior += "  potts 0.5 on x over grid"
    truth = isaxc.loads(f"{prior}  score -0.5 * ((sum(x) - {total}) / {width})**2").infer(method="exact")
    assert_close(cross(prior, lambda x: -0.5 * ((x.sum(axis=1) - total) / width) ** 2), truth)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_peak_beside_a_broad_one(seed):
    """At small exponents the broad one has all the mass, and in the end the narrow one has 99%."""
    broad, narrow = np.random.default_rng(seed).integers(0, 2, (2, 30))
    result = cross("bit x[30]", lambda x: np.logaddexp(-6 * (x != broad).sum(1), 5 - 9 * (x != narrow).sum(1)))
    assert result.log_z.value == pytest.approx(
        np.logaddexp(30 * np.log1p(np.exp(-6)), 5 + 30 * np.log1p(np.exp(-9))), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_trace_that_distant_columns_explain_alike(seed):
    """It shows only differences between neighbours, so a stretch of one rock can pass for another."""
    random, z = np.random.default_rng(seed), np.array([7.5, 6.3, 5.2])
    reflection, column = (
        (z - z[:, None]) / (z + z[:, None]),
        np.clip(1 + random.choice([-1, 0, 0, 0, 1], 30).cumsum(), 0, 2),
    )

    def forward(x):
        spikes = reflection[x[:, :-1], x[:, 1:]]
        return spikes[:, 1:-1] - 0.45 * (spikes[:, :-2] + spikes[:, 2:])

    y = forward(column[None])[0] + random.normal(0, 0.02, 27)
    prior = "var x[30] in range(3)  potts 1.5 on x over grid  require count(x[t] == 2 for t) <= 8"
    wave = "R[x[t + 1], x[t + 2]] - 0.45 * (R[x[t], x[t + 1]] + R[x[t + 2], x[t + 3]])"
    written_out = f"data y[27]  data R[3, 3]  {prior}  score -0.5 * ((y[t] - ({wave})) / 0.02)**2 for t"
    truth = isaxc.loads(written_out, y=y, R=reflection).infer(method="exact")
    assert_close(cross(prior, lambda x: -0.5 * (((y - forward(x)) / 0.02) ** 2).sum(axis=1)), truth)


def test_rules_that_push_against_the_likelihood():
    prior = "var x[40] in range(3)  require count(x[t] == 2 for t) <= 6  observe x[9] = 0"
    prior += '  require x matches "([0 1] | 2{3,})*"'
    truth = isaxc.loads(f"{prior}  score 8 * (x[t] == 2) + 0.7 * x[t] * x[t + 2] for t in range(38)").infer()
    assert_close(cross(prior, lambda x: (8 * (x[:, :-2] == 2) + 0.7 * x[:, :-2] * x[:, 2:]).sum(axis=1)), truth)


def test_stated_errors_cover_the_truth():
    """The rank is kept too low on purpose, so that the weights have real work to do."""
    words = np.array(list(itertools.product(range(2), repeat=13)))
    text = "extern loglik  bit x[13]  potts 0.4 on x over grid  score loglik(x)  report m = x[0] * x[6] + x[12]"
    scores = {"log_z": [], "report": [], "marginals": []}
    for seed in range(30):
        mixing = np.random.default_rng(seed).normal(0, 0.4, (13, 4))

        def loglik(x, mixing=mixing):
            return -0.5 * (((x - 0.5) @ mixing - 0.4) ** 2).sum(axis=1)

        logs = loglik(words) + 0.4 * (words[:, 1:] == words[:, :-1]).sum(axis=1)
        truth = np.exp(logs - logsumexp(logs))
        result = isaxc.loads(text, loglik=loglik).infer(method="cross", rank=2, tolerance=0.6, seed=seed)
        report = result.reports["m"]
        scores["log_z"].append((result.log_z.value - logsumexp(logs)) / result.log_z.error)
        scores["report"].append((report.value - truth @ (words[:, 0] * words[:, 6] + words[:, 12])) / report.error)
        scores["marginals"].extend((result.marginals["x"][:, 1] - truth @ words) / result.marginal_errors["x"][:, 1])
    for name, z in scores.items():
        assert 0.6 < np.sqrt(np.mean(np.square(z))) < 1.35 and np.mean(np.abs(z) < 2) >= 0.87, name


def test_too_small_a_rank_is_refused(run_cli):
    Path("model.isx").write_text(
        "data w[16, 16] = normal(0, 1, 0)  spin s[16]  score -abs(sum(w[i, j] * s[j] for j)) for i"
    )
    code, printed, message = run_cli("model.isx", "--method", "cross", "--rank", "2", "--json")
    (result,) = json.loads(printed)["results"]
    assert code == 3 and "can be trusted" in message and "raise `rank`" in message
    assert result["stages"] and "log_z" not in result and "marginals" not in result


def test_expressions_reports_twins_and_beta():
    text = """
    param beta = 0.7
    data w[6] = normal(0, 1, 0)
    spin s[6]  var c in {red, green, blue}
    edge 0.5 on s over grid
    score 0.3 + (c == red) * s[2]
    score -(sum(w[i] * s[i] for i) - (c == blue))**2
    require sum(w[i] * s[i] for i) > -1
    report e = energy
    report spread = variance(sum(s))
    report overlap = mean(s[i] * twin(s[i]) for i)
    report colour = histogram(c)
    """
    result, oracle = isaxc.loads(text).infer(method="cross", draws=4000), Oracle(text)
    assert result.log_z.value == pytest.approx(oracle.log_z, abs=1e-9)
    for name, truth in oracle.marginals.items():
        np.testing.assert_allclose(result.marginals[name], truth, atol=1e-9)
    np.testing.assert_allclose((result.draws["s"][0] == 1).mean(axis=0), oracle.marginals["s"][:, 1], atol=0.035)
    for name, truth in oracle.reports.items():
        found = result.reports[name]
        truth = [truth[label] for label in found.support] if found.support else truth
        assert np.all(abs(found.value - np.array(truth)) < 4 * found.error), name
        assert np.all(found.error < 0.02 * np.maximum(np.abs(truth), 1)), name


def test_a_likelihood_that_forbids():
    prior = "bit x[30]  field -0.5 on x"
    truth = isaxc.loads(f"{prior}  require sum(x) % 3 == 0").infer()
    assert_close(cross(prior, lambda x: np.where(x.sum(axis=1) % 3, -np.inf, 0)), truth)
    with pytest.raises(isaxc.InferenceError, match="no legal assignment"):
        cross(prior, lambda x: np.full(len(x), -np.inf), time_limit=0.3)
    with pytest.raises(isaxc.ModelError, match="Z = 0"):
        cross(f"{prior}  require sum(x) > 20  require sum(x) < 10", lambda x: np.zeros(len(x)))


def test_schedules_and_tasks():
    model = isaxc.loads("extern loglik  bit x[20]  score loglik(x)", loglik=lambda x: 0.5 * x.sum(axis=1))
    result = model.infer(method="cross", schedule=[0.1, 0.5])
    assert [stage["beta"] for stage in result.stages] == [0.1, 0.5, 1]
    assert result.log_z.value == pytest.approx(20 * np.log1p(np.exp(0.5)), abs=1e-9)
    assert model.infer().method == "cross"
    for call in lambda: model.infer(method="cross", schedule=[0.5, 0.1]), lambda: model.optimize(method="cross"):
        with pytest.raises(isaxc.UsageError):
            call()
    with pytest.raises(AttributeError, match="fitted by `infer`"):
        model.compile(method="cross").log_z  # noqa: B018


def test_the_program_alone_checks_the_saved_train(run_cli):
    text = "data w[9] = normal(0, 1, 0)  bit x[9]  field 0.2 on x  score -(sum(w[i] * x[i] for i) - 1)**2"
    Path("model.isx").write_text(text)
    assert run_cli("model.isx", "--method", "cross", "-o", "out")[0] == 0
    printed = subprocess.check_output([sys.executable, "out/program.py"], text=True)
    assert float(printed.split()[2]) == pytest.approx(Oracle(text).log_z, abs=1e-6)


def test_the_seismic_example_and_its_saved_train(run_cli):
    example, binding = ROOT / "examples" / "seismic.isx", f"loglik={ROOT / 'examples' / 'seismic.py'}:loglik"
    assert "cross" in run_cli("check", example, "-D", binding)[1]
    code, printed, _ = run_cli(example, "-D", binding, "-o", "out", "--json")
    (result,) = json.loads(printed)["results"]
    assert code == 0 and max(result["reports"]["clay_total"]["support"]) == 12
    assert set(result["stages"][-1]) >= {"beta", "ranks", "evaluations", "maxvol_converged"}
    text = example.read_text().replace('"seismic.csv', f'"{example.parent}/seismic.csv').split("report")[0]
    text = text.replace("extern loglik", "").replace("score loglik(f, trace, noise)", "")

    saved = isaxc.loads(f'{text}  data A: tt = "out/train.npz"  factor A(f)**2').infer()
    assert saved.exact and saved.log_z.value == pytest.approx(result["log_z"]["value"], abs=1e-9)
    np.testing.assert_allclose(saved.marginals["f"], result["marginals"]["f"], atol=0.03)

    forward = runpy.run_path(example.with_suffix(".py"))
    wavelet, z = forward["WAVELET"], forward["IMPEDANCE"]
    for first, stop in itertools.pairwise([*range(5), *range(35, 40)]):  # the wavelet is cut short near the ends
        offsets = range(max(-4, -first), min(5, 40 - stop))
        wave = " + ".join(f"{wavelet[4 - k]} * R[f[t + {k}], f[t + {k + 1}]]" for k in offsets)
        text += f"score -0.5 * ((trace[t] - ({wave})) / noise)**2 for t in range({first}, {stop})\n"
    truth = isaxc.loads(f"data R[3, 3]  {text}", R=(z - z[:, None]) / (z + z[:, None])).infer(method="exact")
    assert result["log_z"]["value"] == pytest.approx(truth.log_z.value, abs=0.02)
    np.testing.assert_allclose(result["marginals"]["f"], truth.marginals["f"], atol=0.01)
