"""Saved runs read back whole, or are refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from known import ROOT

import isaxc
from isaxc.cli.folder import RunFolder
from isaxc.stored import writing
from isaxc.stored.writing import as_json, as_members

STORED = ROOT / "tests/stored"
MIXED = """
domain Town = {Alba, "Río Seco", "=1+1"}
var sky[Town] in {clear, rain}
spin s[2, 2] periodic(1)
var level in {-0.5, 2}
edge 0.3 on s over grid
score (sky[t] == rain) * level * s[0, 0] for t
report m = mean(s)
report wet = sky[t] == rain for t
report spread = histogram(sum(s))
"""


def saved(*points, planned=None):
    Path("run").mkdir()
    folder = RunFolder(Path("run"), "infer", planned or len(points))
    for number, result in enumerate(points):
        folder.add_result(number, result)
    folder.close()
    return isaxc.read("run")


def assert_same(found, expected):
    assert as_json(found) == as_json(expected) and found.params == expected.params
    np.testing.assert_equal(as_members(found), as_members(expected))
    np.testing.assert_equal((found.train, found.tempering), (expected.train, expected.tempering))
    assert found.to_datatree().identical(expected.to_datatree()) and found._repr_html_() == expected._repr_html_()


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("infer", {"draws": 3}),
        ("infer", {"method": "tempering", "log_z": True, "sweeps": 64, "draws": 2}),
        ("optimize", {}),
        ("optimize", {"sweeps": 20}),
    ],
)
def test_a_result_comes_back_as_it_was(task, options):
    result = getattr(isaxc.loads(MIXED), task)(**options)
    assert_same(saved(result), result)


@pytest.mark.parametrize("most", [1, 1000])
@pytest.mark.parametrize("task", ["infer", "optimize", "fit"])
def test_examples_and_fits_come_back(task, most, monkeypatch):
    monkeypatch.setattr(writing, "MOST_JSON_NUMBERS", most)
    model = isaxc.loads("learn h = 0.5 data y[n] var x[n] in {a, b} score -(y[t] - h - (x[t] == b))**2 for t")
    result = getattr(model, task)(examples={"y": [[2.0, -1.0], [0.5] * 3]})
    assert_same(saved(result), result)


def test_a_train_comes_back():
    result = isaxc.loads("bit x[6] score -(sum(x) - 2)**2").infer(method="cross")
    assert result.train and result.stages
    assert_same(saved(result), result)


def test_what_is_too_large_for_the_json_comes_back(monkeypatch):
    monkeypatch.setattr(writing, "MOST_JSON_NUMBERS", 2)
    result = isaxc.loads(MIXED, beta=0.5).optimize()
    assert "Alba" not in json.dumps(as_json(result))
    assert_same(saved(result), result)


def test_infinite_numbers_come_back():
    text = "param cap = inf bit x[2] score min(x[0], cap) report h = histogram(log(x[1])) report no = x[i] for i if 0"
    found = saved(result := isaxc.loads(text).infer())
    assert found.params["cap"] == np.inf and found.reports["h"].support == [-np.inf, 0] and found.save_plots("pictures")
    assert_same(found, result)


def test_a_refused_point_keeps_its_reason_and_its_states():
    with pytest.raises(isaxc.InferenceError) as refused:
        isaxc.loads("spin s[30] edge 1 on s over complete").infer(method="gibbs", time_limit=0.3)
    found, (result,) = saved(*refused.value.results), refused.value.results
    assert (found.refusal.message, found.refusal.hint) == (result.refusal.message, result.refusal.hint)
    assert found.final["s"].shape[1:] == (30,) and not found.marginals and "NO ANSWER" in found._repr_html_()


def test_an_unfinished_scan_is_still_a_scan():
    found = saved(isaxc.loads("bit x field 1 on x").infer(), planned=3)
    assert isinstance(found, isaxc.Results) and len(found) == 1 and not found.complete


def test_the_stored_run_of_format_1():
    scan = isaxc.read(STORED / "weather-1")
    assert scan.complete and scan.scanned == ["J"]
    for result, weight in zip(scan, (1, np.e), strict=True):
        assert result.log_z.value == pytest.approx(np.log((3 * weight + 6) * 2 * np.cosh(0.5)))
        assert result.reports["same"].value == pytest.approx(weight / (weight + 2))
        assert result.reports["first"].support == ["clear", "n/a", "rain"] and result.draws["sky"].shape == (1, 4, 2)
        assert result.to_datatree()["marginals/sky"].sel(Town="Río Seco", Sky="n/a") == pytest.approx(1 / 3)


def test_the_stored_train_and_fitted_values_of_format_1():
    """The train counts the words of 4 bits with at most one 1, and J was fitted to agreement in 3 cases of 4."""
    words = isaxc.loads("data A: tt bit x[4] factor A(x)", A=STORED / "format-1/train.npz")
    assert words.infer().log_z.value == pytest.approx(np.log(5))
    pair = isaxc.loads("learn J = 0 spin s[2] edge J on s[0], s[1] report c = s[0] * s[1]")
    fitted = pair.bind(J=f"{STORED}/format-1/fitted.npz:J")
    assert fitted.infer().reports["c"].value == pytest.approx(0.5, abs=1e-5)


def rewrite(name, change):
    return lambda: Path("run", name).write_bytes(change(Path("run", name).read_bytes()))


def with_flipped_value(data):
    at = data.index(np.float64(1 / 3).tobytes()[2:])
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (rewrite("result.json", lambda data: data.replace(b'"format": 1', b'"format": 2')), "has format 2"),
        (lambda: np.savez("run/result-1.npz", format=7), "result-1.npz` has format 7"),
        (rewrite("result.json", lambda data: data[:200]), "result.json` is damaged"),
        (rewrite("result.json", lambda _: b"[1, 2]"), "result.json` is damaged"),
        (rewrite("result.json", lambda data: data.replace(b'"method"', b'"mood"')), "lacks 'method'"),
        (rewrite("result-1.npz", lambda data: data[:-40]), "result-1.npz` is damaged"),
        (rewrite("result-0.npz", with_flipped_value), "result-0.npz` is damaged"),
        (rewrite("result-0.npz", lambda _: b""), "result-0.npz` is damaged"),
        (lambda: np.savez("run/result-0.npz", format=1, about=np.array([{}])), "result-0.npz` is damaged"),
        (lambda: Path("run/result-1.npz").unlink(), "cannot read `run/result-1.npz`"),
        (lambda: shutil.copy("run/result-0.npz", "run/result-1.npz"), "does not match point 1"),
        (lambda: Path("run/result.json").unlink(), "holds no saved run"),
    ],
)
def test_damage_is_named(damage, said):
    shutil.copytree(STORED / "weather-1", "run")
    damage()
    with pytest.raises(isaxc.ModelError, match=said):
        isaxc.read("run")


@pytest.mark.parametrize("near", ["m.out", "m.out/002/result.json"])
def test_a_near_miss_points_to_the_run(run_cli, near):
    Path("m.isx").write_text("bit x field 1 on x")
    assert run_cli("m.isx")[0] == run_cli("optimize", "m.isx")[0] == 0
    with pytest.raises(isaxc.UsageError, match=r"did you mean `m\.out/002`"):
        isaxc.read(near)
    assert isaxc.read("m.out/002").best.state["x"] == 1
