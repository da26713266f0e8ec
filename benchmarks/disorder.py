"""Averages over samples of a cubic glass at beta 0.9, by parallel tempering from beta 0.4 with 16 ladders a sample.
The rates are updates a second of a whole process on every core, compiling and measuring included. The peers have 16
evenly spaced betas, and isaxc tunes its own. The mean squared overlaps should agree. The last row has no options.
"""

from functools import partial

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, bindings, side_by_side, within_limits

COLD_BETA, HOT_BETA = 0.9, 0.4
LADDERS, TEMPERATURES = 16, 16
PEERS = {"numba": "numba_disorder", "peapods": "peapods_disorder"}


def model_flags(bench: Bench, kind: str, side: int, samples: int) -> tuple[object, list[str]]:
    """The file of the couplings, and the flags that average over them."""
    random, file = np.random.default_rng(bench.seed), bench.new_folder() / "couplings.npy"
    couplings = random.normal(size=(samples, side, side, side, 3))
    np.save(file, couplings if kind == "Gaussian" else np.sign(couplings))
    return file, [*bindings(couplings=file, beta=COLD_BETA, sample=f"0:{samples - 1}:{samples}"), "--average", "sample"]


def compare(bench: Bench, kind: str, peer: str, side: int, samples: int, sweeps: int) -> Row:
    file, flags = model_flags(bench, kind, side, samples)

    def ours() -> Figure:
        effort = ["--beta-min", HOT_BETA, "--chains", LADDERS // 2, "--sweeps", sweeps, "--warmup", sweeps]
        process = bench.infer(MODELS / "glass_samples.isx", *flags, *effort)
        cells = {"isaxc's q²": f"{process.result['reports']['q2']['value']:.3f}"}
        return Figure(process.result["updates"] / process.seconds / 1e6, "M/s", cells)

    def theirs() -> Figure:
        betas = np.linspace(HOT_BETA, COLD_BETA, TEMPERATURES).tolist()
        process = bench.script(PEERS[peer], {"file": file, "betas": betas, "ladders": LADDERS, "sweeps": sweeps})
        updates = 2 * sweeps * samples * LADDERS * TEMPERATURES * side**3
        return Figure(updates / process.seconds / 1e6, "M/s", {"Peer's q²": f"{process.answer:.3f}"})

    return side_by_side(bench.best(ours, 1), "Peer", bench.best(theirs, 1), floor=1)


def unaided(bench: Bench, side: int, samples: int) -> Row:
    flags = model_flags(bench, "±J", side, samples)[1]
    return within_limits(bench, partial(bench.infer, MODELS / "glass_samples.isx", *flags), seconds=60)


def cases(bench: Bench) -> Cases:
    side, samples, sweeps, many = (4, 2, 300, 4) if bench.quick else (8, 16, 1000, 100)
    compared = {
        f"{samples} {kind} samples of side {side}, beside {peer}": partial(
            compare, bench, kind, peer, side, samples, sweeps
        )
        for kind in ("±J", "Gaussian")
        for peer in PEERS
    }
    return compared | {f"{many} ±J samples of side {side}, until converged": partial(unaided, bench, side, many)}
