"""Fits beside the packages that are made for them. The answer is the log likelihood of all the data, or the penalised
log pseudo-likelihood of one sequence. A step of EM leaves out compiling and starting. A whole fit is a process with no
options and an empty cache, in which isaxc tries 12 starts, and its peer one. The Potts rows time Python's call,
compiling included, until both sides pass the same test of the gradient. The Boltzmann machine has no time, but the
exact log likelihood that each route reaches within the same limit.
"""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, side_by_side, verdict

MOST_SECONDS = 8
PEERS = {"hmm": "hmmlearn_fit", "mixture": "sklearn_fit"}


def observations(bench: Bench, kind: str) -> tuple[Path, int]:
    """Overlapping states, in columns of very different units."""
    random, file = np.random.default_rng(bench.seed), bench.new_folder() / "y.npy"
    rows, columns, states = (9000, 3, 6) if kind == "hmm" else (20_000, 10, 3)
    rows = bench.near(rows // 10 if bench.quick else rows)
    z = np.repeat(random.integers(states, size=rows), random.geometric(0.02 if kind == "hmm" else 1, rows))[:rows]
    means, sds = random.normal(0, 4 / columns, (states, columns)), random.uniform(0.5, 1.5, (states, columns))
    np.save(file, (random.normal(means[z], sds[z]) + 5) * 10 ** random.uniform(-1, 2, columns))
    return file, states


def em_step(bench: Bench, kind: str) -> Row:
    file, states = observations(bench, kind)

    def measure(script: str, **keywords: object) -> Figure:
        answer = bench.script(script, {"file": file, "states": states, "steps": 20} | keywords).answer
        return Figure(answer["step"], "s")

    ours = bench.best(partial(measure, "isaxc_fit", model=MODELS / f"fitted_{kind}.isx"), 1)
    return side_by_side(ours, "Peer", bench.best(partial(measure, PEERS[kind]), 1), floor=2)


def whole_fit(bench: Bench, kind: str) -> Row:
    file, states = observations(bench, kind)

    def ours() -> Figure:
        model = MODELS / f"fitted_{kind}.isx"
        process = bench.isaxc("fit", model, "-D", f"y={file}", "-D", f"K={states}", "--json", "-o", bench.new_folder())
        limit = verdict(f"{MOST_SECONDS} s", process.seconds < MOST_SECONDS)
        return Figure(
            process.seconds, "s", {"Floor": limit, "isaxc's answer": f"{process.result['log_z']['value']:,.2f}"}
        )

    def theirs() -> Figure:
        process = bench.script(PEERS[kind], {"file": file, "states": states, "steps": None})
        return Figure(process.seconds, "s", {"Peer's answer": f"{process.answer['log_likelihood']:,.2f}"})

    return side_by_side(bench.best(ours, 1), "Peer", bench.best(theirs, 1), floor=None)


def alignment(seed: int, sites: int, sequences: int, letters: int = 21) -> dict[str, np.ndarray]:
    """Each site has its favourite letters, and tends to follow one earlier site."""
    random = np.random.default_rng(seed)
    x = np.zeros((sequences, sites), int)
    for site in range(sites):
        logits = (
            random.normal(0, 1.5, letters) + random.normal(0, 1, (letters, letters))[x[:, random.integers(site or 1)]]
        )
        x[:, site] = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return {"x": x, "weights": random.uniform(0.1, 1, sequences)}


def potts(bench: Bench, sites: int, sequences: int) -> Row:
    file = bench.new_folder() / "alignment.npz"
    np.savez(file, **alignment(bench.seed, sites, sequences))

    def measure(name: str, whose: str, **keywords: object) -> Figure:
        answer = bench.script(f"{name}_pseudo", {"file": file, "l2": 0.01} | keywords, time_limit=900).answer
        return Figure(
            answer["seconds"], "s", {f"{whose} answer": f"{answer['objective']:.4f} in {answer['steps']} steps"}
        )

    ours = bench.best(partial(measure, "isaxc", "isaxc's", model=MODELS / "fitted_potts.isx"), 1)
    return side_by_side(ours, "Peer", bench.best(partial(measure, "numpy", "Peer's"), 1), floor=2)


def boltzmann_machine(bench: Bench) -> Row:
    given = {"hidden": 16, "seconds": 2 if bench.quick else 30}
    auto, exact = (
        bench.script("isaxc_rbm", given | {"model": MODELS / "rbm.isx", "method": method}).answer
        for method in ("auto", "exact")
    )
    shown = [f"{each['log_likelihood']:.2f} in {each['steps']:,} steps of `{each['method']}`" for each in (auto, exact)]
    return {
        "Floor": verdict("`auto` learns most", auto["log_likelihood"] >= exact["log_likelihood"]),
        "isaxc's answer": "; ".join(shown),
        "Peer's answer": f"{bench.script('sklearn_rbm', given).answer['log_likelihood']:.2f}",
    }


def cases(bench: Bench) -> Cases:
    sites, sequences = (20, 1000) if bench.quick else (100, 5000)
    return {
        "A step of EM, hidden Markov model, beside hmmlearn": partial(em_step, bench, "hmm"),
        "A step of EM, mixture, beside scikit-learn": partial(em_step, bench, "mixture"),
        "A whole fit, hidden Markov model, beside hmmlearn": partial(whole_fit, bench, "hmm"),
        "A whole fit, mixture, beside scikit-learn": partial(whole_fit, bench, "mixture"),
        "A 64 x 16 Boltzmann machine on digits, beside scikit-learn": partial(boltzmann_machine, bench),
        f"Pseudo-likelihood, {sites} sites, {sequences:,} sequences, beside NumPy": partial(
            potts, bench, sites, sequences
        ),
    }
