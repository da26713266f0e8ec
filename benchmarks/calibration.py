"""Whether the errors of sampled answers mean what they say: seeded runs of `method=sample`, which is `auto`
without contraction, against `exact`. Each run draws its own couplings and fields. About 95% of the reports
should lie within two standard errors and none beyond five, and under 5% of the runs should be refused.
"""

from functools import partial

import numpy as np

import isaxc
from benchmarks.harness import Bench, Cases, Row

RUNS = 63
FIELDS = "param seed data h[{0}] = normal(0, {1}, seed) "
MODELS = {
    "Cold torus in a weak field": FIELDS.format("8, 8", 0.02)
    + "spin s[8, 8] periodic edge 0.9 on s over grid field h on s report m = mean(s) report e = energy",
    "Cold glass": "param seed data J[7, 7, 2] = normal(0, 1.6, seed) spin s[7, 7] edge J on s over grid "
    "report e = energy report far = s[0, 0] * s[6, 6]",
    "Dense glass in a field": FIELDS.format(18, 0.3)
    + "data J[153] = normal(0, 0.6, seed + 1000) spin s[18] edge J on s over complete field h on s "
    "report m = mean(s) report e = energy",
    "Potts, three modes": FIELDS.format("5, 5, 3", 0.06)
    + "var x[5, 5] in range(3) potts 2 on x over grid field h on x report first = mean(x == 0) report e = energy",
    "Unequal modes of a sum": FIELDS.format(40, 0.1)
    + "bit x[40] field h on x score 0.11 * (sum(x) - 12)**2 - 0.0004 * (sum(x) - 12)**4 report ones = sum(x)",
    "Three-spin ring": FIELDS.format(30, 0.3)
    + "spin s[30] periodic edge 1.3 on s[t], s[t+1], s[t+2] for t field h on s report m = mean(s) report e = energy",
    "Fixed count": FIELDS.format("5, 6", 0.5) + "bit x[5, 6] edge 1.5 on x over grid field h on x require sum(x) == 8 "
    "report left = sum(x[:, :3]) report e = energy",
    "Parity of rows and columns": FIELDS.format("4, 5", 0.8)
    + "bit x[4, 5] field h on x require sum(x[r, :]) % 2 == 0 for r require sum(x[:, c]) % 2 == 0 for c "
    "report ones = sum(x) report e = energy",
    "Rankings": FIELDS.format("8, 8", 1.2)
    + "var r[8] in range(8) require distinct(r) field h on r report first = r[0] report e = energy",
    "Thick beds": FIELDS.format("24, 3", 1)
    + 'var f[24] in range(3) field h on f potts 0.8 on f over grid require f matches "([0 1] | 2{3,})*" '
    "report twos = count(f == 2) report e = energy",
    "Potts, more modes than chains": "param seed data h = uniform(0.05, 0.3, seed) var x[3, 6] in range(40) "
    "potts 6 on x over grid score h * (x[i, j] == 0) for i, j report first = mean(x == 0)",
    "Overlap of a cold torus": FIELDS.format("3, 5", 0.03)
    + "spin s[3, 5] periodic edge 1.6 on s over grid field h on s report q = mean(s * twin(s))",
    "Started against the field": "param seed data h = uniform(0.005, 0.05, seed) spin s[8, 8] periodic "
    'edge 0.8 on s over grid field -h on s report m = mean(s) report e = energy run infer(init="s=1")',
    # In these the narrow mode's share of the probability runs from under a thousandth to nearly all.
    "Narrow mode of a sum": "param seed data t[48] = choice([-1, 1], seed) data depth = uniform(25, 39, seed + 1000) "
    "spin s[48] let m = mean(t * s) score depth * m**7 report overlap = m report e = energy",
    "Needle at the end of a slope": "param seed data t[36] = choice([0, 1], seed) bit x[36] "
    "data depth = uniform(15, 29, seed + 1000) let hits = count(x == t) score 0.1 * hits + depth * (hits == 36) "
    "report found = hits report e = energy",
    "Narrow mode among many values": "param seed data t[16] = choice([0, 1, 2, 3, 4], seed) var x[16] in range(5) "
    "data depth = uniform(18, 31, seed + 1000) potts 0.2 on x over grid let m = mean(x == t) score depth * m**9 "
    "report overlap = m report e = energy",
}


def calibrate(text: str, runs: int, everything: list[float | None]) -> Row:
    scores: list[float | None] = []
    methods = set()
    for seed in range(runs):
        model = isaxc.loads(text, seed=seed)
        exact = model.infer(method="exact").reports
        try:
            result = model.infer(method="sample", seed=seed)
        except isaxc.InferenceError:
            scores.append(None)
            continue
        methods.add(result.method)
        for name, each in result.reports.items():
            scores.append((each.value - exact[name].value) / np.hypot(each.error, exact[name].error))
    everything += scores
    return summary(runs, scores) | {"Methods": ", ".join(sorted(methods))}


def summary(runs: int, scores: list[float | None]) -> Row:
    sizes = np.abs([score for score in scores if score is not None])
    within = {"Within 2": f"{(sizes <= 2).mean():.1%}", "Worst": f"{sizes.max(initial=0):.1f}"}
    return {"Runs": str(runs), "Refused": str(scores.count(None)), "Reports": str(len(sizes))} | within


def cases(bench: Bench) -> Cases:
    runs, everything = 2 if bench.quick else RUNS, list[float | None]()
    rows = {name: partial(calibrate, text, runs, everything) for name, text in MODELS.items()}
    return rows | {"All": partial(summary, runs * len(MODELS), everything)}
