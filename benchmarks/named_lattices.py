"""Gibbs updates a nanosecond on honeycomb, kagome and diluted tori, beside a plain numba loop on each core.
The last rows are whole processes from a cold cache: a scan of sizes, and the manual's worked study.
"""

from functools import partial

import numpy as np

from benchmarks.harness import ROOT, Bench, Cases, Figure, Row, bindings, cores, side_by_side, within_limits

BETA = 0.3
MODELS = {
    "honeycomb": "spin s[L, L, 2] periodic edge 1 on s over honeycomb",
    "kagome": "spin s[L, L, 3] periodic edge 1 on s over kagome",
    "diluted": "data occupied[L, L] = bernoulli(0.8, 0) spin s[L, L] periodic edge 1 on s over grid if occupied",
}


def sweeps(bench: Bench, name: str, side: int) -> Row:
    (model := bench.new_folder() / "model.isx").write_text(f"param L {MODELS[name]} report e = energy / L**2")
    count = 2 ** (20 if bench.quick else 26) // side**2

    def ours() -> Figure:
        result = bench.infer(model, *bindings(L=side, beta=BETA), "--sweeps", count, "--chains", 8).result
        cells = {"isaxc's energy": f"{result['reports']['e']['value']:.3f}"}
        return Figure(result["updates"] / result["seconds"]["run"] / 1e9, "/ns", cells)

    def theirs() -> Figure:
        keywords = {"name": name, "side": side, "beta": BETA, "sweeps": count // 2, "cores": cores()}
        rate, energy = bench.script("numba_lattices", keywords).answer
        return Figure(rate, "/ns", {"The loop's": f"{energy:.3f}"})

    return side_by_side(bench.best(ours), "Plain numba", bench.best(theirs), floor=1)


def sizes(bench: Bench, count: int) -> Row:
    sides = ",".join(map(str, 16 + 4 * np.arange(count)))
    return within_limits(bench, partial(bench.infer, ROOT / "examples" / "critical_point.isx", *bindings(L=sides)))


def study(bench: Bench) -> Row:
    return within_limits(bench, partial(bench.python, ROOT / "examples" / "critical_point.py", bench.new_folder()), 120)


def cases(bench: Bench) -> Cases:
    sides = [bench.near(side, 2) for side in ((32,) if bench.quick else (48, 400))]
    found: Cases = {f"{name}, side {side}": partial(sweeps, bench, name, side) for name in MODELS for side in sides}
    found |= {f"A scan of {count} sizes": partial(sizes, bench, count) for count in (2, 6)[: 1 if bench.quick else 2]}
    return found if bench.quick else found | {"The worked study": partial(study, bench)}
