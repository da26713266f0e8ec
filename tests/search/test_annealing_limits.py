"""An anneal stops on time and saves its best as it goes. The clock here counts calls of the kernel."""

from threading import Event

import numpy as np
import pytest

import isaxc
from isaxc.compilation import Listener
from isaxc.runtime.search import population, search

GLASS = "data J[12, 12, 2] = normal(0, 1, 1) spin s[12, 12] periodic edge J on s over grid report m = mean(s)"
PACKING = "data E[m, 2]: int bit t[60] field 1 on t require t[E[e, 0]] + t[E[e, 1]] <= 1 for e"
EDGES = np.argwhere(np.triu(np.random.default_rng(0).random((60, 60)) < 0.5, 1))
TOUR = "data d[n, n] var t[n] in range(n) periodic require distinct(t) score -d[t[i], t[i + 1]] for i\n"


@pytest.fixture
def clock(monkeypatch):
    """Each call that sweeps takes a second. There is one shard, so the calls have an order."""
    now, advance = [0.0], population.AnnealedChains.advance

    def timed(chains, key, segment, *arguments):
        now[0] += bool(segment.count)
        return advance(chains, key, segment, *arguments)

    monkeypatch.setattr(population.AnnealedChains, "advance", timed)
    monkeypatch.setattr(population.Population, "shard_size", property(lambda own: own.chains))
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    board = search.Scoreboard
    monkeypatch.setattr(search, "Scoreboard", lambda *fields: board(*fields, began=now[0]))
    return now


def searched(model, improved=lambda found: None, **options):
    compilation = model.compilations("optimize", {"method": "anneal", "chains": 4} | options)[0]("cpu")
    listener = Listener()
    listener.improved = lambda point, found: improved(found)
    return compilation.method.runner()([compilation], 0, listener, Event()).run()[0]


def test_each_improvement_is_saved_within_thirty_seconds(clock):
    saves, model = [], isaxc.loads(GLASS)
    result = searched(model, lambda found: saves.append((clock[0], found)), time_limit=300)
    assert result.seconds["run"] <= 1.2 * 300
    assert min(np.diff([0, *(at for at, _ in saves)])) >= 20
    for seconds, objective in zip(result.trace["seconds"], result.trace["objective"], strict=True):
        in_time = [found.best.objective for at, found in saves if at <= seconds + 30]
        assert seconds + 30 > result.seconds["run"] or max(in_time) > objective - 1e-3
    for _, found in saves:
        again = model.infer(observe=found.best.state)
        assert found.unfinished and found.best.objective == pytest.approx(again.log_z.value)


def test_a_killed_anneal_goes_on_from_its_saved_best(clock, run_cli, monkeypatch, tmp_path):
    (tmp_path / "m.isx").write_text(GLASS)
    flags = ["m.isx", "--method", "anneal", "--chains", 4]
    with monkeypatch.context() as patch:
        patch.setattr("isaxc.cli.recording.Recording.finished", lambda *_: None)  # as if it had been killed
        run_cli(*flags, "--time-limit", 100, "-o", "first")
    saved = isaxc.read("first")
    assert saved.unfinished and run_cli(*flags, "--sweeps", 1, "--resume", "first", "-o", "second")[0] == 0
    assert isaxc.read("second").best.objective >= saved.best.objective


@pytest.mark.parametrize("rule", ["", "require t[0] < t[1] and t[2] != 5"])
def test_reversals_find_the_tour_of_a_circle_and_keep_other_rules(rule):
    points = np.exp(2j * np.pi * np.random.default_rng(0).permutation(30) / 30)
    best = searched(isaxc.loads(TOUR + rule, d=abs(points[:, None] - points)), sweeps=150).best
    tour = best.state["t"]
    assert best.objective == pytest.approx(-60 * np.sin(np.pi / 30))
    assert not rule or (tour[0] < tour[1] and tour[2] != 5)


def test_a_search_with_time_for_few_sweeps_first_climbs_to_a_legal_state(clock, monkeypatch):
    monkeypatch.setattr(search, "sweep_seconds", lambda *_: 1.0)
    result = searched(isaxc.loads(PACKING, E=EDGES), time_limit=1.5)
    assert result.best.state["t"][EDGES].sum(axis=1).max() == 1 and result.seconds["run"] <= 1.2 * 1.5 + 1


def test_a_slow_sweep_is_made_in_parts_and_can_stop_between_them(clock, monkeypatch):
    monkeypatch.setattr(search, "sweep_parts", lambda *_: 10)
    model = isaxc.loads(PACKING, E=EDGES)
    assert searched(model, sweeps=1, warmup=0).best.state["t"][EDGES].sum(axis=1).max() == 1
    result = searched(model, time_limit=2.5)
    assert result.seconds["run"] <= 1.2 * 2.5 + 1 and "time ran out" in result.refusal.message


def test_a_search_by_single_moves_saves_as_it_goes_and_stops_when_told(monkeypatch):
    monkeypatch.setattr("isaxc.runtime.search.runner.SAVE_SECONDS", 0)
    model = isaxc.loads(TOUR, d=np.random.default_rng(0).random((30, 30)))
    compilation, saves, stop, listener = (
        model.compilations("optimize", {"time_limit": 1e6})[0]("cpu"),
        [],
        Event(),
        Listener(),
    )
    listener.improved = lambda point, found: (saves.append(found), stop.set())
    (result,) = compilation.method.runner()([compilation], 0, listener, stop).run()
    assert saves[0].unfinished and result.unfinished and result.best.objective >= saves[0].best.objective
