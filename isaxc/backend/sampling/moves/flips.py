"""Global flips."""

from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: GlobalFlips, writer: SamplerWriter, stream: int) -> list[str]:
    return [
        f'codes = flip_globally(key, {stream}, codes, state["chain"], temperature, VARIABLES, tables, assess_codes)'
    ]
