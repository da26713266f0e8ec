"""Results in xarray, ArviZ, pandas, a notebook and a terminal."""

import io
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest
from rich.console import Console

import isaxc
from isaxc.output.summary import show_results
from isaxc.stored.writing import as_json

TOWNS = """
domain Town = {Alba, Brae}
domain Sky = {clear, cloud, rain}
param h = 0.5
data odds[Town, Sky] = [[1, 2, 5], [6, 1, 1]]
var sky[Town] in Sky
spin road[Town, Town]
field log(odds) on sky
field h on road
report m = mean(road)
report wet = sky[t] == rain for t
report wet_towns = histogram(count(sky[t] == rain for t))
"""
ODD_LABELS = ["<script>alert(1)</script>", "[bold red]x[/]", "\x1b[2J", "$a_1$ & b", "two\nlines"]


def summary(*results, scanned=()):
    console = Console(file=io.StringIO(), width=200)
    show_results(console, "model", results, scanned)
    return " ".join(console.file.getvalue().split())


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_datatree_names_axes_and_labels():
    result = isaxc.loads(TOWNS).infer(draws=7)
    tree = result.to_datatree()
    assert tree["posterior/sky"].sizes == {"chain": 1, "draw": 7, "Town": 2}
    assert tree["posterior/sky"].attrs["labels"] == ["clear", "cloud", "rain"]
    assert tree["marginals/sky"].sel(Town="Alba", Sky="rain") == pytest.approx(5 / 8)
    assert tree["marginals/road"].sel(Town="Alba", Town_1="Brae", road_value=1) == pytest.approx(1 / (1 + np.exp(-1)))
    assert tree["reports/wet_towns"].sel(wet_towns_value=2) == pytest.approx(5 / 64)
    assert tree["reports/log_z"] == result.log_z.value and tree["constant_data/h"] == 0.5


def test_names_that_arviz_uses_do_not_collide():
    text = (
        "domain draw = {a, b} bit x[draw] bit draw_ bit x_value field 1 on x score draw_ + x_value report log_z = x[a]"
    )
    tree = isaxc.loads(text).infer(draws=3).to_datatree()
    assert tree["posterior/x"].shape == (1, 3, 2) and tree["posterior/draw_"].dims == ("chain", "draw")
    assert tree["reports/log_z"] == pytest.approx(1 / (1 + np.exp(-1))) and "log_z_" in tree["reports"]
    assert isaxc.loads("bit draw score draw").infer(draws=3).to_datatree()["posterior/draw_"].shape == (1, 3)


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ is undergoing:FutureWarning")
def test_arviz_reads_the_draws():
    import arviz
    import arviz_stats

    tree = isaxc.loads(TOWNS).infer(method="gibbs", sweeps=2000, draws=200, chains=4).to_datatree()
    for table in arviz_stats.summary(tree, round_to=6), arviz.summary(tree["posterior"].to_dataset(), round_to=6):
        row = table.loc["road[Alba, Brae]"]
        assert abs(row["mean"] - np.tanh(0.5)) < 4 * row["mcse_mean"] and row["r_hat"] < 1.05
    assert tree["trace/energy"].dims == ("chain", "sweep") and tree["trace/sweep"].max() <= 2500


def test_the_entries_of_a_report_go_by_the_values_of_its_indices():
    result = isaxc.loads("spin s[5] edge 1 on s over grid report c = s[0] * s[r] for r in range(2, 5)").infer()
    assert result.to_datatree()["reports/c"].sel(c_dim_0=3) == pytest.approx(np.tanh(1) ** 3)
    assert f"c[2] {np.tanh(1) ** 2:.10g}" in summary(result)


def test_a_scan_as_a_dataframe():
    scan = isaxc.loads(TOWNS).scan(h=[0, 1], beta=[1, 2]).infer()
    frame = scan.to_dataframe()
    assert frame[["h", "beta"]].values.tolist() == [[0, 1], [0, 2], [1, 1], [1, 2]] and frame["converged"].dtype == bool
    np.testing.assert_allclose(frame["m"], np.tanh(frame["h"] * frame["beta"]), atol=1e-12)
    np.testing.assert_allclose(frame["wet[Alba]"], [5 / 8, 25 / 30] * 2)
    assert (frame["m_error"] == 0).all() and len(scan[0].to_dataframe()) == 1


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_labels_stay_text(task):
    text = "data names[n]: Name var x[Name] in Name score x[k] == k for k"
    result = getattr(isaxc.loads(text, names=ODD_LABELS), task)()
    result.notes.append("<b>[blink]\x07")
    page = Page(result._repr_html_())
    assert page.tags <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
    for shown in (summary(result), " ".join(page.texts)):
        assert all(label.encode("unicode_escape").decode() in shown for label in [*ODD_LABELS, result.notes[0]])


def test_examples_of_unequal_length_show_no_padding():
    model = isaxc.loads("data y[n] var x[n] in {low, high} score y[t] * (x[t] == high) for t")
    examples = {"y": [[2.0, -1.0], [-1.0] * 14]}
    best, inferred = model.optimize(examples=examples), model.infer(examples=examples)
    assert "0 2 1 0 mean 1 example 0 x high low optimal" in summary(best)
    assert "x[0] 0.1192 0.8808 x[1] 0.7311 0.2689 exact" in summary(inferred)
    assert as_json(best)["best"]["state"]["x"][0][:3] == ["high", "low", None]
    assert best.to_dataframe()[["example", "objective"]].values.tolist() == [[0, 2], [1, 0]]
    assert inferred.to_datatree()["marginals/x"].sizes == {"example": 2, "x_dim_0": 14, "x_value": 2}
    assert inferred.example(-1).log_z.value == pytest.approx(14 * np.log1p(np.exp(-1)))


def test_a_fit_shows_what_it_learned():
    model = isaxc.loads("learn J = 0 learn unused[20] = 2 spin s[2] edge J on s[0], s[1]")
    result = model.fit(examples={"s": [[1, 1], [-1, -1], [1, 1], [1, -1]]})
    assert "J 0.549306 unused[20] from 2 to 2 converged" in summary(result)
    assert result.to_dataframe()["J"][0] == result.to_datatree()["learned/J"] == pytest.approx(np.arctanh(0.5))
    assert result.to_datatree()["progress/log_probability"][-1] == pytest.approx(np.log([3 / 8] * 3 + [1 / 8]).mean())


def test_an_anneal_does_not_claim_an_optimum():
    model = isaxc.loads("spin s[5] edge -1 on s over complete")
    assert "objective 2 " in (shown := summary(model.optimize(sweeps=20))) and "not proved optimal" in shown


def test_a_plan_stays_text():
    model = isaxc.loads('var x in {a, "</pre><img src=y>"} score x == "</pre><img src=y>"')
    plan = model.check()
    assert "<img" in plan and model.compile()._repr_html_() == plan._repr_html_()
    page = Page(plan._repr_html_())
    assert page.tags == {"div", "pre"} and "".join(page.texts) == plan == repr(plan)


def test_the_summary_groups_many_named_sites_by_value():
    names = [f"n{k}" for k in range(14)]
    result = isaxc.loads("data names[n]: Node data h[Node] bit x[Node] field h on x", names=names, h=[1, 1] + [-1] * 12)
    assert "x = 0 n2 n3" in (shown := summary(result.optimize())) and "x = 1 n0 n1 optimal" in shown


def test_sites_on_an_axis_of_numbers_go_by_those_numbers():
    assert "x[2024] 1" in summary(isaxc.loads("domain Year = {2023, 2024} bit x[Year] field 1 on x").optimize())


def test_a_large_objective_keeps_every_digit():
    assert "objective 123456789012345 " in summary(isaxc.loads("bit x score 123456789012345 * x").optimize())


@pytest.mark.parametrize(
    ("module", "use", "extra"),
    [
        ("pandas", "result.to_dataframe()", "pandas"),
        ("xarray", "result.to_datatree()", "arviz"),
        ("matplotlib", "result.save_plots('.')", "plot"),
        ("dimod", "isaxc.dimod", "dimod"),
    ],
)
def test_a_missing_extra_gives_the_line_that_installs_it(module, use, extra):
    code = (
        f"import sys; sys.modules['{module}'] = None; import isaxc; result = isaxc.Result({{}}, {{}}, 'exact'); {use}"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.endswith(f'pip install "isaxc[{extra}]"\n')
