"""Plans for exact contraction."""


class TooLarge(Exception):
    """A contraction would not fit. `numbers` is about how many it would have to hold, if that is known."""

    def __init__(self, reason: str, numbers: float | None = None) -> None:
        super().__init__(reason)
        self.reason, self.numbers = reason, numbers
