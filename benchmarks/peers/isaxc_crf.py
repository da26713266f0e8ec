"""isaxc's side of a CRF layer."""

import json
import sys
from typing import Any

import jax
import numpy as np

import isaxc
from benchmarks.peers.jax_crf import timed


def main(model: str, file: str, repeats: int) -> None:
    data = np.load(file)
    program = isaxc.load(model, emission=data["emission"][0], transition=data["transition"]).compile(length="T")

    def one(emission: Any, transition: Any, tags: Any, length: Any) -> Any:
        params = {"emission": emission, "transition": transition, "T": length}
        return program.log_z(params) - program.score({"y": tags[None]}, params)[0]

    print(json.dumps(timed(lambda *batch: jax.vmap(one, (0, None, 0, 0))(*batch).mean(), data, repeats)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
