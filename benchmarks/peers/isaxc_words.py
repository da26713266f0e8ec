"""isaxc's side of decoding many words."""

import json
import sys
import time

import numpy as np

import isaxc


def main(model: str, file: str, repeats: int) -> None:
    members, errors = (np.load(file)[name] for name in ("C", "errors"))
    if model.endswith("syndrome.isx"):
        loaded, wanted = isaxc.load(model, C=members, n=errors.shape[1]), errors
        examples = {"b": errors[:, members].sum(axis=2) % 2}
    else:
        loaded, wanted, examples = isaxc.load(model, C=members), 0, {"got": errors}
    timings = []
    for _ in range(1 + repeats):  # the first compiles
        started = time.perf_counter()
        words = loaded.optimize(examples=examples).best.state["x"]
        timings.append(time.perf_counter() - started)
    print(json.dumps({"seconds": min(timings), "wrong": int((words != wanted).any(axis=1).sum())}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
