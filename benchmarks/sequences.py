"""Lines of unequal length, with sizes and data from the seed. The taggers are whole processes from an empty cache.
A CRF layer is the loss of a padded batch and its gradient under `jit`, in float32, beside the faster of two forward
algorithms in `lax.scan`. A first call is the `seconds.run` of a new process, beside hmmlearn's quickest call.
"""

import json
from functools import partial

import numpy as np

from benchmarks.chains import hidden_markov_model
from benchmarks.harness import MODELS, Bench, Cases, Figure, Row, cores, side_by_side, within_limits

MOST_SECONDS = 5
TAGS = ["O", *(f"{part}_{kind}" for kind in ("PER", "LOC", "ORG", "MISC") for part in "BI")]
FURTHER_RULES = {
    "the BIO scheme": "",
    "BIO and a longer pattern": 'require not y matches ".* I_LOC I_LOC I_LOC .*"',
    "BIO and a count": "require count(y[t] == B_PER for t) <= 2",
}


def legal_tags(tags: np.ndarray) -> np.ndarray:
    """An inside tag that continues nothing becomes the beginning of its entity."""
    before = np.pad(tags, [(0, 0)] * (tags.ndim - 1) + [(1, 0)])[..., :-1]
    return tags - ((tags > 0) & (tags % 2 == 0) & (before != tags) & (before != tags - 1))


def tagging(bench: Bench, rule: str, task: str, *options: str) -> Row:
    random, folder = np.random.default_rng(bench.seed), bench.new_folder()
    lengths = random.integers(2, 61, 30 if bench.quick else 3000)
    tags = [legal_tags(random.integers(len(TAGS), size=n) * (random.random(n) < 0.4)) for n in lengths]
    emissions = [(random.normal(size=(len(own), len(TAGS))) + 2 * np.eye(len(TAGS))[own]).round(3) for own in tags]
    (folder / "tagger.isx").write_text((MODELS / "tagger.isx").read_text() + rule)
    (folder / "emission.json").write_text(json.dumps([own.tolist() for own in emissions]))
    (folder / "y.json").write_text(json.dumps([[TAGS[tag] for tag in own] for own in tags]))
    names = ["emission", "y"] if task == "fit" else ["emission"]
    examples = [word for name in names for word in ("--examples", f"{name}={folder / name}.json")]

    def run():
        return bench.isaxc(task, folder / "tagger.isx", *examples, *options, "-o", bench.new_folder())

    return within_limits(bench, run, MOST_SECONDS)


def layer(bench: Bench, model: str, tags: int) -> Row:
    random, file = np.random.default_rng([bench.seed, tags]), bench.new_folder() / "batch.npz"
    shape, mask = random.integers([32, 40], [97, 101]), np.zeros((tags, tags))
    gold = random.integers(tags, size=shape)
    for inside in range(2, tags, 2) if model == "tagger" else ():
        mask[:, inside] = np.where(np.isin(range(tags), (inside - 1, inside)), 0, -1e4)
    np.savez(
        file,
        emission=random.normal(0, 2, (*shape, tags)),
        transition=random.normal(size=(tags, tags)),
        tags=legal_tags(gold) if mask.any() else gold,
        lengths=random.integers(1, shape[1] + 1, shape[0]),
        mask=mask,
    )

    def measure(name: str, whose: str, **keywords: object) -> Figure:
        answer = bench.script(f"{name}_crf", {"file": file, "repeats": 30 * bench.repeats} | keywords).answer
        return Figure(answer["seconds"], "s", {f"{whose} answer": f"{answer['loss']:.3f}, {answer['slope']:.3f}"})

    ours = bench.best(partial(measure, "isaxc", "isaxc's", model=MODELS / f"{model}.isx"), 1)
    return side_by_side(ours, "Peer", bench.best(partial(measure, "jax", "Peer's"), 1), floor=1)


def first_call(bench: Bench, states: int, sites: int) -> Row:
    file, sites = bench.new_folder() / "hmm.npz", bench.near(sites)
    np.savez(file, **hidden_markov_model(states, (sites,)))

    def ours() -> Figure:
        process = bench.infer(MODELS / "hmm.isx", "--data", file)
        cells = {"isaxc's answer": f"{process.result['log_z']['value']:,.3f}, in {Figure(process.seconds, 's')} in all"}
        return Figure(process.result["seconds"]["run"], "s", cells)

    def theirs() -> Figure:
        process = bench.script("hmmlearn_hmm", {"file": file, "repeats": bench.repeats, "cores": cores()})
        return Figure(process.answer["seconds"], "s", {"Peer's answer": f"{process.answer['log_likelihood']:,.3f}"})

    return side_by_side(bench.best(ours), "Peer", bench.best(theirs, 1), floor=2)


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for name, rule in FURTHER_RULES.items():
        for task in "infer", "optimize", "infer --draws 10":
            found[f"`{task}` under {name}"] = partial(tagging, bench, rule, *task.split())
    found["`fit` under the BIO scheme"] = partial(tagging, bench, "", "fit", "--l2", "0.001")
    for tags in 5, 20, 50, 150:
        found[f"A CRF layer of {tags} tags, beside JAX"] = partial(layer, bench, "crf", tags)
    found["A CRF layer under the BIO scheme, beside JAX"] = partial(layer, bench, "tagger", len(TAGS))
    for states, sites in (2, 300_000), (4, 300_000), (20, 300_000), (100, 30_000):
        sites //= 100 if bench.quick else 1
        found[f"First call, {states} states, about {sites:,} sites"] = partial(first_call, bench, states, sites)
    return found
