"""Plans for exact contraction."""

import math

from isaxc.diagnostics import in_bytes


class TooLarge(Exception):
    """A contraction would not fit. `numbers` is about how many it would have to hold, if that is known."""

    def __init__(self, reason: str, numbers: float | None = None) -> None:
        super().__init__(reason)
        self.reason, self.numbers = reason, numbers

    def against(self, memory: float) -> str:
        """The reason, and the memory that it needs if that is over a limit."""
        parts = [self.reason] if self.reason else []
        if self.numbers and (size := 8 * self.numbers) > memory:
            needed = in_bytes(size) if self.numbers < 1e21 else f"10^{math.log10(size):.0f} bytes"
            parts.append(f"it would need about {needed} of memory, and the limit is {in_bytes(memory)}")
        return "; ".join(parts)
