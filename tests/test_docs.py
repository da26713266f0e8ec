"""The manual's commands and Python, and the examples, do what they say."""

import json
import re
import shlex
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import isaxc

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _beside_examples(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def test_the_commands_run(run_cli):
    lines = "".join(blocks("docs/command-line.md", "sh")).splitlines()
    assert lines
    for line in lines:
        code, _, messages = run_cli(*shlex.split(line)[1:])
        assert code == 0, messages
    assert json.loads(Path("second/result.json").read_text())["results"][0]["sampling"]["sweeps"] == 100


def test_the_python_runs():
    names = {}
    exec("".join(blocks("docs/python.md", "python")), names)
    assert names["result"].exact and names["best"].optimal and names["values"]["s"].shape == (4, 16, 16)


def test_the_model_in_the_readme_runs():
    assert isaxc.loads(blocks("README.md", "isx")[0], L=4).infer().converged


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
