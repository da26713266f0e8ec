"""The stated limits on a model, each refused before anything of that size is made."""

from isaxc.diagnostics import ModelError, Span

AXES = 12
SITES = 2**31 - 1
DOMAIN = 2**22
ARRAY_CELLS = 2**29
TERMS = 2**34  # in one statement; a uniform lattice lists none of them
LISTED_TERMS = 2**28
AUTOMATON_STATES = 100_000
SCAN_POINTS = 100_000
EXPRESSION_NODES = 1_000_000


def require_within(count: int, limit: int, what: str, span: Span | None, hint: str | None = None) -> None:
    if count > limit:
        shown = f"{count:,}" if count < 10**18 else "over 10^18"
        raise ModelError(f"this needs {shown} {what}, and the limit is {limit:,}", span, hint)
