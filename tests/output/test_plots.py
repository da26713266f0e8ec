"""Every kind of result and plan has its pictures, and they show its numbers."""

from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from known import ROOT
from PIL import Image

import isaxc
from isaxc.output import plots
from isaxc.output.plots import canvas, lattices, plans, reports, tracks

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ODD_LABELS = [r"$\frac{$", "_hidden", "\x1b[2J", "砂", "long " * 200]


def example(name, **bindings):
    return isaxc.load(ROOT / f"examples/{name}.isx", **bindings)


def drawn(result):
    paths = result.save_plots("pictures")
    assert sorted(paths) == sorted(Path("pictures").iterdir())
    assert all(len(Image.open(path).getcolors(10**6)) > 10 for path in paths)
    return [path.stem for path in paths]


def plan_of(model, task="infer", **options):
    return model.compilations(task, options)[0]("cpu")


@pytest.mark.parametrize(
    ("name", "bindings", "options", "pictures"),
    [
        ("borehole", {}, {"draws": 5}, ["marginals-f-0", "reports"]),
        ("knapsack", {}, {}, ["best-take-0"]),
        ("nonogram", {}, {}, ["best-x-0"]),
        ("maxcut", {}, {"sweeps": 20}, ["best-channel-0", "trace", "objective"]),
        ("curie_weiss", {"n": 20}, {}, ["scan"]),
        (
            "spin_glass",
            {"L": 3, "beta": 0.5},
            {"sweeps": 64},
            ["failed-s-0", "marginals-s-0", "snapshot-s-0", "reports", "trace"],
        ),
    ],
)
def test_the_pictures_of_examples(name, bindings, options, pictures):
    assert drawn(example(name, **bindings).run(**options)) == pictures


def test_a_refused_run_shows_its_chains():
    with pytest.raises(isaxc.InferenceError) as refused:
        isaxc.loads("spin s[30] edge 1 on s over complete").infer(method="gibbs", time_limit=0.3)
    assert drawn(refused.value.results)[:3] == ["unconverged-s-0", "failed-s-0", "snapshot-s-0"]


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_examples_of_unequal_length(task):
    text = "data y[n] bit x[n] bit g[2, n] score y[t] * (x[t] + g[0, t]) for t report h = histogram(x[0]) report e = x"
    result = getattr(isaxc.loads(text), task)(examples={"y": [[2.0, -1.0], [-1.0] * 7]})
    kind = "best" if result.best else "marginals"
    assert drawn(result) == [f"{kind}-x-0", f"{kind}-g-0", "examples"]


def test_a_learning_curve():
    model = isaxc.loads(
        "learn J = 0 learn h[2] = 0 learn W[2, 2] = 0 spin s[2] edge J + sum(W) on s[0], s[1] field h on s"
    )
    assert drawn(model.fit(examples={"s": [[1, 1], [-1, -1], [1, -1]]}, steps=5)) == ["learning"]


def test_the_stages_of_cross():
    assert "stages" in drawn(isaxc.loads("bit x[6] score -(sum(x) - 2)**2").infer(method="cross"))


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_labels_are_drawn_as_text_whatever_the_users_settings(task):
    text = """data names[n]: Name var x[Name] in Name var y[2, Name] in Name var z in Name var line[50] in Name
    score x[k] == k for k
    report h = histogram(z)
    report each = histogram(x[k]) for k"""
    with matplotlib.rc_context({"text.usetex": True}):
        assert len(drawn(getattr(isaxc.loads(text, names=ODD_LABELS), task)())) == 5


def test_names_choose_no_path():
    result = isaxc.loads(f"bit s[2] bit S[2] bit {'long' * 100}[2] score s[0]").infer()
    result.variables["../up"] = replace(result.variables["s"], name="../up")
    result.marginals["../up"] = result.marginals["s"]
    assert drawn(result) == ["marginals-s-0", "marginals-S-0_", f"marginals-{'long' * 10}-0", "marginals-___up-0"]


@pytest.mark.parametrize("shape", ["[1]", "[1, 1]", "[3, 1, 2]", "[5000]"])
@pytest.mark.parametrize("domain", ["{7}", "range(30)"])
def test_odd_sizes(shape, domain):
    model = isaxc.loads(f"var x{shape} in {domain} var y in {domain} score y report h = histogram(y)")
    assert drawn(replace(model.infer(draws=2), best=model.optimize().best)) == ["marginals-x-0", "sites-0", "reports"]


def test_a_track_shows_the_marginals_and_the_best_path():
    model = example("hmm")
    result = replace(model.infer(), best=model.optimize().best)
    shares, path = tracks.marginals_figure(result, result.variables["die"], "").axes
    fair = shares.collections[0].get_paths()[0]
    for site, share in enumerate(result.marginals["die"][:, 0]):
        assert fair.contains_point((site, share - 0.01)) and not fair.contains_point((site, share + 0.01))
    assert path.images[0].get_array()[0].tolist() == result.best.state["die"].tolist()


def test_a_map_shows_the_probability_and_the_entropy():
    result = isaxc.loads("data h[2, 3] spin s[2, 3] field h on s", h=[[0, 1, 2], [-1, 0, 30]]).infer()
    shares, entropy = lattices.marginals_figure(result, result.variables["s"], "").axes[:2]
    np.testing.assert_allclose(shares.images[0].get_array()[0], 1 / (1 + np.exp([0, -2, -4])))
    np.testing.assert_allclose(entropy.images[0].get_array()[1, 1:], [1, 0], atol=1e-12)


def test_a_scan_has_one_curve_though_a_default_follows_the_scanned_parameter():
    scan = isaxc.loads("param h param twice = 2 * h spin s score twice * s report m = s").scan(h=[1, 0, 2]).infer()
    axes = reports.scan_figure(scan, scan.scanned).axes[1]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("h", "m")
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[h, np.tanh(2 * h)] for h in range(3)], atol=1e-12)


def test_a_long_histogram_is_pooled_evenly():
    result = isaxc.loads("var x in range(1000) report h = histogram(x)").infer()
    heights = [bar.get_height() for bar in reports.reports_figure(result).axes[0].patches]
    assert len(heights) <= 200 and sum(heights) == pytest.approx(1) and np.ptp(heights[:-1]) < 1e-12


def test_thinning_keeps_a_chequerboard():
    board = np.indices((4096, 4), np.int8).sum(axis=0) % 2
    assert set(canvas.thinned(board)[:, 0]) == {0, 1}


@pytest.mark.parametrize(
    ("name", "bindings", "options"),
    [
        ("ising", {"L": 4097}, {}),
        ("ising", {"L": 4}, {}),
        ("borehole", {}, {}),
        ("hmm", {}, {}),
        ("hmm", {}, {"method": "gibbs"}),
        ("lattice_gas", {}, {}),
        ("maxcut", {}, {"task": "optimize"}),
        ("colouring", {}, {"task": "optimize"}),
        ("curie_weiss", {"n": 20}, {"method": "cross"}),
    ],
)
def test_every_kind_of_plan_is_drawn(name, bindings, options):
    compilation = plan_of(example(name, **bindings), **options)
    assert len(plans.plan_figure(compilation).axes) >= 2
    assert Image.open(plots.save_plan_plot(Path(), compilation)).width > 1000


def test_the_block_graph_joins_only_blocks_that_share_a_term():
    text = "bit a[2] bit b bit c score a[0] * a[1] + a[1] * b + c"
    axes = plans.plan_figure(plan_of(isaxc.loads(text), method="gibbs")).axes[1]
    owner = {tuple(each.get_position()): each.get_text()[0] for each in axes.texts}
    links = {"".join(sorted(owner[tuple(end)] for end in line)) for line in axes.collections[0].get_segments()}
    assert sorted(owner.values()) == ["a", "a", "b", "c"] and links == {"aa", "ab"}


def test_a_dense_model_is_one_block():
    model = isaxc.loads("data J[4950] = normal(0, 1, 0) spin s[100] edge J on s over complete")
    texts = plans.plan_figure(plan_of(model, method="gibbs")).axes[1].texts
    assert [each.get_text() for each in texts] == ["s, one by one\n100 sites"]


def test_check_draws_the_plan(run_cli):
    code, out, _ = run_cli("check", ROOT / "examples/ising.isx", "--plot")
    assert code == 0 and "plan.png" in out and Image.open("ising.out/001/plan.png").width > 1000


def test_the_command_line_draws_the_best_path_under_the_runs_observations(run_cli, monkeypatch):
    seen = []
    monkeypatch.setattr("isaxc.cli.commands.save_plots", lambda folder, results, scanned: seen.extend(results) or [])
    Path("m.isx").write_text('spin s[3] edge 1 on s over grid field 0.1 on s run infer(observe="s=[-1, NA, NA]")')
    assert run_cli("m.isx", "--plot")[0] == 0 and seen[0].best.state["s"].tolist() == [-1, -1, -1]
    assert isaxc.read("m.out/001").best is None
