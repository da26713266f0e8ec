"""Several devices, and several processes on the loopback address."""

import re

import jax
import numpy as np
import pytest
from children import two_hosts

import isaxc

MODEL = """
    param h = 0
    data J[4, 4, 2] = choice([-1, 1], 1)
    spin s[4, 4] periodic
    edge J on s over grid
    field h on s
    report overlap = mean(s[i, j] * twin(s[i, j]) for i, j)**2
    run infer(method=tempering, sweeps=400, chains=6, draws=2) for h in {0, 0.5}
"""


@pytest.fixture(scope="module")
def expected():
    return isaxc.loads(MODEL).run()


def assert_the_same(folder, expected):
    for found, result in zip(isaxc.read(folder), expected, strict=True):
        for part in ("final", "draws", "marginals", "trace"):
            np.testing.assert_equal(getattr(found, part), getattr(result, part))
        assert found.reports["overlap"].value == pytest.approx(result.reports["overlap"].value, rel=1e-12)
        assert found.reports["overlap"].error == pytest.approx(result.reports["overlap"].error, rel=1e-9)


def test_the_number_of_devices_changes_nothing(expected, start_cli, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "3")
    (tmp_path / "m.isx").write_text(MODEL)
    options = {"sweeps": 50, "chains": 6}
    runs = [start_cli("m.isx", "-o", "run"), start_cli("optimize", "m.isx", "--sweeps=50", "--chains=6", "-o", "best")]
    assert [run.communicate() and run.returncode for run in runs] == [0, 0]
    assert_the_same("run", expected)
    np.testing.assert_equal(isaxc.read("best").final, isaxc.loads(MODEL).optimize(**options).final)


def run_on_two_hosts(*arguments, before=""):
    with two_hosts(arguments, arguments, before) as hosts:
        (_, first), (printed, second) = (host.communicate() for host in hosts)
    assert [host.returncode for host in hosts] == [0, 0], (first, second)
    assert not printed
    return int(re.search(r"swept (\d+)", second)[1])


def test_two_processes_share_the_chains(expected, tmp_path):
    (tmp_path / "m.isx").write_text(MODEL)
    assert run_on_two_hosts("m.isx")
    assert_the_same("run", expected)


@pytest.mark.parametrize(
    ("arguments", "shards"),
    [
        ("optimize m.isx --method=anneal --sweeps=50 --chains=5", 1),
        ("fit m.isx --method=sample --steps=20 --examples=s=s.csv", 2),  # one for each phase
        ("infer m.isx --method=gibbs --sweeps=50 --chains=2 --examples=s=s.csv", 3),  # one for each example
    ],
)
def test_a_second_process_does_what_a_second_core_would(arguments, shards, run_cli, tmp_path, monkeypatch):
    (tmp_path / "m.isx").write_text("learn J = 0.3  spin s[4]  edge J on s over complete  score s[0] * s[1] * s[2]")
    (tmp_path / "s.csv").write_text("1,1,,1\n-1,,-1,1\n1,-1,,\n")
    one_core = "from isaxc.runtime.chains import shards; shards.core_count = lambda: 1\n"
    eager = "from isaxc.runtime.fitting import chains; chains.DEVICE_SITES = 1"
    assert run_on_two_hosts(*arguments.split(), before=one_core + eager) == shards
    monkeypatch.setattr("isaxc.runtime.chains.shards.core_count", lambda: 2)
    monkeypatch.setattr("isaxc.runtime.fitting.chains.DEVICE_SITES", 1)
    assert run_cli(*arguments.split(), "-o", "alone")[0] == 0
    found, alone = isaxc.read("run"), isaxc.read("alone")
    assert found.final or found.learned
    np.testing.assert_equal(*([each.final, each.marginals, each.learned] for each in (found, alone)))


@pytest.mark.parametrize(
    "flags",
    [
        ["--processes", 2],
        ["--coordinator", "127.0.0.1:1", "--processes", 2, "--process-id", 2],
        ["--coordinator", ":1234", "--processes", 2, "--process-id", 0],
    ],
)
def test_a_cluster_must_be_given_in_full(flags, run_cli, tmp_path):
    (tmp_path / "m.isx").write_text(MODEL)
    assert run_cli("m.isx", *flags)[0] == 2


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_sweeps_are_compiled_once(task, caplog):
    model = isaxc.loads(f"spin {task}[18, 18] edge 1 on {task} over grid")
    jax.config.update("jax_log_compiles", True)  # for every thread
    try:
        getattr(model, task)(sweeps=50, chains=1)
    finally:
        jax.config.update("jax_log_compiles", False)
    assert sum("Compiling jit(" in line and "advance" in line for line in caplog.messages) == 1
