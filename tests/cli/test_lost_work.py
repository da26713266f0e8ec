"""What a run's folder holds when the run does not reach its end."""

import os
from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.cli.recording import Recording
from isaxc.runtime.chains.starts import stored_best
from isaxc.stored.files import write_text

CHAIN = "param h = 1  spin s[6]  field h on s"


def test_the_best_so_far_is_read_back_until_the_point_finishes():
    model = isaxc.loads(CHAIN)
    compilation, result = model.compilations("optimize", {})[0]("cpu"), model.optimize()
    recording = Recording(model.file, "optimize", Path("run"), 1)
    recording.compiled(0, compilation)
    recording.improved(0, result)
    assert (isaxc.read("run").unfinished, isaxc.read("run").best.objective) == (True, 6)
    np.testing.assert_equal(stored_best(Path("run"), 0, compilation.model), {"s": np.ones(6)})
    assert '"complete": false' in Path("run/result.json").read_text()
    with recording:
        recording.finished(0, result)
    assert not isaxc.read("run").unfinished
    assert not list(Path("run").glob("unfinished*"))


def test_a_file_is_synced_before_it_gets_its_name(monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_size, Path("a").exists())))
    write_text(Path("a"), "text")
    assert seen == [(4, False)] and Path("a").read_text() == "text"


@pytest.fixture
def run_until(run_cli, monkeypatch):
    """Runs the command line, with Ctrl-C just before a point of the scan starts."""
    compiled = Recording.compiled

    def run(last, *arguments):
        def interrupting(self, point, compilation):
            compiled(self, point, compilation)
            if point == last:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Recording, "compiled", interrupting)
            assert run_cli(*arguments)[0] == 130

    return run


def test_a_chain_of_interrupted_resumes_extends_each_point_once(run_cli, run_until):
    Path("m.isx").write_text(CHAIN)
    common = ["m.isx", "-D", "h=0.1,0.2,0.3", "--method", "gibbs", "--warmup", 8, "--thin", 1, "--sweeps"]
    assert run_cli(*common, 80, "-o", "whole")[0] == run_cli(*common, 40, "-o", "a")[0] == 0
    run_until(1, *common, 40, "--resume", "a", "-o", "b")
    run_until(0, *common, 40, "--resume", "b", "-o", "c")
    assert run_cli(*common, 40, "--resume", "c", "-o", "d")[0] == 0
    for found, whole in zip(isaxc.read("d"), isaxc.read("whole"), strict=True):
        assert found.sampling["sweeps"] == 80
        np.testing.assert_equal((found.final, found.marginals), (whole.final, whole.marginals))


def test_an_interrupted_resume_keeps_the_bests_of_later_points(run_cli, run_until):
    Path("m.isx").write_text(CHAIN)
    common = ["optimize", "m.isx", "-D", "h=1,-2,3", "--method", "anneal", "--sweeps", 16]
    assert run_cli(*common, "-o", "a")[0] == 0
    run_until(1, *common, "--resume", "a", "-o", "b")
    found = [(each.best.objective, each.unfinished) for each in isaxc.read("b")]
    assert found == [(6, False), (12, True), (18, True)]
    np.testing.assert_equal(stored_best(Path("b"), 1, isaxc.loads(CHAIN).lowered), {"s": -np.ones(6)})
