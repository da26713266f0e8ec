"""The emitted program as a product: it runs alone, reads well, and keeps users' text as text."""

import ast
import os
import re
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import generated
import jax
import numpy as np
import pytest
from known import CASES, EXPECTED, ROOT
from oracle import Oracle

import isaxc
from isaxc.backend.native.source import FIRST_LINE, LAST_LINE
from isaxc.backend.printing import names
from isaxc.cli.folder import write_program

GOLDEN = Path(__file__).parent.parent / "golden"
MODELS = sorted(GOLDEN.glob("*.isx"))
SHARED_PART = "# The rest is the same for every model."
WITHOUT_ISAXC = """
import runpy, sys
sys.modules["isaxc"] = None
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def source_of(text, method="gibbs", **bindings):
    return isaxc.loads(text, **bindings).compilations("infer", {"method": method})[0]("cpu").emitted.source


def first_point(model):
    return model.compilations(model.task_for({}), {})[0]("cpu")


@cache
def many_compilations():
    """Every template, and every move."""
    kinds = (generated.local_model, generated.wide_model, generated.lattice_model)
    models = [isaxc.loads(kind(seed) + "\nrun infer(method=gibbs)") for kind in kinds for seed in range(12)]
    examples = [ROOT / "examples" / f"{name}.isx" for name in ("binder", "hmm", "lattice_gas", "potts", "salesman")]
    return [first_point(model) for model in (*models, *map(isaxc.load, (*MODELS, *examples)))]


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_golden_programs(path):
    """Set REWRITE_GOLDEN=1 to accept a change, and read the diff."""
    source = first_point(isaxc.load(path)).emitted.source.split(SHARED_PART)[0]
    source = re.sub(rf"(?s){FIRST_LINE}.*?(?=@inlined\ndef term_1|{LAST_LINE})", "", source)  # which is shared too
    if os.environ.get("REWRITE_GOLDEN"):
        path.with_suffix(".txt").write_text(source)
    assert source == path.with_suffix(".txt").read_text()


def test_programs_are_clean_under_ruff(tmp_path):
    for number, compilation in enumerate(many_compilations()):
        (tmp_path / f"program_{number}.py").write_text(compilation.emitted.source)
    rules = [
        "--isolated",
        "--target-version",
        "py315",
        "--select",
        "E,F,I,W",
        "--ignore",
        "E741",
        "--line-length",
        "120",
    ]
    found = subprocess.run([sys.executable, "-m", "ruff", "check", *rules, tmp_path], capture_output=True, text=True)
    assert found.returncode == 0, found.stdout[:5000]


def test_a_class_has_just_the_methods_that_its_program_reads():
    def methods(tree):
        classes = (node for node in tree.body if isinstance(node, ast.ClassDef))
        return {node.name: {f.name for f in node.body if isinstance(f, ast.FunctionDef)} for node in classes}

    whole = {}
    for path in (ROOT / "isaxc" / "kernels").rglob("*.py"):
        whole |= methods(ast.parse(path.read_text()))
    for compilation in many_compilations():
        tree = ast.parse(source := compilation.emitted.source)
        read = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        for name, kept in methods(tree).items():
            is_indivisible = "__init__" in kept or f"class {name}(Protocol)" in source or name == "Unoptimised"
            assert kept == (whole[name] if is_indivisible else whole[name] & read), name


def test_no_name_of_a_model_can_hide_one_of_the_templates(monkeypatch):
    """A function with locals from the model may use no other name that a model could take."""
    name_of = names.Identifiers.of
    monkeypatch.setattr(names.Identifiers, "of", lambda self, *given: "own_" * self.is_local + name_of(self, *given))
    used = set()
    for compilation in many_compilations():
        for function in ast.parse(compilation.method.emit(compilation.plan).logic).body:
            found = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            if any(name.startswith("own_") for name in found):
                used |= {name for name in found if not name.startswith("own_")}
    assert "temperature" in used
    assert {name for name in used if name_of(names.Identifiers(), name, name) == name} == set()


def test_options_change_the_source_and_not_the_logic():
    model = isaxc.loads("spin s[4] edge 1 on s over grid")
    plain, given = (model.compilations("infer", {"method": "gibbs"} | own)[0]("cpu") for own in ({}, {"sweeps": 77}))
    assert plain.emitted.logic == given.emitted.logic
    assert "77 sweeps" in given.emitted.source and "def main(sweeps=77," in given.emitted.source


def test_the_program_runs_without_isaxc(run_cli):
    assert run_cli("emit", CASES / "mixed_axes.isx", "--method", "gibbs", "-o", "out")[0] == 0
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_ISAXC, "out/program.py", "20000", "16"], text=True)
    found = {name: float(value) for name, value in (line.split(" = ") for line in printed.splitlines())}
    assert found["wrapped"] == pytest.approx(EXPECTED["mixed_axes"]["reports"]["wrapped"], abs=5 / np.sqrt(32_000))


def answers_of_main(text, folder, **options):
    """By the number of each point."""
    model = isaxc.loads(text)
    write_program(folder, model.compilations(model.task_for(options), options)[0]("cpu").emitted)
    with jax.enable_x64(True):
        return runpy.run_path(str(folder / "program.py"))["main"]()


@pytest.mark.parametrize("init", ["s=1", "s=[1,-1,1,-1,1,1,1,1,NA,1,1,1,-1,-1]"])
def test_main_makes_the_same_draws_as_the_run(init, tmp_path):
    text = f"""
    param T = 2  param beta = 1 / T  param J = 1  spin s[14]  edge J on s over grid
    run infer(method=gibbs, sweeps=30, warmup=2, thin=4, chains=3, draws=4, seed=5, init="{init}") for T in {{1, 3}}
    """
    found, results = answers_of_main(text, tmp_path), isaxc.loads(text).run()
    for point, result in enumerate(results):
        np.testing.assert_array_equal(found[point]["draws of s"], result.draws["s"])
        np.testing.assert_allclose(found[point]["marginals of s"], result.marginals["s"], atol=1e-12)
        assert found[point]["energy"] == pytest.approx(result.energy.value)


@pytest.mark.parametrize(
    ("more", "scan", "points"),
    [
        ("", "n in {3, 4}, J in {1, 2}", [0, 1]),
        ("", "J in {1, 2}, n in {3, 4}", [0, 2]),
        ("param K = 2 * J  score K * s[0]", "J in {1, 2}", [0, 1]),
        ("let twice = 2 * J  data h[2] = [twice, 1]  score h[0] * s[0]", "J in {1, 2}", [0]),
        ("param m = J + 1  bit b[m]", "J in {1, 2}", [0]),
    ],
)
def test_main_answers_the_points_that_need_no_other_program(more, scan, points, tmp_path):
    text = f"param n = 3  param J = 1  spin s[n]  edge J on s over grid  {more}  run infer(draws=2) for {scan}"
    found, results = answers_of_main(text, tmp_path), isaxc.loads(text).run()
    assert list(found) == points
    for point in points:
        assert found[point]["log_z"] == pytest.approx(results[point].log_z.value, abs=1e-9)
        assert found[point]["draws of s"].shape == (2, 3)


def test_main_finds_the_best_assignment_exactly(tmp_path):
    (found,) = answers_of_main("bit x[3]  score (i - 0.5) * x[i] for i  run optimize()", tmp_path).values()
    assert (found["score"], found["x"].tolist()) == (2, [0, 1, 1])


def test_main_tempers_to_each_beta(tmp_path):
    text = "spin s[5] edge 1 on s over grid  run infer(method=tempering, sweeps=4000, thin=2) for beta in {0.3, 1.2}"
    for found, beta in zip(answers_of_main(text, tmp_path).values(), (0.3, 1.2), strict=True):
        assert found["energy"] == pytest.approx(-4 * np.tanh(beta), abs=0.1)


def test_main_follows_the_schedule_from_the_given_start(tmp_path):
    """No single change leads out of the start, so only a hot schedule finds the other mode."""
    text = "var x[4] in range(3)  potts 5 on x over complete  score 0.1 * x[i] for i  run optimize(method=anneal)"
    for schedule, value in (([50, 50], 0), ("geometric(0.05, 5)", 2)):
        (found,) = answers_of_main(text, tmp_path, schedule=schedule, init={"x": 0}, warmup=0, chains=8).values()
        assert found["x"].tolist() == [value] * 4


def test_length_does_not_grow_with_the_lattice():
    text = (ROOT / "examples" / "ising.isx").read_text()
    assert len({len(source_of(text, L=side).splitlines()) for side in (1024, 16384)}) == 1


def test_many_single_terms_share_one_family():
    lines = [f"edge {k / 50 + 0.01} on s[{k}], s[{(7 * k + 1) % 60}]" for k in range(60)]
    text = "\n".join(["spin s[60]", *lines])
    program = isaxc.loads(text).compile(method="gibbs")
    assert program.source.count("total +=") == 1
    spins = np.random.default_rng(0).integers(0, 2, 60)
    assert program.score({"s": 2 * spins[None] - 1}, program.params)[0] == pytest.approx(
        Oracle(text).score({"s": spins}), abs=1e-4
    )


def test_output_is_the_same_under_any_hash_seed(start_cli, monkeypatch):
    Path("model.isx").write_text(generated.constrained_model(3) + "\n")
    sources = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        sources.add(start_cli("emit", "model.isx", "--method", "gibbs").communicate()[0])
    assert len(sources) == 1 and "def step" in sources.pop()


def test_any_name_and_label_is_safe():
    text = """
    domain lambda = {"a'); import os #", "\\\\"}
    param jnp = 0.3  param ϕ = 0.2  param φ = -0.4  param x² = 0.1
    data file[2] = [0.5, -0.5]
    spin jax[5]  bit key  var None in lambda
    let tables = sum(jax)
    edge jnp on jax over grid
    score ϕ * key * jax[0] + φ * jax[1] + x² * tables**2
    score file[None] * jax[def] for def  # \"\"\" \x1b[2J
    report print = jax[0] * (None == "a'); import os #")
    """
    result = isaxc.loads(text).infer(method="gibbs")
    assert abs(result.reports["print"].value - Oracle(text).reports["print"]) < 5 * result.reports["print"].error


def test_params_change_without_recompiling():
    program = isaxc.loads("param n = 40 param J = 1 var x[n] in range(3) potts J on x over grid").compile(
        method="gibbs"
    )
    assert set(program.params) == {"beta", "J"}

    @jax.jit
    def agreement(params):
        state = program.init(jax.random.key(0), params, chains=256)
        keys = jax.random.split(jax.random.key(1), 60)
        state, _ = jax.lax.scan(lambda state, key: (program.sweep(key, state, params), None), state, keys)
        return program.score(program.values(state), params).mean() / params["J"] / 39

    for coupling in (0.8, -1.5, -200.0):
        truth = np.exp(coupling) / (np.exp(coupling) + 2)
        assert agreement(program.params | {"J": np.array(coupling)}) == pytest.approx(
            truth, abs=5 * 0.5 / np.sqrt(256 * 39)
        )
    assert agreement._cache_size() == 1
