"""What a machine with a GPU is given, checked without one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import isaxc
from isaxc import devices
from isaxc.options import Options

PLUGIN = Path(sys.prefix) / "cuda"  # where `make test` puts it
GIBBS, TORUS = {"method": "gibbs", "chains": 4}, "periodic edge 0.3 on s over grid"
RING = "score J[i] * s[i] * s[(7 * i + 3) % 3000] + s[i] * s[i + 1] for i in range(2999)"
GRAPH = f"data J[3000] = normal(0, 1, 1) spin s[3000] {RING}"
DENSE = "data J[19900] = normal(0, 0.05, 1) spin s[200] edge J on s over complete"
CHAIN = """data W[20, 20] = uniform(0, 1, 1) data h[300, 20] = normal(0, 1, 1) var x[300] in range(20)
chain W on x field h on x"""
COMPILED = {  # and the most launches in a sweep
    "lattice": (f"data h[256, 256] = normal(0, 1, 1) spin s[256, 256] {TORUS} field h on s", "infer", GIBBS, 6),
    "packed lattice": (f"spin s[131072] {TORUS}", "infer", GIBBS, 8),
    "Potts": ("var x[256, 256] in range(10) periodic potts 1 on x over grid", "infer", GIBBS, 10),
    "graph": (GRAPH, "infer", GIBBS | {"chains": 4096}, 16),
    "tables": (GRAPH.replace("spin s[3000]", "var s[3000] in {1, 2, 4}"), "infer", GIBBS | {"chains": 4096}, 40),
    "tempering": (GRAPH, "infer", {"method": "tempering", "chains": 64}, 40),
    "dense": (DENSE, "infer", GIBBS | {"chains": 65536}, 700),
    "annealing": (
        "data J[16, 16, 16, 3] = normal(0, 1, 1) spin s[16, 16, 16] edge J on s over grid",
        "optimize",
        {"method": "anneal"},
        16,
    ),
    "contraction": (CHAIN, "infer", {"method": "exact"}, None),
}


@pytest.fixture(scope="module")
def figures():
    if sys.platform != "linux":
        pytest.skip("JAX's CUDA plugin is for Linux")
    paths = [PLUGIN, *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {"PYTHONPATH": ":".join(map(str, paths)), "JAX_PLATFORMS": "cpu", "XLA_FLAGS": ""}
    environment = os.environ | settings | {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    models = json.dumps({name: model[:3] for name, model in COMPILED.items()})
    return json.loads(
        subprocess.check_output([sys.executable, Path(__file__).with_name("h100.py"), models], env=environment)
    )


def test_plans_compile_for_an_h100_with_few_launches_and_full_precision(figures):
    assert {name: found["rough products"] for name, found in figures.items()} == dict.fromkeys(COMPILED, 0)
    limits = {name: model[3] for name, model in COMPILED.items() if model[3]}
    assert not {name: figures[name] for name, most in limits.items() if not 1 < figures[name]["launches"] <= most}


@pytest.mark.parametrize(
    ("text", "options", "device"),
    [
        *((text, options, "gpu") for text, task, options, most in COMPILED.values() if most and task == "infer"),
        (f"spin s[128, 128] {TORUS}", GIBBS | {"chains": 1}, "gpu"),
        (f"spin s[8, 8] {TORUS}", GIBBS, "cpu"),
        (DENSE, GIBBS, "cpu"),
        (f"spin s[512, 512] {TORUS}", {"method": "cluster"}, "cpu"),
        (f"spin s[64, 64] {TORUS} require sum(s) == 0", {"method": "sample"}, "cpu"),
    ],
)
def test_sequential_and_small_work_stays_on_the_cpu(text, options, device):
    assert isaxc.loads(text).compilations("infer", options)[0]("gpu").plan.device == device


def test_a_colouring_is_searched_by_single_moves():
    model = isaxc.loads("var x[30, 30] in range(4) potts -1 on x over king")
    assert "tabu" in model.check(device="gpu", method="anneal")


@pytest.fixture
def small_gpu(tmp_path, monkeypatch):
    """A plugin and a driver's tool that tell of two cards, of 24 and 2 GiB."""
    (tmp_path / "jax_plugins").mkdir()
    (tool := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 24576; echo 2048")
    tool.chmod(0o700)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    devices.gpu_memory.cache_clear()
    yield
    devices.gpu_memory.cache_clear()


@pytest.mark.usefixtures("small_gpu")
def test_check_and_emit_plan_for_the_gpu_that_a_run_would_use(run_cli, monkeypatch):
    Path("m.isx").write_text(f"spin s[256, 256] {TORUS} run infer(method=gibbs)")
    assert "a GPU" in run_cli("check", "m.isx")[1] and "rolls=True" in run_cli("emit", "m.isx")[1]
    assert "a GPU" not in run_cli("check", "m.isx", "--device", "cpu")[1]
    assert Options().memory == 2**30

    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    devices.gpu_memory.cache_clear()
    assert "rolls=True" not in run_cli("emit", "m.isx")[1]
    assert "rolls=True" in run_cli("emit", "m.isx", "--device", "gpu")[1]
