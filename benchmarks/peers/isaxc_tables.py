"""The tables of a Bayesian network, learned from a CSV file with a tiny pseudo-count. Reading the file is timed."""

import json
import sys
import time
from pathlib import Path

import isaxc


def main(folder: str, steps: int) -> None:
    model = isaxc.load(Path(folder, "network.bif"))
    started = time.perf_counter()
    fitted = model.fit(examples=Path(folder, "cases.csv"), prior=1e-3, steps=steps)
    print(json.dumps({"seconds": time.perf_counter() - started, "chance": fitted.learned["n1"].flat[0]}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
