"""Effective samples of m^2 per second on the critical Ising torus, beside the best of mcising's algorithms,
with a chain on each core. isaxc's time includes its warm-up, and mcising's does not.
"""

from functools import partial

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, bindings, cores, side_by_side

WARMUP = 100


def compare(bench: Bench, side: int, sweeps: int) -> Row:
    def ours() -> Figure:
        options = ["--method", "cluster", "--sweeps", sweeps, "--warmup", WARMUP]
        result = bench.infer(MODELS / "critical.isx", *bindings(L=side), *options).result
        m2 = result["reports"]["m2"]
        cells = {"isaxc's m^2": f"{m2['value']:.4f} ± {m2['error']:.4f}"}
        return Figure(m2["ess"] / result["seconds"]["run"], "/s", cells)

    def theirs() -> Figure:
        keywords = {"side": side, "cores": cores(), "seconds": 0.5 if bench.quick else 10}
        answer = bench.script("mcising_critical", keywords).answer
        cells = {
            "mcising's m^2": f"{answer['m2']:.4f} ± {answer['error']:.4f}",
            "mcising's algorithm": answer["algorithm"],
        }
        return Figure(answer["rate"], "/s", cells)

    return side_by_side(bench.best(ours, 2), "mcising", bench.best(theirs, 1), floor=4)


def cases(bench: Bench) -> Cases:
    sweeps_by_side = {32: 1000} if bench.quick else {bench.near(64, 2): 20_000, bench.near(256, 2): 4000}
    return {f"Side {side}": partial(compare, bench, side, sweeps) for side, sweeps in sweeps_by_side.items()}
