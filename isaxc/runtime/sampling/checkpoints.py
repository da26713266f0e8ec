"""A sampler's whole state as arrays, in the variables' own shapes and so free of any layout.

The keys here are a stored format. Each table maps a key to the attribute that it fills, which may be renamed.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from isaxc.analysis.sampling.moves.tempering import Ladder
from isaxc.model.expr import Deviations
from isaxc.runtime.chains.shards import Codes
from isaxc.runtime.program import call
from isaxc.runtime.sampling.chains import SampleShard
from isaxc.runtime.sampling.controls import Controls
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.modes import Sightings
from isaxc.runtime.sampling.rounds import Log, Record, Round, RoundSchedule

SCHEDULE = {
    "start": "start",
    "sweeps": "sweeps",
    "thin": "thin",
    "draws": "draws",
    "chains": "chains",
    "earlier": "earlier",
}
LADDER = {
    "targets": "targets",
    "hardness": "hardness",
    "places": "places",
    "offsets": "offsets",
    "beta_min": "beta_min",
}
SIGHTINGS = {"states": "states", "marginals": "marginals"}
MOMENTS = {"most": "most", "size": "size", "taken": "taken", "sums": "sums", "first": "first"}
HISTOGRAM = {"most": "most", "size": "size", "taken": "taken", "sums": "sums", "support": "support"}
RECORD = {
    "longest_trace": "longest_trace",
    "counts": "counts",
    "trace": "trace",
    "trace_step": "trace_step",
    "traced": "traced",
    "draws": "draws",
    "undefined": "undefined",
    "illegal": "illegal",
}
REPLICAS = {
    "rung": "temperature",
    "holder": "replica",
    "heading": "heading",
    "trips": "trips",
    "round": "round",
    "score": "score",
    "violations": "violations",
}
PROBES = 16


def capture(ensemble: Ensemble, this: Round) -> dict[str, Any]:
    shards = [
        {"sweep": shard.sweep, "codes": shard.chains.codes(), "ladders": _replicas(shard), "log": _log(log)}
        for shard, log in zip(ensemble.shards, this.logs, strict=True)
    ]
    return {
        "schedule": _stored(this.schedule, SCHEDULE),
        "ladder": ensemble.ladder and _stored(ensemble.ladder, LADDER),
        "kept": ensemble.shards[0].kept,
        "shards": shards,
        "central": True,
        "probe": _probe(ensemble) if ensemble.model.externs else None,
    }


def capture_controls(controls: Controls) -> dict[str, Any]:
    missed, modes = ([_stored(each, SIGHTINGS) for each in own] for own in (controls.missed, controls.modes))
    return {"shares_start": controls.shares_start, "missed": missed, "modes": modes, "patch_odds": controls.patch_odds}


def restore_controls(saved: Mapping[str, Any]) -> Controls:
    missed, modes = ([Sightings(**_fields(each, SIGHTINGS)) for each in saved[key]] for key in ("missed", "modes"))
    return Controls(saved["shares_start"], missed, modes, saved.get("patch_odds"))


def restore(saved: Mapping[str, Any], ensemble: Ensemble) -> Round:
    """The chains are shared out as they were, whatever this machine and this plan would choose."""
    schedule = RoundSchedule(**_fields(saved["schedule"], SCHEDULE))
    ensemble.ladder = saved["ladder"] and Ladder(**_fields(saved["ladder"], LADDER))
    ensemble.chains = schedule.chains
    replicas = len(next(iter(saved["shards"][0]["codes"].values())))
    ensemble.start(saved.get("kept") or replicas // ensemble.copies // ensemble.temperatures)
    # The first release recorded raw powers for nested expectations. Its chains go on, and are measured anew.
    recorded, observed = saved["shards"][0]["log"]["records"][0]["moments"], ensemble.observed
    is_raw = "central" not in saved and (
        len(recorded) != len(observed) or any(isinstance(e, Deviations) for e in observed)
    )
    start = max(schedule.start, *(own["sweep"] for own in saved["shards"]))
    this = ensemble.round_of(replace(schedule, start=start, earlier=0) if is_raw else schedule)
    for shard, log, own in zip(ensemble.shards, this.logs, saved["shards"], strict=True):
        shard.sweep = own["sweep"]
        codes, ladders = own["codes"], own["ladders"] and _fields(own["ladders"], REPLICAS)
        if ladders and ensemble.plan.is_packed:
            codes, ladders = by_temperature(codes, ladders)
        shard.chains.put(_with_spares(codes, shard.chains.codes(), ensemble.copies))
        if ladders:
            shard.chains.put_ladders(_with_spares(ladders, shard.chains.ladders(), ensemble.copies))
        if is_raw:
            continue
        log.trips_before = own["log"]["trips_before"]
        _fill(log.bridges, own["log"]["bridges"], MOMENTS)
        _fill(log.swaps, own["log"]["swaps"], MOMENTS)
        for record, parts in zip(log.records, own["log"]["records"], strict=True):
            _fill(record, parts, RECORD)
            for recorder, numbers in zip(record.moments.values(), parts["moments"], strict=True):
                _fill(recorder, numbers, MOMENTS)
            for histogram, numbers in zip(record.histograms.values(), parts["histograms"], strict=True):
                _fill(histogram, numbers, HISTOGRAM)
    return this


def regrouped(saved: Mapping[str, Any], regroup: Callable[[Mapping[str, Any]], Any]) -> dict[str, Any]:
    """A checkpoint holds the declared variables. `regroup` gathers or scatters them along the last axis."""

    def record(own: Mapping[str, Any]) -> dict[str, Any]:
        return {**own, "counts": regroup(own["counts"]), "draws": list(map(regroup, own["draws"]))}

    def shard(own: Mapping[str, Any]) -> dict[str, Any]:
        log = {**own["log"], "records": list(map(record, own["log"]["records"]))}
        return {**own, "codes": regroup(own["codes"]), "log": log}

    def sightings(own: Mapping[str, Any]) -> dict[str, Any]:
        states = regroup(own["states"])
        # A marginal is [chains, sites, values], even for a variable without axes.
        shaped = {
            name: array.swapaxes(1, 2).reshape(len(array), array.shape[2], *own["states"][name].shape[1:])
            for name, array in own["marginals"].items()
        }
        marginals = {
            name: array.reshape(*array.shape[:2], math.prod(array.shape[2:])).swapaxes(1, 2)
            for name, array in regroup(shaped).items()
        }
        return {**own, "states": states, "marginals": marginals}

    found = {**saved, "shards": list(map(shard, saved["shards"]))}
    if controls := saved.get("controls"):
        found["controls"] = controls | {key: list(map(sightings, controls[key])) for key in ("missed", "modes")}
    return found


def measures_alike(saved: Mapping[str, Any], ensemble: Ensemble, this: Round) -> bool:
    """Whether some assignments measure as they did. Nothing else can tell one extern from another."""
    probe = saved["probe"] if "probe" in saved else _last_measured(ensemble, this)
    if not probe:
        return True
    found = call(ensemble.program, "measure", probe["values"])
    return all(
        np.allclose(found[name], numbers, rtol=1e-7, atol=1e-9, equal_nan=True)
        for name, numbers in probe["measured"].items()
        if name in found
    )


def _probe(ensemble: Ensemble) -> dict[str, Any]:
    """Assignments that the chains hold, which obey the rules, and others at random."""
    random, held, values = np.random.default_rng(0), ensemble.shards[0].chains.values(), {}
    for variable in ensemble.model.variables:
        shape, own = (PROBES, *variable.shape), held[variable.name][-1]
        drawn = random.choice(variable.domain.numbers, shape).astype(own.dtype)
        values[variable.name] = np.concatenate([np.resize(own, shape), drawn])
    measured = call(ensemble.program, "measure", values)
    return {"values": values, "measured": {name: np.asarray(numbers) for name, numbers in measured.items()}}


def _last_measured(ensemble: Ensemble, this: Round) -> dict[str, Any] | None:
    """The first release stored no probe, but its trace may end on the energies of the states that it stored."""
    shard, record = ensemble.shards[0], this.logs[0].records[-1]
    if shard.sweep != this.schedule.start + record.taken * this.schedule.thin or not record.trace:
        return None
    values = {name: np.concatenate([own[-1]] * ensemble.copies) for name, own in shard.chains.values().items()}
    is_last = (record.taken - 1) % record.trace_step == 0
    return {"values": values, "measured": {"energy": record.trace[-1][-1]}} if is_last else None


def by_temperature(codes: Codes, ladders: Codes) -> tuple[Codes, Codes]:
    """Packed replicas lie in the order of their temperatures, which those of another layout do not."""
    replica = ladders["replica"]
    chosen, places = (replica + replica.shape[1] * np.arange(len(replica))[:, None]).ravel(), np.sort(replica)
    ordered = {"temperature": places, "replica": places, "heading": np.take_along_axis(ladders["heading"], replica, 1)}
    return {name: own[chosen] for name, own in codes.items()}, ladders | ordered


def _with_spares(codes: Codes, wanted: Codes, copies: int) -> Codes:
    """Another plan may pad a shard with more or fewer spare chains."""
    return {
        name: np.concatenate([np.resize(part, wanted[name][::copies].shape) for part in np.split(own, copies)])
        for name, own in codes.items()
    }


def _replicas(shard: SampleShard) -> dict[str, Any] | None:
    ladders = shard.chains.ladders()
    return {key: ladders[part] for key, part in REPLICAS.items()} if ladders else None


def _log(log: Log) -> dict[str, Any]:
    return {
        "records": list(map(_record, log.records)),
        "bridges": _stored(log.bridges, MOMENTS),
        "swaps": _stored(log.swaps, MOMENTS),
        "trips_before": log.trips_before,
    }


def _record(record: Record) -> dict[str, Any]:
    record.trace = [np.concatenate(record.trace)] if record.trace else []
    record.traced = {name: [np.concatenate(own)] if own else [] for name, own in record.traced.items()}
    return _stored(record, RECORD) | {
        "moments": [_stored(each, MOMENTS) for each in record.moments.values()],
        "histograms": [_stored(each, HISTOGRAM) for each in record.histograms.values()],
    }


def _stored(source: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(source, attribute) for key, attribute in keys.items()}


def _fields(saved: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: saved[key] for key, attribute in keys.items() if key in saved}


def _fill(target: object, saved: Mapping[str, Any], keys: Mapping[str, str]) -> None:
    for attribute, value in _fields(saved, keys).items():
        setattr(target, attribute, value)
