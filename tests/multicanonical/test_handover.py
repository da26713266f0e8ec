"""When `auto` turns to `multicanonical`, and when it must not."""

from pathlib import Path

import numpy as np
import pytest

import isaxc
from isaxc.runtime.multicanonical.handover import gap_between_phases

POTTS = "param beta = 1.69967  var x[12, 12] in range(20) periodic  potts 1 on x over grid  report e = energy / 144"


@pytest.mark.parametrize(
    ("draw", "gap"),
    [
        (lambda random: random.normal(size=4000), 0),
        (lambda random: random.uniform(size=4000), 0),
        (lambda random: random.exponential(size=4000), 0),
        (lambda random: np.zeros(4000), 0),
        (lambda random: random.normal(size=4000) + 100 * (np.arange(4000) == 0), 0),
        (lambda random: random.normal(size=4000) + 8 * (np.arange(4000) < 400), 8),
    ],
)
def test_only_two_clear_groups_count_as_phases(draw, gap):
    assert gap_between_phases(draw(np.random.default_rng(0))) == pytest.approx(gap, abs=0.2)


def test_a_ladder_without_round_trips_calls_for_it(monkeypatch):
    """The sampler is made to temper at once, to overlook the two phases, and to count no round trips."""
    monkeypatch.setattr("isaxc.runtime.multicanonical.handover.ladder_summary", lambda *_: {"round_trips": 0})
    monkeypatch.setattr("isaxc.runtime.sampling.patience.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("isaxc.analysis.sampling.policy._wish_for_tempering", lambda *_: "this test wants it")
    monkeypatch.setattr("isaxc.runtime.multicanonical.handover.LEAST_ENTROPY_JUMP", np.inf)
    monkeypatch.setattr("isaxc.runtime.multicanonical.handover.LADDER_SHARE", 0)
    result = isaxc.loads(POTTS).infer(chains=8, time_limit=600)
    assert result.method == "multicanonical" and "no round trips" in result.notes[0]


def test_two_phases_call_for_it_and_the_run_can_be_resumed(run_cli):
    Path("m.isx").write_text(POTTS)
    assert run_cli("infer", "m.isx", "--chains", 8, "-o", "first")[0] == 0
    result = isaxc.read("first")
    assert result.method == "multicanonical" and "two phases" in result.notes[0]
    # At the transition, each ordered phase weighs as much as the disordered one. Their energies are Baxter's.
    assert result.reports["e"].value == pytest.approx((20 * -1.8207 - 0.6265) / 21, abs=0.03)
    assert run_cli("infer", "m.isx", "--resume", "first", "--sweeps", 1000, "-o", "second")[0] == 0
    assert isaxc.read("second").sampling["sweeps"] == result.sampling["sweeps"] + 1000
