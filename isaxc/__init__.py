"""isaxc."""
