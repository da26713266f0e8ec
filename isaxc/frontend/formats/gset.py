"""Gset's MaxCut graphs: a line `n m`, then `i j w` for each edge, with vertices counted from 1."""

from pathlib import Path

from isaxc.diagnostics import ModelError, Source
from isaxc.frontend.formats.foreign import ForeignFile, require_exact_sums
from isaxc.frontend.formats.lines import Lines

MODEL = """\
data edges[m, 2]: int
data weight[m]
bit x[{vertices}]
score weight[e] * (x[edges[e, 0]] != x[edges[e, 1]]) for e
"""


def read_gset(source: Source) -> ForeignFile:
    lines = Lines(source, comment_marks="#%")
    header = lines.header[:2]
    if len(header) < 2 or not all(word.isdecimal() for word in header):
        raise ModelError(
            "a Gset file starts with its numbers of vertices and edges", lines.span(0), "such as `800 19176`"
        )
    vertices, count = lines.header_counts(header)
    rows = lines.table(1, "`vertex vertex weight`", 3)
    lines.require_count(len(rows), count, "edge")
    require_exact_sums(rows[:, 2], lambda row: lines.span(row + 1))
    given = {"edges": lines.site_numbers(rows[:, :2], "vertex", 1, vertices), "weight": rows[:, 2]}
    return ForeignFile(Source(source.name, MODEL.format(vertices=vertices)), Path(), given)
