"""What the `main` of every program does: answer each point of the run's scan, and print the answers."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy import jax

from isaxc.kernels.common.params import ParamsError

MOST_PRINTED = 100_000  # numbers of one array; NumPy abbreviates a longer one


def answer_points(
    points: Mapping[int, Mapping[str, float]], params: dict[str, Any], answer: Callable[..., dict[str, Any]]
) -> dict[int, dict[str, Any]]:
    """The answers by the number of their point. A point whose values this program cannot take is left out."""
    found = {}
    for number, point in points.items():
        if point:
            print("#", ", ".join(f"{name} = {value:g}" for name, value in point.items()))
        own = {name: np.float64(value) for name, value in point.items() if name in params}
        try:
            found[number] = {name: jax.device_get(value) for name, value in answer(number, params | own).items()}
        except ParamsError as error:
            print("#", error)
            continue
        for name, value in found[number].items():
            print(name, "=", jax.tree.map(lambda array: array if array.size > MOST_PRINTED else array.tolist(), value))
    return found


def given_starts(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the run's `init` gives."""
    return {key.removeprefix("run.init."): inputs[key] for key in inputs if key.startswith("run.init.")}
