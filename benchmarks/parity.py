"""Parity rules and belief propagation. Batches of regular LDPC codes are decoded beside the `ldpc` package, on all
cores, and those rates leave out imports and compiling on both sides. The other rows are whole processes from a cold
cache.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, alone, cores, side_by_side

FLOOR = 2
RULES = "data C[m, w]: int data b[m]: int param n bit x[n] require sum(x[C[c, k]] for k) % 2 == b[c] for c"
GLASS = "param L spin s[L, L] periodic data J[L, L, 2] = normal(0, 0.3, 1) data h[L, L] = normal(0, 0.5, 2) "
GLASS += "field h on s score s[i, j] * (J[i, j, 0] * s[i + 1, j] + J[i, j, 1] * s[i, j + 1]) for i, j"


def regular_code(random: np.random.Generator, sites: int, degree: int, width: int) -> np.ndarray:
    """Gallager's construction."""
    return np.vstack([random.permutation(sites).reshape(-1, width) for _ in range(degree)])


def batch(bench: Bench, model: str, sites: int, degree: int, width: int, noise: float) -> Row:
    random, file = np.random.default_rng([bench.seed, sites, width]), bench.new_folder() / "words.npz"
    count = (200_000 if bench.quick else 8_000_000) // sites
    errors = (random.random((count, sites)) < noise).astype(np.uint8)
    np.savez(file, C=regular_code(random, sites, degree, width), errors=errors)

    def rate(name: str, answer: Any) -> Figure:
        return Figure(
            count / answer["seconds"], "words/s", {f"{name}'s wrong words": f"{answer['wrong']} of {count:,}"}
        )

    own = {"model": MODELS / model, "file": file, "repeats": bench.repeats}
    ours = bench.best(lambda: rate("isaxc", bench.script("isaxc_words", own).answer), 1)
    peer = {"file": file, "noise": noise, "cores": cores()}
    theirs = bench.best(lambda: rate("ldpc", bench.script("ldpc_decoding", peer).answer))
    return side_by_side(ours, "ldpc", theirs, FLOOR)


def whole(bench: Bench, task: str, text: str, data: dict[str, Any], *options: str) -> Row:
    folder: Path = bench.new_folder()
    (folder / "model.isx").write_text(text)
    np.savez(folder / "data.npz", **data)

    def measure() -> Figure:
        given = "--data", folder / "data.npz", "--json", "-o", bench.new_folder(), *options
        process = bench.isaxc(task, folder / "model.isx", *given)
        result = process.result
        standing = [name for name in ("exact", "approximate") if result.get(name)]
        standing += ["optimal"] * result.get("best", {}).get("optimal", False)
        return Figure(process.seconds, "s", {"Answer": ", ".join(standing) or "not proved"})

    return alone(bench.best(measure))


def xorsat(bench: Bench, sites: int, free: int, more: str = "") -> Row:
    random = np.random.default_rng(sites)
    members = random.integers(sites, size=(sites - free, 3))
    data = {"C": members, "b": random.integers(2, size=sites)[members].sum(axis=1) % 2, "n": sites}
    return whole(bench, "infer", RULES + more, data, "--draws", "100")


def one_word(bench: Bench, sites: int) -> Row:
    random = np.random.default_rng(sites)
    data = {"C": regular_code(random, sites, 3, 6), "got": (random.random(sites) < 0.04).astype(int)}
    return whole(bench, "optimize", (MODELS / "ldpc.isx").read_text(), data)


def cases(bench: Bench) -> Cases:
    large, free, side = (3000, 16, 32) if bench.quick else (30_000, 26, 256)
    fields = " data h[n] = normal(0, 1, 1) field h on x"
    return {
        "Words of a (3, 6) code of 1,008 bits, 4% flipped": partial(batch, bench, "ldpc.isx", 1008, 3, 6, 0.04),
        "Words of a (3, 6) code of 1,008 bits, 6% flipped": partial(batch, bench, "ldpc.isx", 1008, 3, 6, 0.06),
        "Words of a (4, 32) code of 4,096 bits, 0.5% flipped": partial(batch, bench, "ldpc.isx", 4096, 4, 32, 0.005),
        "Syndromes of a (3, 4) code of 400 bits, 10% flipped": partial(batch, bench, "syndrome.isx", 400, 3, 4, 0.1),
        f"One word of {large:,} bits": partial(one_word, bench, large),
        "XOR-SAT of 300 bits, with 100 draws": partial(xorsat, bench, 300, 30),
        f"XOR-SAT of {large:,} bits, with 100 draws": partial(xorsat, bench, large, large // 10),
        f"XOR-SAT with fields on {free} free bits": partial(xorsat, bench, 200, free, fields),
        f"Belief propagation on a {side} x {side} glass": partial(
            whole, bench, "infer", GLASS, {"L": side}, "--method=bp"
        ),
    }
