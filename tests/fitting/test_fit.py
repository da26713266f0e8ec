"""`fit`, against closed forms, the oracle's likelihood and hmmlearn."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from oracle import Oracle
from scipy.optimize import brentq, minimize
from scipy.special import expit, logsumexp, softmax

import isaxc
from isaxc.compilation import Listener

PAIR = "learn J = 0\nspin s[2]\nedge J on s[0], s[1]\n"
ROWS = {"s": [[1, 1], [-1, -1], [1, 1], [1, -1]]}
EXAMPLES = Path(__file__).parents[2] / "examples"


def test_two_spins_that_agree_three_times_in_four():
    result = isaxc.loads(PAIR).fit(examples=ROWS)
    curve = result.trace["log_probability"]
    assert result.converged and result.exact and round(float(result.learned["J"]), 6) == 0.549306
    assert (np.diff(curve) > -1e-12).all() and curve[-1] == pytest.approx(0.75 * np.log(3 / 8) + 0.25 * np.log(1 / 8))


@pytest.mark.parametrize(
    ("options", "error"), [({"method": "gibbs"}, 0.01), ({"batch": 2}, 1e-3), ({"rate": 0.1}, 1e-5)]
)
def test_noisy_steps_reach_the_same_optimum(options, error):
    result = isaxc.loads(PAIR).fit(examples=ROWS, **options)
    assert result.converged and result.learned["J"] == pytest.approx(np.arctanh(0.5), abs=error)
    assert result.trace["log_probability"][-1] == pytest.approx(-1.25548, abs=0.02)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_too_few_steps_are_not_called_converged(method):
    result = isaxc.loads(PAIR).fit(examples=ROWS, steps=2, method=method)
    assert not result.converged and result.notes and len(result.trace["log_probability"]) == 2


def test_the_penalty_and_beta():
    found = isaxc.loads(PAIR, beta=2).fit(examples=ROWS, l2=0.3).learned["J"]
    assert found == pytest.approx(brentq(lambda J: 2 * (0.5 - np.tanh(2 * J)) - 0.3 * J, 0, 1), abs=1e-7)


def test_a_glass_is_recovered_by_both_routes():
    model = isaxc.loads("learn J[6, 6, 2] = 0\nspin s[6, 6]\nedge J on s over grid")
    truth, count = np.random.default_rng(0).normal(0, 0.4, (6, 6, 2)), 4000
    truth[-1, :, 0] = truth[:, -1, 1] = 0
    s = model.bind(J=truth).infer(draws=count).draws["s"][0]
    bonds = np.hstack([(s[:, 1:] * s[:, :-1]).reshape(count, -1), (s[:, :, 1:] * s[:, :, :-1]).reshape(count, -1)])
    errors = np.sqrt(np.diag(np.linalg.inv(np.cov(bonds.T))) / count)

    def in_errors(J):
        return np.hstack([J[:-1, :, 0].ravel(), J[:, :-1, 1].ravel()]) / errors

    exact, sampled = (model.fit(examples={"s": s}, method=method) for method in ("auto", "gibbs"))
    assert exact.exact and exact.converged and sampled.converged
    for result in (exact, sampled):
        assert np.std(in_errors(result.learned["J"] - truth)) == pytest.approx(1, abs=0.3)
    assert np.std(in_errors(sampled.learned["J"] - exact.learned["J"])) < 0.35


HIDDEN = {
    "tied and derived, on a graph": (
        "param half = a / 2\nspin v[4]\nspin h\ndata E[3, 2]: int = [[0, 1], [1, 3], [3, 0]]\n"
        "edge half on v over E\nscore b * h * v[i] for i\nscore 0.8 * h\nfield a on v\n"
    ),
    "under a rule": "spin v[4]\nscore a * v[0] * v[1] + b * v[2]\nrequire v[i] + v[i + 1] < 2 for i\n",
}


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.parametrize("terms", HIDDEN.values(), ids=HIDDEN)
def test_hidden_variables_and_missing_cells(terms, method):
    model, random = isaxc.loads("learn a = 0.1\nlearn b = 0.1\n" + terms), np.random.default_rng(1)
    v = model.bind(a=0.5, b=0.6).infer(draws=200).draws["v"][0]
    v = np.where(random.random(v.shape) < 0.25, np.nan, v)
    states = np.array(list(np.ndindex(2, 2, 2, 2)))
    allows = (np.isnan(v[:, None]) | (v[:, None] == 2 * states - 1)).all(axis=2)

    def loss(values):
        oracle = Oracle(f"param a = {values[0]:.15f}\nparam b = {values[1]:.15f}\n" + terms)
        hidden = [{"h": np.array(k)} for k in range(2)] if "spin h" in terms else [{}]
        shares = [sum(np.exp(oracle.score({"v": state} | h) - oracle.log_z) for h in hidden) for state in states]
        return -np.log(allows @ shares).mean()

    best, result = minimize(loss, [0.5, 0.6], tol=1e-7), model.fit(examples={"v": v}, method=method)
    assert result.converged and "half" not in result.params
    np.testing.assert_allclose(list(result.learned.values()), best.x, atol=1e-5 if method == "exact" else 0.02)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_data_beside_variables_gives_a_conditional_model(method):
    random = np.random.default_rng(2)
    x = random.normal(size=(200, 2))
    y = random.random(200) < expit(x @ [1, -0.5])
    best = minimize(lambda w: np.mean(np.logaddexp(0, x @ w) - y * (x @ w)), [0, 0], tol=1e-9).x
    model = isaxc.loads("learn w[2] = 0\ndata x[2]\nbit y\nscore y * sum(w[k] * x[k] for k)")
    result = model.fit(examples={"x": x, "y": y}, method=method)
    np.testing.assert_allclose(result.learned["w"], best, atol=1e-5 if method == "exact" else 0.02)


def test_sequences_of_unequal_length_by_both_routes():
    model = isaxc.loads("learn w = 0 learn J = 0 data y[T] bit z[T] score w * z[t] * y[t] for t edge J on z over grid")
    random = np.random.default_rng(4)
    ys = [random.normal(size=n) for n in random.integers(5, 9, 40)]
    examples = {"y": ys, "z": [y + random.normal(size=len(y)) > 0 for y in ys]}

    def loss(values):
        def score(z, y):
            return values[0] * z @ y + values[1] * (z[..., 1:] * z[..., :-1]).sum(axis=-1)

        every = {n: np.array(list(np.ndindex(*[2] * n))) for n in range(5, 9)}
        pairs = zip(ys, examples["z"], strict=True)
        return np.mean([logsumexp(score(every[len(y)], y)) - score(1 * z, y) for y, z in pairs])

    best = minimize(loss, [0, 0], tol=1e-8).x
    for method, error in (("exact", 1e-5), ("gibbs", 0.02)):
        np.testing.assert_allclose(list(model.fit(examples=examples, method=method).learned.values()), best, atol=error)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
def test_a_hidden_markov_model_reaches_hmmlearn():
    from hmmlearn import hmm  # here, since it takes a second to import

    random = np.random.default_rng(3)
    peer = hmm.GaussianHMM(3, n_iter=2000, tol=1e-9, init_params="", covars_prior=0, implementation="scaling")
    peer.startprob_, peer.transmat_ = np.full(3, 1 / 3), softmax(2 * np.eye(3), axis=1)
    peer.means_, peer.covars_, peer.n_features = np.array([[-2.0], [0], [3]]), np.array([[0.5], [1], [2]]), 1
    ys = [peer.sample(n, random_state=k)[0][:, 0] for k, n in enumerate(random.integers(20, 60, 30))]
    peer.transmat_, peer.means_, peer.covars_ = np.full((3, 3), 1 / 3), np.array([[-1.0], [0], [1]]), np.ones((3, 1))
    cells, lengths = np.concatenate(ys)[:, None], list(map(len, ys))
    peer.fit(cells, lengths)
    result = isaxc.load(EXAMPLES / "regimes.isx", level=[-1, 0, 1]).fit(examples={"y": ys})
    assert result.converged
    assert 30 * result.trace["log_probability"][-1] == pytest.approx(peer.score(cells, lengths), abs=1e-4)
    np.testing.assert_allclose(result.learned["level"], peer.means_[:, 0], atol=1e-3)


def test_logits_of_transitions_that_never_happen_stay_in_range():
    random = np.random.default_rng(0)
    y = random.normal(size=5000) + 3 * (np.arange(5000) // 9 % 3)
    result = isaxc.load(EXAMPLES / "regimes.isx", level=random.normal(size=3)).fit(examples={"y": [y]})
    assert result.converged and abs(result.learned["switch"]).max() < 200  # past that, a chain needs logarithms
    np.testing.assert_allclose(np.sort(result.learned["level"]), [0, 3, 6], atol=0.2)


def test_without_examples_it_maximises_log_z_and_skips_gaps():
    text = "data y[T] = [1, NA, 2, 6]\nlearn m = 0\nbit z[T]\nscore -(y[t] - m)**2 / 2 for t if known(y[t])\n"
    result = isaxc.loads(text).fit()
    assert result.learned["m"] == pytest.approx(3) and result.log_z.value == pytest.approx(4 * np.log(2) - 7)


def test_a_symmetric_start_is_left():
    model = isaxc.loads("learn w[2] = 0\nspin v[2]\nspin h\nscore w[i] * v[i] * h for i")
    result = model.fit(examples={"v": ROWS["s"]})
    assert result.converged and np.tanh(result.learned["w"]).prod() == pytest.approx(0.5, abs=1e-6)


def test_an_optimum_at_infinity_is_named():
    assert "`J` could grow for ever" in isaxc.loads(PAIR).fit(examples={"s": [[1, 1]]}).notes[0]
    for text in (PAIR.replace("= 0", "= 1"), "learn W[2, 2] = 0.5\nbit z[5]\nchain W on z"):
        with pytest.raises(isaxc.InferenceError, match="without bound"):
            isaxc.loads(text).fit()


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_an_impossible_example_is_named(method):
    with pytest.raises(isaxc.ModelError, match="in example 3"):
        isaxc.loads(PAIR + "require s[0] <= s[1]").fit(examples=ROWS, method=method)


def test_mistakes_are_explained():
    with pytest.raises(isaxc.ModelError, match="nothing to learn"):
        isaxc.loads(PAIR.replace("learn", "param")).fit(examples=ROWS)
    with pytest.raises(isaxc.UsageError, match="give `steps`"):
        isaxc.loads(PAIR).fit(examples=ROWS, sweeps=10)
    with pytest.raises(isaxc.InferenceError, match="time ran out") as caught:
        isaxc.loads(PAIR).fit(examples=ROWS, time_limit=1e-9)
    assert not caught.value.results[0].converged and caught.value.results[0].learned["J"] > 0


@pytest.fixture
def pair_files():
    Path("pair.isx").write_text(PAIR + "report same = s[0] == s[1]\n")
    Path("rows.csv").write_text("left,right\n1,1\n-1,-1\n1,1\n1,-1\n")


def test_the_fitted_file_binds_what_was_learned(run_cli, pair_files):
    code, output, _ = run_cli("fit", "pair.isx", "--examples", "s=rows.csv", "-o", "run", "--json", "--plot")
    assert code == 0 and json.loads(output)["results"][0]["learned"]["J"] == pytest.approx(0.549306, abs=1e-6)
    output = run_cli("pair.isx", "--data", "run/fitted.npz", "--json")[1]
    assert json.loads(output)["results"][0]["reports"]["same"]["value"] == pytest.approx(0.75)
    assert isaxc.load("pair.isx", **np.load("run/fitted.npz")).infer().reports["same"].value == pytest.approx(0.75)
    with zipfile.ZipFile("run/fitted.npz", "a") as archive:
        assert archive.comment == b"isaxc format 1"
        archive.comment = b"isaxc format 2"
    assert "upgrade isaxc" in run_cli("pair.isx", "--data", "run/fitted.npz")[2]


def test_ctrl_c_keeps_the_values(run_cli, pair_files, monkeypatch):
    def press(_, point, share, doing):
        if doing == "step 2":
            raise KeyboardInterrupt

    expected = isaxc.loads(PAIR).fit(examples=ROWS, steps=2).learned["J"]
    monkeypatch.setattr("isaxc.cli.recording.Recording.progressed", press)
    assert run_cli("fit", "pair.isx", "--examples", "s=rows.csv", "-o", "run")[0] == 130
    assert np.load("run/fitted.npz")["J"] == expected
    monkeypatch.setattr(Listener, "progressed", press)
    with pytest.raises(KeyboardInterrupt) as caught:
        isaxc.loads(PAIR).fit(examples=ROWS)
    assert caught.value.result.learned["J"] == expected


def test_a_boltzmann_machine_paints_in_bars_and_stripes():
    model = isaxc.load(EXAMPLES / "bars_and_stripes.isx")
    painted = model.bind(**model.run().learned).infer(examples={"v": EXAMPLES / "bars_and_stripes_gaps.csv"})
    pictures = np.loadtxt(EXAMPLES / "bars_and_stripes.csv", delimiter=",")
    gaps = np.genfromtxt(EXAMPLES / "bars_and_stripes_gaps.csv", delimiter=",")
    for seen, shares in zip(gaps, painted.marginals["v"], strict=True):
        (only,) = np.unique(pictures[(np.isnan(seen) | (pictures == seen)).all(axis=1)], axis=0)
        assert (abs(shares[..., 1].ravel() - (only > 0)) < 0.2).all()


def test_chains_that_are_stuck_in_wells_do_not_count_as_converged():
    """Each picture is a well. At two sweeps a step, the fit settles 0.4 or more below the exact one."""
    model = isaxc.load(EXAMPLES / "bars_and_stripes.isx")
    sampled = model.fit(method="gibbs", seed=1, time_limit=600)
    reached = model.bind(**sampled.learned).fit(method="exact", steps=1, rate=1e-9)
    assert sampled.converged and reached.trace["log_probability"][-1] > model.fit().trace["log_probability"][-1] - 0.2


def test_fit_plans_a_coupling_between_all_sites_as_infer_does():
    model = isaxc.loads("learn J = 1e-4 spin s[1100] edge J on s over complete")
    fitting = model.compilations("fit", {"method": "gibbs", "examples": {"s": np.ones((2, 1100))}})[0]("cpu")
    inferring = model.compilations("infer", {"method": "gibbs"})[0]("cpu")
    assert fitting.emitted.logic == inferring.emitted.logic
    assert sum(array.nbytes for array in fitting.emitted.inputs.values()) < 2**20
