"""Refit the constants from which the planner estimates a sampler's costs: `python -m benchmarks.refit`.

It times a sweep and a measurement of each model on one core, and prints the constants that explain those times best.
They keep their present scale, so that a slower machine does not move the planner's limits.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from types import ModuleType
from unittest.mock import patch

import jax
import networkx as nx
import numpy as np
from scipy.optimize import least_squares

import isaxc
from benchmarks.harness import markdown
from isaxc.analysis.sampling import costs
from isaxc.analysis.sampling.layouts import lanes, native
from isaxc.compilation import Compilation
from isaxc.runtime.sampling.chains import SampledChains

CONSTANTS: dict[ModuleType, str] = {
    costs: "DRAW NEIGHBOUR LOOKUP SELECT UNPACK COUNT OPERATION VECTOR_OPERATION "
    "PACKED_DRAW PACKED_GATHER PACKED_SCORE",
    lanes: "BINARY_DRAW BINARY_READ VALUE_DRAW VALUE_READ",
    native: "SITE VALUE LINK AMOUNT",
}
PRIOR = 0.15  # how strongly a constant is held to its present value, beside one timing
SECONDS = 0.1


def models(random: np.random.Generator) -> dict[str, tuple[isaxc.LoadedModel, int]]:
    """Each with the chains of one core."""
    side, cube, sites, q = (int(random.integers(*ends)) for ends in ((48, 80), (7, 10), (1500, 3000), (4, 9)))
    square = f"[{2 * side}, {2 * side}]"

    def on_graph(text: str, degree: int) -> isaxc.LoadedModel:
        edges = np.array(nx.random_regular_graph(degree, 2 * sites, seed=side).edges)
        return isaxc.loads(f"data E[m, 2]: int data J[m] = normal(0, 0.2, 1) {text.format(2 * sites)}", E=edges)

    tables = (
        f"data W[m, {q}, {q}] = normal(0, 0.2, 1) var x[{{}}] in range({q}) score W[e, x[E[e, 0]], x[E[e, 1]]] for e"
    )
    either = {
        "spins on a graph": on_graph("spin s[{}] edge J on s over E", 14),
        "spins on a sparse graph": on_graph("spin s[{}] edge J on s over E", 4),
        "Potts on a graph": on_graph(f"var x[{{}}] in range({q}) potts J on x over E ", 8),
        "tables on a graph": on_graph(tables, 6),
        "three values": isaxc.loads(f"var s{square} in {{-1, 0, 1}} periodic edge 0.3 on s over grid"),
        "Ising torus": isaxc.loads(f"spin s{square} periodic edge 0.3 on s over grid"),
    }
    glass = (
        f"data J[{2 * cube}, {2 * cube}, {2 * cube}, 3] = choice([-1, 1], 1) spin s[{2 * cube}, {2 * cube}, {2 * cube}]"
    )
    return {f"{name}, {chains} chains": (model, chains) for name, model in either.items() for chains in (4, 16)} | {
        "Potts torus": (isaxc.loads(f"var x{square} in range(10) periodic potts 1 on x over grid"), 4),
        "packed torus": (isaxc.loads(f"spin s[{16 * side}, {16 * side}] periodic edge 0.3 on s over grid"), 1),
        "packed chains": (isaxc.loads(f"{glass} periodic edge 0.3 * J on s over grid"), 128),
        "a table of a total": (isaxc.loads(f"bit x[{sites}] score cos(sum(x) / 100)"), 4),
        "a total and pairs": (on_graph("spin s[{}] edge J on s over E score cos(sum(s) / 100)", 6), 4),
    }


def least_seconds(work: Callable[[int], object]) -> float:
    """Of one turn, when `work` makes enough of them."""

    def timed(turns: int) -> float:
        began = time.process_time()
        work(turns)
        return (time.process_time() - began) / turns

    turns = int(np.clip(SECONDS / min(timed(2), timed(2)), 2, 1024))
    return min(timed(turns) for _ in range(3))


def nanoseconds(compilation: Compilation, count: int) -> tuple[float, float]:
    """Of a sweep and of a measurement."""
    key, emitted = np.array([0, 1], np.uint32), compilation.emitted
    with jax.enable_x64(True):
        chains = SampledChains(emitted.logic, jax.devices()[0], emitted.inputs, count, targets=1, counted=True)
        chains.start(key, np.arange(count), {})
        sweep = least_seconds(lambda turns: chains.advance(key, [0, turns, turns, 1], 1024))
        both = least_seconds(lambda turns: chains.advance(key, [0, turns, 0, 1], 1024))
    return 1e9 * sweep, 1e9 * max(both - sweep, sweep / 10)


def estimates(runs: list[tuple[Compilation, int]]) -> np.ndarray:
    found = [costs.costs(compilation.plan, chains) for compilation, chains in runs]
    return np.ravel([(each.sweep, each.measurement) for each in found])


def doubled(module: ModuleType, name: str, estimate: Callable[[], np.ndarray]) -> np.ndarray:
    with patch.object(module, name, 2 * getattr(module, name)):
        return estimate()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.refit", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="for the sizes")
    chosen = models(np.random.default_rng(parser.parse_args().seed))
    runs = [(m.compilations("infer", {"method": "gibbs", "chains": n})[0]("cpu"), n) for m, n in chosen.values()]
    measured, present = np.ravel([nanoseconds(*run) for run in runs]), estimates(runs)
    names = [(module, name) for module, listed in CONSTANTS.items() for name in listed.split()]
    shares = np.transpose([doubled(*each, partial(estimates, runs)) - present for each in names])  # costs are linear
    scale = np.exp(np.median(np.log(measured / present)))

    def fitted(logs: np.ndarray) -> np.ndarray:
        return np.maximum(present + shares @ np.expm1(logs), 1)

    logs = least_squares(lambda x: np.r_[np.log(scale * fitted(x) / measured), PRIOR * x], np.zeros(len(names))).x
    print(f"This machine takes {scale:.2f} times the estimates. Each row gives a time over its estimate, after that.\n")
    timings = [f"{name}: {part}" for name in chosen for part in ("sweep", "measurement")]
    ratios = zip(timings, measured / scale / present, measured / scale / fitted(logs), strict=True)
    print(markdown([{"Timing": name, "Now": f"{now:.2f}", "Refitted": f"{new:.2f}"} for name, now, new in ratios]))
    print()
    for (module, name), factor in zip(names, np.exp(logs), strict=True):
        print(f"{module.__name__}.{name} = {getattr(module, name) * factor:.2g}  # now {getattr(module, name):g}")


if __name__ == "__main__":
    main()
