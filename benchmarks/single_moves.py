"""Samplers whose sites go one by one. Three rows are beside a plain numba loop on one core: two in moves per
microsecond, and one in effective samples a second. The others are whole processes with no options, from a cold cache.
"""

from functools import partial

from benchmarks.harness import Bench, Cases, Figure, Row, side_by_side, within_limits

MOVING = {
    "Fixed magnetisation": (
        "exchanges",
        "param beta = 0.6 spin s[64, 64] periodic edge 1 on s over grid require sum(s) == 0",
    ),
    "A table of a total": ("table", "data G[4097] = normal(0, 1, 0) bit x[4096] score G[sum(x)]"),
}
CLOCK = """param beta = 1.25 var x[64, 64] in range(6) periodic let a[i, j] = pi * x[i, j] / 3 for i, j
    score cos(a[i, j] - a[i + 1, j]) + cos(a[i, j] - a[i, j + 1]) for i, j
    report m2 = mean(cos(a[i, j]) for i, j)**2 + mean(sin(a[i, j]) for i, j)**2"""
COVERING = {
    "Dimers": "bit h[L, L] periodic bit v[L, L] periodic "
    "require h[i, j] + h[i - 1, j] + v[i, j] + v[i, j - 1] == 1 for i, j",
    "Square ice": "spin h[L, L] periodic spin v[L, L] periodic "
    "require h[i, j] + v[i, j] == h[i - 1, j] + v[i, j - 1] for i, j",
}


def moves(bench: Bench, loop: str, text: str) -> Row:
    (model := bench.new_folder() / "model.isx").write_text(f"{text} report e = energy")

    def ours() -> Figure:
        sweeps = (50 if bench.quick else 1000) * (1 if loop == "exchanges" else 8)
        result = bench.infer(model, "--sweeps", sweeps, "--chains", 2).result
        return Figure(result["updates"] / result["seconds"]["run"] / 1e6, "/µs")

    def theirs() -> Figure:
        return Figure(bench.script("numba_loops", {"name": loop}).answer, "/µs")

    return side_by_side(bench.best(ours), "Plain numba", bench.best(theirs), floor=2)


def clock(bench: Bench) -> Row:
    (model := bench.new_folder() / "model.isx").write_text(CLOCK)

    def ours() -> Figure:
        result = bench.infer(
            model, "--method", "cluster", "--sweeps", 200 if bench.quick else 2000, "--warmup", 100
        ).result
        return Figure(result["reports"]["m2"]["ess"] / result["seconds"]["run"], "/s")

    def theirs() -> Figure:
        return Figure(bench.script("numba_loops", {"name": "wolff"}).answer, "/s")

    return side_by_side(bench.best(ours), "Plain numba", bench.best(theirs), floor=2)


def converged(bench: Bench, text: str, side: int, seconds: float) -> Row:
    (model := bench.new_folder() / "model.isx").write_text(f"param L = {side} {text} report m = mean(h)")
    return within_limits(bench, partial(bench.infer, model), seconds)


def cases(bench: Bench) -> Cases:
    found: Cases = {name: partial(moves, bench, *each) for name, each in MOVING.items()}
    found["Six-state clock, by clusters"] = partial(clock, bench)
    for side, seconds in {16: 5}.items() if bench.quick else {16: 5, 64: 60}.items():
        found |= {
            f"{name}, side {side}": partial(converged, bench, text, side, seconds) for name, text in COVERING.items()
        }
    return found
