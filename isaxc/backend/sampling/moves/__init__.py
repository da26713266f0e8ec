"""The lines of a sampler that make its moves, and the arrays that those read."""

from collections.abc import Callable
from typing import Any

from isaxc.analysis.sampling.moves.clusters import ClusterMoves
from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.analysis.sampling.moves.jumps import ModeJumps
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.sampling.moves.patches import PatchRedraws
from isaxc.backend.sampling.moves import clusters, flips, jumps, patches
from isaxc.backend.sampling.writer import SamplerWriter

# A writer gets the move, the sampler's writer, and the first of the random streams that are the move's own.
WRITERS: dict[type[Move], Callable[[Any, SamplerWriter, int], list[str]]] = {
    ClusterMoves: clusters.write,
    GlobalFlips: flips.write,
    ModeJumps: jumps.write,
    PatchRedraws: patches.write,
}
STREAMS = 100_000  # for each move; the first so many are the sweep's own, and the next are for swapping temperatures


def move_lines(writer: SamplerWriter) -> list[str]:
    """Those of the moves after each period. The native sweep makes the others."""
    lines = []
    for number, move in enumerate(writer.plan.moves, 2):
        if move.when == "after each period":
            lines += WRITERS[type(move)](move, writer, number * STREAMS)
    return lines
