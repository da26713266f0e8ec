"""Time isaxc beside its peers, and print a Markdown table for each suite."""

import argparse
import compileall
import os
import platform
import random
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks import (
    annealing,
    calibration,
    chains,
    critical,
    cross,
    disorder,
    dynamics,
    exact,
    fitting,
    growth,
    images,
    lattices,
    learning,
    measuring,
    multicanonical,
    named_lattices,
    networks,
    optima,
    parity,
    sampling,
    search,
    sectors,
    sequences,
    single_moves,
    startup,
    tempering,
    uai,
)
from benchmarks.harness import ROOT, Bench, Row, cores, markdown

SUITES = {
    "sampling": sampling,
    "startup": startup,
    "chains": chains,
    "sequences": sequences,
    "uai": uai,
    "networks": networks,
    "exact": exact,
    "critical": critical,
    "measuring": measuring,
    "tempering": tempering,
    "disorder": disorder,
    "multicanonical": multicanonical,
    "lattices": lattices,
    "calibration": calibration,
    "named_lattices": named_lattices,
    "sectors": sectors,
    "cross": cross,
    "annealing": annealing,
    "search": search,
    "optima": optima,
    "parity": parity,
    "single_moves": single_moves,
    "images": images,
    "dynamics": dynamics,
    "learning": learning,
    "fitting": fitting,
    "growth": growth,
}
PACKAGES = ("isaxc", "jax", "numpy", "thrml", "hmmlearn", "pyagrum", "mcising", "peapods", "teneva", "dwave-samplers")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="small sizes, once each: a check, not a timing")
    parser.add_argument("--only", default="", metavar="NAME", help="only the rows whose work contains NAME")
    parser.add_argument("--seed", type=int, default=random.randrange(1000), help="for the sizes (default: any)")
    parser.add_argument("--gpu", action="store_true", help="sizes that fill a GPU, in `sampling`")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder that holds uai/ and gset/")
    parsed = parser.parse_args()
    if unknown := [name for name in parsed.suites if name not in SUITES]:
        parser.error(f"no suite is called {unknown[0]}; choose from {', '.join(SUITES)}")
    return parsed


def hardware(bench: Bench) -> str:
    processor = platform.machine()
    with suppress(OSError, IndexError):
        processor = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip(":\t ")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    # Asked in another process, since JAX would keep most of a GPU's memory for this one.
    device = bench.python("-c", "import jax; print(jax.devices()[0].device_kind)").output.strip()
    return f"{processor}, {cores()} cores, {memory / 1e9:.0f} GB; JAX runs on: {device}"


def versions() -> str:
    found = [f"Python {platform.python_version()}"]
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found.append(f"{package} {metadata.version(package)}")
    return ", ".join(found)


def measure(name: str, bench: Bench, only: str) -> list[Row]:
    rows = []
    for work, row in SUITES[name].cases(bench).items():
        if only.lower() in work.lower():
            print(f"{name}: {work}", file=sys.stderr)
            rows.append({"Work": work} | row())
    return rows


def main() -> None:
    options = arguments()
    compileall.compile_dir(ROOT / "isaxc", quiet=1)
    with tempfile.TemporaryDirectory(prefix="isaxc-benchmarks-") as scratch:
        data = options.data and options.data.resolve()
        bench = Bench(Path(scratch), options.quick, options.gpu, data, options.seed)
        print(f"{hardware(bench)}.\n\n{versions()}. The sizes are from the seed {bench.seed}.", flush=True)
        if options.quick:
            print("\nA quick check at small sizes, to which the floors do not apply.")
        for name in options.suites or SUITES:
            if rows := measure(name, bench, options.only):
                print(f"\n## {name}\n\n{SUITES[name].__doc__.strip()}\n\n{markdown(rows)}", flush=True)


main()
