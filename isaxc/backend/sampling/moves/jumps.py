"""Jumps between modes."""

from isaxc.analysis.sampling.moves.jumps import PERIODS, ModeJumps, mixture
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: ModeJumps, writer: SamplerWriter, stream: int) -> list[str]:
    writer.inputs.values |= mixture(writer.plan, {})  # a run puts in the modes that it has seen
    arguments = 'state["chain"], temperature, VARIABLES, tables, assess_codes'
    return [
        f"jump = partial(jump_between_modes, key, {stream}, {arguments})",
        f"codes = now_and_then({PERIODS} * PERIOD, number, jump, codes)",
    ]
