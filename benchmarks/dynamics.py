"""Attempts per microsecond of `evolve` on a torus, measuring included, beside a plain numba loop that uses tables.

isaxc uses every core and the loop uses one, so the last column divides the ratio by the cores.
"""

from functools import partial

from benchmarks.harness import Bench, Cases, Figure, Row, bindings, cores, rounded, side_by_side

ISING = "param L param h = 0 spin s[L, L] periodic edge 1 on s over grid field h on s report m = mean(s)"
POTTS = "param L var s[L, L] in range({}) periodic potts 1 on s over grid report e = energy"
GLASS = "param L data J[L, L, 2] = normal(0, 1, 0) spin s[L, L] periodic edge J on s over grid report e = energy"
CHAINS = 8
LOG_TIMES = "--times", "log"
WORK = {  # the loop, whose name ends in the dynamics; the values of a site, beta, and other options
    "Gibbs at the critical point": ("gibbs", 2, 0.44, LOG_TIMES),
    "Glauber at the critical point": ("glauber", 2, 0.44, LOG_TIMES),
    "Glauber, measured at every sweep": ("glauber", 2, 0.44, ("--thin", 1)),
    "Glauber in a swinging field": ("glauber", 2, 0.55, ("--thin", 10, "--schedule", "h=linear(1,-1,1)")),
    "Metropolis after a quench": ("metropolis", 2, 0.6, LOG_TIMES),
    "Kawasaki after a quench": ("kawasaki", 2, 0.6, LOG_TIMES),
    "Metropolis in a Gaussian glass": ("glass_metropolis", 2, 1.0, LOG_TIMES),
    "Three colours, Glauber": ("potts_glauber", 3, 1.2, LOG_TIMES),
    "Three colours, Metropolis": ("potts_metropolis", 3, 1.2, LOG_TIMES),
    "Ten colours, Glauber": ("potts_glauber", 10, 1.6, LOG_TIMES),
    "Ten colours, Metropolis": ("potts_metropolis", 10, 1.6, LOG_TIMES),
}


def attempts(bench: Bench, side: int, loop: str, size: int, beta: float, options: tuple[object, ...]) -> Row:
    kind, _, dynamics = loop.rpartition("_")
    (model := bench.new_folder() / "model.isx").write_text(
        {"": ISING, "glass": GLASS, "potts": POTTS.format(size)}[kind]
    )
    sweeps = 2 ** (18 if bench.quick else 24) // side**2
    options += (*bindings(L=side, beta=beta), "--dynamics", dynamics, "--sweeps", sweeps, "--chains", CHAINS)
    plain = {"loop": loop, "size": size, "side": side, "beta": beta, "chains": 2}

    def ours() -> Figure:
        result = bench.isaxc("evolve", model, *options, "--json", "-o", bench.new_folder()).result
        plain.update(times=result["times"], fields=result.get("schedule", {}).get("h"))
        return Figure(result["updates"] / result["seconds"]["run"] / 1e6, "/µs")

    own, other = bench.best(ours), bench.best(lambda: Figure(bench.script("numba_dynamics", plain).answer, "/µs"))
    is_timed = isinstance(own, Figure) and isinstance(other, Figure)
    each = f"{rounded(own.speed / other.speed / min(cores(), CHAINS))}x" if is_timed else ""
    return side_by_side(own, "Plain numba", other, floor=2) | {"For each core": each}


def cases(bench: Bench) -> Cases:
    sides = [bench.near(side, 2) for side in ((64,) if bench.quick else (64, 256))]
    return {f"{name}, side {n}": partial(attempts, bench, n, *work) for name, work in WORK.items() for n in sides}
