"""What a run's folder holds when the run does not reach its end."""

from pathlib import Path

import numpy as np

import isaxc
from isaxc.output.recording import Recording
from isaxc.runtime.starts import stored_best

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
    recording.finished(0, result)
    assert not isaxc.read("run").unfinished
    assert not list(Path("run").glob("unfinished*"))
