"""Running emitted programs, and what comes of it."""
