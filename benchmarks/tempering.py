"""Tempering round trips per second on one ±J glass, between beta = 1 and the hot end, beside peapods.
isaxc builds its own ladder, and its time includes the warm-up. peapods gets the best of several tuned ladders.
Both end at beta = 0.1. It reports no round trips, so they are counted per sweep in one run, and sweeps per second
are timed in another, on every core. The energies per site at beta = 1 should agree.
"""

from functools import partial

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, bindings, cores, side_by_side

COLD_BETA = 1.0
HOT_BETA = 0.1  # the hot end of peapods' default ladder


def compare(bench: Bench, side: int, sweeps: int) -> Row:
    file = bench.new_folder() / "couplings.npy"
    np.save(file, np.random.default_rng(bench.seed).choice([-1.0, 1.0], (side, side, side, 3)))

    def ours() -> Figure:
        options = ["--method", "tempering", "--sweeps", sweeps, "--warmup", sweeps // 10, "--beta-min", HOT_BETA]
        result = bench.infer(MODELS / "glass.isx", *bindings(J=file, beta=COLD_BETA), *options).result
        trips = result["tempering"]["round_trips"]
        cells = {"isaxc's trips": f"{trips:,}", "isaxc's energy": f"{result['reports']['site_energy']['value']:.3f}"}
        return Figure(trips / result["seconds"]["run"], "/s", cells)

    def theirs() -> Figure:
        model = {"file": file, "cold_beta": COLD_BETA, "hot_beta": HOT_BETA}
        effort = {"cores": cores(), "sweeps": 5000 if bench.quick else 100_000, "repeats": bench.repeats}
        answer = bench.script("peapods_tempering", model | effort).answer
        cells = {
            "peapods' trips": f"{answer['trips']:,}",
            "peapods' energy": f"{answer['site_energy']:.3f}",
            "peapods' rungs": str(answer["rungs"]),
        }
        return Figure(answer["rate"], "/s", cells)

    return side_by_side(bench.best(ours, 2), "peapods", bench.best(theirs, 1), floor=20)


def cases(bench: Bench) -> Cases:
    side, sweeps = (4, 2000) if bench.quick else (8, 50_000)
    return {f"{side} x {side} x {side} glass": partial(compare, bench, side, sweeps)}
