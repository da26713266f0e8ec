"""The writer of `mps`."""
