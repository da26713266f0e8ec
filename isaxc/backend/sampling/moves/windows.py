"""Window redraws."""

import numpy as np

from isaxc.analysis.sampling.moves.windows import Window
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: Window, writer: SamplerWriter, stream: int) -> list[str]:
    name, number = quoted(move.variable.name), [each is move for each in writer.plan.moves].index(True)
    arrays = writer.arrays(
        f"{move.variable.name}.lines_{number}",
        sites=move.sites.astype(np.int32),
        moves=move.moves.astype(np.int32),
        accepting=move.accepting,
        fields=move.fields,
        pairs=move.pairs,
    )
    arguments = f'codes, state["chain"], temperature, {name}, VARIABLES[{name}], lines, assess_codes'
    return [f"lines = Lines({arrays})", f"codes = redraw_windows(key, {stream}, {arguments})"]
