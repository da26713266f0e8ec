"""Boundary tensor trains on open lattices. Times are for the whole process, with an empty cache, and `auto` chooses.
Effective samples are those of the energy, over the time of the run, beside isaxc's own parallel tempering. Ground
states are beside isaxc's annealer with the same time, and beside the exact optimum from PyMatching, which suits only
planar glasses with no field. Hard squares use the ratio of three lattices' Z, which tends to Baxter's constant.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Failure, Figure, Row, bindings, rounded, side_by_side, verdict

GLASS = MODELS / "open_glass.isx"
HARD_SQUARE_CONSTANT = 1.5030480824753323


def couplings(bench: Bench, side: int) -> Path:
    couplings = np.random.default_rng(bench.seed).normal(size=(side, side, 2))
    np.save(file := bench.new_folder() / "couplings.npy", couplings)
    return file


def with_error(estimate: Any) -> str:
    return f"{estimate['value']:.4f} ± {estimate['error']:.4f}"


def cold_glass(bench: Bench, side: int, seconds: int) -> Row:
    process = bench.infer(GLASS, *bindings(J=couplings(bench, side), beta=3))
    result = process.result
    is_met = result["method"] == "mps" and result["log_z"]["error"] <= 0.01 and process.seconds <= seconds
    cells = {"isaxc": f"{rounded(process.seconds)} s", "Answer": f"log Z {with_error(result['log_z'])}"}
    return cells | {"Floor": verdict(f"0.01 in {seconds} s", is_met)}


def effective_samples(bench: Bench, side: int, sweeps: int) -> Row:
    model = (GLASS, *bindings(J=couplings(bench, side), beta=1.5))

    def rate(*options: object) -> Figure:
        result = bench.infer(*model, *options).result
        return Figure(result["energy"]["ess"] / result["seconds"]["run"], "/s")

    tempering = partial(rate, "--method", "tempering", "--sweeps", sweeps)
    return side_by_side(bench.best(partial(rate, "--method", "mps")), "tempering", bench.best(tempering, 1), floor=100)


def against(truth: float, value: float, error: float, seconds: float) -> Row:
    cells = {"isaxc": f"{rounded(seconds)} s", "Answer": with_error({"value": value, "error": error})}
    return cells | {"Truth": f"{truth:.4f}", "Floor": verdict("within 4 errors", abs(value - truth) <= 4 * error)}


def dimers(bench: Bench, side: int) -> Row:
    process = bench.infer(MODELS / "open_dimers.isx", *bindings(L=side), "--method", "mps" if bench.quick else "auto")
    waves = 4 * np.cos(np.pi * np.arange(1, side + 1) / (side + 1)) ** 2
    kasteleyn, log_z = np.log(waves[:, None] + waves).sum() / 4, process.result["log_z"]
    return against(kasteleyn, log_z["value"], log_z["error"], process.seconds)


def hard_squares(bench: Bench, side: int) -> Row:
    shapes, signs = [(side, side), (side, side + 1), (side + 1, side + 1)], np.array([1, -2, 1])
    runs = [bench.infer(MODELS / "hard_squares.isx", *bindings(H=h, W=w), "--log-z") for h, w in shapes]
    values, errors = np.array([[run.result["log_z"][key] for key in ("value", "error")] for run in runs]).T
    error = max(float(np.linalg.norm(signs * errors)), 1e-4 * bench.quick)
    return against(np.log(HARD_SQUARE_CONSTANT), signs @ values, error, max(run.seconds for run in runs))


def triangular(bench: Bench, side: int, is_checked: bool) -> Row:
    model = (MODELS / "open_triangular.isx", *bindings(L=side, beta=10))
    process = bench.infer(*model, "--method", "mps" if is_checked or bench.quick else "auto")
    log_z = process.result["log_z"]
    if not is_checked:
        return {"isaxc": f"{rounded(process.seconds)} s", "Answer": f"log Z {with_error(log_z)}"}
    truth = bench.infer(*model, "--method", "exact").result["log_z"]["value"]
    return against(truth, log_z["value"], log_z["error"], process.seconds)


def ground_state(bench: Bench, side: int, seconds: int) -> Row:
    file = couplings(bench, side)

    def best(method: str) -> float:
        options = ("--method", method, "--time-limit", seconds, "--json", "-o", bench.new_folder())
        return float(bench.isaxc("optimize", GLASS, *bindings(J=file), *options).result["best"]["objective"])

    row = {"isaxc": f"{seconds} s", "Answer": f"{(ours := best('auto')):.4f}", "anneal": f"{best('anneal'):.4f}"}
    with suppress(Failure):
        truth = bench.script("pymatching_glass", {"file": file}).answer
        row |= {"Truth": f"{truth:.4f}", "Floor": verdict("the optimum", ours > truth - 1e-4)}
    return row


def cases(bench: Bench) -> Cases:
    small, large, side, checked = (32, 40, 12, 8) if bench.quick else (64, 128, 32, 18)
    return {
        f"Glass at beta 3, side {small}": partial(cold_glass, bench, small, 15),
        f"Glass at beta 3, side {large}": partial(cold_glass, bench, large, 60),
        f"Effective samples at beta 1.5, side {side}": partial(
            effective_samples, bench, side, 1000 if bench.quick else 20_000
        ),
        f"Dimers, side {side}": partial(dimers, bench, side),
        f"Hard squares, side {side}": partial(hard_squares, bench, side),
        f"Triangular antiferromagnet at beta 10, side {checked}": partial(triangular, bench, checked, True),
        f"Triangular antiferromagnet at beta 10, side {side}": partial(triangular, bench, side, False),
        f"Ground state, side {small}": partial(ground_state, bench, small, 10),
        f"Ground state, side {large}": partial(ground_state, bench, large, 30),
    }
