"""Training and batches, from Python, compilation aside. A training step is Adam's on a Boltzmann machine of 784 visible
and 200 hidden spins and 10,000 edges, with 256 examples and 256 free chains; its answer is the mean size of the weights
at the end. Decoding gives the Viterbi paths of sequences of 50 to 350 sites; its answer is their log probability per
site and their mean state. The last rows give what `bind(beta=...).infer()` adds to `seconds.run`, and then its
whole time.
"""

from functools import partial

import numpy as np

from benchmarks.chains import hidden_markov_model
from benchmarks.harness import MODELS, ROOT, Bench, Cases, Figure, Row, alone, cores, side_by_side, verdict

VISIBLE, HIDDEN, EDGES_PER_HIDDEN = 784, 200, 50
MOST_REBINDING_SECONDS = 0.02


def boltzmann_machine(examples: int) -> dict[str, np.ndarray]:
    """The examples are ten patterns, with a tenth of their pixels flipped."""
    random = np.random.default_rng(0)
    ends = [random.choice(VISIBLE, EDGES_PER_HIDDEN, replace=False) for _ in range(HIDDEN)]
    edges = np.column_stack([np.ravel(ends), np.repeat(np.arange(HIDDEN), EDGES_PER_HIDDEN)])
    patterns = random.choice([-1, 1], (10, VISIBLE))[random.integers(10, size=examples)]
    pictures = patterns * random.choice([-1, 1], patterns.shape, p=[0.1, 0.9])
    return {"E": edges, "W": random.normal(0, 0.05, len(edges)), "v": pictures.astype(np.int8)}


def training(bench: Bench, sweeps: int) -> Row:
    file = bench.new_folder() / "machine.npz"
    np.savez(file, **boltzmann_machine(2048))
    settings = {"file": file, "steps": 8 if bench.quick else 400, "sweeps": sweeps, "batch": 256, "rate": 0.003}

    def measure(name: str, **keywords: object) -> Figure:
        answer = bench.script(f"{name}_training", settings | keywords).answer
        return Figure(answer["seconds"], "s", {f"{name}'s answer": f"{answer['mean_weight']:.3f}"})

    ours = bench.best(partial(measure, "isaxc", model=MODELS / "boltzmann.isx"), 1)
    return _against_peer(side_by_side(ours, "Peer", bench.best(partial(measure, "thrml", cores=cores()), 1), floor=3))


def decoding(bench: Bench, states: int, sequences: int) -> Row:
    file, lengths = bench.new_folder() / "hmm.npz", np.random.default_rng(bench.seed).integers(50, 351, sequences)
    np.savez(file, lengths=lengths, **hidden_markov_model(states, (lengths.sum(),)))

    def measure(name: str, **keywords: object) -> Figure:
        answer = bench.script(f"{name}_decoding", {"file": file, "repeats": 3 * bench.repeats} | keywords).answer
        shown = f"{answer['log_probability'] / lengths.sum():.6f}, {answer['mean_state']:.6f}"
        return Figure(answer["seconds"], "s", {f"{name}'s answer": shown})

    ours = bench.best(partial(measure, "isaxc", model=MODELS / "hmm.isx"), 1)
    theirs = bench.best(partial(measure, "hmmlearn", cores=cores()), 1)
    return _against_peer(side_by_side(ours, "Peer", theirs, floor=2))


def _against_peer(row: Row) -> Row:
    """One column for the answers of both peers."""
    return {"Peer's answer" if name.startswith(("thrml", "hmmlearn")) else name: cell for name, cell in row.items()}


def rebinding(bench: Bench, model: str, bindings: dict[str, int], **options: object) -> Row:
    def measure() -> Figure:
        keywords = {"model": ROOT / "examples" / model, "bindings": bindings, "options": options}
        answer = bench.script("isaxc_rebinding", keywords | {"repeats": 3 if bench.quick else 21}).answer
        limit = verdict(f"{MOST_REBINDING_SECONDS} s", answer["added"] < MOST_REBINDING_SECONDS)
        return Figure(answer["added"], "s", {"Floor": limit, "isaxc's answer": f"in {Figure(answer['whole'], 's')}"})

    return alone(bench.best(measure, 1))


def cases(bench: Bench) -> Cases:
    sequences = bench.near(20 if bench.quick else 1000)
    found: Cases = {f"Training step, {k} sweeps, beside THRML": partial(training, bench, k) for k in (2, 10)}
    for states in (4, 16):
        name = f"Decoding {sequences:,} sequences, {states} states, beside hmmlearn"
        found[name] = partial(decoding, bench, states, sequences)
    return found | {
        "Second infer, hidden Markov model": partial(rebinding, bench, "hmm.isx", {}),
        "Second infer, 4 x 4 Ising with reports": partial(rebinding, bench, "ising.isx", {"L": 4}),
        "Second infer, 8 x 8 Ising, 100 sweeps": partial(rebinding, bench, "ising.isx", {"L": 8}, sweeps=100),
    }
