"""One round of sampling: a warm-up, then a known number of sweeps that are measured."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event

import numpy as np

from isaxc.analysis.observables import Observable
from isaxc.diagnostics import ModelError
from isaxc.model.expr import Energy, Expr, volume
from isaxc.model.objects import Floats
from isaxc.runtime.estimates import MOST_BINS, binned
from isaxc.runtime.shards import Shard
from isaxc.runtime.statistics import Batches, HistogramRecorder, MomentRecorder

MOST_BATCHES = 512
HISTOGRAM_BATCHES = 32
BATCH_NUMBERS = 2**22  # what the batches of all array reports may hold together
LONGEST_TRACE = 2**21  # energies, over all chains; a longer run keeps every k-th


@dataclass(frozen=True)
class Schedule:
    start: int  # the first sweep that counts
    sweeps: int
    thin: int
    draws: int
    chains: int
    stride: int  # the most sweeps in one call, so that progress shows and Ctrl-C is heard

    @property
    def measurements(self) -> int:
        return self.sweeps // self.thin

    @property
    def first_measured(self) -> int:
        return self.start + self.sweeps % self.thin + self.thin - 1

    @property
    def halves(self) -> tuple[int, int]:
        return self.measurements // 2, self.measurements - self.measurements // 2

    @property
    def trace_step(self) -> int:
        return -(-self.measurements * self.chains // LONGEST_TRACE)


@dataclass
class Watch:
    """What may end a run early, and who hears of its progress."""

    stop: Event
    progress: Callable[[float, str], None]
    deadline: float = float("inf")

    @property
    def expired(self) -> bool:
        return self.stop.is_set() or time.perf_counter() > self.deadline


class Tally:
    """For each site and value: how often it was seen, and the squared shares of the half chains, summed."""

    def __init__(self) -> None:
        self.counts: dict[str, Floats] = {}
        self.squares: dict[str, Floats] = {}

    def add(self, tallies: Mapping[str, tuple[Floats, ...]], length: int, chains: int) -> None:
        for name, (counts, squares, together) in tallies.items():
            others = counts.sum(axis=0)
            first_squares = chains * length**2 - 2 * length * others + together
            self.counts[name] = self.counts.get(name, 0) + np.concatenate([[chains * length - others], counts])
            self.squares[name] = (
                self.squares.get(name, 0) + np.concatenate([[first_squares], squares]) / max(length, 1) ** 2
            )

    def merge(self, other: Tally) -> Tally:
        for name in other.counts:
            self.counts[name] += other.counts[name]
            self.squares[name] += other.squares[name]
        return self


@dataclass
class Record:
    """What one shard saw in one round."""

    moments: dict[Expr, MomentRecorder]
    histograms: dict[Expr, HistogramRecorder]
    tally: Tally = field(default_factory=Tally)
    trace: list[Floats] = field(default_factory=list)
    draws: list[dict[str, np.ndarray]] = field(default_factory=list)
    finished: bool = False
    undefined: bool = False  # whether an energy was NaN or -inf
    illegal: bool = False

    @staticmethod
    def empty(schedule: Schedule, observed: Mapping[Expr, Observable], counted: Sequence[Expr]) -> Record:
        numbers = schedule.chains * sum(volume(each.axes) for each in observed.values())
        batches = int(np.clip(BATCH_NUMBERS // numbers // 2 * 2, 4, MOST_BATCHES))
        return Record(
            {expr: MomentRecorder(schedule.measurements, batches) for expr in observed},
            {expr: HistogramRecorder(schedule.measurements, min(batches, HISTOGRAM_BATCHES)) for expr in counted},
        )

    def add(self, series: Mapping[str, Floats], observed: Mapping[Expr, Observable], trace_step: int) -> None:
        energy, before = series["energy"], self.moments[Energy()].taken
        if not len(energy):
            return
        self.undefined |= not (energy > -np.inf).all()
        self.illegal |= bool((energy == np.inf).any())
        self.trace.append(energy[-before % trace_step :: trace_step].copy())
        for expr, recorder in self.moments.items():
            recorder.add(series[observed[expr].name])
        for expr, histogram in self.histograms.items():
            histogram.add(binned(series[observed[expr].name], expr))
            if len(histogram.support) > MOST_BINS:
                report = observed[expr].report
                hint = "round it first, as in `histogram(floor(10 * x) / 10)`"
                raise ModelError(f"this histogram has over {MOST_BINS:,} values", report.span if report else None, hint)


def run_round(
    shard: Shard, schedule: Schedule, observed: Mapping[Expr, Observable], counted: Sequence[Expr], watch: Watch
) -> Record:
    record = Record.empty(schedule, observed, counted)
    first, thin, end = schedule.first_measured, schedule.thin, schedule.start + schedule.sweeps
    draws = {schedule.start + k * schedule.sweeps // schedule.draws for k in range(1, schedule.draws + 1)}
    half_ends = {first + (schedule.halves[0] - 1) * thin + 1: schedule.halves[0], end: schedule.halves[1]}
    begun = shard.sweep
    for event in sorted(draws | half_ends.keys()):
        while shard.sweep < event:
            if watch.expired or record.undefined:
                return record
            due = first + max(0, -(-(shard.sweep - first) // thin)) * thin
            stop = min(event, shard.sweep + schedule.stride, due + (shard.capacity - 1) * thin + 1)
            record.add(shard.advance(stop, due, thin), observed, schedule.trace_step)
            watch.progress((shard.sweep - begun) / (end - begun), f"sweep {shard.sweep:,} of {end:,}")
        if event in draws:
            record.draws.append(shard.values())
        if event in half_ends and shard.counts:
            record.tally.add(shard.take_tallies(), half_ends[event], shard.kept)
    record.finished = True
    return record


def joined_histogram(recorders: Sequence[HistogramRecorder]) -> tuple[Floats, Batches]:
    support = np.unique(np.concatenate([recorder.support for recorder in recorders]))
    for recorder in recorders:
        recorder.widen(support)
    return support, Batches.joined([recorder.result() for recorder in recorders])
