"""The writer of cross."""
