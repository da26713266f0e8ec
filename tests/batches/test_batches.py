"""`examples` under `infer` and `optimize`, against the oracle's answer for each example on its own."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import Oracle

import isaxc

pytestmark = pytest.mark.usefixtures("unoptimised")

RANDOM = np.random.default_rng(0)
CHAIN = """
data y[T]
data level[3] = [-1, 0.3, 1.2]
data W[3, 3] = [[0.7, 0.3, 0], [0.2, 0.5, 0.3], [0.3, 0.1, 0.6]]
var z[T] in range(3)
chain W on z
"""
GAUSSIAN = "score -0.5 * (y[t] - level[z[t]])**2 for t\n"
GRID = "spin s[3, 3]\nedge 0.4 on s over grid\nfield 0.1 on s\n"


def sequences(lengths=(6, 3, 5, 2, 6, 4, 5, 3, 2), missing=0.0):
    return [np.where(RANDOM.random(n) < missing, np.nan, RANDOM.normal(size=n).round(2)) for n in lengths]


def masked(count, shape, values):
    return np.where(RANDOM.random((count, *shape)) < 0.5, np.nan, RANDOM.choice(values, (count, *shape)))


def written(values):
    return json.dumps(np.asarray(values).tolist()).replace("NaN", "NA")


def with_y(text, y):
    return text.replace("data y[T]", f"data y[T] = {written(y)}")


def with_seen(text, name, seen):
    return text + f"data seen{list(seen.shape)} = {written(seen)}\nobserve {name} = seen\n"


def assert_like_oracle(model, examples, texts):
    found, best = model.infer(examples=examples), model.optimize(examples=examples).best
    assert found.examples == len(texts) and found.exact and best.optimal
    for k, oracle in enumerate(map(Oracle, texts)):
        assert found.log_z.value[k] == pytest.approx(oracle.log_z, abs=1e-9)
        assert best.objective[k] == pytest.approx(oracle.best_score, abs=1e-9)
        positions = {}
        for name, truth in oracle.marginals.items():
            own, numbers = found.marginals[name][k], found.variables[name].domain.numbers
            np.testing.assert_allclose(own[: len(truth)], truth, atol=1e-10)
            assert np.isnan(own[len(truth) :]).all() and not np.isin(best.state[name][k][len(truth) :], numbers).any()
            positions[name] = np.argmax(best.state[name][k][: len(truth), ..., None] == numbers, -1)
        assert oracle.score(positions) == pytest.approx(oracle.best_score, abs=1e-9)
        for name, truth in oracle.reports.items():
            np.testing.assert_allclose(found.reports[name].value[k], truth, atol=1e-9)


def jobs(model, examples):
    return model.compilations("infer", {"examples": examples})[0]("cpu").jobs


@pytest.fixture
def compilations():
    events = []

    def listen(event, _, **__):
        events.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize(
    ("terms", "missing"),
    [
        (GAUSSIAN, 0),
        (GAUSSIAN.replace("for t", "for t if known(y[t])") + "factor (1 + z[T - 1]) / T\nscore z[0]\n", 0.3),
        ("let d[t] = y[t + 1] - y[t] for t\nscore d[t] * z[t] * z[t + 1] for t\nscore mean(y) * z[0]\n", 0),
        (GAUSSIAN + "require z[t] != 2 or z[t + 1] != 0 for t\nscore 0.3 * z[t] * z[t + 2] for t\n", 0),
    ],
)
def test_unequal_lengths_share_one_contraction(terms, missing):
    ys, model = sequences((6, 3, 5, 3, 6, 4, 5, 3, 4), missing), isaxc.loads(CHAIN + terms)
    ((_, stack),) = jobs(model, {"y": ys})
    assert stack
    assert_like_oracle(model, {"y": ys}, [with_y(CHAIN + terms, y) for y in ys])


@pytest.mark.parametrize(
    "terms",
    [
        "require count(z[t] == 1 for t) <= 2\nreport m = mean(z)\n",
        "score z[t] for t in range(T // 2)\n",
        "param m = max(y)\nscore m * z[0]\n",
        'require z matches "0 .*"\n',
        "require z[t] > y[t] for t if y[t] < 1\n",
    ],
)
def test_examples_that_differ_in_structure_are_right_too(terms):
    ys = sequences((4, 1, 3, 4))
    assert_like_oracle(
        isaxc.loads(CHAIN + GAUSSIAN + terms), {"y": ys}, [with_y(CHAIN + GAUSSIAN + terms, y) for y in ys]
    )


@pytest.mark.parametrize(("states", "strength"), [(3, 400), (30, 1)])
def test_chains_that_underflow_or_have_many_states(states, strength):
    text = "data h[T, K]\ndata W[K, K]\nvar z[T] in range(K)\nfield h on z\nchain W on z"
    model = isaxc.loads(text, W=np.triu(RANDOM.random((states, states))))
    fields = [RANDOM.normal(0, strength, (n, states)) for n in (30, 12, 9, 30, 22, 7, 15, 28)]
    found, best = model.infer(examples={"h": fields}), model.optimize(examples={"h": fields}).best
    for k in (1, 3):
        alone = model.bind(h=fields[k])
        assert found.log_z.value[k] == pytest.approx(alone.infer().log_z.value, abs=1e-8)
        np.testing.assert_allclose(found.marginals["z"][k, : len(fields[k])], alone.infer().marginals["z"], atol=1e-10)
        assert (best.state["z"][k, : len(fields[k])] == alone.optimize().best.state["z"]).all()


def test_each_example_has_its_own_missing_cells(compilations):
    model, seen = isaxc.loads(GRID), masked(12, (3, 3), [-1, 1])
    assert_like_oracle(model, {"s": seen}, [with_seen(GRID, "s", each) for each in seen])
    compilations.clear()
    model.infer(examples={"s": masked(12, (3, 3), [-1, 1])})
    assert not compilations


def test_a_parameter_follows_the_lengths_of_a_variable():
    text = "param n\nbit x[n]\nvar z[n] in {1, 3}\nscore 0.3 * z[t] * x[t] for t\nscore -0.1 * z[t] * z[t + 1] for t\n"
    xs = [RANDOM.integers(2, size=n) for n in (4, 2, 3, 5, 2, 3, 4, 5)]
    texts = [with_seen(text.replace("param n", f"param n = {len(x)}"), "x", x) for x in xs]
    assert_like_oracle(isaxc.loads(text), {"x": xs}, texts)


def test_labels_come_as_lists_of_text():
    model = isaxc.loads(
        "domain B = {a, c}\ndata y[T]: B\nvar z[T] in B\nscore z[t] == y[t] for t\nscore z[t] == z[t + 1] for t"
    )
    words = [list(word) for word in ("aac", "ca", "cccac", "ac") * 2]
    found = model.infer(examples={"y": words}).log_z.value
    np.testing.assert_allclose(found, [model.bind(y=word).infer().log_z.value for word in words])


def test_sampled_examples_share_one_compilation(compilations):
    text = "data E[7, 2]: int = [[0, 1], [1, 2], [2, 0], [2, 3], [3, 4], [4, 5], [5, 1]]\n"
    text += "spin s[6]\nedge 0.3 on s over E\nreport m = mean(s)\n"
    model, options = isaxc.loads(text), {"method": "gibbs", "sweeps": 4000, "draws": 2}
    model.infer(examples={"s": masked(1, (6,), [-1, 1])}, **options)
    compilations.clear()
    found = model.infer(examples={"s": (seen := masked(4, (6,), [-1, 1]))}, **options)
    assert not compilations and found.converged and found.draws["s"].shape == (4, 32, 2, 6)
    for k, each in enumerate(seen):
        oracle = Oracle(with_seen(text, "s", each))
        np.testing.assert_allclose(found.marginals["s"][k], oracle.marginals["s"], atol=0.02)
        assert abs(found.reports["m"].value[k] - oracle.reports["m"]) <= 5 * found.reports["m"].error[k] + 1e-12


@pytest.mark.parametrize("most_cores", [0, 32])
def test_annealed_examples_keep_their_observations(most_cores, monkeypatch):
    monkeypatch.setattr("isaxc.batches.jobs.MOST_CORES", most_cores)
    seen = masked(3, (3, 3), [-1, 1])
    best = isaxc.loads(GRID).optimize(examples={"s": seen}, method="anneal", sweeps=200).best
    assert (best.state["s"] == seen)[~np.isnan(seen)].all()
    np.testing.assert_allclose(best.objective, [Oracle(with_seen(GRID, "s", each)).best_score for each in seen])


def test_masked_arrays_have_missing_cells():
    rows = [np.ma.masked_equal(row, 9) for row in ([1, 9], [9, 9, 0])]
    found = isaxc.loads("param n bit x[n]").infer(examples={"x": rows})
    np.testing.assert_allclose(found.log_z.value, np.log([2, 4]))


def test_histograms_share_one_support():
    model = isaxc.loads("bit x[2]\nreport total = histogram(sum(x))")
    total = model.infer(examples={"x": [[1, 1], [0, None]]}).reports["total"]
    assert total.support == [0, 1, 2] and total.value.tolist() == [[0, 0, 1], [0.5, 0.5, 0]]


def test_a_fault_names_its_example():
    ys = sequences()
    ys[5][1] = np.nan
    with pytest.raises(isaxc.ModelError, match=r"in example 5: `y\[1\]` is missing"):
        isaxc.loads(CHAIN + GAUSSIAN).infer(examples={"y": ys})
    with pytest.raises(isaxc.ModelError, match=r"in example 8: `w\[2\]` is out of range"):
        isaxc.loads("data k[1] data w[2] = 1 bit z score w[k[0]] * z").infer(examples={"k": [[0]] * 8 + [[2]]})
    seen = np.full((9, 2), np.nan)
    seen[7] = 0, 2
    with pytest.raises(isaxc.ModelError, match=r"in example 7: .*Z = 0"):
        isaxc.loads(CHAIN, y=[0, 0]).infer(examples={"z": seen})


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ({"S": np.ones((2, 3, 3))}, "not a variable or data"),
        ({"s": np.ones((3, 3))}, r"needs shape \[examples, 3, 3\]"),
        ({"s": 1}, "leading axis"),
        ({"s": np.zeros((2, 3, 3))}, "0"),
        ({"s": [np.ones((3, 3)), np.ones((2, 3))]}, r"in example 1: `s` is shaped \[3, 3\]"),
        ({"s": np.ones((2, 3, 3)), "h": [1, 2, 3]}, "3 examples of `h` and 2 examples of `s`"),
    ],
)
def test_wrong_examples_are_explained(examples, message):
    with pytest.raises(isaxc.ModelError, match=message):
        isaxc.loads("param h = 0\n" + GRID + "field h on s").infer(examples=examples)


def test_a_model_whose_data_only_examples_give_is_linted(run_cli):
    Path("m.isx").write_text("data y[T] data spare = 1 bit z[T] field y on z")
    code, _, messages = run_cli("check", "m.isx", "--examples", "y=[[1, 2], [3, 4]]")
    assert code == 0 and "`spare` is never used" in messages


def test_a_table_holds_one_flattened_example_in_each_row(run_cli):
    seen = masked(3, (3, 3), [-1, 1])
    Path("grid.isx").write_text(GRID)
    Path("seen.csv").write_text("\n".join(",".join(f"{v:g}".replace("nan", "") for v in row.flat) for row in seen))
    code, output, _ = run_cli("infer", "grid.isx", "--examples", "s=seen.csv", "--json")
    truth = [Oracle(with_seen(GRID, "s", each)).log_z for each in seen]
    assert code == 0 and json.loads(output)["results"][0]["log_z"]["value"] == pytest.approx(truth)
    assert "3 examples" in run_cli("optimize", "grid.isx", "--examples", "s=seen.csv", "--plot")[1]


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_a_weight_of_0_in_the_first_example_forbids_nothing_in_the_others(task):
    text = "data y[6]: int = 0 data B[2, 3] = [[1, 1, 0], [0, 2, 1]] bit s[6] factor B[s[i], y[i]] for i "
    text += "require sum(s) <= 3"
    rows = [[0, 1, 1, 1, 1, 1], [1, 1, 1, 1, 1, 2], [1] * 6]
    found = getattr(isaxc.loads(text), task)(examples={"y": np.array(rows * 4)})
    for k, row in enumerate(rows):
        truth = Oracle(text, y=row)
        if task == "infer":
            assert found.marginals["s"][k] == pytest.approx(truth.marginals["s"])
        else:
            assert found.best.objective[k] == pytest.approx(truth.best_score)
