"""Marginals under a Markov prior and a black-box likelihood, beside teneva's cross of the likelihood's root.
Each side stops by its own rule. isaxc's evaluations and time include its checks and weighted draws; teneva's
are those of the fit alone. The error is the largest of any marginal, against an exact contraction. The floor is
an error of at most 0.01 with half of teneva's evaluations or half of its time, or where teneva's error is larger.
For scale, teneva is also stopped at the first sweep that is within 0.01 of the truth, which a user could not do.
"""

from functools import partial
from typing import Any

from benchmarks.harness import Bench, Cases, Failure, Row, rounded, verdict

MOST_ERROR = 0.01


def compare(bench: Bench, **problem: Any) -> Row:
    row, found = {}, {}
    for name in ("isaxc", "teneva"):
        try:
            found[name] = own = bench.script(f"{name}_cross", problem | {"repeats": bench.repeats}).answer
        except Failure as failure:
            row[name] = str(failure)
            continue
        row[name] = f"{own['evaluations']:,} evaluations, {rounded(own['seconds'])} s"
        row[f"{name}'s error"] = "only zeros" if own["error"] is None else f"{own['error']:.4f}"
    if len(found) == 2:
        ours, theirs = found.values()
        peer_is_right = theirs["error"] is not None and theirs["error"] <= MOST_ERROR
        cheaper = any(ours[cost] <= theirs[cost] / 2 for cost in ("evaluations", "seconds"))
        bound = "half" if peer_is_right else "right where teneva is not"
        row["teneva, stopped by the truth"] = f"{theirs['fewest']:,} evaluations" if peer_is_right else ""
        row["Floor"] = verdict(bound, ours["error"] <= MOST_ERROR and (cheaper or not peer_is_right))
    return row


def cases(bench: Bench) -> Cases:
    sites, found = 12 if bench.quick else 40, {}
    for noise in (0.05,) if bench.quick else (0.5, 0.1, 0.05, 0.02, 0.005):
        found[f"Convolved trace, {sites} sites, noise {noise}"] = {"kind": "trace", "sharpness": 1 / noise}
    found[f"Sum of {sites // 2} sites, noise 0.5"] = {"kind": "total", "sharpness": 2, "sites": sites // 2}
    found[f"Needle, {sites} sites"] = {"kind": "needle", "sharpness": 150}
    return {work: partial(compare, bench, **{"sites": sites} | problem) for work, problem in found.items()}
