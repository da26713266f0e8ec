"""Redraws of patches."""

from isaxc.analysis.sampling.moves.patches import PatchRedraws
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: PatchRedraws, writer: SamplerWriter, stream: int) -> list[str]:
    writer.native_entries.append("compiled, run_patches, HostStructure")
    writer.native_constants |= {"PATCH_CHOICES": move.choices}
    writer.inputs.values |= {f"patches.{name}": array for name, array in move.arrays.items()}
    counts = ", ".join(f"{name}={count}" for name, count in move.counts.items())
    arguments = f'key, {stream}, codes, state["chain"], temperature, VARIABLES, tables, assess_codes'
    return [f"codes = redraw_patches({arguments}, {counts})"]
