"""Reversals of a tour."""

from isaxc.analysis.sampling.moves.reversals import Reversals
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: Reversals, writer: SamplerWriter, stream: int) -> list[str]:
    arguments = f'codes, state["chain"], temperature, {quoted(move.variable.name)}, assess_codes'
    return [f"codes = rearrange(key, {stream}, {arguments})"]
