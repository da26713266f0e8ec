"""qbsolv's QUBOs: `p qubo topology n diagonals couplers`, then `i j w` for each entry, with nodes counted from 0."""

from pathlib import Path

import numpy as np

from isaxc.diagnostics import ModelError, Source
from isaxc.frontend.importers.lines import ForeignFile, Lines, require_exact_sums
from isaxc.model.objects import Ints

MODEL = """\
data node[n]: int
data node_weight[n]
data pair[m, 2]: int
data pair_weight[m]
bit x[{size}]
score {sign}node_weight[k] * x[node[k]] for k
score {sign}pair_weight[k] * x[pair[k, 0]] * x[pair[k, 1]] for k
"""


def read_qubo(source: Source, maximize: bool) -> ForeignFile:
    lines = Lines(source, comment_marks="cC#")
    header = lines.header
    if [word.lower() for word in header[:2]] != ["p", "qubo"] or len(header) != 6:
        hint = "such as `p qubo 0 50 3 108`, for 50 nodes, 3 diagonal entries and 108 couplers"
        raise ModelError("a QUBO starts with `p qubo 0 NODES DIAGONALS COUPLERS`", lines.span(0), hint)
    size, diagonals, couplers = lines.header_counts(header[3:])
    rows = lines.table(1, "`node node weight`", 3)
    ends, weights = lines.site_numbers(rows[:, :2], "node", 0, size), rows[:, 2]
    single = ends[:, 0] == ends[:, 1]
    lines.require_count(int(single.sum()), diagonals, "diagonal value")
    lines.require_count(int((~single).sum()), couplers, "coupler")
    _refuse_repeats(ends[:, 0] * size + ends[:, 1], lines)
    require_exact_sums(weights, lambda row: lines.span(row + 1))
    given = {
        "node": ends[single, 0],
        "node_weight": weights[single],
        "pair": ends[~single],
        "pair_weight": weights[~single],
    }
    text = MODEL.format(size=size, sign="" if maximize else "-")
    return ForeignFile(Source(source.name, text), Path(), given, 1 if maximize else -1)


def _refuse_repeats(keys: Ints, lines: Lines) -> None:
    """The format forbids them, and its readers differ: qbsolv keeps the last, where others add them up."""
    order = np.argsort(keys, kind="stable")
    if (repeats := np.flatnonzero(np.diff(keys[order]) == 0)).size:
        first, again = (lines.span(int(row) + 1) for row in order[repeats[0] :][:2])
        raise ModelError(f"this entry is also on line {first.line}", again, "keep one, or add their weights together")
