"""Several devices, and several processes on the loopback address."""

import socket

import jax
import numpy as np
import pytest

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


def test_two_processes_share_the_chains(expected, start_cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "m.isx").write_text(MODEL)
    runs = [start_cli("m.isx", "--coordinator", address, "--processes", 2, "--process-id", k) for k in range(2)]
    (_, first), (printed, second) = (run.communicate(timeout=300) for run in runs)
    assert [run.returncode for run in runs] == [0, 0], (first, second)
    assert not printed
    assert "swept" in second
    assert "swept 0" not in second
    assert [folder.name for folder in (tmp_path / "m.out").iterdir()] == ["001"]
    assert_the_same("m.out/001", expected)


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
