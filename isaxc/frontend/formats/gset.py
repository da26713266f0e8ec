"""Gset's MaxCut graphs: a line `n m`, then `i j w` for each edge, with vertices counted from 1."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from isaxc.diagnostics import ModelError, Source
from isaxc.frontend.formats.lines import Lines
from isaxc.frontend.lower import ModelFile

MODEL = """\
data edges[m, 2]: int
data weight[m]
bit x[{vertices}]
score weight[e] * (x[edges[e, 0]] != x[edges[e, 1]]) for e
"""


def read_gset(source: Source) -> ModelFile:
    lines = Lines(source, comments=("#", "%"))
    header = lines.words(0)[:2]
    if len(header) < 2 or not all(word.isdecimal() for word in header):
        raise ModelError(
            "a Gset file starts with its numbers of vertices and edges", lines.span(0), "such as `800 19176`"
        )
    vertices, count = map(int, header)
    rows = lines.table(1, "`vertex vertex weight`", 3)
    lines.require_count(len(rows), count, "edge", 0)
    ends = rows[:, :2]
    if (strays := (ends < 1) | (ends > vertices) | (ends % 1 != 0)).any():
        row = int(strays.any(axis=1).argmax())
        raise ModelError(
            f"there is no vertex {ends[strays][0]:g}", lines.span(row + 1), f"vertices count from 1 to {vertices}"
        )
    text = MODEL.format(vertices=vertices)
    return ModelFile(Source(source.name, text), Path(), {"edges": ends.astype(np.int64) - 1, "weight": rows[:, 2]})
