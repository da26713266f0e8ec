"""Gset's MaxCut graphs: a line `n m`, then `i j w` for each edge, with vertices counted from 1."""

import math
from pathlib import Path

from isaxc.diagnostics import ModelError, Source
from isaxc.frontend.importers.lines import ForeignFile, Lines, number_or_nan, require_exact_sums

QUBO_ADVICE = "a QUBO needs the header `p qubo 0 NODES DIAGONALS COUPLERS`, and nodes that count from 0"
MODEL = """\
data edges[m, 2]: int
data weight[m]
bit x[{vertices}]
score weight[e] * (x[edges[e, 0]] != x[edges[e, 1]]) for e
"""


def read_gset(source: Source) -> ForeignFile:
    lines = Lines(source, comment_marks="#%")
    header = lines.header[:2]
    # A third number would make this line the first edge of a list without a header.
    if [math.isnan(number_or_nan(word)) for word in [*lines.header, ""][:3]] != [False, False, True]:
        raise ModelError(
            "a Gset file starts with its numbers of vertices and edges", lines.span(0), "such as `800 19176`"
        )
    vertices, count = lines.header_counts(header)
    rows = lines.table(1, "`vertex vertex weight`", 3)
    lines.require_count(len(rows), count, "edge")
    require_exact_sums(rows[:, 2], lambda row: lines.span(row + 1))
    given = {"edges": lines.site_numbers(rows[:, :2], "vertex", 1, vertices), "weight": rows[:, 2]}
    if (loops := rows[:, 0] == rows[:, 1]).any():
        raise ModelError(
            "this edge joins a vertex to itself, so the file seems to hold a QUBO or fields, and no graph to cut",
            lines.span(int(loops.argmax()) + 1),
            "delete the loops of a graph, which no cut crosses; " + QUBO_ADVICE,
        )
    return ForeignFile(Source(source.name, MODEL.format(vertices=vertices)), Path(), given)
