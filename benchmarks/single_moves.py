"""Samplers whose sites go one by one. Two rows are moves per microsecond, beside a plain numba loop on one core. The
others are whole processes with no options, from a cold cache.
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


def converged(bench: Bench, text: str, side: int, seconds: float) -> Row:
    (model := bench.new_folder() / "model.isx").write_text(f"param L = {side} {text} report m = mean(h)")
    return within_limits(bench, partial(bench.infer, model), seconds)


def cases(bench: Bench) -> Cases:
    found: Cases = {name: partial(moves, bench, *each) for name, each in MOVING.items()}
    for side, seconds in {16: 5}.items() if bench.quick else {16: 5, 64: 60}.items():
        found |= {
            f"{name}, side {side}": partial(converged, bench, text, side, seconds) for name, text in COVERING.items()
        }
    return found
