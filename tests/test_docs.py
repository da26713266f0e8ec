"""The manual's commands and Python, and the examples, do what they say."""

import csv
import importlib
import json
import re
import runpy
import shlex
import shutil
from itertools import combinations, groupby, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import kaufman_log_z

import isaxc

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _beside_examples(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.S | re.M)


@pytest.fixture
def follow(run_cli):
    """Does what a page says, in order, and gives the names that its Python made.

    A model that starts with a file's name is saved, and each line of a `text` block must start one just printed.
    """

    def run(page):
        names, printed = {}, []
        for language, text in blocks(f"docs/{page}"):
            if language == "isx" and (named := re.match(r"# (\S+\.isx)\n", text)):
                Path(named[1]).write_text(text, "utf-8")
            for line in text.splitlines() if language == "sh" else ():
                program, *arguments = shlex.split(line, comments=True)
                code, output, messages = run_cli(*arguments)
                assert (program, code) == ("isaxc", 0), messages
                printed = [" ".join(each.split()) for each in output.splitlines()]
            for line in text.splitlines() if language == "text" else ():
                assert any(each.startswith(" ".join(line.split())) for each in printed), (line, printed)
            if language == "python":
                exec(text, names)
        return names

    return run


def test_the_command_line(follow):
    follow("command-line.md")
    assert json.loads(Path("second/result.json").read_text())["results"][0]["sampling"]["sweeps"] == 100


def test_optima(follow):
    result = follow("optima.md")["result"]
    assert result.method == "cut" and result.best.gap == 0


def test_disorder(follow):
    follow("disorder.md")
    assert [result.average["samples"] for result in isaxc.read("glass.out/001")] == [6, 6]


def test_exact(follow):
    assert len(follow("exact.md")["result"].top) == 2


def test_python(follow):
    names = follow("python.md")
    assert names["result"].exact and names["best"].optimal and names["values"]["s"].shape == (4, 16, 16)
    assert names["lowest"].first.energy == 4 and names["saved"].log_z == names["casino"].infer().log_z


def test_file_formats(follow):
    assert follow("data.md")["result"].exact


def test_networks(follow):
    # By hand: a worn bearing has the prior 0.1, and the load is summed out of the alarm.
    worn, sound = 0.1 * 0.67 * (0.2 * 0.1 + 0.8 * 0.8), 0.9 * 0.048 * (0.9 * 0.1 + 0.1 * 0.8)
    assert follow("networks.md")["result"].marginals["Bearing"][1] == pytest.approx(worn / (worn + sound))


def test_editors(follow):
    assert follow("editors.md")["textmate"].PATH.exists()


def test_first_order_transitions(follow):
    names = follow("multicanonical.md")
    assert 1.36 < names["transition"] < 1.41 and 0.7 < names["latent_heat"] < 1


def test_parity_rules(follow):
    assert follow("parity.md")["decoded"].method == "decode"


def test_the_tutorial(follow):
    follow("tutorial.md")
    rain, no_rain = 0.2 * (0.6 * 0.8 + 0.4 * 0.98), 0.8 * (0.6 * 0.01 + 0.4 * 0.9)
    assert isaxc.read("lawn.out/001").marginals["rain"][1] == pytest.approx(rain / (rain + no_rain))


def test_coming_from_other_packages(follow):
    names = follow("coming-from.md")
    history = names["history"]
    assert (history[..., 0] * history[..., 1]).mean() == pytest.approx(np.tanh(0.8), abs=5 * np.sqrt(0.56 / 4000))
    assert names["lowest"].energy == -3.5 and list(names["tags"]) == ["O", "B", "I"]
    assert (names["regimes"]["state"].diff().abs() > 0).sum() == 2


def test_dynamics(follow):
    names = follow("dynamics.md")
    m = names["chain"].reports["m"]
    assert (abs(m.value - names["exact"]) <= 4 * m.error).all() and m.error.max() < 0.004

    quench = isaxc.read("coarsening.out/001")
    times, (early, late) = quench.times[-13::6], np.diff(quench.reports["size"].value[-13::6])  # of A + B t^(1/2)
    assert np.log(late / early) / np.log(times[2] / times[1]) == pytest.approx(0.5, abs=0.06)

    loop = isaxc.read("hysteresis.out/001")
    h, m = loop.schedule["h"], loop.reports["m"].value
    assert (h[100], h[300]) == (0, 0) and m[100] > 0.9 and m[300] < -0.9 and m[-1] > 0.9
    assert Path("hysteresis.out/001/driven.png").exists() and Path("hysteresis.out/001/series.png").exists()

    sampled = names["sampled"]
    assert sampled.traced["m"].shape == (4, 100) and sampled.traced["m"].mean() == pytest.approx(
        sampled.reports["m"].value
    )


def test_learning(follow):
    assert follow("learning.md")["result"].marginals["die"].shape == (3, 5, 2)


def test_the_well(follow):
    """On a made-up well with the public one's columns and gaps. Two of its beds break the rule."""
    random = np.random.default_rng(0)
    facies = np.repeat([0, 1, 2, 3, 2, 3, 4, 5, 4, 5, 2, 4], [40, 50, 30, 30, 3, 30, 60, 30, 4, 30, 40, 30])
    logs = random.normal(np.outer(facies, [20, 0.15, 0.06]) + np.array([20, 1.8, 0.2]), [4, 0.03, 0.015])
    logs[:10, 1:] = np.nan
    well = pd.DataFrame(logs, 350 + 0.152 * np.arange(len(logs)), ["GR", "RHOB", "NPHI"]).rename_axis("depth")
    well.assign(lithology=np.where(facies < 3, "sandstone", "shale")).to_csv("31_2-7.csv")

    beds = [len(list(bed)) for _, bed in groupby(follow("well.md")["path"])]
    assert beds == [40, 50, 30, 30 + 3 + 30, 60, 30 + 4 + 30, 40, 30]
    assert Path("facies/marginals-f-0.png").exists()


def test_measuring(follow):
    follow("measuring.md")
    assert isaxc.read("entropy.out/001").reports["free_energy"].value == pytest.approx(
        -kaufman_log_z(8, 0.4) / 0.4 / 64
    )


def test_trains(follow):
    assert np.allclose(np.sum(follow("trains.md")["marginals"], axis=1), 1)


def test_the_model_in_the_readme_runs_and_gives_its_code(monkeypatch):
    monkeypatch.chdir(ROOT)
    shown = dict(blocks("README.md"))
    model = isaxc.loads(shown["isx"])
    assert model.infer().exact
    assert set(shown["python"].splitlines()) <= {line.strip() for line in model.compile().source.splitlines()}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page.name


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.isx")))
def test_examples_compile_without_warnings(run_cli, example):
    extern = ["-D", "loglik=examples/seismic.py:loglik"] * (example == "seismic.isx")
    code, program, messages = run_cli("emit", f"examples/{example}", *extern)
    assert code == 0 and "def score(" in program and "warning" not in messages


def test_the_nonogram_has_one_solution():
    assert isaxc.load("examples/nonogram.isx").infer().log_z.value == pytest.approx(0, abs=1e-9)


def test_the_knapsack_is_the_best_of_all():
    weight, value = [70, 28, 23, 11, 45, 3, 32, 17, 6, 38], [90, 45, 20, 25, 80, 30, 35, 10, 22, 50]
    packs = np.array(list(product([0, 1], repeat=10)))
    assert isaxc.load("examples/knapsack.isx").run().best.objective == (packs @ value)[packs @ weight <= 150].max()


def test_borehole_draws_and_the_best_path_obey_the_rules():
    model = isaxc.load("examples/borehole.isx")
    for path in [*model.infer(draws=50).draws["f"][0], model.optimize().best.state["f"]]:
        beds = re.findall("2+", "".join(map(str, path)))
        assert min(map(len, beds)) >= 3 and sum(map(len, beds)) <= 40 and np.abs(np.diff(path)).max() == 1


def rows(name):
    with open(f"examples/{name}.csv", newline="") as file:
        return list(csv.reader(file))


def by_name(result, variable):
    return dict(zip(result.variables[variable].axis_domains[0].members, result.best.state[variable], strict=True))


def test_the_cut_is_as_large_as_stated_and_no_single_move_improves_it():
    result = isaxc.load("examples/maxcut.isx").optimize(sweeps=500)
    side, edges = by_name(result, "channel"), rows("maxcut")[1:]

    def cut(moved):
        return sum(int(weight) for a, b, weight in edges if (side[a] != side[b]) != (moved in (a, b)))

    assert result.best.objective == cut(None) >= max(map(cut, side))


def test_the_colouring_has_no_clash():
    day = by_name(isaxc.load("examples/colouring.isx").run(time_limit=120), "day")
    assert all(day[a] != day[b] for a, b in rows("colouring")[1:]) and len(set(day.values())) == 4


def test_the_sudoku_is_solved():
    grid = isaxc.load("examples/sudoku.isx").run(time_limit=120).best.state["x"]
    boxes = grid.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)
    assert (np.sort(np.vstack([grid, grid.T, boxes])) == np.arange(1, 10)).all()
    assert all(clue in ("", str(digit)) for clue, digit in zip(np.ravel(rows("sudoku")), grid.flat, strict=True))


def test_the_round_trip_is_the_shortest():
    places = np.array([row[1:] for row in rows("salesman")[1:]], float)
    distance, others = np.linalg.norm(places[:, None] - places, axis=-1), range(1, len(places))
    # Held and Karp: the shortest path from the first stop through a set of others, by where it ends.
    paths = {0: np.where(np.arange(len(places)) == 0, 0, np.inf)}
    for visited in (each for size in others for each in combinations(others, size)):
        key, stops = sum(1 << stop for stop in visited), list(visited)
        paths[key] = np.full(len(places), np.inf)
        paths[key][stops] = (np.array([paths[key - (1 << stop)] for stop in stops]) + distance[stops]).min(axis=1)
    result = isaxc.load("examples/salesman.isx").optimize(sweeps=1000, time_limit=120)
    assert result.reports["length"].value == pytest.approx((paths[key] + distance[0]).min())


def test_the_worked_study_finds_the_critical_temperature(monkeypatch):
    monkeypatch.syspath_prepend("examples")
    study = importlib.import_module("critical_point")
    monkeypatch.setattr(study, "SIZES", [15, 24])
    monkeypatch.setattr(study, "ERROR", 0.003)
    critical, error = study.main()
    assert error < 0.01 and critical == pytest.approx(2 / np.log(2 + np.sqrt(3)), abs=4 * error)
    assert Path("critical_point.png").exists()


def test_a_tuned_schedule_beats_a_quench():
    tuned, quench, _ = runpy.run_path("examples/tune_schedule.py")["main"]().values()
    assert tuned > 1.05 * quench
