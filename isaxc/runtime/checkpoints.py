"""A sampler's whole state as arrays, in the variables' own shapes and so free of any layout."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from isaxc.analysis.ladders import Ladder
from isaxc.runtime.ensemble import Ensemble
from isaxc.runtime.rounds import Log, Round, Schedule


def captured(ensemble: Ensemble, this: Round) -> dict[str, Any]:
    shards = [
        {"sweep": shard.sweep, "codes": shard.chains.codes(), "ladders": shard.chains.ladders(), "log": _log(log)}
        for shard, log in zip(ensemble.shards, this.logs, strict=True)
    ]
    ladder = ensemble.ladder and asdict(ensemble.ladder)
    return {"schedule": asdict(this.schedule), "ladder": ladder, "shards": shards}


def restore(saved: Mapping[str, Any], ensemble: Ensemble) -> Round:
    ensemble.ladder = saved["ladder"] and Ladder(**saved["ladder"])
    ensemble.start(len(saved["shards"]))
    this = ensemble.round_of(Schedule(**saved["schedule"]))
    for shard, log, own in zip(ensemble.shards, this.logs, saved["shards"], strict=True):
        shard.sweep = own["sweep"]
        shard.chains.put(own["codes"], own["ladders"], {})
        log.trips_before = own["log"]["trips_before"]
        vars(log.bridges).update(own["log"]["bridges"])
        vars(log.swaps).update(own["log"]["swaps"])
        for record, parts in zip(log.records, own["log"]["records"], strict=True):
            for kind in ("moments", "histograms"):
                for recorder, numbers in zip(getattr(record, kind).values(), parts.pop(kind), strict=True):
                    vars(recorder).update(numbers)
            vars(record).update(parts)
    return this


def _log(log: Log) -> dict[str, Any]:
    records = []
    for record in log.records:
        record.trace = [np.concatenate(record.trace)] if record.trace else []
        recorders = {
            kind: [vars(each) for each in getattr(record, kind).values()] for kind in ("moments", "histograms")
        }
        records.append(vars(record) | recorders)
    return {
        "records": records,
        "bridges": vars(log.bridges),
        "swaps": vars(log.swaps),
        "trips_before": log.trips_before,
    }
