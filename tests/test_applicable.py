"""Every option acts, or is refused for the method that would ignore it."""

from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.applicable import applicable_options
from isaxc.diagnostics import UsageError
from isaxc.options import OPTIONS

RING = "param n = 6 spin s[n] periodic edge 0.2 on s over grid\n"
VALUES = {
    "sweeps": 40, "warmup": 0, "chains": 4, "thin": 2, "draws": 3, "log_z": True, "init": "s=1", "resume": ".",
    "schedule": "0.5,1", "rank": 2, "tolerance": 0.1, "steps": 5, "rate": 0.1, "batch": 2, "l2": 0.1,
    "target": 3, "error": 0.1, "top": 2, "query": "s", "likelihood": "s=1", "average": "n", "beta_min": 0.5,
    "dynamics": "glauber", "times": "log", "trace": True, "weights": [1], "starts": 2, "prior": 1,
}  # fmt: skip
ALWAYS = {"seed": 1, "time_limit": 9, "memory_limit": "1G", "observe": "s=1", "examples": "s=1"}
SAMPLING = "trace error sweeps warmup chains thin draws log_z init resume"


def method_of(text, **options):
    return str(isaxc.loads(text).check(**options)).partition("method")[2].split()[0].rstrip(":,")


@pytest.mark.parametrize(
    ("task", "method", "taken"),
    [
        ("infer", "auto", f"{SAMPLING} schedule rank tolerance beta_min"),
        ("infer", "exact", "draws log_z error"),
        *[("infer", method, SAMPLING) for method in ("gibbs", "cluster")],
        *[("infer", method, f"{SAMPLING} beta_min") for method in ("sample", "tempering")],
        ("infer", "cross", "draws log_z error schedule rank tolerance"),
        ("optimize", "exact", "top query"),
        ("optimize", "anneal", "sweeps warmup chains init resume schedule target top"),
        ("optimize", "auto", "sweeps warmup chains init resume schedule target top query rank"),
        ("infer", "mps", "draws log_z error rank resume"),
        ("optimize", "mps", "rank resume target top"),
        ("fit", "exact", "steps rate batch l2 weights starts prior"),
        ("fit", "em", "steps l2 weights starts prior"),
        ("fit", "pseudo", "steps rate batch l2 weights"),
        ("fit", "auto", "steps rate batch l2 weights starts prior chains thin"),
        *[("fit", method, "steps rate batch l2 weights chains thin") for method in ("gibbs", "sample")],
    ],
)
def test_each_option_is_taken_or_refused_by_name(task, method, taken):
    assert {"method", *VALUES, *ALWAYS} == set(OPTIONS)
    applicable_options(task, {"method": method} | ALWAYS | dict.fromkeys(VALUES), None)
    for name, value in VALUES.items():
        if name in taken.split() or (name == "likelihood" and task != "fit") or (task, name) == ("infer", "average"):
            applicable_options(task, {"method": method, name: value}, None)
            continue
        with pytest.raises(UsageError, match=f"takes no `{name}`"):
            applicable_options(task, {"method": method, name: value}, None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--schedule", "linear(0,1)"], "only `cross` takes `schedule`"),
        (["--schedule", "0.5,1", "--sweeps", "9"], "both `sweeps` and `schedule`"),
        (["--rank", "4"], "only `cross` or `mps` takes `rank`"),
        (["--steps", "4"], "it is for `fit`"),
        (["--method", "exact", "--init", "s=1"], "`exact` takes no `init`"),
    ],
)
def test_the_command_line_refuses_before_it_writes(run_cli, flags, message):
    Path("m.isx").write_text(RING)
    code, _, errors = run_cli("m.isx", *flags)
    assert (code, message in errors, Path("m.out").exists()) == (2, True, False)


def test_an_option_in_the_file_is_refused_at_its_line():
    with pytest.raises(UsageError, match=r"model:2:.*`gibbs` takes no `rank`"):
        isaxc.loads(RING + "run infer(method=gibbs, rank=3)").check()


def test_a_flag_overrides_the_method_of_the_file_with_its_options():
    assert method_of(RING + 'run infer(method=gibbs, sweeps=9, chains=2, init="s=1")', method="exact") == "exact"
    assert method_of(RING + "run optimize(sweeps=9)", method="exact") == "exact"
    assert method_of(RING + "run infer(method=cross, rank=3)", method="auto") == "exact"
    assert isaxc.loads(RING + "run infer(sweeps=9, draws=4)").infer(method="exact").draws["s"].shape == (1, 4, 6)
    with pytest.raises(UsageError, match="`exact` takes no `sweeps`"):
        isaxc.loads(RING + "run infer(method=exact)").check(sweeps=9)


def test_options_steer_the_automatic_choice():
    for name in ("chains", "warmup", "thin", "init"):
        assert f"`{name}` was given" in str(isaxc.loads(RING).check(**{name: VALUES[name]}))
    assert method_of(RING + "run optimize()", chains=4) == "anneal"
    assert method_of(RING + "run optimize()", init="s=1") == "exact"
    wide = "bit x[8] data w[8] = normal(0, 1, 1) score -abs(sum(w[i] * x[i] for i))"
    assert (method_of(wide), method_of(wide, rank=4)) == ("exact", "cross")
    stacked = isaxc.loads(RING).check(chains=4, examples={"s": np.where(np.eye(8, 6), 1, np.nan)})
    assert "`chains` was given" in str(stacked)
    learner = isaxc.loads("learn h = 0 spin s[2] field h on s run fit()")
    assert "persistent chains" in str(learner.check(chains=8, examples={"s": np.ones((2, 2))}))


@pytest.mark.parametrize("task", ["infer", "optimize"])
def test_a_finished_exact_run_cannot_be_resumed(run_cli, task):
    Path("m.isx").write_text(RING)
    assert run_cli(task, "m.isx", "-o", "a")[0] == 0
    code, _, errors = run_cli(task, "m.isx", "--resume", "a")
    assert (code, "nothing to resume" in errors) == (2, True)


def test_an_anneal_cannot_go_on_from_a_run_of_infer(run_cli):
    Path("m.isx").write_text(RING)
    assert run_cli("m.isx", "-o", "a")[0] == 0
    with pytest.raises(UsageError, match="a run of `infer`"):
        isaxc.loads(RING).check(method="anneal", resume="a")


def test_resuming_follows_the_methods_of_the_run(run_cli):
    Path("m.isx").write_text("param L = 3 spin s[L, L] periodic edge 0.1 on s over grid report m = mean(s)")
    for flags, again, methods in [
        (["-D", "L=3,40"], ["-D", "L=3,40"], ["exact", "gibbs"]),
        (["--sweeps", 9], [], ["gibbs"]),
    ]:
        first, second = (f"{name}{len(methods)}" for name in "ab")
        assert run_cli("m.isx", *flags, "-o", first)[0] == 0
        assert run_cli("m.isx", *again, "--resume", first, "-o", second)[0] == 0
        results = isaxc.read(second)
        assert [result.method for result in (results if again else [results])] == methods
