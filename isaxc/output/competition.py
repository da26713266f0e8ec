"""Answers to a UAI model in the competition's own formats."""

import math
from collections.abc import Sequence

from isaxc.results import Result


def uai_answers(result: Result, sizes: Sequence[int]) -> dict[str, str]:
    """The text of each file, by its suffix."""
    if result.examples:  # the formats have no place for them
        return {}
    found: dict[str, list[object]] = {}
    if result.log_z:
        found["PR"] = [f"{result.log_z.value / math.log(10):.12g}"]
    if result.marginals:
        rows = zip(sizes, result.marginals["x"].tolist(), strict=True)
        found["MAR"] = [len(sizes), *(f"{number:.12g}" for size, row in rows for number in (size, *row[:size]))]
    if result.best:
        found["MAP"] = [len(sizes), *result.best.state["x"].tolist()]
    return {kind: f"{kind}\n{' '.join(map(str, words))}\n" for kind, words in found.items()}
